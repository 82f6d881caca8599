from collections import Counter

import equinox as eqx
import gymnasium as gym
import jax
import numpy as np
import pytest
import scipy.stats
from gymnasium import wrappers
from hypothesis import given, settings
from hypothesis import strategies as st

from ecoc_envs.algorithms import ERCPI, simulator
from ecoc_envs.algorithms.simulation import namespace, noise
from ecoc_envs.algorithms.simulation.wrapped import SubMDPSimulator
from ecoc_envs.codes import product_code, random_code
from ecoc_envs.codes.bit_partition import BitPartition
from ecoc_envs.envs.maze import MazeEnv
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.wrappers import BinarySubMDPWrapper

KEYS = jax.random.split(jax.random.key(0), 4000)


@eqx.filter_jit
def sample_outcomes(sim, action):
    (rows, columns), rewards, _ = jax.vmap(lambda key: sim.step((2, 3), action, key))(KEYS)
    return rows, columns, rewards


@pytest.mark.parametrize("code", [product_code([3, 3, 3]), random_code(27)])
@settings(max_examples=12)
@given(seed=st.integers(0, 999), bit=st.integers(0, 8), side=st.integers(0, 1))
def test_compiled_sub_mdp_is_uniform_over_actions_of_its_side(code, seed, bit, side):
    env = gym.make("EcocMaze-v0", size=6, maze_seed=seed, sequence_length=3)
    members = np.flatnonzero(code.matrix[:, bit] == 2 * side - 1)
    expected = Counter()
    for action in members:
        env.reset(options={"state": (2, 3)})
        reward = env.step(action)[1]
        expected[*env.unwrapped.state, reward] += 1 / len(members)

    outcomes = sample_outcomes(simulator(BinarySubMDPWrapper(env, code, bit)), np.asarray(side))
    counts = Counter(map(tuple, np.transpose(outcomes).tolist()))
    assert counts.keys() == expected.keys()
    assert all(abs(counts[key] / len(KEYS) - expected[key]) < 0.035 for key in expected)

    actions = ActionSet.from_space(env.action_space)
    partition = BitPartition.from_code(code, range(code.bits), actions, False)
    all_bits = SubMDPSimulator(simulator(env), partition)
    np.testing.assert_array_equal(sample_outcomes(all_bits, np.asarray(2 * bit + side)), outcomes)


def test_simulator_has_shortest_time_limit():
    maze = gym.make("EcocMaze-v0", sequence_length=2, max_moves=15)
    assert simulator(maze).max_steps == 8
    assert simulator(wrappers.TimeLimit(BinarySubMDPWrapper(maze), 5)).max_steps == 5
    assert simulator(wrappers.TimeLimit(gym.make("EcocMountainCar-v0"), 500)).max_steps == 100
    assert simulator(gym.make("EcocMountainCar-v0").unwrapped).max_steps is None


class DoubledRewardEnv(MazeEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, 2 * reward, *rest


class IgnoredTimeLimit(wrappers.TimeLimit):
    def step(self, action):
        return self.env.step(action)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (wrappers.ClipReward(MazeEnv(), -5, 0), "wrapper ClipReward; remove it"),
        (BinarySubMDPWrapper(wrappers.TransformReward(MazeEnv(), abs)), "TransformReward"),
        (IgnoredTimeLimit(MazeEnv(), 5), "wrapper IgnoredTimeLimit"),
        (DoubledRewardEnv(), "DoubledRewardEnv has no compiled form"),
        (gym.make("Pendulum-v1"), "DiscretizeAction"),
        (gym.make_vec("EcocMaze-v0", 2), "expected one environment"),
    ],
)
def test_simulator_rejects_environment_without_compiled_form(env, message):
    with pytest.raises(ValueError, match=message):
        simulator(env)


def test_compiled_backend_never_skips_wrapper():
    with pytest.raises(ValueError, match="ClipReward"):
        ERCPI(wrappers.ClipReward(MazeEnv(), -5, 0), backend="compiled")


def test_compiled_cosine_has_float32_accuracy():
    x = np.concatenate([np.linspace(-4, 4, 20_001), np.linspace(-999, 999, 20_001)], dtype="f")
    np.testing.assert_allclose(
        jax.jit(namespace.approximate_cos)(x), np.cos(x.astype(float)), atol=3e-7
    )


@pytest.mark.parametrize("key_source", ["split", "consecutive seeds"])
def test_uniform_pair_is_uniform_and_independent(key_source):
    seeds = np.arange(40_000)
    keys = jax.vmap(jax.random.key)(seeds)
    keys = jax.random.split(keys[0], len(seeds)) if key_source == "split" else keys
    pairs = np.array(jax.vmap(noise.sample_uniform_pair)(keys))
    counts = np.histogram2d(*pairs.T, 10, [[0, 1]] * 2)[0]
    assert counts.sum() == len(seeds) and scipy.stats.chisquare(counts.ravel()).pvalue > 0.001
