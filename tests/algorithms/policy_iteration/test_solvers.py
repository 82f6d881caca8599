"""The default algorithm, on tasks with known solutions."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import lost_sales
from ecoc_envs.algorithms import BRCPI, ERCPI, RCPI, SampledRCPI, evaluate
from ecoc_envs.wrappers import BinarySubMDPWrapper
from tests.support.fake_simulators import Tabular, make_lock_simulator, make_random_mdp

pytestmark = pytest.mark.slow


def predict_actions(policy, state_count):
    return policy.predict(np.arange(state_count))[0].tolist()


@pytest.mark.parametrize("solver_type", [RCPI, ERCPI])
@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e5])
def test_solver_finds_delayed_reward_at_any_scale(solver_type, scale):
    policy = solver_type(make_lock_simulator(scale=scale)).learn(iterations=150)
    assert predict_actions(policy, 4) == [3, 0, 4, 1]


def test_brcpi_selects_better_value_of_each_bit():
    """Each of three binary digits has its own reward, so the bits are independent."""

    class BinaryActionSimulator(Tabular):
        action_space = gym.spaces.MultiBinary(3)

        def step(self, state, action, key):
            return super().step(state, action @ jnp.array([4, 2, 1]), key)

    rewards = [[-(action ^ best).bit_count() for action in range(8)] for best in (5, 0, 6, 3)]
    sim = BinaryActionSimulator.from_tables(np.repeat([[1], [2], [3], [-1]], 8, axis=1), rewards)
    policy = BRCPI(sim).learn(iterations=100)
    assert predict_actions(policy, 4) == [[1, 0, 1], [0, 0, 0], [1, 1, 0], [0, 1, 1]]


@pytest.mark.parametrize("seed", range(3))
def test_solver_approaches_optimum_of_stochastic_mdp(seed):
    sim = make_random_mdp(seed, max_steps=40)
    actions = predict_actions(ERCPI(sim, gamma=0.9).learn(iterations=300), 6)
    optimum = sim.compute_q_values(200, gamma=0.9)[0].max()
    assert sim.compute_q_values(200, actions, 0.9)[0, actions[0]] > optimum - 0.15


def test_noisy_returns_cause_no_maximization_bias():
    """Action 0 has the reward 1. The others lead to eight noisy actions of the mean reward 0."""
    successors = np.full((2, 8, 8), -1)
    successors[0, 1:] = 1
    rewards = np.zeros((2, 8, 8))
    rewards[0, 0], rewards[1] = 1, 80 * np.eye(8) - 10
    solver = ERCPI(Tabular.from_tables(successors, rewards, np.full((2, 8, 8), 1 / 8)))
    solver.learn(iterations=200)
    assert solver.history[-1].validation == 1


@pytest.mark.parametrize("idle_successor", [0, -1])
def test_continuing_task_reaches_best_average_reward(idle_successor):
    """Action 0 has the reward 1, a three-step cycle of action 1 has 6, and action 2 has none."""
    successors = [[0, 1, idle_successor], [0, 2, idle_successor], [0, 0, idle_successor]]
    solver = ERCPI(Tabular.from_tables(successors, [[1, 0, 0], [1, 0, 0], [1, 6, 0]], max_steps=30))
    solver.learn(iterations=600)
    assert solver.history[-1].validation == 60


def test_hidden_state_of_deterministic_simulator_is_averaged():
    class HiddenRiskSimulator(Tabular):
        """Action 0 has the reward 1, or −10 with probability 0.2. Action 1 has 0."""

        def reset(self, key):
            return jnp.int32(0), jax.random.uniform(key) < 0.2

        sample_state = reset

        def step(self, state, action, key):
            return state, (action == 0) * jnp.where(state[1], -10, 1), True

        def observe(self, state):
            return state[0]

    solver = ERCPI(HiddenRiskSimulator.from_tables([[-1, -1]], [[0, 0]]))
    solver.learn(iterations=50)
    assert solver.history[-1].validation == 0


@pytest.mark.parametrize(("gamma", "expected"), [(1, 1), (0.5, 0)])
def test_gamma_determines_best_action(gamma, expected):
    sim = Tabular.from_tables([[-1, 1], [-1, -1]], [[3, 0], [5, 5]])
    assert ERCPI(sim, gamma=gamma).learn(iterations=100).predict(0)[0] == expected


@pytest.mark.parametrize(
    ("solver_type", "options"),
    [(RCPI, {}), (ERCPI, {"shuffle_seed": 1}), (ERCPI, {"factored": True})],
)
def test_solver_finds_optimal_path_of_small_maze(solver_type, options):
    grid = [[2, 0, 0, 0, 2, 2], [0, 0, 2, 0, 2, 0], [2, 2, 2, 0, 0, 0]]
    env = gym.make("EcocMaze-v0", grid=grid, sequence_length=2, **options)
    policy = solver_type(env, states=64).learn(iterations=300)
    assert evaluate(policy, env, starts=[(1, 0)]).mean == -8


def test_solver_learns_sub_mdp_wrapper():
    env = BinarySubMDPWrapper(gym.make("EcocMaze-v0", grid=[[0] * 5], sequence_length=1), bit=0)
    policy = ERCPI(env, states=64).learn(iterations=100)
    assert evaluate(policy, env, 400).mean == pytest.approx(-8, abs=0.5)


def test_state_sampler_determines_training_states():
    sim = make_lock_simulator()
    uniform = ERCPI(sim, horizon=3, state_sampler=lambda key: jax.random.randint(key, (), 0, 4))
    assert predict_actions(uniform.learn(iterations=100), 4) == [3, 0, 4, 1]
    initial_only = ERCPI(sim, state_sampler=lambda key: jnp.int32(0))
    assert evaluate(initial_only.learn(iterations=100), sim).mean < 7


@pytest.mark.parametrize(
    "options", [{"sequence_length": 25}, {"sequence_length": 45, "factored": True}]
)
def test_brcpi_accepts_action_count_beyond_int32(options):
    env = gym.make("EcocMaze-v0", grid=[[0] * 30], **options)
    policy = BRCPI(env, states=32, hidden=[16]).learn(iterations=3)
    assert policy.predict(env.reset()[0])[0] in env.action_space


def test_lost_sales_cost_is_within_three_percent_of_optimum():
    policy = SampledRCPI(lost_sales.LostSalesSimulator(2, 4)).learn(iterations=600)
    assert lost_sales.estimate_mean_cost(policy, 2, 4) < 1.03 * 4.40
