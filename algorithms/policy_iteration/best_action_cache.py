"""The best action found so far for each observation that recurs.

A rare discovery is seen once, and a network needs to see it many times. In the cache it stays a
candidate, and later mutations build on it before the network has caught up.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.simulation.noise import fold_in
from ecoc_envs.utils.arrays import Array, set_at
from ecoc_envs.utils.stored_names import declare_stored_names

_MAX_DIGITS, _MAX_SLOTS = 2**21, 2**17
"""Checkpoints store the table, so its size and its hash are part of their format."""


@declare_stored_names("tags", "digits")
class BestActionCache(NamedTuple):
    """A hash table. A collision only loses a candidate, whose return is always estimated anew."""

    tags: Array
    digits: Array

    @classmethod
    def from_sizes(cls, sizes: tuple[int, ...]) -> "BestActionCache":
        """Return an empty cache for digits of the given `sizes`."""
        slot_count = min(_MAX_SLOTS, math.ceil(_MAX_DIGITS / len(sizes)))
        dtype = np.min_scalar_type(max(sizes))
        return cls(np.zeros(slot_count, np.uint32), np.zeros((slot_count, len(sizes)), dtype))

    def get_digits(self, observations: Array, default: Array) -> Array:
        """Return each observation's digits [state, digit], or `default` where it has none."""
        slots, tags = self._hash_observations(observations)
        is_hit = self.tags[slots] == tags
        return jnp.where(is_hit[:, None], self.digits[slots].astype(np.int32), default)

    def put_digits(self, observations: Array, digits: Array) -> "BestActionCache":
        """Return the cache with `digits` [state, digit] stored for `observations`."""
        slots, tags = self._hash_observations(observations)
        # Of two writes to one slot only the later is made, so that the result is deterministic.
        rows = jnp.arange(len(slots))
        last = jnp.zeros(len(self.tags), rows.dtype).at[slots].max(rows)[slots]
        digits = set_at(self.digits, slots, digits[last].astype(self.digits.dtype))
        return BestActionCache(set_at(self.tags, slots, tags[last]), digits)

    def _hash_observations(self, observations: Array) -> tuple[Array, Array]:
        points = observations.reshape(len(observations), -1).astype(np.float32)
        words = jax.lax.bitcast_convert_type(points, np.uint32)
        hashes = fold_in((words, ~words), np.arange(words.shape[1]))
        slots, tags = (part.sum(axis=1, dtype=np.uint32) for part in hashes)
        return slots % len(self.tags), tags | 1
