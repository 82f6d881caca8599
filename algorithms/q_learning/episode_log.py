"""The log of an agent's training episodes."""

from typing import NamedTuple

import numpy as np

from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.stored_names import declare_stored_names


@declare_stored_names("steps", "lengths", "returns", "terminated")
class Episodes(NamedTuple):
    """Arrays [episode], in the order in which the episodes ended."""

    steps: HostArray
    """The agent's training steps at the episode's end."""
    lengths: HostArray
    returns: HostArray
    terminated: HostArray


class EpisodeLog:
    """Every episode so far, and the mean of the latest `window` returns."""

    def __init__(self, window: int) -> None:
        self._parts = [Episodes(*(np.zeros(0, dtype) for dtype in (int, int, float, bool)))]
        self._window, self._recent_returns = window, np.zeros(0)

    def add_episodes(self, episodes: Episodes) -> None:
        self._parts.append(episodes)
        self._recent_returns = np.append(self._recent_returns, episodes.returns)[-self._window :]

    def get_recent_mean(self) -> float | None:
        return float(self._recent_returns.mean()) if len(self._recent_returns) else None

    def get_episodes(self) -> Episodes:
        self._parts = [Episodes(*map(np.concatenate, zip(*self._parts, strict=True)))]
        return self._parts[0]
