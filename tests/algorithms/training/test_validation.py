"""The returns that `history` reports are accurate."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs import Simulator
from ecoc_envs.algorithms import ERCPI, QLearning, evaluate
from ecoc_envs.algorithms.training.validation import ReturnStatistics
from ecoc_envs.wrappers import BinaryActionSearchWrapper
from tests.support.fake_simulators import make_lock_simulator
from tests.support.fake_user_envs import RareLossEnv

pytestmark = pytest.mark.slow


class LongEpisodeSimulator(Simulator):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        return state + 1, jnp.where(state < 2000, 1, -1) + action, state == 2499

    def observe(self, state):
        return 0


class NoiseSimulator(Simulator):
    """Every policy has the mean return 0, and its returns have the standard deviation 1."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(16)

    def reset(self, key):
        return jax.random.uniform(key, (1,))

    def step(self, state, action, key):
        return state, jax.random.normal(key, (16,))[action], True

    def observe(self, state):
        return state


def test_validation_does_not_truncate_long_episodes():
    solver = ERCPI(LongEpisodeSimulator())
    solver.learn(iterations=4)
    assert solver.history[-1].best == 2000 - 500 + 2500


def test_validation_plays_past_inner_time_limit():
    car = gym.make("EcocMountainCar-v0", num_actions=8, start="valley", max_episode_steps=10)
    solver = ERCPI(BinaryActionSearchWrapper(car), workers=1)
    solver.learn(iterations=1)
    assert solver.history[-1].best == -10


@pytest.mark.parametrize("seed", range(2))
def test_selected_policy_avoids_rare_loss(seed):
    solver = ERCPI(RareLossEnv(), seed, workers=1)
    assert solver.learn(iterations=16).predict(0)[0] != 0 and solver.history[-1].best == 1


def test_best_return_has_no_selection_bias():
    solver = ERCPI(NoiseSimulator(), states=16, hidden=[8])
    solver.learn(iterations=1000)
    assert abs(solver.history[-1].best) < 0.03  # the best of 36 means of 1,024 is about 0.065


def test_merged_statistics_equal_those_of_all_returns():
    returns = np.array([1.0, 5.0, -2.0, 0.5, 9.0])
    first, second = map(ReturnStatistics.from_returns, np.split(returns, [2]))
    assert first.merge_with(second) == pytest.approx((5, returns.mean(), returns.var()))


def test_agent_reports_return_of_greedy_policy():
    sim = make_lock_simulator()
    agent = QLearning(sim, epsilon=1)
    assert evaluate(agent.learn(iterations=20), sim).mean == agent.history[-1].best == 7
