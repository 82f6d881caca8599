"""Observations of any space that Gymnasium can flatten, as single arrays."""

import reprlib
from typing import Any

import numpy as np
from gymnasium import spaces

from ecoc_envs.utils.arrays import HostArray

MAX_FINITE_BOUND = 1e6
"""A `Box` bound of larger magnitude is treated as infinite."""


def get_array_space(space: spaces.Space[Any]) -> spaces.Box | spaces.Discrete:
    """Return the space of the arrays that `to_array` produces for `space`."""
    if isinstance(space, spaces.Box | spaces.Discrete):
        return space
    try:
        flat = spaces.flatten_space(space) if space.is_np_flattenable else None
    except NotImplementedError:
        flat = None
    if not isinstance(flat, spaces.Box):
        raise ValueError(
            f"Gymnasium cannot flatten the observation space {space} to one array; keep the parts "
            "that it can, with gymnasium.wrappers.FilterObservation or TransformObservation"
        )
    return flat


def to_array(space: spaces.Space[Any], observation: Any) -> HostArray:
    """Copy one observation to an array: an integer for a `Discrete`, and otherwise float32."""
    if isinstance(space, spaces.Discrete):
        return np.array(observation)
    if not isinstance(space, spaces.Box):
        observation = spaces.flatten(space, observation)
    return np.array(observation, np.float32)


def has_valid_values(space: spaces.Space[Any], values: Any) -> bool:
    """Return whether all `values` are in range, for a `Discrete` `space`, or otherwise finite."""
    if not isinstance(space, spaces.Discrete):
        return bool(np.isfinite(values).all())
    start = int(space.start)
    in_range = (values >= start) & (values < start + int(space.n))
    return bool(in_range.all() if isinstance(in_range, np.ndarray) else in_range)


def validate_observation(
    space: spaces.Space[Any], shape: tuple[int, ...], observation: Any, is_final: bool = False
) -> HostArray:
    """Return `to_array(space, observation)`, if that is finite and has the expected `shape`.

    With `is_final`, it may be None, or lie outside a `Discrete` as a step counter does.
    """
    if is_final and observation is None:
        return np.zeros(shape, int if isinstance(space, spaces.Discrete) else np.float32)
    try:
        array = to_array(space, observation)
        is_valid = array.shape == shape or _squeeze_shape(array.shape) == _squeeze_shape(shape)
        if isinstance(space, spaces.Discrete):
            is_valid = is_valid and array.dtype.kind in "iub"
            is_valid = is_valid and (is_final or has_valid_values(space, array.item()))
    except (LookupError, TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise ValueError(
            f"the environment gave the observation {reprlib.repr(observation)}, which is not in "
            f"{space}"
        )
    if array.dtype.kind == "f" and not has_valid_values(space, array):
        raise ValueError(f"the environment gave an observation with NaN or infinity: {array}")
    return array if array.shape == shape else array.reshape(shape)


def validate_batch(
    space: spaces.Space[Any], array_space: spaces.Box | spaces.Discrete, observations: Any
) -> tuple[HostArray, tuple[int, ...]]:
    """Convert a user's observation, or batch of them, to an array. Also return its batch shape.

    Args:
        space: The observation space.
        array_space: `get_array_space(space)`.
        observations: One observation, or a batch as a vector environment gives it.
    """
    if array_space is not space:
        try:
            if get_batch_shape(space, observations):
                observations = [to_array(space, row) for row in split_batch(space, observations)]
            else:
                observations = to_array(space, observations)
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"the observation {observations!r} is not in {space}") from None
    is_discrete, shape = isinstance(array_space, spaces.Discrete), array_space.shape
    array = np.asarray(observations, None if is_discrete else np.float32)
    if shape not in (array.shape, array.shape[1:]):
        raise ValueError(
            f"an observation must have the shape {shape}, or be a batch of those, "
            f"not the shape {array.shape}"
        )
    has_valid_dtype = not is_discrete or array.dtype.kind in "iu"
    if array.size and not (has_valid_dtype and has_valid_values(array_space, array)):
        values = (
            x for x in array.flat if not (has_valid_dtype and has_valid_values(array_space, x))
        )
        raise ValueError(f"the observation holds {next(values)}, which is not in {array_space}")
    return array, () if array.shape == shape else array.shape[:1]


def get_batch_shape(space: spaces.Space[Any], observation: Any) -> tuple[int, ...]:
    """Return () for one observation, and (n,) for a vector environment's batch of n."""
    if isinstance(space, spaces.Dict):
        key = next(iter(space.spaces))
        return get_batch_shape(space[key], observation[key])
    if isinstance(space, spaces.Tuple):
        return get_batch_shape(space[0], observation[0])
    if isinstance(space, spaces.OneOf):
        return (len(observation),) if isinstance(observation[0], tuple) else ()
    return (len(observation),) if np.ndim(observation) > len(space.shape or ()) else ()


def split_batch(space: spaces.Space[Any], observations: Any) -> list[Any]:
    """Split a vector environment's batch into a list of single observations."""
    if isinstance(space, spaces.Dict):
        columns = [split_batch(part, observations[key]) for key, part in space.spaces.items()]
        return [dict(zip(space.spaces, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, spaces.Tuple):
        return list(zip(*map(split_batch, space.spaces, observations), strict=True))
    return list(observations)


def _squeeze_shape(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]
