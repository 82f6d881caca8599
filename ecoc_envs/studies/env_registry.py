"""Summaries and default options of registered environments."""

import inspect
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator


class EnvDescription(NamedTuple):
    summary: str
    options: dict[str, Any]
    """The default value of each option."""


def environments() -> dict[str, EnvDescription]:
    """Return the `summary` and the default `options` of each of this package's ids.

    Examples:
        >>> environments()["EcocMountainCar-v0"].options
        {'num_actions': 100, 'start': 'anywhere', 'render_mode': None, 'max_episode_steps': 100}
    """
    specs = gym.registry.values()
    env_ids = [spec.id for spec in specs if str(spec.entry_point).startswith("ecoc_envs.")]
    return {env_id: describe_env(env_id) for env_id in env_ids}


def describe_env(env_id: str) -> EnvDescription:
    """Return the summary and the default options of any registered `env_id`."""
    spec = gym.spec(env_id)
    entry_point: Any = spec.entry_point
    constructor = entry_point if callable(entry_point) else load_env_creator(entry_point)
    parameters = inspect.signature(constructor).parameters.values()
    options = {p.name: p.default for p in parameters if p.default is not p.empty} | spec.kwargs
    summary = (inspect.getdoc(constructor) or "").partition("\n")[0]
    return EnvDescription(summary, options | {"max_episode_steps": spec.max_episode_steps})
