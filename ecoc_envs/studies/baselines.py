"""Reference returns that normalize a Maze policy's score. No solver reads them."""

from typing import Any

import numpy as np

from ecoc_envs.envs.maze import CELL_REWARDS, MazeEnv
from ecoc_envs.spaces.actions import convert_digits, index_to_digits
from ecoc_envs.utils.env_copy import Env

_MAX_ENUMERATED_ACTIONS = 3**7


def get_left_starts(env: Env) -> list[tuple[int, int]]:
    """Return the (row, column) of every cell in the first column of the Maze `env`."""
    return [(row, 0) for row in range(len(_get_maze(env).grid))]


def compute_optimal_return(env: Env) -> float:
    """Compute the highest mean return from the left starts of `env`, under full observability.

    Any sequence of moves splits into actions, so dynamic programming over single moves is exact.
    """
    rules: Any = _get_maze(env).rules
    rows = np.arange(len(rules.rewards))
    above, below = np.maximum(rows - 1, 0), np.minimum(rows + 1, rows[-1])
    values = np.zeros(rules.rewards.shape)
    for _ in range(rules.max_steps * rules.sequence_length):
        entry_values = rules.rewards + values
        vertical_values = np.maximum(entry_values[above], entry_values[below])
        values[:, :-1] = np.maximum(vertical_values[:, :-1], entry_values[:, 1:])
    return float(values[:, 0].mean())


def compute_best_constant_return(env: Env) -> float:
    """Compute the mean return of the best constant action from the left starts of `env`.

    Above 2,187 actions, the action that only moves right is assumed to be the best.
    """
    maze = _get_maze(env)
    if maze.actions.count > _MAX_ENUMERATED_ACTIONS:
        return float(CELL_REWARDS[maze.grid[:, 1:]].sum(axis=1, dtype=float).mean())
    actions, sizes = np.arange(maze.actions.count)[:, None], maze.actions.sizes
    digits: Any = convert_digits(index_to_digits(actions, sizes), sizes, maze.rules.digit_sizes)
    state, no_samples = tuple(np.transpose(get_left_starts(env))), np.empty(0)
    returns = np.zeros((len(actions), len(maze.grid)))
    for _ in range(maze.rules.max_steps or 0):  # a terminal state's rewards are 0
        state, rewards, _ = maze.rules.step(np, state, digits, no_samples)
        returns += rewards
    return float(returns.mean(axis=1).max())


def compute_score(env: Env, mean_return: float) -> float:
    """Normalize `mean_return` so that the best constant action scores 0 and the optimum 1."""
    constant_return = compute_best_constant_return(env)
    return (mean_return - constant_return) / (compute_optimal_return(env) - constant_return)


def _get_maze(env: Env) -> MazeEnv:
    assert isinstance(env.unwrapped, MazeEnv)
    return env.unwrapped
