"""The vector environment that runs many episodes of `Rules` as NumPy arrays."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ecoc_envs.elimination import signals
from ecoc_envs.envs.rules import RulesEnv, RulesState
from ecoc_envs.spaces.actions import convert_digits
from ecoc_envs.utils.arrays import HostArray, batch_namespace
from ecoc_envs.utils.validation import validate_integer

MAX_ENVS = 2**20


class RulesVectorEnv(VectorEnv[Any, Any, Any]):
    """`num_envs` instances of `single_class(**options)`, with next-step autoreset."""

    single_class: Any

    def __init__(self, num_envs: int = 1, max_episode_steps: int | None = None, **options: Any):
        self.num_envs = validate_integer("num_envs", num_envs, 1, MAX_ENVS)
        # As in gymnasium.make, -1 removes the limit.
        self._max_episode_steps = (
            None
            if max_episode_steps in (None, -1)
            else validate_integer("max_episode_steps", max_episode_steps, 1)
        )
        self.single: RulesEnv = self.single_class(**options)
        self.metadata = {**self.single.metadata, "autoreset_mode": AutoresetMode.NEXT_STEP}
        self.render_mode = self.single.render_mode
        self.single_observation_space = self.single.observation_space
        self.single_action_space = self.single.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.state: RulesState = ()
        self._steps = np.zeros(num_envs, np.int64)
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not {mask!r}")
        requested = self.single.chosen_start(options)
        super().reset(seed=seed if seed is None else validate_integer("seed", seed, 0))
        if not self.state:
            if not mask.all():
                raise gym.error.ResetNeeded("reset every sub-environment before using reset_mask")
            self.state = self.single.rules.start(np, np.zeros((2, self.num_envs)))
        self._restart(np.flatnonzero(mask), requested)
        self._ended[mask] = False
        return self.single.rules.observe(np, self.state), self._build_infos()

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if not self.state:
            raise gym.error.ResetNeeded("call reset() before step()")
        rules, space = self.single.rules, self.single.actions
        digits = space.to_digits(space.validate_actions(actions, (self.num_envs,)))
        digits = convert_digits(digits, space.sizes, rules.digit_sizes)
        uniform = self.np_random.random((rules.draws, self.num_envs))
        infos = {}
        if rules.signal is not None:
            signal = rules.signal(np, self.state, digits, uniform) & ~self._ended
            infos = {signals.KEY: signal.astype(float), f"_{signals.KEY}": ~self._ended}
        self.state, rewards, terminated = rules.step(batch_namespace, self.state, digits, uniform)
        rewards = rewards.astype(np.float64, copy=False)
        self._steps += 1
        if (ended := np.flatnonzero(self._ended)).size:
            self._restart(ended)
            rewards[ended], terminated[ended] = 0, False
        truncated = np.zeros(self.num_envs, bool)
        if rules.max_steps is not None:
            truncated |= (self._steps >= rules.max_steps) & ~terminated
        if self._max_episode_steps is not None:
            truncated |= self._steps >= self._max_episode_steps
        self._ended = truncated | np.asarray(terminated)
        return (
            rules.observe(np, self.state),
            rewards,
            terminated,
            truncated,
            infos | self._build_infos(),
        )

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        if not self.state:
            raise gym.error.ResetNeeded("call reset() before render()")
        return tuple(self.single.draw(state) for state in zip(*self.state, strict=True))

    def _build_infos(self) -> dict[str, Any]:
        infos = self.single.info(self.state)
        return infos | {f"_{name}": np.ones(self.num_envs, bool) for name in infos}

    def _sample_starts(self, count: int) -> RulesState:
        return self.single.rules.start(np, self.np_random.random((2, count)))

    def _restart(self, indices: HostArray, requested: RulesState | None = None) -> None:
        for part, start in zip(
            self.state, requested or self._sample_starts(len(indices)), strict=True
        ):
            part[indices] = start
        self._steps[indices] = 0
