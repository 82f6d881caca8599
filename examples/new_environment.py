"""A new environment with its single, vector and compiled forms.

ecoc train new_environment:Putting-v0 --seconds 20
"""

from typing import NamedTuple

import gymnasium as gym
import numpy as np

from ecoc_envs.codes import ordered_code
from ecoc_envs.envs import RulesEnv, RulesVectorEnv

MAX_DISTANCE, HOLE_RADIUS = 10.0, 0.1


class PuttingRules(NamedTuple):
    """The state is (distance,). A putt travels the selected length ± 10%."""

    num_actions: int
    draws: int = 1  # the number of uniform samples per step
    max_steps: None = None
    grid_shape: None = None
    mask: None = None
    signal: None = None

    @property
    def observation_space(self):
        return gym.spaces.Box(0, MAX_DISTANCE, (1,))

    @property
    def digit_sizes(self):
        return (self.num_actions,)

    def start(self, xp, uniform):
        return (HOLE_RADIUS + (MAX_DISTANCE - HOLE_RADIUS) * uniform[0],)

    anywhere = start  # the distribution of a solver's training states

    def step(self, xp, state, digits, uniform):
        length = MAX_DISTANCE * digits[0] / (self.num_actions - 1) * (0.9 + 0.2 * uniform[0])
        distance = xp.clip(abs(state[0] - length), 0, MAX_DISTANCE)
        return (distance,), xp.full_like(distance, -1.0), distance < HOLE_RADIUS

    def observe(self, xp, state):
        return xp.stack(state, axis=-1, dtype=np.float32)

    def checked_state(self, state):
        if not 0 <= state <= MAX_DISTANCE:
            raise ValueError(f"state must be a distance from 0 to {MAX_DISTANCE}, not {state!r}")
        return (float(state),)


class PuttingEnv(RulesEnv):
    """Sink a golf ball in as few putts as possible."""

    def __init__(self, num_actions=1000, render_mode=None):
        super().__init__(PuttingRules(num_actions), gym.spaces.Discrete(num_actions), render_mode)
        self.action_code = ordered_code(num_actions)


class PuttingVectorEnv(RulesVectorEnv):
    single_class = PuttingEnv


gym.register("Putting-v0", PuttingEnv, vector_entry_point=PuttingVectorEnv, max_episode_steps=20)
