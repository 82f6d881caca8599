from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from ecoc_envs import studies
from ecoc_envs.algorithms import load
from ecoc_envs.codes import one_vs_all_code, product_code, random_code
from ecoc_envs.studies import state_planes, visualization

pytestmark = pytest.mark.slow

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


def test_maze_path_has_every_move():
    policy = load(DATA_DIRECTORY / "v1-maze.safetensors")
    paths, _ = visualization.collect_paths(policy, policy.make_env(), 0)
    expected = [[1, 0], [1, 1], [0, 1], [0, 2], [0, 3], [1, 3], [2, 3], [2, 4], [2, 5]]
    assert paths[1].tolist() == expected


def test_map_has_first_move_and_return_of_each_state():
    env = gym.make("EcocMaze-v0", sequence_length=2, grid=[[0, 1, 0], [0, 2, 1]])
    down_then_right = 1 * 3 + 2
    plane = state_planes.find_state_plane(env)
    moves, returns = visualization.evaluate_on_plane(lambda _: down_then_right, env, plane, 0)
    assert (moves == 1).all()
    assert returns.tolist() == [[-1 - 100 - 100 - 10, -100 - 10]] * 2


@pytest.mark.parametrize(
    ("name", "suffixes"),
    [
        ("v1-maze", ["paths.png", "map.png", "code.png", "episode.gif"]),
        ("v3-quest", ["code.png"]),
    ],
)
def test_show_writes_supported_images(name, suffixes, tmp_path):
    policy = replace(load(DATA_DIRECTORY / f"{name}.safetensors"), solver=r"$\no{such$")
    paths = studies.show(policy, folder=tmp_path / "new")
    assert [path.name for path in paths] == [f"policy-{suffix}" for suffix in suffixes]
    for path in paths:
        with Image.open(path) as image:
            assert image.width > 100
            assert getattr(image, "n_frames", 1) == (5 if path.suffix == ".gif" else 1)


@pytest.mark.parametrize(
    "name", ["EcocRooms-v0", "EcocActuatorMaze-v0", "EcocInventory-v0", "EcocMountainCar-v0"]
)
def test_two_dimensional_state_has_map(name):
    env = gym.make(name, max_episode_steps=1)
    action = env.action_space.sample()
    policy_panel, value_panel, *_ = studies.draw_map(lambda _: action, env).axes
    assert len(np.unique(policy_panel.collections[0].get_array().compressed())) == 1
    assert value_panel.collections[0].get_array().count() > 800


def test_third_party_env_map_has_only_actions():
    figure = studies.draw_map(
        lambda observation: 2 * int(observation[1] > 0), gym.make("MountainCar-v0")
    )
    table = figure.axes[0].collections[0].get_array()
    assert len(figure.axes) == 2 and (table[:20] == 0).all() and (table[20:] == 2).all()


def test_unsupported_env_is_rejected(tmp_path):
    env = gym.make("EcocTextQuest-v0")
    for draw_figure in studies.draw_map, studies.draw_paths:
        with pytest.raises(ValueError, match="TextQuest"):
            draw_figure(lambda _: 0, env)
    with pytest.raises(ValueError, match="rgb_array"):
        studies.record_gif(lambda _: 0, env, tmp_path / "a.gif")


def test_large_code_is_subsampled():
    def get_drawn_matrix(code):
        return studies.draw_code(code).axes[0].images[0].get_array()

    np.testing.assert_array_equal(get_drawn_matrix(random_code(50)), random_code(50).matrix)
    large_code = product_code([3] * 100)
    np.testing.assert_array_equal(
        get_drawn_matrix(large_code)[[0, -1]], large_code.encode([0, 3**100 - 1])
    )
    assert get_drawn_matrix(one_vs_all_code(100_000)).shape == (256, 1021)
