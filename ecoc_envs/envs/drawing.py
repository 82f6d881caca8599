"""Frames for `render()`, uint8 [height, width, 3], drawn with NumPy only."""

from collections.abc import Sequence

import numpy as np

from ecoc_envs.utils.arrays import HostArray

CELL_COLOURS = np.array([[247, 245, 238], [200, 196, 184], [72, 70, 76]], np.uint8)
AGENT_COLOUR = (222, 66, 44)
_CELL_SYMBOLS = np.array([".", "o", "#"])
_SKY, _GROUND, _FLAG = (232, 242, 250), (126, 152, 104), (240, 180, 30)


def render_maze_text(grid: HostArray, row: int, column: int) -> str:
    symbols = _CELL_SYMBOLS[grid]
    symbols[row, column] = "@"
    return "".join("".join(line) + "\n" for line in symbols)


def render_maze_image(grid: HostArray, row: int, column: int) -> HostArray:
    cells = CELL_COLOURS[grid]
    cells[row, column] = AGENT_COLOUR
    pixels = max(1, 500 // max(grid.shape))
    return cells.repeat(pixels, axis=0).repeat(pixels, axis=1)


def render_mountain_car_image(
    position: float, track: tuple[float, float], goal: float
) -> HostArray:
    y = np.linspace(1.25, -0.05, 400)[:, None]
    x = np.linspace(track[0] - 0.075, track[1] + 0.075, 600)
    image = np.full((len(y), len(x), 3), _SKY, np.uint8)
    image[y < _compute_height(x)] = _GROUND
    top = _compute_height(goal) + 0.2
    image[(abs(x - goal) < 0.004) & (y < top) & (y >= _compute_height(x))] = CELL_COLOURS[2]
    image[(x > goal) & (x - goal < 0.1 - 2.5 * abs(y - top + 0.04))] = _FLAG
    radius = 0.04
    slope = np.arctan(1.35 * np.cos(3 * position))
    centre = position - radius * np.sin(slope), _compute_height(position) + radius * np.cos(slope)
    image[np.hypot(x - centre[0], y - centre[1]) < radius] = AGENT_COLOUR
    return image


def render_actuator_maze_image(
    x: float, y: float, walls: Sequence[Sequence[float]], goal: Sequence[float]
) -> HostArray:
    side = 500
    image = np.full((side, side, 3), CELL_COLOURS[0], np.uint8)
    for box, colour in [*((wall, CELL_COLOURS[2]) for wall in walls), (goal, _FLAG)]:
        left, right, bottom, top = (round(edge * side) for edge in box)
        image[bottom:top, left:right] = np.asarray(colour)
    axis = (np.arange(side) + 0.5) / side
    image[np.hypot(axis - x, axis[:, None] - y) < 0.014] = AGENT_COLOUR
    return image[::-1].copy()


def render_inventory_image(stock: HostArray, max_stock: int) -> HostArray:
    """Draw a bar per item: green above the line for stock, red below it for a shortage."""
    pitch = max(2, 600 // len(stock))
    columns = np.arange(pitch * len(stock))
    in_bar = abs(columns % pitch - pitch // 2) < max(1, 0.4 * pitch)
    heights = np.where(in_bar, stock[columns // pitch], 0)
    level = np.linspace(1.05 * max_stock, -0.5 * max_stock, 400)[:, None]
    image = np.full((len(level), len(columns), 3), CELL_COLOURS[0], np.uint8)
    image[(level > 0) & (level <= heights)] = _GROUND
    image[(level < 0) & (level >= heights)] = AGENT_COLOUR
    image[abs(level - max_stock).argmin()] = CELL_COLOURS[1]
    image[abs(level).argmin()] = CELL_COLOURS[2]
    return image


def render_recommender_image(
    cosines: HostArray, bands: HostArray, shown: HostArray, current: int
) -> HostArray:
    """Draw a dot per item: one band per reward, highest on top, with the cosine along x."""
    height, width, margin = 120, 600, 12
    image = np.full((3 * height, width, 3), CELL_COLOURS[0], np.uint8)
    image[height::height] = image[:, width // 2] = CELL_COLOURS[1]
    jitter = np.arange(len(bands)) * 0.618034 % 1
    rows = ((2 - bands) * height + margin + jitter * (height - 2 * margin)).astype(int)
    columns = (margin + (cosines + 1) / 2 * (width - 2 * margin)).astype(int)
    for items, colour, radius in (
        (~shown, _GROUND, 2),
        (shown, CELL_COLOURS[2], 5),
        ([current], AGENT_COLOUR, 7),
    ):
        offsets = np.arange(-radius, radius + 1)
        dy, dx = np.nonzero(np.hypot(offsets, offsets[:, None]) < radius + 0.5)
        image[rows[items, None] + offsets[dy], columns[items, None] + offsets[dx]] = colour
    return image


def render_rooms_image(
    categories: HostArray, neighbours: HostArray, cell: int, goal: int
) -> HostArray:
    """Draw each category in a pale colour, and each wall as a dark edge."""
    size = len(categories)
    hues = 2 * np.pi * (categories.reshape(-1, 1) * 0.618034 + np.arange(3) / 3)
    colours = (228 + 22 * np.cos(hues)).astype(np.uint8)
    colours[goal], colours[cell] = _FLAG, AGENT_COLOUR
    pixels = max(3, 510 // size)
    tiles = np.tile(colours[:, None, None], (1, pixels, pixels, 1))
    up, down, left, right = (neighbours == np.arange(size**2)[:, None]).T
    tiles[up, 0] = tiles[down, -1] = tiles[left, :, 0] = tiles[right, :, -1] = CELL_COLOURS[2]
    return tiles.reshape(size, size, pixels, pixels, 3).swapaxes(1, 2).reshape(size * pixels, -1, 3)


def _compute_height(position: HostArray | float) -> HostArray | float:
    return 0.45 * np.sin(3 * position) + 0.55
