import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from ecoc_envs.algorithms import QLearning, evaluate
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.wrappers import BinaryActionSearchWrapper
from tests.support.fakes import (
    NESTED_ACTION_SPACE,
    ActionRecordingEnv,
    CombinationLockEnv,
    RandomMaskEnv,
)


def play_choices(env, choices):
    env.reset(seed=0)
    steps = [env.step(choice) for choice in choices]
    assert all(step[0] in env.observation_space for step in steps)
    assert all(step[1:4] == (0, False, False) for step in steps[:-1])
    return steps[-1][-1]["base_action"]


@pytest.mark.parametrize(("count", "depth"), [(1, 1), (2, 1), (3, 2), (8, 3), (9, 4), (100, 7)])
def test_all_actions_are_reachable_in_order_at_equal_depth(count, depth):
    env = BinaryActionSearchWrapper(inner := ActionRecordingEnv(spaces.Discrete(count, start=-1)))
    actual = [play_choices(env, path) for path in itertools.product((0, 1), repeat=depth)]
    assert actual == inner.received_actions == sorted(actual)
    assert set(actual) == set(range(-1, count - 1))


def test_nested_and_huge_spaces():
    env = BinaryActionSearchWrapper(ActionRecordingEnv(NESTED_ACTION_SPACE))
    actual = {repr(play_choices(env, path)) for path in itertools.product((0, 1), repeat=env.depth)}
    assert len(actual) == ActionSet.from_space(NESTED_ACTION_SPACE).count
    env = BinaryActionSearchWrapper(ActionRecordingEnv(spaces.MultiDiscrete([3] * 50)))
    assert env.depth == 80 and play_choices(env, [1] * 80).tolist() == [2] * 50


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_passes_env_checker_and_can_be_nested():
    env = BinaryActionSearchWrapper(gym.make("EcocMaze-v0"))
    check_env(env, skip_render_check=True)
    twice = BinaryActionSearchWrapper(env)
    assert twice.reset()[0] in twice.observation_space


def test_q_learning_finds_optimal_policy():
    env = BinaryActionSearchWrapper(
        gym.wrappers.TransformReward(
            CombinationLockEnv(), lambda reward: -9 if reward == 1 else reward
        )
    )
    policy = QLearning(env, gamma=1).learn(steps=2000)
    assert evaluate(policy, env, 1).mean == 7


@pytest.mark.parametrize("mask_source", ["info", "observation", "method"])
@pytest.mark.parametrize("space", [spaces.Discrete(11), spaces.MultiDiscrete([3, 5])])
def test_upper_halves_lead_to_last_legal_action(space, mask_source):
    env = BinaryActionSearchWrapper(inner := RandomMaskEnv(space, mask_source))
    for seed in range(10):
        observation, info = env.reset(seed=seed)
        np.testing.assert_array_equal(info["action_mask"], env.action_masks())
        last = [values[-1] for values in inner.legal_values()]
        for _ in range(env.depth):
            assert observation in env.observation_space
            observation, *_, info = env.step(1)
        assert np.ravel(info["base_action"]).tolist() == last
