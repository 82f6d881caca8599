"""One eliminator for all sub-environments of a Gymnasium vector environment."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from ecoc_envs.elimination import signals
from ecoc_envs.elimination.contexts import FeatureFunction
from ecoc_envs.elimination.eliminator import Eliminator
from ecoc_envs.spaces import masks, observations
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.validation import InvalidTypeError
from ecoc_envs.wrappers.elimination import EliminationMixin


class VectorActionEliminationWrapper(EliminationMixin, VectorWrapper):
    """`ActionEliminationWrapper` for a vector environment, with any vectorization mode.

    Masks have shape [env, action]. `signal` and `features` get one sub-environment at a time.

    Examples:
        >>> envs = VectorActionEliminationWrapper(gym.make_vec("EcocRooms-v0", 8))
        >>> envs.reset(seed=0)[1]["action_mask"].shape
        (8, 40)
    """

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        signal: signals.SignalFunction | None = None,
        features: FeatureFunction | None = None,
        eliminator: Eliminator | None = None,
    ):
        if not isinstance(env, VectorEnv):
            raise InvalidTypeError(
                f"{env} is not a Gymnasium vector environment, as make_vec returns"
            )
        VectorWrapper.__init__(self, env)
        single_spaces = env.single_observation_space, env.single_action_space
        EliminationMixin.__init__(self, *single_spaces, signal, features, eliminator)
        self._actions = ActionSet.from_space(env.single_action_space)
        self._sub_envs_have_masks = False
        mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._resets_next_step = mode is AutoresetMode.NEXT_STEP
        self._pending_resets = np.zeros(self.num_envs, bool)
        """The sub-environments whose next step only resets them."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        reset_mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        observation, infos = self.env.reset(seed=seed, options=options)
        self._pending_resets &= ~reset_mask
        if hasattr(vector := self.env.unwrapped, "call"):
            self._sub_envs_have_masks = all(vector.call("has_wrapper_attr", "action_masks"))
        return self._update_masks(observation, infos, reset_mask)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._mask is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        action_array = self._actions.validate_actions(actions, (self.num_envs,))
        observation, rewards, terminated, truncated, infos = self.env.step(actions)
        if not self.eliminator.frozen and (active := np.flatnonzero(~self._pending_resets)).size:
            values = self._read_signals(active, action_array, rewards, observation, infos)
            indices = action_array[active] - self._actions.starts[0]
            self.eliminator.update(self._x[active], indices, values)
        self._pending_resets = (terminated | truncated) & self._resets_next_step
        observation, infos = self._update_masks(observation, infos, np.ones(self.num_envs, bool))
        return observation, rewards, terminated, truncated, infos

    def _read_signals(
        self,
        active: HostArray,
        action_array: HostArray,
        rewards: HostArray,
        observation: Any,
        infos: dict[str, Any],
    ) -> HostArray:
        has_signal = infos.get(f"_{signals.KEY}", np.zeros(self.num_envs, bool))
        if self._reads_info and "final_info" not in infos and has_signal[active].all():
            values = np.asarray(infos[signals.KEY])[active]
            if values.ndim == 1 and values.dtype.kind in "biuf":
                for extreme in values.min(), values.max():
                    signals.validate_signal(extreme.item())
                return values.astype(np.float32)
        previous, current = (
            observations.split_batch(self.single_observation_space, batch)
            for batch in (self._observation, observation)
        )
        results = []
        for index in active.tolist():
            info = _get_sub_env_info(infos, index)  # a same-step autoreset adds final_*
            outcome = info.get("final_obs", current[index]), info.get("final_info", info)
            signal = self._signal(previous[index], action_array[index], rewards[index], *outcome)
            results.append(signals.validate_signal(signal))
        return np.array(results, np.float32)

    def _update_masks(
        self, observation: Any, infos: dict[str, Any], changed: HostArray
    ) -> tuple[Any, dict[str, Any]]:
        space, batch = self.single_observation_space, (self.num_envs,)
        # With `copy=False`, the next step overwrites these arrays.
        self._observation: Any = observation if self._reads_info else copy.deepcopy(observation)
        if self.contexts.one_hot:
            self._x: HostArray = self.contexts(np.asarray(observation))
        else:
            self._x = np.array(
                [self.contexts(row) for row in observations.split_batch(space, observation)]
            )
        self._attach_eliminator()
        mask = self.eliminator.admissible(self._x, self._read_legal_actions(observation, infos))
        if self._mask is not None:
            mask = np.where(changed[:, None], mask, self._mask)
        self._mask = mask
        if masks.has_mask_entry(space):
            observation = masks.replace_mask(space, observation, mask)
        mask_infos = {masks.KEY: mask.astype(np.int8), f"_{masks.KEY}": np.ones(batch, bool)}
        return observation, infos | mask_infos

    def _read_legal_actions(self, observation: Any, infos: dict[str, Any]) -> HostArray | None:
        """Return the sub-environments' masks, from the same sources as `masks.MaskReader`."""
        batch, legal = (self.num_envs,), None
        in_info = np.asarray(infos.get(f"_{masks.KEY}", np.full(batch, masks.KEY in infos)))
        raw_masks = None if in_info.all() else self._read_masks_outside_info(observation)
        if raw_masks is not None:
            legal = masks.validate_mask(raw_masks, self._actions, batch, final=True)
        if in_info.any():
            legal = np.ones((*batch, self._count), bool) if legal is None else legal
            rows = np.asarray(infos[masks.KEY])[in_info]
            legal[in_info] = masks.validate_mask(rows, self._actions, (len(rows),), final=True)
        return legal

    def _read_masks_outside_info(self, observation: Any) -> Any:
        if masks.has_mask_entry(self.single_observation_space):
            return observation[masks.KEY]
        raw_masks = masks.read_mask_attribute(self.env)
        if raw_masks is None and self._sub_envs_have_masks:
            vector: Any = self.env.unwrapped
            unmasked = np.ones(self._count, bool)
            raw_masks = [unmasked if row is None else row for row in vector.call("action_masks")]
        return raw_masks


def _get_sub_env_info(infos: dict[str, Any], index: int) -> dict[str, Any]:
    return {
        key: _get_sub_env_info(values, index) if isinstance(values, dict) else values[index]
        for key, values in infos.items()
        if not key.startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][index])
    }
