"""Continuous actions for a discrete environment (Dulac-Arnold and others, 2015)."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ecoc_envs.spaces import masks
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.transitions import validate_reset_result, validate_step_result
from ecoc_envs.utils.validation import validate_finite_array

_MAX_TREE_DIMENSIONS = 8
"""With more dimensions, a k-d tree visits most rows, and one matrix product is faster."""


class NearestActionWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Takes a continuous point, and plays the legal action with the nearest features.

    The action space is the features' bounding `Box`, so that DDPG or SAC can train on it. Distance
    is Euclidean. `info["base_action"]` is the action played.

    Args:
        env: An environment with a finite action space.
        features: Shape [action, dimension] or [action].

    Examples:
        >>> env = NearestActionWrapper(gym.make("EcocMountainCar-v0"), np.linspace(-1, 1, 100))
        >>> _ = env.reset(seed=0)
        >>> env.step([0.5])[-1]
        {'base_action': 74}
    """

    has_masks = False
    """The inner environment's masks do not apply to continuous actions."""

    def __init__(self, env: gym.Env[Any, Any], features: Any):
        from scipy.spatial import KDTree  # it takes longer to import than this whole package

        gym.Wrapper.__init__(self, env)
        gym.utils.RecordConstructorArgs.__init__(self, features=features, _disable_deepcopy=True)
        self._read_mask = masks.MaskReader(env)
        self.base_actions: ActionSet = self._read_mask.actions
        count = self.base_actions.count
        is_flat = np.iterable(features) and np.isscalar(next(iter(features), 0))
        shape = (count,) if is_flat else (count, "d")
        self.features = validate_finite_array("features", features, shape).reshape(count, -1)
        low = self.features.min(axis=0).astype(np.float32)
        high = self.features.max(axis=0).astype(np.float32)
        margin = np.where(low == high, np.maximum(1, abs(low) / 2), 0)  # learners divide by widths
        self.action_space = spaces.Box(low - margin, high + margin)

        # Centred, since the expanded square below loses precision to a common offset.
        self._centre = self.features.mean(axis=0)
        self._centred = self.features - self._centre
        self._half_squares = (self._centred**2).sum(axis=1) / 2
        for array in self.features, self._centred, self._half_squares:
            array.flags.writeable = False
        self._tree = None
        if self.features.shape[1] <= _MAX_TREE_DIMENSIONS:
            rows, self._firsts = np.unique(self.features, axis=0, return_index=True)
            self._tree = KDTree(rows)
        self._mask: HostArray | None = None

    def action_masks(self) -> None:
        """Return None, since continuous actions have no mask."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = validate_reset_result(self.env.reset(seed=seed, options=options))
        return observation, self._consume_mask(observation, info, final=False)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        base_action = self.nearest(action)
        observation, reward, terminated, truncated, info = validate_step_result(
            self.env.step(base_action), base_action
        )
        info = self._consume_mask(observation, info, terminated or truncated)
        return observation, reward, terminated, truncated, info | {"base_action": base_action}

    def nearest(self, action: Any) -> Any:
        """Return the base action that `step(action)` would play in the current state."""
        point = validate_finite_array("an action", np.atleast_1d(action), self._centre.shape)
        actions = self.base_actions
        legal = None if self._mask is None else masks.expand_to_actions(self._mask, actions.sizes)
        index = None if self._tree is None else self._firsts[self._tree.query(point)[1]]
        if index is None or not (legal is None or legal[index]):
            distances = self._half_squares - self._centred @ (point - self._centre)
            index = (distances if legal is None else np.where(legal, distances, np.inf)).argmin()
        return actions.from_index(int(index))

    def _consume_mask(self, observation: Any, info: dict[str, Any], final: bool) -> dict[str, Any]:
        self._mask = self._read_mask(observation, info, final)
        return {key: value for key, value in info.items() if key != masks.KEY}
