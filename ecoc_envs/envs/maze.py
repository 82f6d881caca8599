"""`EcocMaze-v0`: cross a grid of costs, several moves at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ecoc_envs.codes import Code, product_code
from ecoc_envs.envs import drawing
from ecoc_envs.envs.rules import RulesEnv, RulesState, unpack_pair
from ecoc_envs.envs.vector import RulesVectorEnv
from ecoc_envs.spaces.actions import index_to_digits
from ecoc_envs.utils.arrays import Array, HostArray, Namespace
from ecoc_envs.utils.validation import reject_unknown_options, validate_choice, validate_integer

UP, DOWN, RIGHT = 0, 1, 2
CELL_REWARDS = np.array([-1, -10, -100], np.float32)
OUTSIDE = 3
VIEW_RADIUS = 2
"""The number of cells observed in each direction."""

MAX_CELLS = 4096**2
MAX_DISCRETE_LENGTH = 39  # 3^40 overflows Discrete's int64
MAX_FACTORED_LENGTH = 100
MAX_SHUFFLED_LENGTH = 14

_ONE_HOT = np.eye(OUTSIDE + 1, dtype=np.float32)


class MazeRules(NamedTuple):
    """The state is (row, column)."""

    rewards: Array
    """The reward for entering each cell, shape [height, width]."""
    padded: Array
    """The cell types with a border of `OUTSIDE`, flattened."""
    window: Array
    """The indices in `padded` of the cells observed from (0, 0), shape [25]."""
    shuffle: Array | None
    sequence_length: int
    start_anywhere: bool
    max_steps: int
    draws: int = 0
    mask: None = None
    signal: None = None

    @property
    def fully_observed(self) -> bool:
        return True

    @property
    def observation_space(self) -> spaces.Box:
        return spaces.Box(0, 1, (len(self.window) * len(_ONE_HOT),), np.float32)

    @property
    def digit_sizes(self) -> tuple[int, ...]:
        return (3,) * self.sequence_length if self.shuffle is None else (len(self.shuffle),)

    @property
    def grid_shape(self) -> tuple[int, ...]:
        return self.rewards.shape

    def start(self, xp: Namespace, uniform: Array) -> RulesState:
        row, column = self.anywhere(xp, uniform)
        return row, column if self.start_anywhere else 0 * column

    def anywhere(self, xp: Namespace, uniform: Array) -> RulesState:
        height, width = self.rewards.shape
        return xp.astype(uniform[0] * height, int), xp.astype(uniform[1] * (width - 1), int)

    def decode_moves(self, xp: Namespace, digits: list[Array]) -> list[Array]:
        """Return the moves that the action `digits` encode."""
        if self.shuffle is None:
            return digits
        return index_to_digits(xp.astype(self.shuffle[digits[0]], int), (3,) * self.sequence_length)

    def step(
        self, xp: Namespace, state: RulesState, digits: list[Array], uniform: Array
    ) -> tuple[RulesState, Array, Array]:
        row, column = state
        height, width = self.rewards.shape
        reward: Any = 0.0
        for move in self.decode_moves(xp, digits):
            active = column < width - 1
            row = xp.clip(row + (active & (move == DOWN)) - (active & (move == UP)), 0, height - 1)
            column = column + (active & (move == RIGHT))
            reward = reward + xp.where(active, self.rewards[row, column], 0.0)
        return (row, column), reward, column == width - 1

    def observe(self, xp: Namespace, state: RulesState) -> Array:
        row, column = state
        corner = xp.asarray(row * (self.rewards.shape[1] + 2 * VIEW_RADIUS) + column)
        cell_types = self.padded[corner[..., None] + self.window]
        return xp.asarray(_ONE_HOT).take(cell_types, axis=0).reshape(*corner.shape, -1)

    def checked_state(self, state: Any) -> RulesState:
        row, column = unpack_pair(state)
        height, width = self.rewards.shape
        return (
            validate_integer("the start's row", row, 0, height - 1),
            validate_integer("the start's column", column, 0, width - 2),
        )


class MazeEnv(RulesEnv):
    """The grid world of Dulac-Arnold and others (2012).

    Observation: the 5×5 window around the agent, one-hot over four cell types: 100 float32.
    Action: `sequence_length` moves (0 up, 1 down, 2 right) as a number in base 3.
    Reward: −1, −10 or −100 for the cell that each move reaches.
    End: terminates in the last column; truncates after the action that reaches `max_moves`.
    Options: see docs/environments.md.

    >>> env = MazeEnv(sequence_length=2, grid=[[0, 1, 0], [0, 2, 0]])
    >>> _ = env.reset(options={"state": (1, 0)})
    >>> env.step(0 * 3 + 2)[1:3]  # up, right
    (-11.0, False)
    """

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        *,
        sequence_length: int = 5,
        size: int = 50,
        maze_seed: int = 0,
        cell_probs: Sequence[float] = (0.6, 0.25, 0.15),
        grid: Any = None,
        start: str = "left",
        max_moves: int | None = None,
        shuffle_seed: int | None = None,
        factored: bool = False,
        render_mode: str | None = None,
        **unknown: Any,
    ):
        reject_unknown_options(unknown, MazeEnv)
        validate_choice("factored", factored, [False, True])
        validate_choice("start", start, ["left", "anywhere"])
        length = _validate_sequence_length(sequence_length, factored, shuffle_seed is not None)
        self._grid = (
            _generate_grid(size, maze_seed, cell_probs) if grid is None else _validate_grid(grid)
        )
        self._grid.flags.writeable = False
        width = self._grid.shape[1]
        moves = 20 * width if max_moves is None else validate_integer("max_moves", max_moves, 1)
        shuffle = None
        if shuffle_seed is not None:
            rng = np.random.default_rng(validate_integer("shuffle_seed", shuffle_seed, 0))
            shuffle = rng.permutation(3**length).astype(np.int32)
        offsets = np.arange(2 * VIEW_RADIUS + 1, dtype=np.int32)
        rules = MazeRules(
            rewards=CELL_REWARDS[self._grid],
            padded=np.pad(self._grid, VIEW_RADIUS, constant_values=OUTSIDE).ravel(),
            window=(offsets[:, None] * (width + 2 * VIEW_RADIUS) + offsets).ravel(),
            shuffle=shuffle,
            sequence_length=length,
            start_anywhere=start == "anywhere",
            max_steps=(moves + length - 1)
            // length,  # only an episode's last action can drop moves
        )
        space = spaces.MultiDiscrete([3] * length) if factored else spaces.Discrete(3**length)
        super().__init__(rules, space, render_mode)
        if shuffle is None:
            self.action_code: Code = product_code([3] * length)

    @property
    def grid(self) -> HostArray:
        """The cell types, shape [height, width], read-only."""
        return self._grid

    def draw(self, state: RulesState) -> Any:
        render = (
            drawing.render_maze_text if self.render_mode == "ansi" else drawing.render_maze_image
        )
        return render(self._grid, *state)


class MazeVectorEnv(RulesVectorEnv):
    single_class = MazeEnv
    single: MazeEnv

    @property
    def grid(self) -> HostArray:
        return self.single.grid


def _validate_sequence_length(length: Any, factored: bool, shuffled: bool) -> int:
    if shuffled:
        return validate_integer("sequence_length with shuffle_seed", length, 1, MAX_SHUFFLED_LENGTH)
    if factored:
        return validate_integer("sequence_length", length, 1, MAX_FACTORED_LENGTH)
    name = f"sequence_length (up to {MAX_FACTORED_LENGTH} with factored=True)"
    return validate_integer(name, length, 1, MAX_DISCRETE_LENGTH)


def _generate_grid(size: Any, seed: Any, cell_probs: Any) -> HostArray:
    size = validate_integer("size", size, 2, int(MAX_CELLS**0.5))
    rng = np.random.default_rng(validate_integer("maze_seed", seed, 0))
    try:
        return rng.choice(np.arange(3, dtype=np.int8), (size, size), p=tuple(cell_probs))
    except (TypeError, ValueError):
        raise ValueError(
            f"cell_probs must be three probabilities that sum to 1, not {cell_probs!r}"
        ) from None


def _validate_grid(grid: Any) -> HostArray:
    try:
        cells = np.asarray(grid)
    except ValueError:
        raise ValueError("grid must be a 2-D array, but its rows differ in length") from None
    if cells.ndim != 2 or cells.shape[1] < 2 or not 0 < cells.size <= MAX_CELLS:
        actual = f"the shape {cells.shape}" if cells.ndim else repr(grid)
        raise ValueError(
            f"grid must be a 2-D array of at least 2 columns and at most {MAX_CELLS:,} cells, "
            f"not {actual}"
        )
    invalid = np.argwhere((cells != 0) & (cells != 1) & (cells != 2))
    if len(invalid):
        row, column = invalid[0]
        raise ValueError(
            f"grid must hold only 0, 1 and 2, not {cells.item(row, column)!r} "
            f"at row {row}, column {column}"
        )
    return cells.astype(np.int8)
