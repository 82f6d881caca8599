"""Where each action has been observed to be valid. The default eliminator never removes it there.

The published test assumes that the signal is linear in the features and the same at every visit.
Otherwise it eliminates an action that is valid in a narrow region, or only at times.
"""

from typing import NamedTuple, Self

import numpy as np

from ecoc_envs.utils.arrays import Array, Namespace, add_at
from ecoc_envs.utils.stored_names import declare_stored_names

MAX_BOXES_PER_ACTION = 32
MERGE_DISTANCE = 0.1
"""An example within this L∞ distance of a box extends it. Bounded features span ±1."""
_TOLERANCE = 1e-5
"""NumPy and JAX may round the same features differently."""


@declare_stored_names("observed")
class ValidTable(NamedTuple):
    """The valid examples for one-hot features."""

    observed: Array
    """Booleans, shape [state, action]."""

    def add_examples(self, x: Array, action: Array | int, is_valid: Array | bool) -> Self:
        """Record one signal or a batch of signals, in place."""
        np.logical_or.at(np.asarray(self.observed), (x, action), is_valid)
        return self

    def find_valid_actions(self, x: Array, action_count: int, xp: Namespace) -> Array:
        return self.observed[x]


@declare_stored_names("low", "high", "actions")
class ValidBoxes(NamedTuple):
    """A bounded number of boxes that cover every valid example, for dense features."""

    low: Array
    """Shape [box, feature]."""
    high: Array
    actions: Array
    """The action of each box, or -1 for an unused row."""

    @classmethod
    def create_empty(cls, feature_count: int, row_count: int = 1) -> Self:
        low = np.ones((row_count, feature_count), np.float32)
        return cls(low, -low, np.full(row_count, -1, np.int32))

    def add_examples(self, x: Array, action: Array | int, is_valid: Array | bool) -> Self:
        """Record one signal. The arrays are changed in place until they must grow."""
        if not is_valid:
            return self
        x = np.asarray(x)
        margin = _TOLERANCE * np.maximum(abs(x), 1)
        low, high = x - margin, x + margin
        boxes, rows = self, np.flatnonzero(self.actions == action)
        distances = np.maximum(self.low[rows] - x, x - self.high[rows]).max(axis=1)
        if len(rows) == MAX_BOXES_PER_ACTION or (distances <= MERGE_DISTANCE).any():
            row = rows[distances.argmin()]
            low, high = np.minimum(low, self.low[row]), np.maximum(high, self.high[row])
        else:
            if self.actions[-1] >= 0:
                unused = self.create_empty(len(x), len(self.actions))
                boxes = type(self)(*map(np.concatenate, zip(self, unused, strict=True)))
            row = boxes.actions.argmin()
        boxes.low[row], boxes.high[row], boxes.actions[row] = low, high, action
        return boxes

    def find_valid_actions(self, x: Array, action_count: int, xp: Namespace) -> Array:
        """Return booleans [..., action] for the features `x` [..., feature]."""
        inside = ((self.low <= x[..., None, :]) & (x[..., None, :] <= self.high)).all(axis=-1)
        counts = xp.zeros((*x.shape[:-1], action_count), np.int32)
        return add_at(counts, (..., self.actions), inside) > 0


type ValidRegions = ValidTable | ValidBoxes
