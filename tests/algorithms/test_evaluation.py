from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from ecoc_envs.algorithms import evaluate, load, simulator
from ecoc_envs.codes import one_vs_all_code
from ecoc_envs.wrappers import combine, sub_mdps
from tests.support.fakes import CombinationLockEnv

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


def test_seed_fixes_the_episodes():
    env = gym.make("EcocMountainCar-v0")
    first, repeated, other = (evaluate(lambda _: 99, env, 30, seed) for seed in (0, 0, 1))
    assert first.returns.tolist() == repeated.returns.tolist() != other.returns.tolist()
    assert first.mean == first.returns.mean()
    assert first.stderr == pytest.approx(np.std(first.returns, ddof=1) / 30**0.5)


def test_endless_episode_is_cut_and_counted():
    env = gym.make("EcocMountainCar-v0", start="valley")
    timed_out = evaluate(lambda _: 50, env, 3)
    cut = evaluate(lambda _: 50, env.unwrapped, 3, max_steps=250)
    assert (timed_out.mean, timed_out.cut, cut.mean, cut.cut) == (-100, 0, -250, 3)


def test_array_actions_and_masks_work_on_taxi():
    def select_first_legal(observation, action_masks):
        return np.array(action_masks.argmax())  # as Stable-Baselines3 returns an action

    assert evaluate(select_first_legal, gym.make("Taxi-v4"), 3).mean == -200


def test_simulator_agrees_with_its_environment():
    policy = load(DATA_DIRECTORY / "v1-paper-car.safetensors")
    env = gym.make(**policy.environment)
    plain, compiled = evaluate(policy, env, 1000), evaluate(policy, simulator(env), 20_000)
    assert abs(plain.mean - compiled.mean) < 3 * plain.stderr
    assert compiled.terminated / 20_000 == pytest.approx(plain.terminated / 1000, abs=0.04)


def test_policy_for_another_action_space_is_rejected():
    policy = load(DATA_DIRECTORY / "v1-paper-car.safetensors")
    with pytest.raises(ValueError, match=r"plays Discrete\(3\).* takes Discrete\(100\)"):
        evaluate(policy, gym.make("EcocMountainCar-v0"))


class CountingPolicy:
    """A recurrent policy, which plays its episode's `actions` in order."""

    def __init__(self, actions):
        self.actions = actions

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert episode_start.tolist() == [state is None]
        return self.actions[state or 0], (state or 0) + 1


def test_recurrent_state_is_carried_through_each_episode():
    combination = np.array([3, 0, 4, 1])
    assert evaluate(CountingPolicy(combination), CombinationLockEnv(), 3).mean == 7
    sub_envs = sub_mdps(CombinationLockEnv, one_vs_all_code(5))
    sub_policies = [CountingPolicy((combination == bit).astype(int)) for bit in range(5)]
    assert evaluate(combine(sub_envs, sub_policies), CombinationLockEnv(), 3).mean == 7
