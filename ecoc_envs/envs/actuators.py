"""`EcocActuatorMaze-v0`: steer a point around two walls with a ring of on-off actuators."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ecoc_envs.envs import drawing
from ecoc_envs.envs.rules import RulesEnv, RulesState
from ecoc_envs.envs.vector import RulesVectorEnv
from ecoc_envs.utils.arrays import Array, Namespace, matmul_float32
from ecoc_envs.utils.validation import (
    reject_unknown_options,
    validate_finite_array,
    validate_integer,
)

# Rectangles are (left, right, bottom, top).
SQUARE = 0.0, 1.0, 0.0, 1.0
WALLS = (0.0, 0.5, 0.25, 0.3), (0.5, 0.55, 0.25, 0.8)
GOAL = 0.25, 0.3, 0.45, 0.5
START = 0.25, 0.1
MOVES_PER_STEP, MOVE_LENGTH, SLIP_PROBABILITY = 4, 0.045, 0.1
GOAL_REWARD, STEP_REWARD = 100.0, -0.05
MAX_ACTUATORS = 1024


class ActuatorRules(NamedTuple):
    """The state is (x, y)."""

    pushes: Array
    """The displacement that each actuator adds to a move, shape [actuator, 2]."""
    draws: int = 2 * MOVES_PER_STEP
    max_steps: None = None
    grid_shape: None = None
    mask: None = None
    signal: None = None

    @property
    def observation_space(self) -> spaces.Box:
        return spaces.Box(0, 1, (2,), np.float32)

    @property
    def digit_sizes(self) -> tuple[int, ...]:
        return (2,) * len(self.pushes)

    def start(self, xp: Namespace, uniform: Array) -> RulesState:
        return xp.full_like(uniform[0], START[0]), xp.full_like(uniform[1], START[1])

    def anywhere(self, xp: Namespace, uniform: Array) -> RulesState:
        """Sample the square uniformly, replacing a point in a wall or the goal by the start."""
        x, y = uniform[0], uniform[1]
        valid = _is_free(x, y) & (_is_inside(GOAL, x, y) ^ True)
        return xp.where(valid, x, START[0]), xp.where(valid, y, START[1])

    def step(
        self, xp: Namespace, state: RulesState, digits: list[Array], uniform: Array
    ) -> tuple[RulesState, Array, Array]:
        x, y = state
        push = matmul_float32(xp.stack(digits, axis=-1, dtype=np.float32), self.pushes)
        push_x, push_y = xp.astype(push[..., 0], float), xp.astype(push[..., 1], float)
        moving: Any = True
        arrived: Any = False
        for move in range(MOVES_PER_STEP):
            sample, angle = uniform[2 * move], 2 * math.pi * uniform[2 * move + 1]
            # Given a slip, the rescaled sample is uniform, so the move is uniform on a disc.
            slips, length = (
                sample < SLIP_PROBABILITY,
                MOVE_LENGTH * (sample / SLIP_PROBABILITY) ** 0.5,
            )
            next_x = x + xp.where(slips, length * xp.cos(angle), push_x)
            next_y = y + xp.where(slips, length * xp.sin(angle), push_y)
            moving = moving & _is_free(next_x, next_y)
            x, y = xp.where(moving, next_x, x), xp.where(moving, next_y, y)
            arrived = _is_inside(GOAL, x, y)
            moving = moving & (arrived ^ True)
        return (x, y), STEP_REWARD + GOAL_REWARD * arrived, arrived

    def observe(self, xp: Namespace, state: RulesState) -> Array:
        return xp.stack(state, axis=-1, dtype=np.float32)

    def checked_state(self, state: Any) -> RulesState:
        x, y = validate_finite_array("the state", state, (2,)).tolist()
        if not _is_free(x, y) or _is_inside(GOAL, x, y):
            raise ValueError(
                f"the state must be a point of the unit square outside the walls and the goal, "
                f"not {(x, y)}"
            )
        return x, y


class ActuatorMazeEnv(RulesEnv):
    """A continuous maze with 2^n actions, after Chandak and others (2019).

    Observation: a point in the unit square, float32.
    Action: which of `num_actuators` push. Actuator i pushes at the angle 2πi/n.
    Reward: −0.05 a step, and 100 at the goal.
    End: terminates at the goal; `gymnasium.make` truncates after 150 steps.
    Options: see docs/environments.md.

    >>> env = ActuatorMazeEnv(num_actuators=4)
    >>> _ = env.reset(seed=0, options={"state": (0.22, 0.47)})
    >>> env.step([1, 0, 0, 0])[1:3]  # to the right
    (99.95, True)
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(self, *, num_actuators: int = 12, render_mode: str | None = None, **unknown: Any):
        reject_unknown_options(unknown, ActuatorMazeEnv)
        count = validate_integer("num_actuators", num_actuators, 2, MAX_ACTUATORS)
        directions = np.exp(2j * np.pi * np.arange(count) / count)
        # Half of the ring gives the longest move.
        pushes = MOVE_LENGTH * directions / abs(directions[: count // 2].sum())
        rules = ActuatorRules(np.stack([pushes.real, pushes.imag], axis=-1).astype(np.float32))
        super().__init__(rules, spaces.MultiBinary(count), render_mode)

    def draw(self, state: RulesState) -> Any:
        return drawing.render_actuator_maze_image(state[0], state[1], WALLS, GOAL)


class ActuatorMazeVectorEnv(RulesVectorEnv):
    single_class = ActuatorMazeEnv


def _is_inside(rectangle: tuple[float, ...], x: Array, y: Array) -> Array:
    left, right, bottom, top = rectangle
    return (left <= x) & (x <= right) & (bottom <= y) & (y <= top)


def _is_free(x: Array, y: Array) -> Array:
    # `^ True` negates Python's booleans and arrays alike.
    return _is_inside(SQUARE, x, y) & (
        (_is_inside(WALLS[0], x, y) | _is_inside(WALLS[1], x, y)) ^ True
    )
