import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ecoc_envs  # noqa: F401

GRID = [
    [0, 1, 2, 0],
    [1, 2, 0, 1],
    [2, 0, 1, 2],
]


def make_maze(state=None, **options):
    env = gym.make("EcocMaze-v0", **options)
    env.reset(seed=0, options=state and {"state": state})
    return env


@pytest.mark.parametrize(
    ("start", "moves", "end", "reward"),
    [
        ((1, 0), "021", (1, 1), -1 - 10 - 100),
        ((0, 1), "000", (0, 1), -30),  # a blocked move repeats the cell's reward
        ((2, 0), "112", (2, 1), -100 - 100 - 1),
        ((1, 2), "211", (1, 3), -10),  # moves after the last column are dropped
    ],
)
def test_step_matches_hand_computed_values(start, moves, end, reward):
    env = make_maze(start, grid=GRID, sequence_length=3)
    assert env.step(int(moves, 3))[1:4] == (reward, end[1] == 3, False)
    assert env.unwrapped.state == end


@given(st.lists(st.integers(0, 2), min_size=1, max_size=12), st.integers(0, 999), st.booleans())
def test_compound_action_equals_sequence_of_moves(moves, seed, factored):
    options = {"size": 5, "maze_seed": seed, "start": "anywhere"}
    compound = make_maze(sequence_length=len(moves), factored=factored, **options)
    single = make_maze(compound.unwrapped.state, sequence_length=1, **options)
    total = 0
    for move in moves:
        observation, reward, terminated, _, _ = single.step(move)
        total += reward
        if terminated:
            break
    result = compound.step(np.array(moves) if factored else int("".join(map(str, moves)), 3))
    assert (result[0].tolist(), result[1], result[2]) == (observation.tolist(), total, terminated)


def test_observation_is_window_in_row_column_type_order():
    observation, _ = make_maze(grid=GRID).reset(options={"state": (0, 1)})
    assert observation.dtype == np.float32 and observation.sum() == 25
    assert observation.reshape(5, 5, 4).argmax(axis=-1).tolist() == [
        [3, 3, 3, 3, 3],
        [3, 3, 3, 3, 3],
        [3, 0, 1, 2, 0],
        [3, 1, 2, 0, 1],
        [3, 2, 0, 1, 2],
    ]


@pytest.mark.parametrize(
    ("length", "max_moves", "actions"), [(1, None, 80), (3, None, 27), (3, 6, 2), (3, 7, 3)]
)
def test_truncates_after_action_that_reaches_max_moves(length, max_moves, actions):
    env = make_maze(grid=GRID, sequence_length=length, max_moves=max_moves)
    assert [env.step(0)[3] for _ in range(actions)] == [False] * (actions - 1) + [True]


def test_grid_depends_only_on_maze_seed_and_cell_probs():
    env = make_maze()
    grid = env.unwrapped.grid.copy()
    env.reset(seed=7)
    assert grid.shape == (50, 50) and (env.unwrapped.grid == grid).all()
    assert (make_maze(maze_seed=1).unwrapped.grid != grid).any()
    np.testing.assert_allclose(np.bincount(grid.ravel()) / 2500, [0.6, 0.25, 0.15], atol=0.03)
    assert (make_maze(cell_probs=(0, 1, 0)).unwrapped.grid == 1).all()


@pytest.mark.parametrize(("start", "columns"), [("left", 1), ("anywhere", 3)])
def test_start_state_support(start, columns):
    env = make_maze(grid=GRID, start=start)
    actual = {env.reset() and env.unwrapped.state for _ in range(200)}
    assert actual == {(row, column) for row in range(3) for column in range(columns)}


def test_shuffle_only_permutes_actions():
    def collect_outcomes(**options):
        envs = [make_maze((4, 0), size=9, sequence_length=3, **options) for _ in range(27)]
        return [(env.step(action)[1], env.unwrapped.state) for action, env in enumerate(envs)]

    unshuffled, shuffled = collect_outcomes(), collect_outcomes(shuffle_seed=0)
    assert unshuffled != shuffled and sorted(unshuffled) == sorted(shuffled)


def test_ansi_render():
    assert make_maze((1, 2), grid=GRID, render_mode="ansi").render() == ".o#.\no#@o\n#.o#\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sequence_length": 0}, "from 1 to 39, not 0"),
        ({"sequence_length": 40}, "factored=True"),
        ({"sequence_length": 30, "shuffle_seed": 0}, "from 1 to 14, not 30"),
        ({"size": 10**6}, "from 2 to 4,096, not 1000000"),
        ({"cell_probs": (0.5, 0.5)}, r"three probabilities .* not \(0.5, 0.5\)"),
        ({"cell_probs": (1, 1, 1)}, "sum to 1"),
        ({"grid": [0, 1]}, r"2-D .* not the shape \(2,\)"),
        ({"grid": [[0], [1]]}, "at least 2 columns"),
        ({"grid": [[0, 1], [0]]}, "differ in length"),
        ({"grid": [[0, 1], [0, 3]]}, "not 3 at row 1, column 1"),
        ({"start": "right"}, "'left', 'anywhere', not 'right'"),
        ({"factored": "no"}, "False, True, not 'no'"),
        ({"max_moves": 0}, "at least 1, not 0"),
        ({"length": 3}, "unknown option 'length'; the options are sequence_length"),
    ],
)
def test_rejects_invalid_options(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make("EcocMaze-v0", **options)


@pytest.mark.parametrize(
    ("state", "message"), [((3, 0), "0 to 2, not 3"), ((0, 3), "0 to 2, not 3"), (5, "pair")]
)
def test_rejects_invalid_start_state(state, message):
    with pytest.raises(ValueError, match=message):
        make_maze(state, grid=GRID)
