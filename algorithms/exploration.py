"""How both backends find training states where the environment has no `sample_state`.

Short segments of episodes start from a reset or from a stored state, rare states more often. The
states then spread over all that is reachable, much as the paper's uniform sample does.

Every function has fixed shapes, and runs on NumPy and inside a compiled block alike.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ecoc_envs.algorithms.config import ExplorationConfig
from ecoc_envs.utils.arrays import Array, Namespace, add_at

type WhileLoop = Callable[[Callable[[Any], Any], Callable[[Any], Any], Any], Any]

_MAX_CELL_AXES = 6
"""A longer observation is projected onto this many random directions."""


class StateWeights(NamedTuple):
    """Sampling probabilities over a pool of states."""

    origin: Array
    """For the start of a segment."""
    training: Array


class SegmentPlans(NamedTuple):
    """How each of a batch of segments explores."""

    origins: Array
    """The index of the stored state that it starts from, or −1 for a reset."""
    epsilons: Array
    """The probability of a random action."""
    hold_steps: Array
    """For how many steps it repeats a random choice."""
    is_tied: Array
    """Whether its random actions give every digit the same value."""

    @classmethod
    def from_uniform(
        cls, uniform: Array, weights: Array | None, config: ExplorationConfig, xp: Namespace = np
    ) -> "SegmentPlans":
        """Make plans from `uniform` draws [5, segment] and the origins' `weights`, if any."""
        origins = -1 if weights is None else sample_indices(weights, uniform[0], xp)
        is_reset = uniform[1] < config.reset_probability
        fraction = xp.where(uniform[3] < 0.5, 0, xp.where(uniform[3] < 0.75, 0.5, 1))
        hold_steps = xp.maximum(fraction * config.max_hold_steps, 1).astype(np.int32)
        is_tied = uniform[4] < config.tie_probability
        return cls(xp.where(is_reset, -1, origins), uniform[2] ** 2, hold_steps, is_tied)


def sample_indices(weights: Array, uniform: Array, xp: Namespace = np) -> Array:
    """Convert `uniform` draws to indices that are distributed in proportion to `weights`."""
    cumulative = xp.cumsum(weights)
    return xp.searchsorted(cumulative[:-1], uniform * cumulative[-1], side="right")


def _run_while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], carry: Any) -> Any:
    while condition(carry):
        carry = body(carry)
    return carry


def compute_state_weights(
    observations: Array,
    rewards: Array,
    ages: Array,
    config: ExplorationConfig,
    xp: Namespace = np,
    while_loop: WhileLoop = _run_while_loop,
) -> StateWeights:
    """Weight a pool of states by rarity, and train only on those in the training region.

    Args:
        observations: Shape [state, ...].
        rewards: The reward of the step that reached each state, shape [state].
        ages: The steps since each state's reset, shape [state].
        config: The hyperparameters.
        xp: The array namespace.
        while_loop: That namespace's equivalent of `jax.lax.while_loop`.
    """
    points = observations.reshape(len(observations), -1).astype(np.float32)
    points = xp.nan_to_num(points, posinf=0, neginf=0)  # the algorithm reports those
    cells, is_inside = _hash_rows(points), xp.ones(len(points), bool)
    if observations.dtype.kind == "f" or observations.ndim > 1:  # labels have no distance
        rewards = xp.nan_to_num(rewards)
        is_inside = _find_training_region(points, rewards, ages == 0, config, xp, while_loop)
        has_repeats = 2 * (_count_cells(cells, is_inside, xp) > 0).sum() < is_inside.sum()
        cells = xp.where(has_repeats, cells, _assign_grid_cells(points, is_inside, config, xp))
    counts = _count_cells(cells, is_inside, xp)
    rarity = 1 / ((counts > 0).sum() * xp.maximum(counts[cells % len(counts)], 1))
    uniform = (1 - config.rarity_fraction) / is_inside.sum()
    training = is_inside * (uniform + config.rarity_fraction * rarity)
    outside_count = (~is_inside).sum()
    fraction = config.outside_fraction * (outside_count > 0)
    origin = xp.where(is_inside, (1 - fraction) * training, fraction / xp.maximum(outside_count, 1))
    return StateWeights(origin, training)


def _find_training_region(
    points: Array,
    rewards: Array,
    is_initial: Array,
    config: ExplorationConfig,
    xp: Namespace,
    while_loop: WhileLoop,
) -> Array:
    """Return which states lie in a box around the initial and the high-reward observations.

    Under random actions a stock or a queue drifts without bound, and its cost with it. Such states
    are the rarest and have the largest values, so they would set the input scale and dominate the
    losses, although no good policy visits them. The box is refitted to the better half of the
    states inside it until it stops shrinking. Where rewards do not fall with distance, it
    contains every state.
    """
    order, full_width = xp.argsort(rewards), xp.ptp(points, axis=0)

    def shrink_box(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        is_inside = carry[0]
        is_ranked = is_inside & ~is_initial
        ranks = xp.cumsum(is_ranked[order])
        median = rewards[order[(ranks > ranks[-1] // 2).argmax()]]
        low, high = _find_bounds(points, is_initial | (is_ranked & (rewards >= median)), xp)
        width = high - low
        distance = xp.maximum(low - points, points - high)
        is_beyond = (distance > config.region_margin * width) & (width > 0)
        drifts = full_width > config.min_drift_ratio * (1 + config.region_margin) * width
        is_removed = is_inside & is_beyond.any(axis=1)
        return is_inside & ~is_removed, ~(is_beyond & drifts).any(axis=1), is_removed.any()

    is_inside = xp.ones(len(points), bool)
    return while_loop(lambda carry: carry[2], shrink_box, (is_inside, is_inside, xp.bool_(True)))[1]


def _find_bounds(points: Array, is_included: Array, xp: Namespace) -> tuple[Array, Array]:
    low = xp.where(is_included[:, None], points, np.inf).min(axis=0)
    return low, xp.where(is_included[:, None], points, -np.inf).max(axis=0)


def _hash_rows(points: Array) -> Array:
    """Return a non-negative int32 for each row of the float32 `points`, the same for equal rows."""
    multipliers = np.random.default_rng(0).integers(2**32, size=points.shape[1], dtype=np.uint32)
    words = points.view(np.uint32)
    words = (words ^ words >> 16) * (multipliers | 1)
    total = (words ^ words >> 15).sum(axis=1, dtype=np.uint32) * np.uint32(0x9E3779B9)
    return ((total ^ total >> 16) >> 1).astype(np.int32)


def _count_cells(cells: Array, is_counted: Array, xp: Namespace) -> Array:
    """Count the states in each bucket of a hash table that is large enough for few collisions."""
    size = max(4 * len(cells), 2**12)
    return add_at(xp.zeros(size, np.int32), cells % size, is_counted)


def _assign_grid_cells(
    points: Array, is_inside: Array, config: ExplorationConfig, xp: Namespace
) -> Array:
    def normalize_range(points: Array) -> Array:
        low, high = _find_bounds(points, is_inside, xp)
        return xp.clip((points - low) / xp.where(high > low, high - low, 1), 0, 1)

    points = normalize_range(points)
    if points.shape[1] > _MAX_CELL_AXES:
        directions = np.random.default_rng(0).normal(size=(points.shape[1], _MAX_CELL_AXES))
        points = normalize_range(points @ directions.astype(np.float32))
    side = round(config.cell_count ** (1 / points.shape[1]))
    coordinates = xp.minimum(points * side, side - 1).astype(np.int32)
    return (coordinates * side ** np.arange(points.shape[1], dtype=np.int32)).sum(axis=1)
