import gymnasium as gym
import numpy as np

from ecoc_envs.algorithms import simulator
from ecoc_envs.algorithms.training.make_kwargs import MAX_JSON_LENGTH, find_compiled_make_kwargs
from ecoc_envs.envs.maze import MazeEnv
from ecoc_envs.wrappers import BinarySubMDPWrapper
from tests.support.fake_simulators import make_lock_simulator


def find_kwargs(env):
    return find_compiled_make_kwargs(env, simulator(env))


def test_make_kwargs_are_found_only_if_they_rebuild_environment():
    car = gym.make("EcocMountainCar-v0", num_actions=np.int64(5), render_mode="rgb_array")
    expected = {"id": "EcocMountainCar-v0", "num_actions": 5}
    assert find_kwargs(car) == expected
    assert find_kwargs(gym.wrappers.TimeLimit(car, 9)) == expected | {"max_episode_steps": 9}
    assert find_kwargs(car.unwrapped) == expected | {"max_episode_steps": -1}
    assert find_kwargs(BinarySubMDPWrapper(car)) is None
    assert find_kwargs(make_lock_simulator()) is None
    assert find_kwargs(gym.make("EcocMaze-v0", grid=np.eye(2)))["grid"] == [[1, 0], [0, 1]]


def test_make_kwargs_too_long_for_file_header_are_omitted(monkeypatch):
    spec = gym.envs.registration.EnvSpec("LabeledMaze-v0", lambda label: MazeEnv(size=4))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert find_kwargs(gym.make(spec.id, label="x")) == {"id": spec.id, "label": "x"}
    assert find_kwargs(gym.make(spec.id, label="x" * MAX_JSON_LENGTH)) is None
