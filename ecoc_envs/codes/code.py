"""The `Code` class: encoding and decoding, digit by digit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ecoc_envs.spaces.actions import INT64_MAX, digits_to_index, index_to_digits
from ecoc_envs.utils.arrays import Array, HostArray, matmul_float32
from ecoc_envs.utils.memory import get_chunk_size
from ecoc_envs.utils.validation import validate_integer

MAX_ENTRIES = 10**8
"""The largest table of actions × bits that a code will materialize: 400 MB."""


def validate_table_size(num_actions: int, bits: int) -> None:
    """Raise `ValueError` if a table of `num_actions` × `bits` exceeds `MAX_ENTRIES`."""
    if num_actions * bits > MAX_ENTRIES:
        raise ValueError(
            f"a table of {num_actions:,} actions × {bits:,} bits passes the limit of "
            f"{MAX_ENTRIES:,} entries; product_code(sizes) encodes and decodes without one"
        )


class DigitGroup(NamedTuple):
    """Adjacent digits of equal size. They share a table, so one matrix product scores them all."""

    digits: int
    size: int
    bits: int
    """The number of bits per digit."""
    table: HostArray | None

    def compute_logits(self, scores: Array) -> Array:
        """Compute inner products [..., digit, size] of codewords and `scores` [..., digit, bit].

        They are exact up to a constant per digit, which changes no softmax or argmax.
        """
        if self.table is None:
            return 2.0 * scores
        rows = scores.reshape(math.prod(scores.shape[:-1]), self.bits)
        return matmul_float32(rows, self.table.T).reshape(*scores.shape[:-1], self.size)


@dataclass(frozen=True, eq=False, repr=False)
class Code:
    """A codeword of C bits, each ±1, for each of A actions: the paper's matrix Mᶜ.

    Build one with a constructor from `ecoc_envs.codes`. An action index has one or more digits,
    and its codeword concatenates its digits' codewords. Only a product code has several digits.

    Examples:
        >>> from ecoc_envs.codes import from_matrix
        >>> code = from_matrix([[1, 1, -1], [-1, 1, -1], [1, -1, 1], [-1, 1, 1], [1, -1, -1]])
        >>> code.encode(2).tolist()
        [1, -1, 1]
        >>> int(code.decode([0.9, -0.2, 0.4]))
        2
    """

    name: str
    sizes: tuple[int, ...]
    """The number of values of each digit."""
    tables: tuple[HostArray | None, ...]
    """Each digit's codewords, float32 [size, bits]. None is one-vs-all, which needs no table."""

    @property
    def num_actions(self) -> int:
        return math.prod(self.sizes)

    @cached_property
    def digit_bits(self) -> tuple[int, ...]:
        """The number of bits of each digit."""
        pairs = zip(self.sizes, self.tables, strict=True)
        return tuple(size if table is None else table.shape[1] for size, table in pairs)

    @cached_property
    def runs(self) -> tuple[DigitGroup, ...]:
        digits = zip(self.sizes, self.digit_bits, self.tables, strict=True)
        groups = [list(group) for _, group in groupby(digits, lambda digit: digit[0])]
        return tuple(DigitGroup(len(group), *group[0]) for group in groups)

    @property
    def bits(self) -> int:
        return sum(self.digit_bits)

    @property
    def matrix(self) -> HostArray:
        """Every codeword, int8 [actions, bits]."""
        validate_table_size(self.num_actions, self.bits)
        return self.encode(np.arange(self.num_actions))

    def listed(self) -> "Code":
        """Return an equivalent code with a single digit, whose table has every codeword."""
        if len(self.sizes) == 1:
            return self
        return Code(self.name, (self.num_actions,), (self.matrix.astype(np.float32),))

    def for_masks(self, sizes: tuple[int, ...]) -> "Code":
        """Return this code if its digits have the mask's `sizes`, and otherwise `listed()`."""
        return self if sizes == self.sizes else self.listed()

    def encode(self, actions: Any) -> HostArray:
        """Return the codewords, int8 [..., bit], of the zero-based indices `actions` [...]."""
        indices = np.asarray(actions, object if self.num_actions > INT64_MAX else None)
        if indices.dtype.kind in "iu":
            unchecked = indices[(indices < 0) | (indices >= self.num_actions)]
        else:
            unchecked = indices.ravel()
        for index in unchecked.tolist():
            validate_integer("an action", index, 0, self.num_actions - 1)
        return self.encode_digits(index_to_digits(indices.astype(self._index_dtype), self.sizes))

    def encode_digits(self, digits: Sequence[Array]) -> HostArray:
        """Return the codewords, int8 [..., bit], of one array [...] per digit, unvalidated."""
        return np.concatenate(
            [
                self._encode_digit(position, np.asarray(digit, np.int64))
                for position, digit in enumerate(digits)
            ],
            axis=-1,
        )

    def decode(self, scores: Any) -> HostArray:
        """Return the action indices [...] whose codewords best match `scores`, by inner product.

        Ties go to the lowest index. Indices beyond int64 are Python integers.

        Args:
            scores: Shape [..., bit]. For scores of ±1, this minimizes the Hamming distance.
        """
        scores = np.asarray(scores)
        if scores.shape[-1:] != (self.bits,):
            raise ValueError(f"scores must have the shape (..., {self.bits}), not {scores.shape}")
        if not np.isfinite(scores).all():
            raise ValueError(f"scores must be finite, not {scores[~np.isfinite(scores)][0]}")
        rows = scores.reshape(-1, self.bits)
        indices: HostArray = np.empty(len(rows), self._index_dtype)
        chunk_size = get_chunk_size(sum(self.sizes))
        for start in range(0, len(rows), chunk_size):
            chunk = slice(start, start + chunk_size)
            digits = [
                digit.astype(indices.dtype)
                for group, group_scores in self.run_scores(rows[chunk])
                for digit in group.compute_logits(group_scores).argmax(axis=-1).T
            ]
            indices[chunk] = digits_to_index(digits, self.sizes)
        return indices.reshape(scores.shape[:-1])[()]

    def run_scores(self, scores: Array) -> Iterator[tuple[DigitGroup, Array]]:
        """Yield each digit group with its slice [..., digit, bit] of `scores` [..., bit]."""
        start = 0
        for group in self.runs:
            group_scores = scores[..., start : (start := start + group.digits * group.bits)]
            yield group, group_scores.reshape(*scores.shape[:-1], group.digits, group.bits)

    def column(self, bit: int) -> tuple[int, HostArray]:
        """Return the position of the digit that `bit` encodes, and booleans [size] for +1."""
        bit = validate_integer("bit", bit, 0, self.bits - 1)
        position = 0
        while bit >= self.digit_bits[position]:
            bit -= self.digit_bits[position]
            position += 1
        table = self.tables[position]
        return position, np.arange(self.sizes[position]) == bit if table is None else table[
            :, bit
        ] > 0

    def _encode_digit(self, position: int, digit: HostArray) -> HostArray:
        table = self.tables[position]
        is_positive = (
            digit[..., None] == np.arange(self.sizes[position])
            if table is None
            else table[digit] > 0
        )
        return np.where(is_positive, np.int8(1), np.int8(-1))

    @property
    def _index_dtype(self) -> type:
        return object if self.num_actions > INT64_MAX else np.int64

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Code) or self.sizes != other.sizes:
            return False
        pairs = zip(self.tables, other.tables, strict=True)
        return all(a is b or np.array_equal(a, b) for a, b in pairs)  # type: ignore[arg-type]

    def __hash__(self) -> int:
        return hash((self.sizes, self.digit_bits))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Code":
        return self  # immutable, and the tables can be large

    def __repr__(self) -> str:
        return f"<{self.name} code: {self.num_actions:,} actions, {self.bits:,} bits>"
