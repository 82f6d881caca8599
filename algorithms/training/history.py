"""The record of each iteration."""

import math
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ecoc_envs.algorithms.saved_state import SavedState


@dataclass(frozen=True, slots=True)
class Iteration:
    """One record of `solver.history`. Counts and seconds accumulate over every call of `learn`."""

    iteration: int
    seconds: float
    steps: int
    """Environment steps of every kind: rollouts, exploration, replay and validation."""
    changed: float | None
    """The fraction of this iteration's states in which the policy had to change, for a solver."""
    validation: float | None
    """The mean return of the validation episodes, discounted by gamma, if they were played."""
    best: float
    """The validation return of the policy that `learn` would now return."""
    progress: float
    """The fraction of the budget that is spent."""
    rollout_seconds: float | None = None
    """For a solver, the time per iteration between compiled blocks, in the rollouts run there."""
    fit_seconds: float | None = None
    """The time per iteration inside a block: fitting, and any rollouts compiled with it."""


_STORED_FIELDS = (
    *("iteration", "seconds", "steps", "changed", "validation", "best", "progress"),
    *("rollout_seconds", "fit_seconds"),
)


def serialize_history(history: list[Iteration]) -> dict[str, NDArray[np.float64]]:
    """Return a column for each field, with NaN for None."""
    table = np.array(list(map(attrgetter(*_STORED_FIELDS), history)), float)
    return dict(zip(_STORED_FIELDS, table.reshape(-1, len(_STORED_FIELDS)).T, strict=True))


def deserialize_history(saved: SavedState) -> list[Iteration]:
    """Invert `serialize_history`."""
    history = []
    for row in zip(*(saved[name].tolist() for name in _STORED_FIELDS), strict=True):
        cells = (None if math.isnan(cell) else cell for cell in row)
        values: dict[str, Any] = dict(zip(_STORED_FIELDS, cells, strict=True))
        values |= {name: int(values[name]) for name in ("iteration", "steps")}
        history.append(Iteration(**values))
    return history
