"""A policy as a function of a simulator's state: computed, or tabulated where that is exact."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.policies.features import TileFeatures
from ecoc_envs.algorithms.simulation.chunking import map_rows
from ecoc_envs.algorithms.simulation.noise import Noise
from ecoc_envs.algorithms.simulation.standardization import StandardSimulator
from ecoc_envs.algorithms.simulation.wrapped import get_action_mask
from ecoc_envs.algorithms.types import RolloutPolicy
from ecoc_envs.simulator import Simulator, State
from ecoc_envs.spaces.actions import digits_to_index, index_to_digits, unstack_digits
from ecoc_envs.utils.arrays import Array

MAX_TABLE_ROWS = 2**20


class StatePolicy(Protocol):
    """What a compiled rollout asks of a policy."""

    @property
    def width(self) -> int:
        """The length of its largest intermediate array for one state; 1 if it runs no network."""

    def sample_action(self, sim: Simulator, state: State, group: Any, noise: Noise) -> Array: ...

    def estimate_value(self, sim: Simulator, state: State, group: Any) -> Any: ...


class BoundPolicy(NamedTuple):
    """A `RolloutPolicy` as a `StatePolicy`."""

    policy: RolloutPolicy
    action_table: Array | None = None
    """The policy's options for each distinct input, shape [input, option, ...]."""
    value_table: Array | None = None

    @property
    def width(self) -> int:
        return self.policy.width if self.action_table is None and self.value_table is None else 1

    def sample_action(self, sim: Simulator, state: State, group: Any, noise: Noise) -> Array:
        mask = get_action_mask(sim, state)
        if self.action_table is None:
            options = self.policy.select_actions(sim.observe(state), mask, jnp)
            return self.policy.sample_action(lambda index: options[index], group, noise, mask, jnp)
        table, row = self.action_table, _get_table_row(sim, self.policy, state)
        return self.policy.sample_action(lambda index: table[row, index], group, noise, mask, jnp)

    def estimate_value(self, sim: Simulator, state: State, group: Any) -> Any:
        if self.value_table is not None:
            return self.value_table[_get_table_row(sim, self.policy, state), group]
        values = self.policy.estimate_values(sim.observe(state))
        return 0.0 if values is None else values[group]


def bind_policy(
    sim: StandardSimulator, policy: RolloutPolicy, action_count: int, value_count: int
) -> BoundPolicy:
    """Prepare `policy` for about so many actions and values, with tables if they save work."""
    row_count = sim.num_states
    if row_count is None and isinstance(policy.features, TileFeatures) and not sim.masked:
        row_count = math.prod(policy.features.grid_shape)
    if row_count is None or row_count > min(MAX_TABLE_ROWS, max(action_count, value_count)):
        return BoundPolicy(policy)
    tables = _build_tables(sim, policy, row_count, action_count > 0, value_count > 0)
    return BoundPolicy(policy, *tables)


@eqx.filter_jit
def _build_tables(
    sim: Simulator, policy: RolloutPolicy, row_count: int, has_actions: bool, has_values: bool
) -> tuple[Any, Any]:
    def tabulate(function: Callable[[Array, Any], Any]) -> Any:
        rows = jnp.arange(row_count)
        return map_rows(lambda row: function(*_get_inputs(sim, policy, row)), policy.width, rows)

    return (
        tabulate(partial(policy.select_actions, xp=jnp)) if has_actions else None,
        tabulate(lambda observation, _: policy.estimate_values(observation))
        if has_values
        else None,
    )


def _get_table_row(sim: Simulator, policy: RolloutPolicy, state: State) -> Array:
    if sim.num_states is None and isinstance(tiles := policy.features, TileFeatures):
        return digits_to_index(
            unstack_digits(tiles.get_cell(sim.observe(state), jnp)), tiles.grid_shape
        )
    return sim.state_index(state)


def _get_inputs(sim: Simulator, policy: RolloutPolicy, row: Array) -> tuple[Array, Array | None]:
    if sim.num_states is None and isinstance(tiles := policy.features, TileFeatures):
        cell = jnp.stack(index_to_digits(row, tiles.grid_shape))
        return tiles.get_center(cell).astype(np.float32), None
    state = sim.state_at(row)
    return sim.observe(state), get_action_mask(sim, state)
