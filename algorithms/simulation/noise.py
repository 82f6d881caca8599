"""Random numbers for rollouts, derived from a key and a position alone.

On a CPU `jax.random.fold_in` costs several times a whole step, and this hash almost nothing.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.utils.arrays import Array

type Noise = tuple[Array, Array] | Array
"""Two random uint32. A batch is a pair, since XLA does not vectorize over a last axis of 2."""


def fold_in(noise: Noise, index: Array | int) -> tuple[Array, Array]:
    """Return independent noise for each `index`."""
    offset = (jnp.asarray(index).astype(jnp.uint32) + 1) * np.uint32(0x9E3779B9)
    return _mix_bits(noise[0] + offset), _mix_bits(noise[1] + offset)


def get_step_noise(noise: Noise, step: Array | int) -> tuple[Noise, Noise]:
    """Return the policy's and the simulator's noise at `step`."""
    return fold_in(noise, 2 * step), fold_in(noise, 2 * step + 1)


def to_key(noise: Noise) -> Array:
    """Convert `noise` to a JAX random key."""
    return jax.random.wrap_key_data(jnp.stack([noise[0], noise[1]]), impl="threefry2x32")


def sample_words(key: Array, count: int) -> Array:
    """Sample `count` uint32 from a JAX key. Threefry would take 0.2 s to compile at each use."""
    first, second = jax.random.key_data(key)[:2]
    return _mix_bits(fold_in((first, second), np.arange(count))[0] ^ second)


def sample_uniform_pair(key: Array) -> Array:
    """Sample two numbers from [0, 1) with a JAX key."""
    return to_uniform(sample_words(key, 2))


def to_uniform(word: Array) -> Array:
    """Convert a random uint32 to a sample from [0, 1), with as many bits as float32 holds."""
    return (word >> 8) / 2**24


@partial(jax.jit, inline=True)  # traced once for each shape
def _mix_bits(word: Array) -> Array:
    """Apply MurmurHash3's finalizer."""
    word = (word ^ word >> 16) * np.uint32(0x85EBCA6B)
    word = (word ^ word >> 13) * np.uint32(0xC2B2AE35)
    return word ^ word >> 16
