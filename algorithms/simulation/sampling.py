"""Batched random samples from `Noise`.

`jax.random.categorical` takes a random number for each value, which would be most of an iteration.
These take one for each sample.
"""

import math

import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.simulation.noise import Noise, fold_in
from ecoc_envs.utils.arrays import Array, matmul_float32

_MAX_DIRECT_SIZE, _BUCKET_SIZE = 128, 32


def sample_weighted(weights: Array, shape: tuple[int, ...], noise: Noise) -> Array:
    """Sample indices of the given `shape` [..., sample] in proportion to `weights` [..., value]."""
    size = weights.shape[-1]
    if size <= _MAX_DIRECT_SIZE:
        triangle = np.triu(np.ones((size, size), np.float32))
        cumulative = matmul_float32(weights, triangle)  # far faster than cumsum
        thresholds = sample_uniform(shape, noise) * cumulative[..., -1:]
        return (cumulative[..., None, :-1] <= thresholds[..., None]).sum(axis=-1)
    padded = jnp.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(0, -size % _BUCKET_SIZE)])
    buckets = padded.reshape(*weights.shape[:-1], -1, _BUCKET_SIZE)
    bucket = sample_weighted(buckets.sum(axis=-1), shape, fold_in(noise, 0))
    bucket_weights = jnp.take_along_axis(buckets, bucket[..., None], axis=-2)
    offset = sample_weighted(bucket_weights, (*shape, 1), fold_in(noise, 1))[..., 0]
    return jnp.minimum(bucket * _BUCKET_SIZE + offset, size - 1)


def sample_integers(size: int, shape: tuple[int, ...], noise: Noise) -> Array:
    """Sample uniform integers below `size`."""
    first, second = fold_in(noise, jnp.arange(math.prod(shape)).reshape(shape))
    return ((first ^ second) % size).astype(np.int32)


def sample_uniform(shape: tuple[int, ...], noise: Noise) -> Array:
    """Sample uniformly from [0, 1)."""
    return sample_integers(2**24, shape, noise) / 2**24
