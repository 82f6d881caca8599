"""Derive independent random keys from a user's seed."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

MAX_SEED = 2**64 - 1


class Stream(IntEnum):
    """The uses of a seed or of an iteration's key. `evaluate` draws from none of them."""

    WEIGHTS = 0
    STATES = 1
    ROLLOUTS = 2
    FIT = 3
    VALIDATION = 4
    CANDIDATES = 5
    ITERATION = 6


def derive_key(seed: int, *path: int) -> NDArray[np.uint32]:
    """Return the random key, shape [2], for the use of `seed` that `path` identifies."""
    return np.random.SeedSequence(seed, spawn_key=path).generate_state(2).astype(np.uint32)


def derive_seed(seed: int, *path: int) -> int:
    """Return the first word of `derive_key(seed, *path)`."""
    return int(derive_key(seed, *path)[0])
