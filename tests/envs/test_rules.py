"""The contract of every built-in environment, in its single, vector and compiled forms."""

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from ecoc_envs.algorithms import simulator
from ecoc_envs.envs.vector import RulesVectorEnv

DETERMINISTIC_CASES = [
    ("EcocMaze-v0", {}),
    ("EcocMaze-v0", {"size": 7, "start": "anywhere", "max_moves": 12, "sequence_length": 2}),
    ("EcocMaze-v0", {"size": 9, "shuffle_seed": 3, "sequence_length": 3}),
    ("EcocMaze-v0", {"size": 9, "shuffle_seed": 3, "factored": True}),
    ("EcocMaze-v0", {"factored": True, "sequence_length": 45}),
    ("EcocMaze-v0", {"sequence_length": 39}),
    ("EcocMaze-v0", {"grid": [[0, 1, 2, 0, 1]], "sequence_length": 1}),
    ("EcocMountainCar-v0", {}),
    ("EcocMountainCar-v0", {"num_actions": 2, "start": "valley", "max_episode_steps": 7}),
]
STOCHASTIC_CASES = [
    ("EcocActuatorMaze-v0", {}),
    ("EcocActuatorMaze-v0", {"num_actuators": 70}),
    ("EcocInventory-v0", {"num_items": 1}),
    ("EcocInventory-v0", {"num_items": 40, "joint_order_cost": 75}),
    ("EcocRecommender-v0", {}),
    ("EcocRecommender-v0", {"features": [[3, 0], [1, 1], [0, -2]]}),
    ("EcocRooms-v0", {}),
    ("EcocRooms-v0", {"size": 3, "num_categories": 1, "signal_noise": 0.2}),
]
all_cases = pytest.mark.parametrize(("name", "options"), DETERMINISTIC_CASES + STOCHASTIC_CASES)
deterministic_cases = pytest.mark.parametrize(("name", "options"), DETERMINISTIC_CASES)
stochastic_cases = pytest.mark.parametrize(("name", "options"), STOCHASTIC_CASES)


def get_two_start_states(name, options):
    items = options.get("num_items", 2)
    return {
        "EcocMaze-v0": [(0, 0), (0, 1)],
        "EcocMountainCar-v0": [(-0.5, 0), (0.2, 0)],
        "EcocActuatorMaze-v0": [(0.1, 0.1), (0.9, 0.1)],
        "EcocInventory-v0": [[-5] * items, [30] * items],
        "EcocRecommender-v0": [0, 1],
        "EcocRooms-v0": [(0, 1), (2, 2)],
    }[name]


@all_cases
def test_passes_gymnasium_env_checker(name, options):
    check_env(gym.make(name, **options).unwrapped)


@all_cases
def test_rendered_frame_depends_on_state(name, options):
    env = gym.make(name, render_mode="rgb_array", **options)
    frames = []
    for state in get_two_start_states(name, options):
        env.reset(options={"state": state})
        frames.append(env.render())
    assert frames[0].dtype == np.uint8 and frames[0].shape[2] == 3
    assert (frames[0] != frames[1]).any()


@deterministic_cases
def test_vector_env_matches_single_envs(name, options):
    vector = gym.make_vec(name, 3, **options)
    assert isinstance(vector, RulesVectorEnv)
    singles = [gym.make(name, **options) for _ in range(3)]
    vector.action_space.seed(0)
    observations, _ = vector.reset(seed=0)
    rewards, terminated, truncated = np.zeros(3), np.zeros(3, bool), np.zeros(3, bool)
    ended, actions, episode_count = np.ones(3, bool), None, 0
    for _ in range(220):
        assert observations in vector.observation_space
        for index, single in enumerate(singles):
            if ended[index]:  # the step after an episode ends only resets
                state = [part[index] for part in vector.state]
                expected = single.reset(options={"state": state})[0], 0, False, False
            else:
                expected = single.step(actions[index])[:4]
            np.testing.assert_allclose(observations[index], expected[0], atol=1e-7)
            assert (rewards[index], terminated[index], truncated[index]) == expected[1:]
        ended, actions = terminated | truncated, vector.action_space.sample()
        episode_count += ended.sum()
        observations, rewards, terminated, truncated, _ = vector.step(actions)
    assert episode_count >= 3


@deterministic_cases
def test_numpy_and_jax_agree(name, options):
    env = gym.make(name, **options)
    sim = simulator(env)
    step, observe = jax.jit(lambda *inputs: sim.step(*inputs)), jax.jit(lambda s: sim.observe(s))

    @settings(max_examples=10)
    @given(st.integers(0, 2**31))
    def check_episode(seed):
        env.reset(seed=seed)
        env.action_space.seed(seed)
        for _ in range(10):
            state, action = env.unwrapped.state, env.action_space.sample()
            observation, reward, terminated, truncated, _ = env.step(action)
            if sim.action_space != env.action_space:  # beyond int32, a simulator takes digits
                action = np.array([int(digit) for digit in np.base_repr(action, 3).zfill(39)])
            state, *outcome = step(state, action, jax.random.key(0))
            np.testing.assert_allclose(observe(state), observation, atol=1e-6)
            assert outcome == [reward, terminated]
            if terminated or truncated:
                return

    check_episode()


@stochastic_cases
def test_single_vector_and_compiled_forms_agree_on_same_noise(name, options):
    env, vector = gym.make(name, **options), gym.make_vec(name, 5, **options)
    sim, single = simulator(env), env.unwrapped
    assert sim.action_space == env.action_space
    step = jax.jit(lambda *inputs: sim.step(*inputs))
    vector.reset(seed=0)
    vector.action_space.seed(0)
    env.reset(seed=0)
    ended = np.zeros(5, bool)
    for step_index in range(160):
        key = jax.random.key(step_index)
        uniform = np.array([jax.random.uniform(key, (single.rules.draws,))] * 5, float).T
        state = tuple(part[0].copy() for part in vector.state)
        actions = vector.action_space.sample()
        vector.np_random = FixedGenerator(uniform)
        observations, rewards, terminated, truncated, infos = vector.step(actions)
        assert observations in vector.observation_space
        assert not (rewards[ended].any() or terminated[ended].any())
        if not ended[0] and step_index % 8 == 0:
            single.state, single._np_random = state, FixedGenerator(uniform[:, 0])
            single_result = single.step(actions[0])
            after, *outcome = step(state, actions[0], key)
            for actual in (single_result[:3], (sim.observe(after), *outcome)):
                np.testing.assert_allclose(actual[0], observations[0], atol=1e-6)
                assert actual[1:] == (pytest.approx(rewards[0]), terminated[0])
            for mask in (single_result[4].get("action_mask"), sim.action_mask(after)):
                np.testing.assert_array_equal(mask, infos.get("action_mask", [None])[0])
        ended = terminated | truncated


class FixedGenerator:
    """Returns `draws` from the first call of `random`, and random numbers afterwards."""

    def __init__(self, draws):
        self.draws = [draws]

    def random(self, shape):
        return self.draws.pop() if self.draws else np.random.default_rng(0).random(shape)


@pytest.mark.parametrize("name", ["EcocMaze-v0", "EcocMountainCar-v0"])
@pytest.mark.parametrize("action", [-1, 243, 1.0, "1", None, [1, 2], 2**70])
def test_invalid_action_is_rejected_without_changing_state(name, action):
    env = gym.make(name)
    env.reset(seed=0)
    before = env.unwrapped.state
    with pytest.raises(ValueError, match=f"from 0 to {env.action_space.n - 1}"):
        env.step(action)
    assert env.unwrapped.state == before
