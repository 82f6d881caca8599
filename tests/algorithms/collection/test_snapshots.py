"""Saving and restoring a plain environment's states. The workers' code runs in this process."""

import copy
import os
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils import EzPickle

from ecoc_envs.algorithms.collection import tasks
from ecoc_envs.algorithms.collection.snapshots import DeepCopyEnv, HookEnv, ReplayEnv
from ecoc_envs.algorithms.collection.verification import select_restore_strategy
from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.algorithms.policies.features import ScaledFeatures
from ecoc_envs.algorithms.policies.greedy import GreedyPolicy
from ecoc_envs.algorithms.types import RolloutSettings
from ecoc_envs.codes import one_vs_all_code
from ecoc_envs.utils.env_copy import serialize_env
from tests.support.fake_user_envs import MovingAverageWrapper


class LineEnv(gym.Env):
    """Action a moves by a × `stride`. The reward is the new position plus any `noise(env)`."""

    observation_space = spaces.Box(0, np.inf, (1,))

    def __init__(self, noise=None, render_mode=None):
        self.action_space = spaces.Discrete(3)
        self.noise, self.stride, self.render_mode = noise, 1, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return np.float32([0]), {}

    def step(self, action):
        self.position += self.stride * action
        noise = self.noise(self) if self.noise else 0
        return np.float32([self.position]), self.position + noise, False, False, {}


class UnpicklableEngine:
    """State in a C library: it cannot be pickled."""

    def __reduce__(self):
        raise TypeError("cannot pickle an engine")


class EngineEnv(LineEnv, EzPickle):
    def __init__(self, render_mode=None):
        EzPickle.__init__(self, render_mode)
        LineEnv.__init__(self, render_mode=render_mode)
        self.engine = UnpicklableEngine()

    position = property(
        lambda self: self.engine.position,
        lambda self, value: setattr(self.engine, "position", value),
    )


def play_rollouts(env, prefix=(2, 2), repeats=1, horizon=1, hook=None, factory=None):
    """Return the spec, and each action's outcomes after `prefix`, with action 1 as the policy."""
    spec = select_restore_strategy(serialize_env(env, hook, factory))
    original = spec.build_env()
    timestep = original.reset(0)
    for action in prefix:
        timestep = original.step(np.int64(action))
    start = tasks.Snapshot(original.save_state(), timestep, len(prefix))
    features, layer = ScaledFeatures(np.zeros(1), np.ones(1)), (np.zeros((1, 3)), np.eye(3)[1])
    policy = GreedyPolicy(
        Classifier(features, (layer,), one_vs_all_code(3), False), original.actions
    )
    starts, settings = [(0, start, np.arange(3)[None])], RolloutSettings(repeats, horizon, 1.0)
    (outcomes,) = tasks.play_rollouts(starts, spec, policy, None, settings, np.inf)
    return spec, outcomes


def test_deep_copy_rollouts_follow_the_policy():
    spec, outcomes = play_rollouts(LineEnv(), horizon=3)
    assert spec.strategy is DeepCopyEnv and spec.can_interleave
    assert outcomes.rewards.tolist() == [[4 + 5 + 6, 5 + 6 + 7, 6 + 7 + 8]]
    assert outcomes.observations.ravel().tolist() == [6, 7, 8]


def test_ezpickle_falls_back_to_replay_and_keeps_the_users_edits():
    env = EngineEnv()
    env.stride = 10
    assert copy.deepcopy(env).stride == 1  # `EzPickle` loses the edit
    spec, outcomes = play_rollouts(env)
    assert spec.strategy is ReplayEnv and outcomes.rewards.tolist() == [[40, 50, 60]]


def test_hook_takes_precedence_and_is_verified():
    hook = lambda env: env.position, lambda env, position: setattr(env, "position", position)
    spec, outcomes = play_rollouts(EngineEnv(), hook=hook)
    assert spec.strategy is HookEnv and outcomes.rewards.tolist() == [[4, 5, 6]]
    with pytest.raises(ValueError, match="under the hook, a restored state gave a different"):
        play_rollouts(EngineEnv(), hook=(hook[0], lambda env, position: None))


def create_closure_noise():
    generator = np.random.default_rng(5)
    return lambda env: generator.random()


@pytest.mark.parametrize(
    "noise",
    [
        lambda env: env.np_random.random(),
        lambda env: env.action_space.np_random.random(),
        lambda env: np.random.random(),
        lambda env: random.random(),
        create_closure_noise(),
    ],
)
def test_repeats_are_independent_and_candidates_share_random_numbers(noise):
    spec, outcomes = play_rollouts(LineEnv(noise), repeats=200)
    noise_values = outcomes.rewards - [4, 5, 6]
    assert spec.strategy is DeepCopyEnv and len(set(noise_values[:, 0])) > 190
    np.testing.assert_allclose(noise_values, noise_values[:, [0, 0, 0]], atol=1e-5)
    assert noise_values.mean() == pytest.approx(0.5, abs=0.07)


def test_unrestorable_environment_error_shows_the_hook():
    with pytest.raises(ValueError, match=r"(?s)deep copy.* replay.*snapshot=\(save, restore\)"):
        play_rollouts(LineEnv(lambda env: os.urandom(1)[0]))


def test_rollout_restarts_the_time_limit_and_truncation_bootstraps():
    _, outcomes = play_rollouts(gym.wrappers.TimeLimit(LineEnv(), 3), horizon=50)
    assert outcomes.rewards.tolist() == [[15, 18, 21]] and outcomes.discounts.tolist() == [
        [1, 1, 1]
    ]


def test_closure_over_the_environment_reads_the_copy():
    inner = LineEnv()
    inner.reset()
    env = gym.wrappers.TransformReward(inner, lambda reward: -inner.position)
    assert play_rollouts(env)[1].rewards.tolist() == [[-4, -5, -6]]
    assert inner.position == 0


GLOBAL_ENV = LineEnv()


def read_global_position(reward):
    return GLOBAL_ENV.position


def test_function_that_reads_a_global_environment_is_rejected():
    from tests.algorithms.collection import test_snapshots as module

    with pytest.raises(ValueError, match="global variable 'GLOBAL_ENV'"):
        serialize_env(gym.wrappers.TransformReward(module.GLOBAL_ENV, module.read_global_position))


@pytest.mark.parametrize("env_type", [LineEnv, EngineEnv])
def test_render_window_is_not_copied(env_type):
    env = env_type(render_mode="human")
    env.window = UnpicklableEngine()
    spec, outcomes = play_rollouts(env)
    assert outcomes.rewards.tolist() == [[4, 5, 6]] and spec.build_env().env.render_mode is None
    assert env.render_mode == "human" and isinstance(env.window, UnpicklableEngine)


def test_unpicklable_environment_uses_its_factory():
    def make_env():
        env = LineEnv()
        env.engine = UnpicklableEngine()
        return env

    with pytest.raises(ValueError, match=r"attribute 'engine'.*ERCPI\(lambda"):
        play_rollouts(make_env())
    assert play_rollouts(make_env(), factory=make_env)[1].rewards.tolist() == [[4, 5, 6]]


def test_copies_with_shared_state_are_not_interleaved():
    class SingletonEnv(LineEnv):
        position = property(
            lambda _: SingletonEnv.shared, lambda _, value: setattr(SingletonEnv, "shared", value)
        )

    spec, outcomes = play_rollouts(SingletonEnv(), horizon=3)
    assert spec.strategy is ReplayEnv and not spec.can_interleave
    assert outcomes.rewards.tolist() == [[15, 18, 21]]


def test_taxi_table_is_shared_and_step_still_runs():
    spec = select_restore_strategy(serialize_env(gym.make("Taxi-v4", fickle_passenger=True)))
    taxi = spec.build_env()
    table = taxi.env.unwrapped.P
    taxi.reset(0)
    base = taxi.env.unwrapped
    base.s, base.fickle_step = base.encode(2, 2, 4, 0), True  # the destination changes next
    snapshot, destinations = taxi.save_state(), set()
    for seed in range(30):
        taxi.restore_state(snapshot)
        taxi.start_rollout(seed)
        destinations.add(int(taxi.step(np.int64(0)).observation) % 4)
    assert destinations == {1, 2, 3}
    assert base.P is table and len(snapshot) < 5000


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1", "Acrobot-v1"])
def test_gymnasium_environments_use_deep_copies(name):
    assert select_restore_strategy(serialize_env(gym.make(name))).strategy is DeepCopyEnv


@pytest.mark.parametrize("run_lengths", [(700, 700), (20, 900), (3, 4, 5), (1,) * 50])
def test_data_set_length_is_detected_despite_runs_of_equal_rows(run_lengths):
    class LabelEnv(LineEnv):
        labels, cursor = np.repeat(np.arange(len(run_lengths)), run_lengths), -1

        def reset(self, *, seed=None, options=None):
            self.cursor += 1
            return np.float32([self.labels[self.cursor % len(self.labels)]]), {}

        def step(self, action):
            return np.float32([0]), 0.0, True, False, {}

    assert select_restore_strategy(serialize_env(LabelEnv())).carry_over.episode_count == sum(
        run_lengths
    )


def test_episode_counter_is_not_a_data_set():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"))
    assert select_restore_strategy(serialize_env(env)).carry_over is None


def test_replay_restores_running_statistics():
    env = MovingAverageWrapper(gym.wrappers.TimeLimit(EngineEnv(), 5))
    spec = select_restore_strategy(serialize_env(env))
    assert spec.strategy is ReplayEnv and spec.carry_over.needs_streams
