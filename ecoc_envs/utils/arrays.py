"""Array types, and namespaces that let one function run on JAX, NumPy and Python scalars."""

import math
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import jax

type HostArray = NDArray[Any]
"""A NumPy array."""

type Array = HostArray | jax.Array
"""An array in code that runs on both NumPy and JAX."""

type Numeric = Array | np.number[Any] | np.bool | float
"""An array or a scalar."""

type Namespace = ModuleType | SimpleNamespace
"""`numpy`, `jax.numpy` or an object with the same functions, passed by the name `xp`."""

scalar_namespace = SimpleNamespace(
    asarray=np.asarray,
    astype=lambda x, dtype: dtype(x),
    clip=lambda x, low, high: low if x < low else high if x > high else x,
    cos=math.cos,
    full_like=lambda _, value: value,
    sin=math.sin,
    stack=lambda numbers, axis, dtype: np.array(numbers, dtype),
    where=lambda condition, x, y: x if condition else y,
)
"""The namespace of a single environment. NumPy's own calls cost a microsecond or more on a
scalar, which would be most of a step."""

batch_namespace = SimpleNamespace(
    **vars(np) | {"clip": lambda x, low, high: np.minimum(np.maximum(x, low), high)}
)
"""The namespace of a vector environment's step. `numpy.clip` spends 5 µs on its arguments."""


def set_at(array: Array, index: Any, value: Numeric) -> Array:
    """Return `array` with `value` at `index`. A NumPy array is modified in place."""
    if isinstance(array, np.ndarray):
        array[index] = value
        return array
    return array.at[index].set(value)


def add_at(array: Array, index: Any, value: Numeric) -> Array:
    """Return `array` with `value` added once per occurrence in `index`, in place for NumPy."""
    if isinstance(array, np.ndarray):
        np.add.at(array, index, value)
        return array
    return array.at[index].add(array.__array_namespace__().asarray(value, array.dtype))


def matmul_float32(a: Array, b: Array) -> Array:
    """Compute `a @ b` at full float32 precision; a GPU's default keeps 10 mantissa bits."""
    for array in a, b:
        if not isinstance(array, np.ndarray):
            return array.__array_namespace__().matmul(a, b, precision="highest")
    return a @ b
