import gymnasium as gym
import jax
import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from ecoc_envs.algorithms import simulator


@pytest.mark.parametrize("size", [3, 7, 30])
def test_grid_is_connected_and_walls_are_symmetric(size):
    neighbours = gym.make("EcocRooms-v0", size=size).unwrapped.neighbours
    linked = np.zeros((size**2, size**2), bool)
    linked[np.arange(size**2)[:, None], neighbours] = True
    assert (linked == linked.T).all()
    assert np.isfinite(shortest_path(linked, indices=0)).all()


def test_each_wall_has_one_door():
    env = gym.make("EcocRooms-v0")
    assert env.reset()[0] == 15 * 30 + 15 and env.spec.max_episode_steps == 150
    is_blocked = (env.unwrapped.neighbours == np.arange(900)[:, None]).reshape(30, 30, 4)
    expected = np.zeros((30, 30), bool)
    expected[0], expected[[10, 20]] = True, np.arange(30) % 10 != 5
    np.testing.assert_array_equal(is_blocked[..., 0], expected)
    np.testing.assert_array_equal(is_blocked[..., 2], expected.T)


@pytest.mark.parametrize(("is_invalid", "success"), [(0, 0.75), (1, 0.5)])
def test_move_and_signal_probabilities(is_invalid, success):
    envs = gym.make_vec("EcocRooms-v0", 40_000, signal_noise=0.1)
    envs.reset(seed=0)
    category = (envs.single.categories[15, 15] + is_invalid) % 10
    cells, rewards, *_, infos = envs.step(np.full(40_000, 4 * category + 3))
    frequencies = [(cells - 465 == change).mean() for change in (-30, 30, -1, 1)]
    np.testing.assert_allclose(frequencies, (1 - success) / 4 + success * np.eye(4)[3], atol=0.01)
    assert infos["eliminate"].mean() == pytest.approx(abs(is_invalid - 0.1), abs=0.01)
    assert (rewards == -1).all()


def test_signal_uses_source_cell_and_goal_terminates():
    env = gym.make("EcocRooms-v0")
    sim, category = simulator(env), env.unwrapped.categories[0, 1]
    for action in range(40):
        env.reset(seed=action, options={"state": (0, 1)})
        cell, _, terminated, _, info = env.step(action)
        assert terminated == (cell == 0)
        assert info["eliminate"] == (action // 4 != category)
        assert sim.signal((1,), action, jax.random.key(0)) == info["eliminate"]


@pytest.mark.parametrize("options", [{"signal_noise": 1.5}, {"num_categories": 0}, {"size": 2}])
def test_rejects_invalid_options(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        gym.make("EcocRooms-v0", **options)
