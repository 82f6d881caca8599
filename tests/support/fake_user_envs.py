"""Environments that imitate users' code. Workers import this file, so it avoids JAX."""

import os
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import EzPickle

BONUS_ACTION = 0


class BanditEnv(gym.Env):
    """One step, whose reward is 1 for the action `settings["best_action"]`."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(4)

    def __init__(self, best_action=0):
        self.settings = {"best_action": best_action}
        self.created = time.time()
        self.win_count = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        reward = self.compute_reward(action)
        self.win_count += 1
        return 0, reward, True, False, {}

    def compute_reward(self, action):
        return float(action == self.settings["best_action"])


class EzPickleBanditEnv(BanditEnv, EzPickle):
    def __init__(self, has_handle=False):
        EzPickle.__init__(self, has_handle)
        BanditEnv.__init__(self)
        self.source = None
        if has_handle:
            self.settings["handle"] = (number for number in range(3))


class DelegatingEnv(BanditEnv):
    def __init__(self, inner):
        self.parts = {"inner": [inner]}

    def step(self, action):
        return self.parts["inner"][0].step(action)


class SharedSettingsEnv(BanditEnv):
    best_action = 0

    def compute_reward(self, action):
        return float(action == self.best_action + BONUS_ACTION)


class ScriptedEnv(BanditEnv):
    """Its `step` returns `result`, or exits with it if it is an integer."""

    def __init__(self, result):
        self.result = result

    def step(self, action):
        if isinstance(self.result, int):
            raise SystemExit(self.result)
        return self.result


class RareLossEnv(BanditEnv):
    """Action 0 has the mean 0.98 × 3 − 0.02 × 400 = −5.06. The others give 1."""

    def compute_reward(self, action):
        return 1.0 if action else -400.0 if self.np_random.random() < 0.02 else 3.0


class AttributeMaskEnv(BanditEnv):
    """The reward is the action. `reset` creates the mask, which forbids action 3."""

    def __init__(self, convert=list):
        self.convert = convert

    def reset(self, *, seed=None, options=None):
        self.action_masks = self.convert([1, 1, 1, 0])
        return super().reset(seed=seed)

    def step(self, action):
        assert action != 3
        return 0, float(action), True, False, {"eliminate": 0}


class PropertyMaskEnv(AttributeMaskEnv):
    action_masks = property(lambda self: self.legal, lambda self, v: setattr(self, "legal", v))


class SortedDatasetEnv(gym.Env):
    """Classification of rows that are sorted by label. `reset` or `step` moves the cursor."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Discrete(4)

    def __init__(self, row_count, advances_in="reset", wraps=True):
        self.row_count, self.advances_in, self.wraps = row_count, advances_in, wraps
        self.cursor = -1 if advances_in == "reset" else 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cursor += self.advances_in == "reset"
        if self.cursor >= self.row_count and not self.wraps:
            raise IndexError(self.cursor)
        fraction = self.cursor % self.row_count / self.row_count
        self.label = int(4 * fraction)
        return np.float32([self.label, fraction]), {}

    def step(self, action):
        self.cursor += self.advances_in == "step"
        # The last quarter has a larger reward, so a validation that misses it is wrong.
        reward = float(action == self.label) * (1 + 4 * (self.label == 3))
        return np.float32([0, 0]), reward, True, False, {}


class OffsetContextEnv(gym.Env):
    """Three steps, each of which rewards the action that its observation encodes."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_index = 0
        return self._draw_observation(), {}

    def step(self, action):
        reward, self.step_index = float(action == self.context), self.step_index + 1
        return self._draw_observation(), reward, self.step_index == 3, False, {}

    def _draw_observation(self):
        self.context = int(self.np_random.integers(2))
        return np.float32([500 + 40 * self.context + self.np_random.random()])


class MovingAverageWrapper(gym.ObservationWrapper):
    """Running statistics in a form that cannot be frozen."""

    def __init__(self, env):
        super().__init__(env)
        self.total, self.sample_count = 0.0, 0

    def observation(self, observation):
        self.total, self.sample_count = self.total + float(observation[0]), self.sample_count + 1
        return np.float32(observation - self.total / self.sample_count)


class StepLoggingWrapper(gym.Wrapper):
    """Appends one byte to a file at each step, in whichever process takes it."""

    def __init__(self, env, path):
        super().__init__(env)
        self.path = path

    def step(self, action):
        with open(self.path, "ab") as file:
            file.write(b".")
        return self.env.step(action)


class CrashingEnv(BanditEnv):
    def step(self, action):
        os._exit(1)


class IntegerBoxEnv(gym.Env):
    """It rewards each component that equals the observed target."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Box(np.array([-2, 126]), np.array([1, 127]), dtype=np.int8)
    targets = np.array([[-2, 127], [1, 126]])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.index = int(self.np_random.integers(2))
        return self.index, {}

    def step(self, action):
        assert action in self.action_space
        return 0, (action == self.targets[self.index]).sum(keepdims=True), True, False, {}


class LayeredMDPEnv(gym.Env):
    """A `tests.support.layered_mdps.LayeredMDP` on the plain backend."""

    def __init__(self, mdp):
        self.mdp = mdp
        self.observation_space, self.action_space = mdp.get_spaces()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._enter_state(0)

    def step(self, action):
        mdp = self.mdp
        assert mdp.legal[self.state, action]
        reward = mdp.convert_reward(mdp.rewards[self.state, action, self.hidden])
        next_state = int(mdp.successors[self.state, action])
        observation, info = self._enter_state(max(next_state, 0))
        return observation, reward, next_state < 0, False, info

    def _enter_state(self, state):
        self.state, mask = state, self.mdp.legal[state]
        self.hidden = int(self.np_random.random() < self.mdp.hidden_probability)
        if self.mdp.mask_source == "attribute":
            self.action_masks = mask.tolist()
        info = {"action_mask": mask} if self.mdp.mask_source == "info" else {}
        return self.mdp.observe_state(state, np), info
