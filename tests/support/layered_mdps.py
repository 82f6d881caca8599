"""Small random MDPs with exact solutions."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

LAYER_COUNT, LAYER_WIDTH, ACTION_COUNT = 3, 2, 3
STATE_COUNT = LAYER_COUNT * LAYER_WIDTH


class LayeredMDP(NamedTuple):
    """Each step leads to the next layer. A hidden bit, redrawn at each step, sets the reward."""

    successors: np.ndarray
    """[state, action], with -1 for termination."""
    rewards: np.ndarray
    """[state, action, hidden bit]."""
    legal: np.ndarray
    hidden_probability: float
    mask_source: str | None
    observation_dtype: str | None
    """That of a one-hot `Box`, or None for a `Discrete`."""
    reward_shape: tuple

    @classmethod
    def generate(cls, seed, has_hidden_state, mask_source, observation_dtype, reward_shape):
        rng, shape = np.random.default_rng(seed), (STATE_COUNT, ACTION_COUNT)
        next_layers = np.arange(STATE_COUNT)[:, None] // LAYER_WIDTH + 1
        successors = next_layers * LAYER_WIDTH + rng.integers(LAYER_WIDTH, size=shape)
        successors[successors >= STATE_COUNT] = -1
        # An action's rewards with and without the hidden bit are negatively correlated.
        usual = rng.integers(-2, 3, shape)
        rewards = np.stack([usual, rng.integers(-3, 4, shape) - 6 * usual], axis=-1)
        legal = np.ones(shape, bool)
        if mask_source:
            legal[np.arange(STATE_COUNT), rng.integers(ACTION_COUNT, size=STATE_COUNT)] = False
        options = mask_source, observation_dtype, reward_shape
        return cls(successors, rewards, legal, 0.25 * has_hidden_state, *options)

    def get_spaces(self):
        if self.observation_dtype is None:
            return spaces.Discrete(STATE_COUNT), spaces.Discrete(ACTION_COUNT)
        box = spaces.Box(0, 1, (STATE_COUNT,), self.observation_dtype)
        return box, spaces.Discrete(ACTION_COUNT)

    def observe_state(self, state, xp):
        if self.observation_dtype is None:
            return state
        return (xp.arange(STATE_COUNT) == state).astype(self.observation_dtype)

    def convert_reward(self, reward):
        return reward.reshape(self.reward_shape)

    def compute_value(self, step_count, actions=None):
        """Return the mean return of `step_count` steps under `actions` [state], or the optimum."""
        means = self.rewards @ [1 - self.hidden_probability, self.hidden_probability]
        values = np.zeros(STATE_COUNT)
        for _ in range(step_count):
            q = np.where(self.legal, means + np.append(values, 0)[self.successors], -np.inf)
            values = q.max(axis=1) if actions is None else q[np.arange(STATE_COUNT), actions]
        return values[0]
