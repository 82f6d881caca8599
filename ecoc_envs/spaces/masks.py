"""Reading, validating and combining action masks, on NumPy and JAX.

The internal form is booleans [..., sum(sizes)]: the legal values of each digit, concatenated.
An action is legal if all of its digits are.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

from ecoc_envs.spaces.actions import ActionSet, index_to_digits
from ecoc_envs.utils.arrays import Array, HostArray, Namespace

KEY = "action_mask"
_WRAPPER_TYPES = gym.Wrapper, gym.vector.VectorWrapper


def has_mask_entry(space: gym.Space[Any]) -> bool:
    """Return whether the observation `space` is a `Dict` with an action mask."""
    return isinstance(space, gym.spaces.Dict) and KEY in space.spaces


def replace_mask(space: Any, observation: dict[str, Any], mask: Array) -> dict[str, Any]:
    """Return a shallow copy of the `Dict` `observation`, with `mask` in the dtype of `space`."""
    return {**observation, KEY: mask.astype(space[KEY].dtype)}


def make_binary_mask_space(space: Any) -> gym.Space[Any]:
    """Return the observation `space` with its mask, if any, replaced by one of two entries."""
    if not has_mask_entry(space):
        return space
    inner = space[KEY]
    is_box = isinstance(inner, gym.spaces.Box)
    binary = gym.spaces.Box(0, 1, (2,), inner.dtype) if is_box else gym.spaces.MultiBinary(2)
    return gym.spaces.Dict([(key, binary if key == KEY else part) for key, part in space.items()])


def read_mask_attribute(env: Any) -> Any:
    """Return the outermost `action_masks` of `env` or a vector environment, or None.

    It may be a method, a property or data, and may first appear in `reset`. A layer whose
    `has_masks` is false has no mask.
    """
    # The class comes first: `hasattr` would run a property, and hide its `AttributeError`.
    while not (hasattr(type(env), "action_masks") or hasattr(env, "action_masks")):
        if not isinstance(env, _WRAPPER_TYPES):
            return None
        env = env.env
    mask: Any = env.action_masks if getattr(env, "has_masks", True) else None
    return mask() if callable(mask) else mask


class MaskReader:
    """Reads an environment's mask from its info, its `Dict` observation or its `action_masks`."""

    def __init__(self, env: gym.Env[Any, Any]):
        self.env = env
        self.actions = ActionSet.from_space(env.action_space)
        self.observed = has_mask_entry(env.observation_space)

    def __call__(
        self, observation: Any, info: dict[str, Any], final: bool = False
    ) -> HostArray | None:
        """Return a validated copy of the current mask, or None. `final` marks an episode's end."""
        if KEY in info:
            mask = info[KEY]
        elif self.observed:
            mask = observation[KEY]
        elif (mask := read_mask_attribute(self.env)) is None:
            return None
        return validate_mask(mask, self.actions, final=final)


def validate_mask(
    mask: Any, actions: ActionSet, batch: tuple[int, ...] = (), final: bool = False
) -> HostArray:
    """Convert a user's `mask` to booleans [*batch, sum(sizes)].

    Args:
        mask: Zeros and ones, flat or nested like the action space.
        actions: The action space.
        batch: The expected batch shape.
        final: Whether the episode has ended, in which case no action need be legal.
    """
    flat, length = _flatten_mask(mask, actions, batch), sum(actions.sizes)
    if flat.shape != (*batch, length):
        per_digit = (
            f", one for each value of the digits {list(actions.sizes)}" if actions.shape else ""
        )
        per_row = f" in each of {batch[0]:,} rows" if batch else ""
        raise ValueError(
            f"an action mask must have {length:,} entries{per_row}{per_digit}, "
            f"not the shape {flat.shape}"
        )
    legal = flat == 1
    if flat.dtype != bool and (legal != flat).any():
        invalid = flat[legal != flat].tolist()[0]
        raise ValueError(f"an action mask must hold 1 for legal and 0 for illegal, not {invalid!r}")
    if not (final or has_legal_action(legal, actions.sizes).all()):
        raise ValueError(NO_LEGAL_ACTION_MESSAGE)
    return legal


NO_LEGAL_ACTION_MESSAGE = (
    "the action mask has nothing legal, but the episode has not ended; "
    "end the episode there, or leave one action legal"
)


def _flatten_mask(mask: Any, actions: ActionSet, batch: tuple[int, ...]) -> HostArray:
    """Concatenate a nested mask, in the form that Gymnasium's `sample(mask=)` takes."""
    if isinstance(mask, Mapping) and actions.keys is not None and set(mask) == set(actions.keys):
        pairs = zip(actions.keys, actions.parts, strict=True)
        return np.concatenate(
            [_flatten_mask(mask[key], part, batch) for key, part in pairs], axis=-1
        )
    is_nested = isinstance(mask, tuple) or (isinstance(mask, list) and not batch)
    if actions.shape and is_nested and len(mask) and not np.isscalar(mask[0]):
        parts = actions.parts if len(actions.parts) == len(mask) else [actions] * len(mask)
        return np.concatenate(
            [_flatten_mask(item, part, batch) for item, part in zip(mask, parts, strict=True)],
            axis=-1,
        )
    array = np.asarray(mask)
    if array.dtype == object and batch:  # Gymnasium stacks lists and tuples as objects
        return np.array([_flatten_mask(row, actions, ()) for row in mask])
    if actions.shape and array.ndim > len(batch) + 1:  # a row for each digit
        return array.reshape(*array.shape[: len(batch)], -1)
    return array


def resolve_prediction_mask(
    policy: Any, observation: Any, mask: Any, actions: ActionSet, batch: tuple[int, ...]
) -> HostArray | None:
    """Return the validated `mask` for `policy.predict`, by default the one in `observation`."""
    if mask is None and has_mask_entry(policy.observation_space):
        mask = observation[KEY]
    if mask is not None:
        return validate_mask(mask, actions, batch)
    if policy.masked:
        raise ValueError(
            "this policy was trained with action masks, and would play illegal actions without "
            "one; call predict(observation, action_masks=mask)"
        )
    return None


def get_parameter_names(policy: Any) -> set[str]:
    """Return the parameter names of a policy's `predict`, or of a function."""
    try:
        return set(inspect.signature(getattr(policy, "predict", policy)).parameters)
    except ValueError:  # some built-in functions have no signature
        return set()


def split_by_digit[T: (HostArray, Array)](mask: T, sizes: Sequence[int]) -> list[T]:
    """Split `mask` [..., sum(sizes)] into one array [..., size] per digit."""
    return [mask[..., end - size : end] for end, size in zip(accumulate(sizes), sizes, strict=True)]


def has_legal_action(mask: Array, sizes: Sequence[int]) -> Array:
    """Return booleans [...]: whether `mask` [..., sum(sizes)] allows any action."""
    return reduce(lambda a, b: a & b, [part.any(axis=-1) for part in split_by_digit(mask, sizes)])


def combine_digit_values[T: (HostArray, Array)](
    parts: Sequence[T], combine: Callable[[T, T], T]
) -> T:
    """Reduce one array [..., size] per digit to [..., action], as an outer `combine`."""
    return reduce(
        lambda a, b: combine(a[..., :, None], b[..., None, :]).reshape(
            *a.shape[:-1], a.shape[-1] * b.shape[-1]
        ),
        parts,
    )


def expand_to_actions[T: (HostArray, Array)](mask: T, sizes: Sequence[int]) -> T:
    """Expand `mask` [..., sum(sizes)] to booleans [..., action]."""
    return combine_digit_values(split_by_digit(mask, sizes), lambda a, b: a & b)


def count_legal_below(mask: Array, sizes: Sequence[int], index: int) -> int:
    """Count the actions below `index` that one `mask` allows, without enumerating them."""
    count, matches = 0, True
    for part, digit in zip(split_by_digit(mask, sizes), index_to_digits(index, sizes), strict=True):
        count = count * int(np.count_nonzero(part)) + matches * int(np.count_nonzero(part[:digit]))
        matches = matches and digit < len(part) and bool(part[digit])
    return count


def is_legal(mask: Array, sizes: Sequence[int], digits: Sequence[Array]) -> Array:
    """Return booleans [...]: whether one `mask` allows the actions with these `digits`."""
    legal = [part[digit] for part, digit in zip(split_by_digit(mask, sizes), digits, strict=True)]
    return reduce(lambda a, b: a & b, legal)


def sample_legal_digits(
    mask: Array | None, sizes: Sequence[int], noise: Array, xp: Namespace = np
) -> list[Array]:
    """Sample uniform legal actions as digits, from large random integers `noise` [..., digit]."""
    if mask is None:
        return [noise[..., position] % size for position, size in enumerate(sizes)]
    digits = []
    for position, part in enumerate(split_by_digit(mask, sizes)):
        cumulative = part.cumsum(axis=-1)
        rank = noise[..., position] % xp.maximum(cumulative[..., -1], 1)
        digits.append((cumulative > rank[..., None]).argmax(axis=-1))
    return digits
