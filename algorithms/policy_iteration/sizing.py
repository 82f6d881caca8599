"""The default sizes of an iteration and of the networks."""

import math
from typing import Any, NamedTuple

from gymnasium import spaces

from ecoc_envs.algorithms.config import SolverConfig
from ecoc_envs.algorithms.simulation.devices import BatchLimits
from ecoc_envs.algorithms.types import EnvProfile

_MIN_STATES, _MAX_ROLLOUTS, _MINIBATCHES = 128, 8, 4
_TABLE_SPEEDUP = 16
"""With `num_states`, rollouts look their values up, so the same time buys this many more."""


class IterationSizes(NamedTuple):
    """These follow the device, so a checkpoint stores them, and a resumed run keeps them."""

    state_count: int
    rollout_count: int
    batch_size: int


def choose_iteration_sizes(
    config: SolverConfig, candidate_count: int, profile: EnvProfile, limits: BatchLimits
) -> IterationSizes:
    """Fill in S, K and the minibatch size where `config` leaves them open."""
    steps = limits.iteration_steps * (_TABLE_SPEEDUP if profile.num_states else 1)
    affordable = steps / (candidate_count * (config.horizon or 1))
    max_states = _MINIBATCHES * (config.batch_size or limits.batch_size)
    # New states average noise out better than repeats do, so repeats get only spare work.
    spare = _round_to_power_of_two(affordable / max_states, 1, _MAX_ROLLOUTS)
    rollout_count = config.rollouts or (spare if profile.has_cheap_noise else 1)
    min_states = max(_MIN_STATES, config.batch_size or 0)
    state_count = config.states or int(
        min(max(affordable // rollout_count, min_states), max_states)
    )
    if config.states is None and config.batch_size is None:
        state_count = _round_to_power_of_two(state_count, min_states, max_states)
    batch_size = config.batch_size or min(limits.batch_size, math.ceil(state_count / _MINIBATCHES))
    return IterationSizes(state_count, rollout_count, batch_size)


def choose_hidden_sizes(space: spaces.Space[Any], max_units: int) -> tuple[int, int]:
    """Return two layers of 4 units an input, or past `max_units` of 1. Checkpoints depend on it."""
    inputs = 1 if isinstance(space, spaces.Discrete) else spaces.flatdim(space)
    units = _round_to_power_of_two(max(min(4 * inputs, max_units), inputs), 64, 256)
    return units, units


def _round_to_power_of_two(number: float, low: int, high: int) -> int:
    return 2 ** int(math.log2(min(max(number, low), max(low, high))))
