"""Small Gymnasium environments. Workers import this module, so it must not import JAX."""

import contextlib
import os
import threading

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class ActionRecordingEnv(gym.Env):
    """Records the actions that it receives. Observations come from its random stream."""

    def __init__(self, action_space):
        self.action_space = action_space
        self.observation_space = spaces.Box(0, 1, (1,), np.float64)
        self.received_actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1), {}

    def step(self, action):
        assert action in self.action_space
        self.received_actions.append(action)
        return self.np_random.random(1), 0.0, False, False, {"inner": True}


class CombinationLockEnv(gym.Env):
    """The Gymnasium equivalent of `make_lock_simulator()`."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return self.position, {}

    def step(self, action):
        if action != (3, 0, 4, 1)[self.position]:
            return self.position, 1.0, True, False, {}
        if self.position == 3:
            return self.position, 10.0, True, False, {}
        self.position += 1
        return self.position, -1.0, False, False, {}


class RandomMaskEnv(gym.Env):
    """Each step allows random values of each digit. The reward is the sum of the digits played.

    It raises on an illegal action, and reuses one mask array. `where` is the mask's source: "info",
    "observation" or "method". Sample checkpoints store the names of its attributes.
    """

    def __init__(self, action_space, where="info"):
        self.action_space, self.where = action_space, where
        self.sizes = np.ravel(getattr(action_space, "nvec", getattr(action_space, "n", None)))
        self.mask = np.ones(self.sizes.sum(), np.int8)
        self.observation_space = spaces.Box(0, 1, (1,))
        if where == "observation":
            parts = {
                "progress": self.observation_space,
                "action_mask": spaces.MultiBinary(len(self.mask)),
            }
            self.observation_space = spaces.Dict(parts)
        if where == "method":
            self.action_masks = self.get_mask

    def get_mask(self):
        return self.mask

    def legal_values(self):
        return [np.flatnonzero(part) for part in np.split(self.mask, self.sizes.cumsum()[:-1])]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._sample_mask_and_observe()

    def step(self, action):
        digits = np.ravel(action)
        if not all(
            digit in legal for digit, legal in zip(digits, self.legal_values(), strict=True)
        ):
            raise RuntimeError(f"illegal action {action}")
        self.t += 1
        observation, info = self._sample_mask_and_observe()
        return observation, float(digits.sum()), self.t == 4, False, info

    def _sample_mask_and_observe(self):
        self.mask[:] = self.np_random.random(len(self.mask)) < 0.3
        self.mask[self.sizes.cumsum() - 1 - self.np_random.integers(self.sizes)] = 1
        self.mask *= self.t < 4  # no action is legal after the last step
        progress = np.float32([self.t / 4])
        if self.where == "observation":
            return {"progress": progress, "action_mask": self.mask}, {}
        return progress, {"action_mask": self.mask} if self.where == "info" else {}


NESTED_ACTION_SPACE = spaces.Dict(
    {
        "move": spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary((1, 2))]),
        "aim": spaces.MultiDiscrete([[2], [2]], start=[[5], [0]], dtype=np.int16),
    }
)


class HiddenRiskEnv(gym.Env):
    """Action 0 has reward 1, or −10 with probability 0.2 by hidden state. Action 1 has 0."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_loss = self.np_random.random() < 0.2
        return np.float32(self.np_random.random(1)), {}

    def step(self, action):
        return np.float32([0]), 0 if action else -10 if self.is_loss else 1, True, False, {}


class NestedSpacesEnv(gym.Env):
    """Rewards the action that matches a bit, which is encoded in a large-magnitude observation."""

    action_space = NESTED_ACTION_SPACE
    observation_space = spaces.Dict(
        {
            "far": spaces.Box(-np.inf, np.inf, (1,), np.float64),
            "rest": spaces.Tuple(
                [spaces.Discrete(2, start=4), spaces.Text(2), spaces.MultiBinary(2)]
            ),
        }
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return {"far": np.array([1e6 + 5e3 * self.side]), "rest": (4, "ab", np.int8([0, 1]))}, {}

    def step(self, action):
        assert action in self.action_space
        reward = (action["move"][0] == 2 * self.side - 1) + (action["aim"][0, 0] == 6) * 1.0
        return self.reset()[0], reward, True, False, {}


class FaultInjectionWrapper(gym.Wrapper):
    """Injects `fault` into each step once the file `trigger_path` exists."""

    def __init__(self, trigger_path, fault):
        super().__init__(CombinationLockEnv())
        self.observation_space = spaces.Box(0, 3, (1,))
        self.trigger_path, self.fault = trigger_path, fault

    def reset(self, **options):
        return np.float32([self.env.reset(**options)[0]]), {"action_mask": np.ones(5)}

    def step(self, action):
        position, reward, *ends, _ = self.env.step(action)
        fault = self.fault if self.trigger_path.exists() else None
        if fault == "raise":
            raise KeyError("the user's own")
        info = {"action_mask": np.ones(4 if fault == "mask" else 5)}
        position, reward = (
            np.nan if fault == "observation" else position,
            np.nan if fault == "reward" else reward,
        )
        return np.float32([position]), reward, *ends, info


class LateHiddenStateEnv(gym.Env):
    """After step 170, which verification never reaches, it has state that a hook omits."""

    observation_space, action_space = spaces.Box(0, np.inf, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.t = self.hidden_count = 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        self.hidden_count += self.t > 170
        return np.float32([self.t]), self.hidden_count * (self.t > 170), False, False, {}


class UnpicklableEnv(CombinationLockEnv):
    """Holds a lock, which the standard pickler rejects, and is built only by a factory."""

    def __init__(self, lock):
        self.lock = lock


def make_unpicklable_env():
    return UnpicklableEnv(threading.Lock())


class ThresholdValidityEnv(gym.Env):
    """Action 0 is valid below position 1000.5, action 1 above it, and action 2 always.

    The reward is 1 for a valid action 0 or 1, and 5 for an invalid action.
    """

    observation_space, action_space = spaces.Box(1000, 1001, (1,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = (options or {}).get("position") or self.np_random.choice([1000.1, 1000.9])
        return np.float32([self.position]), {}

    def step(self, action):
        invalid = action == (self.position < 1000.5)
        reward = 5.0 if invalid else float(action < 2)
        return np.float32([self.position]), reward, True, False, {"eliminate": invalid}


class RejectInvalidWrapper(gym.Wrapper):
    """Raises if the environment signals an invalid action."""

    def step(self, action):
        result = self.env.step(action)
        assert not result[-1]["eliminate"]
        return result


class CrashOnceEnv(CombinationLockEnv):
    """Once the file `fuse` exists, the first process that calls `step` exits."""

    def __init__(self, fuse):
        self.fuse = fuse

    def step(self, action):
        with contextlib.suppress(FileNotFoundError):
            self.fuse.rename(self.fuse.with_name("blown"))
            os._exit(1)
        return super().step(action)


class MatchObservationEnv(gym.Env):
    """One step, whose reward is 1 if the action equals the observation."""

    observation_space = action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = int(self.np_random.integers(3))
        return self.target, {}

    def step(self, action):
        return 0, float(action == self.target), True, False, {}


class Drifting(gym.Env):
    """A random walk that depends on all earlier noise and actions. Samples store its name."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.MultiBinary(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.normal()
        return np.float32([self.position]), {}

    def step(self, action):
        self.position += self.np_random.normal() + action.sum() - 3.0
        return (
            np.float32([self.position]),
            -abs(self.position),
            bool(self.np_random.random() < 0.03),
            False,
            {},
        )


class RewardFunctionEnv(ActionRecordingEnv):
    """The reward is `reward_function(action)`."""

    def __init__(self, action_space, reward_function):
        super().__init__(action_space)
        self.reward_function = reward_function

    def step(self, action):
        return self.np_random.random(1), float(self.reward_function(action)), False, False, {}


def make_rooms(**options):
    return gym.make("ecoc_envs:EcocRooms-v0", **{"size": 6, "num_categories": 3} | options)


def get_valid_room_actions(env):
    """Return booleans [cell, action], without the goal cell."""
    count = env.action_space.n
    return env.unwrapped.categories.reshape(-1, 1)[1:] == np.arange(count) // 4
