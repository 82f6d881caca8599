"""Selection of the default code, and validation of a code against an action space."""

from functools import lru_cache
from typing import Any

import gymnasium as gym

from ecoc_envs.codes.code import Code
from ecoc_envs.codes.constructors import product_code, random_code
from ecoc_envs.simulator import Simulator
from ecoc_envs.spaces.actions import INT64_MAX, ActionSet
from ecoc_envs.utils.validation import InvalidTypeError

# The C sub-MDPs of one environment then share one table.
_shared_random_code = lru_cache(maxsize=1)(random_code)


def default_code(env: gym.Env[Any, Any] | Simulator) -> Code:
    """Return the code that `code=None` selects. The result is the same on every call.

    Args:
        env: Its `action_code` is used, if it has one and no wrapper has changed its actions.
            Otherwise a factored space gets a product code, and a `Discrete` a random code.
    """
    actions = ActionSet.from_space(env.action_space)
    layer: Any = env
    while (declared := getattr(layer, "action_code", None)) is None and _preserves_actions(layer):
        layer = layer.env
    if declared is not None:
        return _validate_code(declared, actions)
    return product_code(actions.sizes) if actions.shape else _shared_random_code(actions.count)


def resolve_code(env: gym.Env[Any, Any] | Simulator, code: Code | None) -> Code:
    """Return `code` if it matches the actions of `env`, or the default code for None."""
    return (
        default_code(env)
        if code is None
        else _validate_code(code, ActionSet.from_space(env.action_space))
    )


def validate_digit_sizes(code: Code, sizes: tuple[int, ...], owner: str) -> None:
    """Require `code` to have the radices `sizes` of `owner`, where converting would overflow."""
    if code.sizes != sizes:
        raise ValueError(
            f"the code's digits have the sizes {list(code.sizes)}; a set this large needs "
            f"those of {owner}, product_code({list(sizes)})"
        )


def _preserves_actions(layer: Any) -> bool:
    return (
        isinstance(layer, gym.Wrapper)
        and not isinstance(layer, gym.ActionWrapper)
        and layer.action_space is layer.env.action_space
    )


def _validate_code(code: Code, actions: ActionSet) -> Code:
    if not isinstance(code, Code):
        raise InvalidTypeError(
            f"code must be a Code, not {type(code).__name__}; "
            "ecoc_envs.codes.from_matrix makes one from a matrix"
        )
    if code.num_actions != actions.count:
        raise ValueError(
            f"the code has {code.num_actions:,} actions and the environment {actions.count:,}; "
            f"use a code for {actions.count:,} actions, or code=None"
        )
    if actions.count > INT64_MAX:
        validate_digit_sizes(code, actions.sizes, "the action space")
    return code
