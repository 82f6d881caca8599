"""The base class of the wrappers with two actions."""

from typing import Any

import gymnasium as gym
import numpy as np

from ecoc_envs.spaces import masks
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import HostArray

SUB_ACTIONS = ActionSet.from_space(gym.spaces.Discrete(2))


class BinaryActionWrapper(gym.Wrapper[Any, Any, Any, Any]):
    """Has `Discrete(2)` actions, and exposes a two-entry mask if `env` has masks."""

    def __init__(self, env: gym.Env[Any, Any]):
        gym.Wrapper.__init__(self, env)
        self._read_mask = masks.MaskReader(env)
        self.base_actions = self._read_mask.actions
        self.action_space = gym.spaces.Discrete(2)
        if self._read_mask.observed:
            self.observation_space = masks.make_binary_mask_space(env.observation_space)
        self.has_masks = False
        """Whether the inner environment has given a mask."""
        self._open = np.ones(2, bool)
        """The current two-entry mask."""

    def action_masks(self) -> HostArray:
        """Return booleans [2]: which of the two actions can lead to a legal base action."""
        return self._open.copy()

    def _expose_mask(self, mask: HostArray | None, observation: Any, info: dict[str, Any]) -> Any:
        """Put `mask` in `info`, `action_masks()` and the observation, and return the latter."""
        if mask is None:
            if self.has_masks:
                self._open = np.ones(2, bool)
            return observation
        self._open, self.has_masks = mask, True
        info[masks.KEY] = mask.astype(np.int8)
        if self._read_mask.observed:
            return masks.replace_mask(self.env.observation_space, observation, mask)
        return observation
