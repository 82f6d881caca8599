"""Validate what a Gymnasium environment's `reset` and `step` return."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np


def validate_reset_result(result: Any) -> tuple[Any, dict[str, Any]]:
    """Return the observation and the info in the `result` of `env.reset`."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ValueError(f"reset must return (observation, info), not {reprlib.repr(result)}")
    return result[0], _validate_info("reset", result[1])


def validate_step_result(result: Any, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    """Return the `result` of `env.step(action)`, with a float reward and boolean end flags."""
    if not isinstance(result, tuple | list) or len(result) != 5:
        raise ValueError(
            "step must return the 5 values (observation, reward, terminated, truncated, info), "
            f"not {reprlib.repr(result)}"
        )
    observation, reward, terminated, truncated, info = result
    if not isinstance(reward, float):
        reward = _to_scalar("reward", reward)
    if not math.isfinite(reward):
        raise ValueError(f"the environment gave the reward {reward} for the action {action}")
    if type(terminated) is not bool or type(truncated) is not bool:
        terminated = bool(_to_scalar("terminated", terminated))
        truncated = bool(_to_scalar("truncated", truncated))
    return observation, float(reward), terminated, truncated, _validate_info("step", info)


def _to_scalar(name: str, value: Any) -> float:
    """Convert a number, or an array or list that holds exactly one."""
    try:
        item = np.asarray(value).item()
        if not isinstance(item, str | bytes):
            return float(item)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"step must return one number as {name}, not {reprlib.repr(value)}")


def _validate_info(method: str, info: Any) -> Any:
    if type(info) is not dict and not isinstance(info, Mapping):
        raise ValueError(f"{method} must return a dict as info, not {reprlib.repr(info)}")
    return info
