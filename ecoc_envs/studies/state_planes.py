"""Two-dimensional state spaces, over which `draw_map` plots a policy."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from ecoc_envs.envs import actuators, inventory, maze, mountain_car, rooms
from ecoc_envs.spaces.actions import ActionSet, convert_digits
from ecoc_envs.spaces.observations import MAX_FINITE_BOUND
from ecoc_envs.utils.arrays import HostArray, scalar_namespace
from ecoc_envs.utils.env_copy import Env

_MAX_INTEGER_POINTS, _CONTINUOUS_POINTS = 50, 40


class StatePlane(NamedTuple):
    """A grid of states with two components, in the order of `reset(options={"state": ...})`."""

    axis_names: tuple[str, str]
    coordinates: tuple[HostArray, HostArray]
    """The sampled values of each component, shapes [first] and [second]."""
    color_label: str
    get_color_value: Callable[[list[int]], float]
    """Maps an action's digits to its value on the color scale."""
    categories: tuple[str, ...] | None = None
    """The names of the color values, if they are categorical."""
    is_grid: bool = False
    """Whether the first component is a row index, which increases downward."""
    can_set_state: bool = True
    """Whether an episode can start at any state. If not, the coordinates are observations."""


def find_state_plane(env: Env) -> StatePlane | None:
    """Return the plane of `env`, or None unless its state has two bounded components."""
    base = env.unwrapped if has_base_actions(env) else env
    axis_names = "row", "column"
    if isinstance(base, maze.MazeEnv):
        height, width = base.grid.shape
        return StatePlane(
            axis_names,
            (_subsample_range(0, height), _subsample_range(0, width - 1)),
            "first move",
            lambda digits: decode_maze_moves(base, digits)[0],
            ("up", "down", "right"),
            is_grid=True,
        )
    if isinstance(base, rooms.RoomsEnv):
        axis, moves = _subsample_range(0, len(base.categories)), ("up", "down", "left", "right")
        return StatePlane(axis_names, (axis, axis), "direction", lambda d: d[0] % 4, moves, True)
    if isinstance(base, inventory.InventoryEnv) and base.observation_space.shape == (2,):
        axis, axis_names = _subsample_range(-20, inventory.LEVELS), ("first stock", "second stock")
        return StatePlane(axis_names, (axis, axis), "order level of the first item", lambda d: d[0])
    has_continuous_state = isinstance(base, actuators.ActuatorMazeEnv | mountain_car.MountainCarEnv)
    space = (base if has_continuous_state else env).observation_space
    if not (isinstance(space, gym.spaces.Box) and space.shape == (2,)):
        return None
    if np.abs([space.low, space.high]).max() >= MAX_FINITE_BOUND:
        return None
    edges = np.linspace(space.low, space.high, _CONTINUOUS_POINTS + 1, dtype=float)
    x, y = ((edges[1:] + edges[:-1]) / 2).T
    if isinstance(base, actuators.ActuatorMazeEnv):
        pushes = base.rules.pushes @ [1, 1j]  # type: ignore[attr-defined]
        label = "direction of the push, in degrees"
        return StatePlane(("x", "y"), (x, y), label, lambda digits: np.angle(digits @ pushes, True))
    is_car = isinstance(base, mountain_car.MountainCarEnv)
    axis_names = ("position", "velocity") if is_car else ("observation[0]", "observation[1]")
    label = "first digit of the action" if env.action_space.shape != () else "action"
    return StatePlane(axis_names, (x, y), label, lambda digits: digits[0], can_set_state=is_car)


def has_base_actions(env: Env) -> bool:
    """Return whether the wrappers of `env` preserve the base environment's action set."""
    return ActionSet.from_space(env.action_space) == ActionSet.from_space(
        env.unwrapped.action_space
    )


def decode_maze_moves(env: Any, digits: list[int]) -> list[int]:
    """Return the moves that an action's `digits` encode in the unwrapped Maze `env`."""
    return env.rules.decode_moves(
        scalar_namespace, convert_digits(digits, env.actions.sizes, env.rules.digit_sizes)
    )


def _subsample_range(start: int, stop: int) -> NDArray[np.int64]:
    return np.arange(start, stop, math.ceil((stop - start) / _MAX_INTEGER_POINTS))
