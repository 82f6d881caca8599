"""Read and freeze the running statistics of wrappers such as `NormalizeObservation`.

Statistics that follow a policy's own states change what that policy observes, so a policy is
valid only together with the statistics that it was trained with.
"""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ecoc_envs.utils.arrays import HostArray

FROZEN_COUNT = 10**15
"""A sample count at which further samples change nothing, for a wrapper that has no update flag."""


class Moments(NamedTuple):
    mean: HostArray
    var: HostArray


type Statistics = Mapping[str, Moments]
"""Keyed by "WrapperClass.attribute.index", where the innermost such wrapper has index 0."""


def get_statistics(env: Any) -> Statistics:
    """Copy the running statistics of each wrapper of `env`."""
    return {
        key: Moments(np.array(holder.mean), np.array(holder.var))
        for key, (_, holder) in _find_holders(env).items()
    }


def has_running_statistics(env: Any) -> bool:
    """Return whether a wrapper of `env` has statistics that are not frozen."""
    return any(
        getattr(wrapper, "update_running_mean", True) and holder.count < FROZEN_COUNT
        for wrapper, holder in _find_holders(env).values()
    )


def freeze_statistics(env: Any, statistics: Statistics) -> None:
    """Give each wrapper of `env` its entry in `statistics`, if any, and stop its updates."""
    for key, (wrapper, holder) in _find_holders(env).items():
        if key in statistics:
            holder.mean, holder.var = (np.array(moment)[()] for moment in statistics[key])
            if hasattr(wrapper, "update_running_mean"):
                wrapper.update_running_mean = False
            else:
                holder.count = FROZEN_COUNT


def _find_holders(env: Any) -> dict[str, tuple[Any, Any]]:
    """Return each object that has `mean`, `var` and `count` with its wrapper, by key."""
    if not isinstance(env, gym.Wrapper):
        return {}
    holders = _find_holders(env.env)
    for name, holder in (vars(env) | {"self": env}).items():
        attributes = getattr(holder, "__dict__", {}) if name != "env" else {}
        if all(
            isinstance(attributes.get(field), numbers.Real | np.ndarray)
            for field in ("mean", "var", "count")
        ):
            prefix = f"{type(env).__name__}.{name}."
            holders[prefix + str(sum(key.startswith(prefix) for key in holders))] = env, holder
    return holders
