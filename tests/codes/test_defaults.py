import gymnasium as gym
from gymnasium import spaces

from ecoc_envs.codes import (
    default_code,
    ordered_code,
    product_code,
    random_code,
)
from tests.support.fakes import ActionRecordingEnv


def test_default_code_depends_on_environment():
    maze = gym.make("EcocMaze-v0", sequence_length=3)
    assert default_code(maze) == product_code([3, 3, 3])
    assert default_code(gym.wrappers.TransformReward(maze, abs)) == product_code([3, 3, 3])
    assert default_code(gym.make("EcocMountainCar-v0")) == ordered_code(100)
    assert default_code(ActionRecordingEnv(spaces.MultiDiscrete([4, 30]))) == product_code([4, 30])
    assert default_code(ActionRecordingEnv(spaces.Discrete(27))) == random_code(27)


def test_shuffled_or_transformed_actions_get_random_code():
    shuffled = gym.make("EcocMaze-v0", sequence_length=3, shuffle_seed=0)
    maze = gym.make("EcocMaze-v0", sequence_length=3)
    reversed_env = gym.wrappers.TransformAction(maze, lambda action: 26 - action, maze.action_space)
    assert default_code(shuffled) == default_code(reversed_env) == random_code(27)
