"""The compiled forms of the library's wrappers, and the masks that they pass on."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from gymnasium import spaces

from ecoc_envs.algorithms.simulation.chunking import map_rows
from ecoc_envs.algorithms.simulation.noise import sample_words, to_key
from ecoc_envs.codes.bit_partition import BitPartition
from ecoc_envs.elimination.contexts import AffineFeatures, OneHotFeatures
from ecoc_envs.elimination.ridge import RidgeState
from ecoc_envs.simulator import Simulator, State
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array

_MAX_MASK_TABLE = 2**26


class WrappedSimulator(eqx.Module, Simulator):
    """Forwards every call to `inner`."""

    inner: Simulator

    @property
    def observation_space(self) -> spaces.Space[Any]:  # type: ignore[override]
        return self.inner.observation_space

    @property
    def action_space(self) -> spaces.Space[Any]:  # type: ignore[override]
        return self.inner.action_space

    @property
    def max_steps(self) -> int | None:  # type: ignore[override]
        return self.inner.max_steps

    @property
    def num_states(self) -> int | None:  # type: ignore[override]
        return self.inner.num_states

    @property
    def fully_observed(self) -> bool:  # type: ignore[override]
        return self.inner.fully_observed

    def step(self, state: State, action: Array, key: Array) -> tuple[State, Array, Array]:
        return self.inner.step(state, *self._convert_inputs(state, action, key))

    def signal(self, state: State, action: Array, key: Array) -> Array | None:
        return self.inner.signal(state, *self._convert_inputs(state, action, key))

    def reset(self, key: Array) -> State:
        return self.inner.reset(key)

    def sample_state(self, key: Array) -> State | None:
        return self.inner.sample_state(key)

    def observe(self, state: State) -> Array:
        return self.inner.observe(state)

    def state_index(self, state: State) -> Array:
        return self.inner.state_index(state)

    def state_at(self, index: Array) -> State:
        return self.inner.state_at(index)

    def _convert_inputs(self, state: State, action: Array, key: Array) -> tuple[Array, Array]:
        return action, key


class SubMDPSimulator(WrappedSimulator):
    """The sub-MDPs of B bits side by side: action 2b plays A⁻ of bit b, and 2b + 1 plays A⁺.

    With one bit it is `BinarySubMDPWrapper`. With all of them, BRCPI rolls them out as one batch.
    """

    partition: BitPartition

    @property
    def action_space(self) -> spaces.Space[Any]:  # type: ignore[override]
        return spaces.Discrete(2 * len(self.partition.digit_indices))

    def action_mask(self, state: State) -> Array | None:
        mask = get_action_mask(self.inner, state)
        return None if mask is None else self.partition.compute_side_mask(mask, jnp)

    def _convert_inputs(self, state: State, action: Array, key: Array) -> tuple[Array, Array]:
        words = sample_words(key, len(self.partition.sizes) + 2)
        noise = (words[2:] >> 1).astype(jnp.int32)
        mask = get_action_mask(self.inner, state)
        base_action = self.partition.sample_action(action // 2, action % 2, noise, mask, jnp)
        return base_action, to_key((words[0], words[1]))


class EliminatingSimulator(WrappedSimulator):
    """`ActionEliminationWrapper`, with its eliminator fixed as it was when this was made."""

    contexts: OneHotFeatures | AffineFeatures
    eliminator: RidgeState
    table: Array | None = None
    """Each state's mask, where there are few states."""

    def action_mask(self, state: State) -> Array:
        if self.table is not None:
            return self.table[self.state_index(state)]
        contexts = self.contexts.compute_features(self.observe(state), jnp)
        return self.eliminator.admissible(contexts, get_action_mask(self.inner, state), jnp)

    def tabulate_masks(self) -> "EliminatingSimulator":
        """Precompute each state's mask: a dense one costs A d², and rollouts repeat states."""
        action_count, size, is_tabular = self.eliminator.sizes
        if (
            is_tabular
            or self.num_states is None
            or self.num_states * action_count > _MAX_MASK_TABLE
        ):
            return self
        indices = jnp.arange(self.num_states)
        table = map_rows(
            lambda index: self.action_mask(self.state_at(index)), action_count * size, indices
        )
        return EliminatingSimulator(self.inner, self.contexts, self.eliminator, table)


def get_action_mask(sim: Simulator, state: State) -> Array | None:
    """Return the validated mask of `state`, from a method or from a constant attribute."""
    mask = sim.action_mask(state) if callable(sim.action_mask) else sim.action_mask
    if mask is None:
        return None
    mask = jnp.asarray(mask)
    length = sum(ActionSet.from_space(sim.action_space).sizes)
    if jnp.size(mask) != length:
        raise ValueError(f"an action mask must have {length:,} entries, not {jnp.shape(mask)}")
    return jnp.ravel(mask).astype(bool)
