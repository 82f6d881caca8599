"""Give a simulator's results the fixed shapes and dtypes that compiled loops require."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from ecoc_envs.algorithms.simulation.wrapped import WrappedSimulator, get_action_mask
from ecoc_envs.simulator import Simulator, State
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array

type StateFunction = Callable[[Array], State]


class StandardSimulator(WrappedSimulator):
    """A simulator whose states are arrays of fixed dtypes, and whose rewards are scalars."""

    state_structure: Any = eqx.field(static=True)
    state_leaves: tuple[jax.ShapeDtypeStruct, ...] = eqx.field(static=True)
    masked: bool = eqx.field(static=True)

    @property
    def state_spec(self) -> State:
        """The shapes and dtypes of one state."""
        return self.state_structure.unflatten(self.state_leaves)

    def promote_state(self, state: State) -> State:
        """Convert `state`, or a batch of states, to the dtypes of `state_spec`."""
        return jax.tree.map(
            lambda leaf, spec: jnp.asarray(leaf, spec.dtype), state, self.state_spec
        )

    def reset(self, key: Array) -> State:
        return self.promote_state(self.inner.reset(key))

    def sample_state(self, key: Array) -> State | None:
        state = self.inner.sample_state(key)
        return None if state is None else self.promote_state(state)

    def state_at(self, index: Array) -> State:
        return self.promote_state(self.inner.state_at(index))

    def step(self, state: State, action: Array, key: Array) -> tuple[State, Array, Array]:
        state, reward, terminated = _validate_step_result(self.inner.step(state, action, key))
        return self.promote_state(state), reward, terminated

    def observe(self, state: State) -> Array:
        observation, space = jnp.asarray(self.inner.observe(state)), self.observation_space
        if observation.shape != space.shape and observation.squeeze().shape != tuple(
            size for size in space.shape or () if size != 1
        ):
            raise ValueError(
                f"Simulator.observe returned the shape {observation.shape}, which does not match "
                f"observation_space {space}"
            )
        return observation.reshape(space.shape)

    def action_mask(self, state: State) -> Array | None:
        return get_action_mask(self.inner, state)


def standardize_simulator(
    sim: Simulator, state_sampler: StateFunction | None = None
) -> StandardSimulator:
    """Wrap `sim` so that each state leaf has a dtype that holds every value it can take.

    Dtypes are promoted as `jax.lax.scan` promotes its carry: a leaf that `reset` returns as the
    integer 0 and `step` as a float becomes a float.

    Args:
        sim: Any simulator.
        state_sampler: A further source of states, `key -> state`.
    """
    leaves, structure = jax.tree.flatten(sim)
    signature = tuple(
        jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if eqx.is_array(leaf) else leaf
        for leaf in leaves
    )
    x64_enabled = jax.enable_x64.value
    return StandardSimulator(sim, *_infer_spec(structure, signature, state_sampler, x64_enabled))


@lru_cache(maxsize=64)  # tracing takes longer than a small call of `rollout_returns`
def _infer_spec(
    structure: Any, leaves: tuple[Any, ...], sampler: StateFunction | None, x64_enabled: bool
) -> tuple[Any, tuple[jax.ShapeDtypeStruct, ...], bool]:
    """Return the state's tree structure and leaves, and whether the simulator has masks."""
    key = jax.eval_shape(lambda: jax.random.key(0))
    state, mask = eqx.filter_eval_shape(_trace_state, structure.unflatten(leaves), sampler, key)
    state_leaves, state_structure = jax.tree.flatten(state)
    specs = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in state_leaves)
    return state_structure, specs, mask is not None


def _trace_state(
    sim: Simulator, sampler: StateFunction | None, key: Array
) -> tuple[State, Array | None]:
    """Promote a state until a step changes no dtype, and return it with its mask."""
    state = jax.tree.map(jnp.asarray, sim.reset(key))
    for source, sample in ("sample_state", sim.sample_state), ("state_sampler", sampler):
        if sample is not None and (sampled := sample(key)) is not None:
            state = _promote_leaves(state, sampled, source)
    action = jnp.zeros(ActionSet.from_space(sim.action_space).shape, jnp.int32)
    while True:
        dtypes = [leaf.dtype for leaf in jax.tree.leaves(state)]
        next_state, _, _ = _validate_step_result(sim.step(state, action, key))
        state = _promote_leaves(state, next_state, "step")
        if [leaf.dtype for leaf in jax.tree.leaves(state)] == dtypes:
            return state, get_action_mask(sim, state)


def _promote_leaves(state: State, other: State, source: str) -> State:
    """Promote each leaf of `state` to also hold the leaf of `other`, which `source` returned."""
    other = jax.tree.map(jnp.asarray, other)
    expected, actual = (jax.tree.map(lambda leaf: str(leaf.shape), tree) for tree in (state, other))
    if jax.tree.flatten(actual) != jax.tree.flatten(expected):
        raise ValueError(
            f"{source} returned a state with the shapes {actual}, and reset one with {expected}; "
            "all states must have the same structure and shapes"
        )
    return jax.tree.map(
        lambda a, b: a if a.dtype == b.dtype else a.astype(jnp.result_type(a, b)), state, other
    )


def _validate_step_result(result: Any) -> tuple[State, Array, Array]:
    if not isinstance(result, tuple | list) or len(result) != 3:
        raise ValueError(
            f"Simulator.step must return (state, reward, terminated), not {result!r:.300}"
        )
    state, reward, terminated = result
    return state, _to_scalar("reward", reward), _to_scalar("terminated", terminated).astype(bool)


def _to_scalar(name: str, value: Any) -> Array:
    try:
        return jnp.asarray(value).reshape(())
    except (TypeError, ValueError):
        raise ValueError(
            f"Simulator.step must return a scalar {name}, not {value!r:.300}"
        ) from None
