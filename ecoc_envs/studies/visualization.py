"""Plots and animations of a policy's behavior, and plots of a code."""

import io
import math
import os
from pathlib import Path
from typing import Any, NamedTuple, cast

import gymnasium as gym
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray
from PIL import Image

from ecoc_envs import algorithms
from ecoc_envs.codes import Code
from ecoc_envs.envs import actuators, drawing, maze, rooms
from ecoc_envs.spaces.actions import ActionSet, index_to_digits
from ecoc_envs.storage.atomic_write import create_output_directory, write_atomically
from ecoc_envs.studies import baselines, plotting, state_planes
from ecoc_envs.utils.arrays import HostArray, scalar_namespace
from ecoc_envs.utils.env_copy import Env
from ecoc_envs.wrappers.combined import build_predictor

_MAX_GIF_STEPS, _MAX_CODE_ROWS, _MAX_CODE_BITS = 300, 256, 1024
_PATH_EPISODES, _MAX_PATH_STARTS = 12, 64
_MAX_MAP_STEPS, _STOCHASTIC_MAP_EPISODES = 1000, 3
_PATH_COLOR: Any = tuple(np.divide(drawing.AGENT_COLOUR, 255))
_CATEGORY_COLORS = "#2b6cb0", "#f0b41e", "#e8e6df", "#de422c"


class _Trajectory(NamedTuple):
    states: list[Any]
    actions: list[Any]


class _TrajectoryRecorder(gym.Wrapper[Any, Any, Any, Any]):
    """Records the states and actions of each episode of a `RulesEnv`."""

    def __init__(self, env: Env):
        super().__init__(env)
        self._base: Any = env.unwrapped
        self.trajectories: list[_Trajectory] = []

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        self.trajectories.append(_Trajectory([self._base.state], []))
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.trajectories[-1].states.append(self._base.state)
        self.trajectories[-1].actions.append(action)
        return result


def show(
    policy: Any,
    env: Env | None = None,
    folder: str | os.PathLike[str] = ".",
    *,
    name: str = "policy",
    seed: int = 0,
) -> list[Path]:
    """Write each image that `env` supports, as `NAME-paths.png` and so on, and return the paths.

    Args:
        policy: A `Policy` or a `CombinedPolicy`.
        env: The environment. None is `policy.make_env()`.
        folder: The output directory, which is created if it is missing.
        name: The prefix of the file names.
        seed: The seed of the episodes.
    """
    if env is None and not hasattr(policy, "make_env"):
        raise ValueError(f"env is required, since a {type(policy).__name__} records no environment")
    env = policy.make_env() if env is None else env
    figures = {}
    if isinstance(env, gym.Env):
        if _supports_paths(env):
            figures["paths"] = draw_paths(policy, env, seed)
        if state_planes.find_state_plane(env) is not None:
            figures["map"] = draw_map(policy, env, seed)
    figures["code"] = draw_code(policy.code)
    directory, paths = create_output_directory(folder), []
    for suffix, figure in figures.items():
        paths.append(directory / f"{name}-{suffix}.png")
        plotting.save_figure(figure, paths[-1])
    if isinstance(env, gym.Env) and _can_render(env):
        paths.append(directory / f"{name}-episode.gif")
        record_gif(policy, env, paths[-1], seed)
    return paths


def draw_paths(policy: Any, env: Env, seed: int = 0, title: str | None = None) -> Figure:
    """Draw a policy's paths from the Maze's left starts, or in 12 episodes of another maze.

    Args:
        policy: Any policy that `evaluate` accepts.
        env: The Maze, Rooms or the actuator maze.
        seed: The seed of the episodes.
        title: None is the solver, the environment and the mean return.
    """
    if not _supports_paths(env):
        raise ValueError(f"env must be the Maze, Rooms or the actuator maze, not {env}")
    base: Any = env.unwrapped
    paths, mean = collect_paths(policy, env, seed)
    title = title or f"{_format_title(policy, env)}: mean return {mean:,.1f}".replace(" -", " −")
    figure = plotting.create_figure(7.5, 8.1, title)
    axes, handles = figure.subplots(), list[Patch | Line2D]()
    if isinstance(base, maze.MazeEnv):
        axes.imshow(drawing.CELL_COLOURS[base.grid])
        for color, reward in zip(drawing.CELL_COLOURS, maze.CELL_REWARDS, strict=True):
            handles.append(_create_swatch(color / 255, f"reward −{-reward:.0f}"))
    elif isinstance(base, rooms.RoomsEnv):
        edge, state = len(base.categories) - 0.5, base.rules.start(scalar_namespace, np.zeros(2))
        axes.imshow(base.draw(state), extent=(-0.5, edge, edge, -0.5))
    else:
        axes.imshow(base.draw(actuators.START), extent=(0, 1, 0, 1))
    is_grid = not isinstance(base, actuators.ActuatorMazeEnv)
    for path in paths:
        x, y = path.T[::-1] if is_grid else path.T
        axes.plot(x, y, color=_PATH_COLOR, alpha=0.55, linewidth=1.8)
        axes.plot(x[0], y[0], "o", color=_PATH_COLOR, markersize=3.5)
    axes.set(xlabel="column" if is_grid else "x", ylabel="row" if is_grid else "y")
    handles.append(Line2D([], [], color=_PATH_COLOR, label=f"the paths of {len(paths)} episodes"))
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    return figure


def collect_paths(policy: Any, env: Env, seed: int) -> tuple[list[HostArray], float]:
    """Return the positions [step + 1, 2] of each episode, and the episodes' mean return.

    On the Maze, a step of a path is one move, not one action.
    """
    base: Any = env.unwrapped
    recorder, starts = _TrajectoryRecorder(env), None
    if isinstance(base, maze.MazeEnv):
        starts = baselines.get_left_starts(env)[:: math.ceil(len(base.grid) / _MAX_PATH_STARTS)]
    result = algorithms.evaluate(policy, recorder, _PATH_EPISODES, seed, starts=starts)
    paths = []
    for states, actions in recorder.trajectories:
        if isinstance(base, maze.MazeEnv):
            rules: Any = cast(maze.MazeRules, base.rules)._replace(shuffle=None)
            states = states[:1]
            for digits in map(base.actions.validate_action_digits, actions):
                for move in state_planes.decode_maze_moves(base, digits):
                    states.append(rules.step(scalar_namespace, states[-1], [move], None)[0])
        elif isinstance(base, rooms.RoomsEnv):
            states = [divmod(cell, len(base.categories)) for (cell,) in states]
        paths.append(np.array(states))
    return paths, result.mean


def draw_map(policy: Any, env: Env, seed: int = 0) -> Figure:
    """Draw a policy's action in each state of a two-dimensional state space, and its return.

    Args:
        policy: Any policy that `evaluate` accepts.
        env: An environment with two bounded state components. For a third-party environment,
            whose state cannot be set, only the actions are drawn.
        seed: The seed of the episodes.
    """
    if (plane := state_planes.find_state_plane(env)) is None:
        raise ValueError(f"env must have a state with two bounded components, not {env}")
    color_values, returns = evaluate_on_plane(policy, env, plane, seed)
    has_returns = plane.can_set_state
    figure = plotting.create_figure(11 if has_returns else 6, 4.8, _format_title(policy, env))
    panels = figure.subplots(1, 1 + has_returns, squeeze=False)[0]
    axis_order = slice(None, None, -1 if plane.is_grid else 1)
    x_label, y_label = list(plane.axis_names)[axis_order]

    def draw_panel(axes: Any, title: str, values: HostArray, **style: Any) -> Any:
        axes.set(title=title, xlabel=x_label, ylabel=y_label)
        values = values if plane.is_grid else values.T
        mesh = axes.pcolormesh(*plane.coordinates[axis_order], values, **style)
        axes.yaxis.set_inverted(plane.is_grid)
        return mesh

    style: dict[str, Any] = {"cmap": "hsv" if "degrees" in plane.color_label else "coolwarm"}
    if plane.categories is not None:
        count = len(plane.categories)
        style = {
            "cmap": ListedColormap(_CATEGORY_COLORS[:count]),
            "vmin": -0.5,
            "vmax": count - 0.5,
        }
    mesh = draw_panel(panels[0], "Policy", color_values, **style)
    colorbar = figure.colorbar(mesh, ax=panels[0], label=plane.color_label)
    if plane.categories is not None:
        colorbar.set_ticks(range(len(plane.categories)), labels=plane.categories)
    if has_returns:
        # Without clipping, a few episodes that cycle would dominate the color scale.
        mesh = draw_panel(panels[1], "Value", returns, vmin=np.nanpercentile(returns, 2))
        figure.colorbar(mesh, ax=panels[1], label="return", extend="min")
    return figure


def evaluate_on_plane(
    policy: Any, env: Env, plane: state_planes.StatePlane, seed: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the first action's color value and the mean return at each point of `plane`.

    Both have shape [first, second], with NaN where no episode can start.
    """
    if isinstance(policy, algorithms.Policy):
        policy.check_fits(env)
    color_values, returns = np.full((2, *map(len, plane.coordinates)), np.nan)
    actions, base = ActionSet.from_space(env.action_space), cast(Any, env.unwrapped)
    for index in np.ndindex(color_values.shape):
        state = tuple(axis[i].item() for axis, i in zip(plane.coordinates, index, strict=True))
        if not plane.can_set_state:
            observation = np.array(state, np.float32)
            action, _ = build_predictor(policy)(observation, None, None, np.array([True]))
        else:
            try:
                base.rules.checked_state(state)
            except ValueError:  # the state is inside a wall or the goal
                continue
            recorder = _TrajectoryRecorder(env)
            starts = [state] * (_STOCHASTIC_MAP_EPISODES if base.rules.draws else 1)
            result = algorithms.evaluate(
                policy, recorder, 1, seed, max_steps=_MAX_MAP_STEPS, starts=starts
            )
            action, returns[index] = recorder.trajectories[0].actions[0], result.mean
        color_values[index] = plane.get_color_value(actions.validate_action_digits(action))
    return color_values, returns


def draw_code(code: Code) -> Figure:
    """Draw a code's matrix, with one row per action.

    Args:
        code: Any code. Above 256 actions or 1,024 bits, evenly spaced ones are drawn.
    """
    action_count, row_count = code.num_actions, min(code.num_actions, _MAX_CODE_ROWS)
    indices = [row * (action_count - 1) // max(row_count - 1, 1) for row in range(row_count)]
    stride = math.ceil(code.bits / _MAX_CODE_BITS)
    digit_rows: list[Any] = [index_to_digits(index, code.sizes) for index in indices]
    codewords = [code.encode_digits(digits)[::stride].copy() for digits in digit_rows]
    is_huge = action_count >= 10**12
    size = f"about 10^{math.log10(action_count):.0f}" if is_huge else f"{action_count:,}"
    figure = plotting.create_figure(7, 5.5, f"{code.name} code: {size} actions, {code.bits:,} bits")
    axes, colors = figure.subplots(), drawing.CELL_COLOURS[::2] / 255
    extent = -0.5, code.bits - 0.5, row_count - 0.5, -0.5
    style: Any = {"cmap": ListedColormap(colors), "aspect": "auto", "interpolation": "nearest"}
    axes.imshow(codewords, vmin=-1, vmax=1, extent=extent, **style)
    y_label = "action" if row_count == action_count else f"{row_count} evenly spaced actions"
    axes.set(xlabel="bit", ylabel=y_label)
    axes.locator_params(integer=True)
    handles = list(map(_create_swatch, colors, ("−1", "+1")))
    figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False)
    return figure


def record_gif(policy: Any, env: Env, path: str | os.PathLike[str], seed: int = 0) -> None:
    """Write a GIF of one episode, up to 300 steps.

    Args:
        policy: Any policy that `evaluate` accepts.
        env: An environment that supports the render mode "rgb_array".
        path: The output file.
        seed: The seed of the episode.
    """
    if not _can_render(env):
        raise ValueError(f'env must support the render mode "rgb_array", and {env} does not')
    if env.render_mode != "rgb_array" and env.spec is not None:
        env = gym.make(env.spec, render_mode="rgb_array")
    recorder: Any = gym.wrappers.RenderCollection(env)
    algorithms.evaluate(policy, recorder, 1, seed, max_steps=_MAX_GIF_STEPS)
    first_frame, *frames = map(Image.fromarray, recorder.render())
    frame_milliseconds = max(20, 1000 // env.metadata.get("render_fps", 10))
    buffer, durations = io.BytesIO(), [frame_milliseconds] * len(frames) + [1000]
    first_frame.save(buffer, "GIF", save_all=True, append_images=frames, duration=durations, loop=0)
    write_atomically(path, buffer.getvalue())


def _supports_paths(env: Env) -> bool:
    is_maze = isinstance(env.unwrapped, maze.MazeEnv | rooms.RoomsEnv | actuators.ActuatorMazeEnv)
    return is_maze and state_planes.has_base_actions(env)


def _can_render(env: Env) -> bool:
    is_supported = "rgb_array" in env.metadata.get("render_modes", ())
    return env.render_mode == "rgb_array" or (is_supported and env.spec is not None)


def _format_title(policy: Any, env: Env) -> str:
    task = type(env.unwrapped).__name__ if env.unwrapped.spec is None else env.unwrapped.spec.id
    return f"{getattr(policy, 'solver', 'A policy'):.40} on {task}"


def _create_swatch(color: Any, label: str) -> Patch:
    return Patch(facecolor=color, edgecolor="grey", label=label)
