"""The array namespace on which rules are compiled."""

import math
from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp

from ecoc_envs.utils.arrays import Array

_PI_HIGH_BITS = 3.140625
"""So few bits of π that float32 holds its whole multiples exactly, up to 2¹⁶ of them."""
_TAYLOR_COEFFICIENTS = [(-1) ** n / math.factorial(2 * n) for n in range(7)]


def approximate_cos(x: Array) -> Array:
    """Accurate to 3e-7 for |x| < 1,000. On a CPU, JAX 0.12's is not vectorized."""
    half_turns = jnp.floor(x / math.pi + 0.5)
    square = (x - half_turns * _PI_HIGH_BITS - half_turns * (math.pi - _PI_HIGH_BITS)) ** 2
    total: Any = _TAYLOR_COEFFICIENTS[-1]
    for coefficient in _TAYLOR_COEFFICIENTS[-2::-1]:
        total = total * square + coefficient
    return jnp.where(half_turns.astype(jnp.int32) & 1, -total, total)


jax_namespace = SimpleNamespace(**vars(jnp) | {"cos": approximate_cos})
