"""Binary action search (Pazis and Lagoudakis, 2009)."""

import copy
from functools import partial
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ecoc_envs.spaces import masks
from ecoc_envs.utils.transitions import validate_reset_result, validate_step_result
from ecoc_envs.wrappers.binary_action import SUB_ACTIONS, BinaryActionWrapper

CHOICE_KEY = "choice"


class BinaryActionSearchWrapper(BinaryActionWrapper, gym.utils.RecordConstructorArgs):
    """Selects each action of `env` by `depth` = ⌈log₂ A⌉ binary choices, preserving optimality.

    Action 0 keeps the lower half of the remaining actions, rounded up, and action 1 the upper half.
    Only the last choice steps the environment, and `info["base_action"]` is then the action played.
    The other choices have reward 0.

    The observation is a `Dict`. Its "choice" has an entry for each choice but the last: 0 until it
    is made, then 1 + the action. The other entries are the inner `Dict`'s, or one "observation".

    With action masks, a half that has no legal action is never selected. The outer mask has two
    entries: which halves have a legal action.

    Examples:
        >>> env = BinaryActionSearchWrapper(gym.make("EcocMountainCar-v0", num_actions=8))
        >>> _ = env.reset(seed=0)
        >>> env.step(1)[0]["choice"], env.step(0)[0]["choice"], env.step(1)[-1]
        (array([2, 0]), array([2, 1]), {'base_action': 5})
    """

    def __init__(self, env: gym.Env[Any, Any]):
        BinaryActionWrapper.__init__(self, env)
        gym.utils.RecordConstructorArgs.__init__(self)
        self.depth = max(1, (self.base_actions.count - 1).bit_length())
        inner = self.observation_space
        self._nested = isinstance(inner, spaces.Dict) and CHOICE_KEY not in inner.spaces
        parts: Any = inner.items() if isinstance(inner, spaces.Dict) and self._nested else None
        choices = spaces.MultiDiscrete([3] * max(1, self.depth - 1))
        self.observation_space = spaces.Dict(
            [*(parts or [("observation", inner)]), (CHOICE_KEY, choices)]
        )
        self._choices: list[int] | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = validate_reset_result(self.env.reset(seed=seed, options=options))
        self._start_search(observation, info, final=False)
        return self._build_outputs({**info})

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._choices is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        (side,) = SUB_ACTIONS.validate_action_digits(action)
        side = side if self._open[side] else 1 - side
        self._span = self._split_range()[side]
        self._choices.append(1 + side)
        if len(self._choices) < self.depth:
            observation, info = self._build_outputs({})
            return observation, 0.0, False, False, info
        base_action = self.base_actions.from_index(self._span[0])
        observation, reward, terminated, truncated, info = validate_step_result(
            self.env.step(base_action), base_action
        )
        self._start_search(observation, info, terminated or truncated)
        observation, info = self._build_outputs({**info, "base_action": base_action})
        return observation, reward, terminated, truncated, info

    def _start_search(self, observation: Any, info: dict[str, Any], final: bool) -> None:
        self._observation, self._choices = observation, []
        self._span = 0, self.base_actions.count
        self._mask = self._read_mask(observation, info, final)

    def _split_range(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """Return both halves. A single action is in both, so every search takes `depth` steps."""
        low, high = self._span
        middle = (low + high + 1) // 2
        return (low, middle), (min(middle, high - 1), high)

    def _build_outputs(self, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        halves = None
        if self._mask is not None:
            count_below = partial(masks.count_legal_below, self._mask, self.base_actions.sizes)
            halves = np.array(
                [count_below(high) > count_below(low) for low, high in self._split_range()]
            )
        # A copy, since a learner may keep or change each one.
        observation = self._expose_mask(halves, copy.deepcopy(self._observation), info)
        prefix = self._choices or []
        choices = np.array(prefix + [0] * (max(1, self.depth - 1) - len(prefix)))
        entries = observation if self._nested else {"observation": observation}
        return {**entries, CHOICE_KEY: choices}, info
