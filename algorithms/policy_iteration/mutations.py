"""The mutation operators, which assemble a state's candidates from a few whole actions.

Those actions lie side by side in a pool, and a candidate is an index into that pool for each of
its digits. The indices depend on no state, so NumPy samples a table of them once.
"""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ecoc_envs.algorithms.config import MutationConfig
from ecoc_envs.utils.memory import get_chunk_size

_SINGLE_DIGIT_WEIGHTS = {"replace": 4.0, "fill": 2.0, "copy": 1.0, "increment": 1.0}
_MIN_TABLE_ROWS, _MAX_TABLE_ROWS = 16, 1024


class PoolLayout(NamedTuple):
    """The order of a pool's actions.

    First come the greedy action and the parent that mutations start from. Then there are `depth`
    each of: policy samples without the parent's values, uniform samples, values
    near the parent's, and other states' parents.
    """

    digit_count: int
    depth: int

    @classmethod
    def from_sizes(cls, digit_count: int, candidate_count: int) -> "PoolLayout":
        depth = candidate_count // (2 * digit_count)
        return cls(digit_count, depth if digit_count == 1 else max(4, depth))

    def sample_index_table(
        self,
        candidate_count: int,
        config: MutationConfig,
        includes_parent: bool,
        rng: np.random.Generator,
    ) -> NDArray[np.int32]:
        """Return pool indices [row, candidate, digit]. The first candidate is the greedy action."""
        weights = asdict(config) if self.digit_count > 1 else _SINGLE_DIGIT_WEIGHTS
        # Each operator's turns are evenly spaced, so that any prefix has the right proportions.
        turns = sorted(
            ((turn + 0.5) / weight, name)
            for name, weight in weights.items()
            for turn in range(candidate_count if weight else 0)
        )
        if not turns:
            raise ValueError("config.mutations must give at least one operator a positive weight")
        names = np.array(["greedy", *["parent"] * includes_parent, *(name for _, name in turns)])
        names = names[:candidate_count]
        row_count = get_chunk_size(4 * candidate_count * self.digit_count)
        row_count = min(max(row_count, _MIN_TABLE_ROWS), _MAX_TABLE_ROWS)
        table = np.empty((row_count, candidate_count, self.digit_count), np.int32)
        for name in dict.fromkeys(names):
            shape = row_count, int((names == name).sum())
            table[:, names == name] = self._sample_indices(name, shape, rng)
        return table

    def _sample_indices(
        self, operator: str, shape: tuple[int, int], rng: np.random.Generator
    ) -> NDArray[np.int64]:
        size, digit = self.digit_count, np.arange(self.digit_count)
        slot = np.arange(shape[1])[:, None] % self.depth
        parent = size
        resampled, uniform, near, copied = (
            (2 + block * self.depth + slot) * size for block in range(4)
        )
        first, second = rng.integers(size, size=(2, *shape, 1))
        match operator:
            case "replace":
                return np.where(digit == first, resampled, parent) + digit
            case "increment":
                return np.where(digit == first, near, parent) + digit
            case "fill_range":
                low, high = np.minimum(first, second), np.maximum(first, second)
                return np.where((low <= digit) & (digit <= high), uniform + first, parent + digit)
            case "fill":
                return uniform + first
            case "splice" | "crossover":
                removed, inserted = ((size + 2) ** rng.random((2, *first.shape)) - 1).astype(int)
                new = uniform + digit if operator == "splice" else copied + (digit + second) % size
                shifted = digit - inserted + removed
                tail = np.where(
                    (digit < first + inserted) | (shifted >= size), new, parent + shifted
                )
                return np.where(digit < first, parent + digit, tail)
        offsets: dict[str, Any] = {"greedy": 0, "parent": parent, "copy": copied}
        return offsets[operator] + digit
