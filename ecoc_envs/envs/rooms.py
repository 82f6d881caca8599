"""`EcocRooms-v0`: nine rooms, in which most actions have the wrong category for the cell."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ecoc_envs.envs import drawing
from ecoc_envs.envs.rules import RulesEnv, RulesState, unpack_pair
from ecoc_envs.envs.vector import RulesVectorEnv
from ecoc_envs.utils.arrays import Array, HostArray, Namespace
from ecoc_envs.utils.validation import reject_unknown_options, validate_fraction, validate_integer

DIRECTIONS = (-1, 0), (1, 0), (0, -1), (0, 1)
"""Up, down, left and right."""
SUCCESS_IF_VALID, SUCCESS_IF_INVALID = 0.75, 0.5
"""The probability that a move goes in the chosen direction instead of a random one."""
GOAL = 0
MAX_SIZE, MAX_CATEGORIES = 1024, 10**6


class RoomsRules(NamedTuple):
    """The state is (cell,), where cell = row × size + column."""

    neighbours: Array
    """The next cell in each direction, or the same cell at a wall, shape [cell, 4]."""
    categories: Array
    """Shape [cell]."""
    num_categories: int
    size: int
    signal_noise: float
    draws: int = 3
    max_steps: None = None
    mask: None = None

    @property
    def observation_space(self) -> spaces.Discrete:
        return spaces.Discrete(self.size**2)

    @property
    def digit_sizes(self) -> tuple[int, ...]:
        return (len(DIRECTIONS) * self.num_categories,)

    @property
    def grid_shape(self) -> tuple[int, ...]:
        return (self.size**2,)

    def start(self, xp: Namespace, uniform: Array) -> RulesState:
        return (xp.astype(xp.full_like(uniform[0], self.size // 2 * (self.size + 1)), int),)

    def anywhere(self, xp: Namespace, uniform: Array) -> RulesState:
        last = self.size**2 - 1
        return (xp.clip(1 + xp.astype(uniform[0] * last, int), 1, last),)

    def step(
        self, xp: Namespace, state: RulesState, digits: list[Array], uniform: Array
    ) -> tuple[RulesState, Array, Array]:
        success = xp.where(self._is_invalid(state, digits), SUCCESS_IF_INVALID, SUCCESS_IF_VALID)
        slip = xp.astype(uniform[1] * len(DIRECTIONS), int)
        direction = xp.where(uniform[0] < success, digits[0] % len(DIRECTIONS), slip)
        cell = self.neighbours[state[0], direction]
        return (cell,), xp.full_like(uniform[0], -1.0), cell == GOAL

    def signal(
        self, xp: Namespace, state: RulesState, digits: list[Array], uniform: Array
    ) -> Array:
        return self._is_invalid(state, digits) ^ (uniform[2] < self.signal_noise)

    def observe(self, xp: Namespace, state: RulesState) -> Array:
        return state[0] + 0  # a copy, since a vector environment restarts its states in place

    def checked_state(self, state: Any) -> RulesState:
        row, column = (
            validate_integer(f"the state's {name}", value, 0, self.size - 1)
            for name, value in zip(("row", "column"), unpack_pair(state), strict=True)
        )
        if row * self.size + column == GOAL:
            raise ValueError("the state must not be the goal, (0, 0)")
        return (row * self.size + column,)

    def _is_invalid(self, state: RulesState, digits: list[Array]) -> Array:
        return digits[0] // len(DIRECTIONS) != self.categories[state[0]]


class RoomsEnv(RulesEnv):
    """The grid world of Zahavy and others (2018).

    Observation: the cell's index, row × size + column.
    Action: 4 × category + direction, where the directions are up, down, left and right.
    Reward: −1 a step. `info["eliminate"]` is 1 for a move of another category than the cell's.
    End: terminates in the upper left corner; `gymnasium.make` truncates after 150 steps.
    Options: see docs/environments.md.

    >>> env = RoomsEnv()
    >>> cell, _ = env.reset(seed=0)
    >>> divmod(cell, 30), int(env.categories[15, 15])
    ((15, 15), 5)
    >>> env.step(4 * 7)[-1]
    {'eliminate': 1.0}
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(
        self,
        *,
        num_categories: int = 10,
        signal_noise: float = 0.0,
        size: int = 30,
        rooms_seed: int = 0,
        render_mode: str | None = None,
        **unknown: Any,
    ):
        reject_unknown_options(unknown, RoomsEnv)
        count = validate_integer("num_categories", num_categories, 1, MAX_CATEGORIES)
        noise = validate_fraction("signal_noise", signal_noise)
        size = validate_integer("size", size, 3, MAX_SIZE)
        rng = np.random.default_rng(validate_integer("rooms_seed", rooms_seed, 0))
        self.categories = rng.integers(count, size=(size, size))
        self.categories.flags.writeable = False
        self.neighbours = _build_neighbour_table(size)
        rules = RoomsRules(self.neighbours, self.categories.ravel(), count, size, noise)
        super().__init__(rules, spaces.Discrete(len(DIRECTIONS) * count), render_mode)

    def draw(self, state: RulesState) -> Any:
        return drawing.render_rooms_image(self.categories, self.neighbours, state[0], GOAL)


class RoomsVectorEnv(RulesVectorEnv):
    single_class = RoomsEnv


def _build_neighbour_table(size: int) -> HostArray:
    """Build `RoomsRules.neighbours`. Walls lie between cells, each with a central door."""
    rooms = np.arange(size) * 3 // size
    is_door = np.zeros(size, bool)
    for room in range(3):
        coordinates = np.flatnonzero(rooms == room)
        is_door[coordinates[len(coordinates) // 2]] = True
    rows, columns = np.indices((size, size))[..., None]
    offsets = np.transpose(DIRECTIONS)[:, None, None]
    next_rows, next_columns = np.clip(np.array([rows, columns]) + offsets, 0, size - 1)
    is_open = (rooms[rows] == rooms[next_rows]) | is_door[columns]
    is_open &= (rooms[columns] == rooms[next_columns]) | is_door[rows]
    table = np.where(is_open, next_rows * size + next_columns, rows * size + columns)
    table.flags.writeable = False
    return table.reshape(-1, len(DIRECTIONS))
