"""`SampledRCPI`, on tasks with known solutions."""

import equinox as eqx
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs import Simulator
from ecoc_envs.algorithms import ERCPI, SampledRCPI, evaluate, load, simulator
from ecoc_envs.algorithms.simulation.devices import get_batch_limits
from ecoc_envs.codes import product_code, random_code
from ecoc_envs.studies import baselines
from ecoc_envs.utils.memory import get_chunk_size
from tests.support.fake_simulators import add_state_sampler, make_lock_simulator
from tests.support.fakes import RandomMaskEnv

pytestmark = pytest.mark.slow


def test_solver_solves_maze_with_billions_of_actions():
    env = gym.make("EcocMaze-v0", size=8, sequence_length=20, maze_seed=5)
    policy = SampledRCPI(env, states=128, hidden=[64]).learn(iterations=1000)
    actual = evaluate(policy, env, starts=baselines.get_left_starts(env)).mean
    assert actual == pytest.approx(baselines.compute_optimal_return(env), abs=1)


def test_solver_finds_delayed_reward_among_unstructured_actions(tmp_path):
    sim = make_lock_simulator((31, 0, 299, 7), 300)
    SampledRCPI(sim).learn(iterations=400).save(tmp_path / "policy")
    assert load(tmp_path / "policy").predict(np.arange(4))[0].tolist() == [31, 0, 299, 7]


def test_solver_maximizes_mean_return_instead_of_median():
    class NewsvendorSimulator(Simulator):
        """Demand is 2 with probability 0.9, else 5. Shortage costs 19 a unit, and surplus 1."""

        observation_space, action_space = spaces.Discrete(1), spaces.MultiDiscrete([7, 7, 9, 12])

        def reset(self, key):
            return jnp.int32(0)

        def step(self, state, action, key):
            surplus = action - jnp.where(jax.random.uniform(key, (4,)) < 0.9, 2, 5)
            return state, -jnp.maximum(surplus, -19 * surplus).sum(), True

        def observe(self, state):
            return state

    policy = SampledRCPI(NewsvendorSimulator()).learn(iterations=150)
    assert policy.predict(0)[0].tolist() == [5] * 4


def test_solver_learns_recommender_with_action_masks():
    """A policy that maximizes the immediate reward gets 101."""
    env = gym.make("EcocRecommender-v0", num_items=200)
    policy = SampledRCPI(env, hidden=[32]).learn(iterations=150)
    assert policy.masked and evaluate(policy, simulator(env), 2000).mean > 130


def test_plain_backend_plays_only_legal_actions_and_learns_best():
    env = RandomMaskEnv(spaces.MultiDiscrete([4, 4, 6]))
    policy = SampledRCPI(env, candidates=12, workers=1).learn(iterations=150)
    optimum = evaluate(lambda _: np.array([values[-1] for values in env.legal_values()]), env)
    assert evaluate(policy, env).mean >= 0.97 * optimum.mean


def test_solver_equals_ercpi_on_small_action_set():
    actual, expected = (
        solver_type(make_lock_simulator()).learn(iterations=2).classifier.layers
        for solver_type in (SampledRCPI, ERCPI)
    )
    np.testing.assert_equal(actual, expected)


class WideEncoder(eqx.Module):
    """A small network with an unused array, which makes the solver expect wide activations."""

    embedding: eqx.nn.Embedding
    padding: np.ndarray

    def __call__(self, observation):
        return self.embedding(observation)


@pytest.mark.parametrize("state_sampler", [None, "episodes"])
def test_solver_learns_when_states_exceed_memory_budget(state_sampler):
    sim = add_state_sampler(make_lock_simulator((31, 0, 39, 7), 40))
    padding = np.zeros(get_batch_limits().max_elements // 24, bool)
    network = WideEncoder(eqx.nn.Embedding(4, 16, key=jax.random.key(0)), padding)
    solver = SampledRCPI(sim, states=131, network=network, state_sampler=state_sampler)
    policy = solver.learn(iterations=400)
    assert get_chunk_size(policy.classifier.width, get_batch_limits().max_elements) == 24
    assert policy.predict(np.arange(4))[0].tolist() == [31, 0, 39, 7]


def test_iterations_do_not_copy_code_table():
    table_ids = []

    def record_tables(_):
        table_ids.append({id(array) for array in jax.live_arrays() if array.shape == (301, 37)})

    env = gym.make("EcocMountainCar-v0", num_actions=301, max_episode_steps=5)
    solver = SampledRCPI(env, code=random_code(301, bits=37), states=16)
    solver.learn(iterations=5, callback=record_tables)
    assert len(table_ids[0]) in (1, 2) and table_ids == [table_ids[0]] * 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SampledRCPI(make_lock_simulator(), candidates=1), "candidates .* not 1"),
        (lambda: SampledRCPI.paper(make_lock_simulator()), "no published form"),
        (
            lambda: SampledRCPI(
                gym.make("EcocMaze-v0", sequence_length=20), code=product_code([9] * 10)
            ),
            r"the action space.* product_code\(\[3, 3",
        ),
    ],
)
def test_constructor_rejects_invalid_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
