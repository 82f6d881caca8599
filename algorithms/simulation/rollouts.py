"""The paper's Rollout function, for states × candidates × repeats at once.

One dispatch runs one shard of the states, which bounds memory and lets a deadline or Ctrl-C
through. In a shard, `scan` runs over chunks that fit the cache, and `vmap` fills a chunk.
"""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.simulation import sharding
from ecoc_envs.algorithms.simulation.chunking import split_indices
from ecoc_envs.algorithms.simulation.devices import BatchLimits
from ecoc_envs.algorithms.simulation.noise import Noise, fold_in, get_step_noise
from ecoc_envs.algorithms.simulation.state_policies import StatePolicy
from ecoc_envs.algorithms.simulation.step_loop import (
    COMPACTION_INTERVAL,
    RolloutState,
    run_rollouts,
)
from ecoc_envs.algorithms.simulation.wrapped import get_action_mask
from ecoc_envs.algorithms.types import DeadlineExceededError, RolloutSettings
from ecoc_envs.simulator import Simulator, State
from ecoc_envs.spaces import masks
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.memory import MAX_CHUNK_ELEMENTS, get_chunk_size

MAX_ROLLOUTS = 2**26
"""The most rollouts in one state, and the most estimates in one result."""

_COMPACTED_GROUPS = 32
"""Compaction leaves a group partly empty, so it pays only in a chunk of this many."""


class RolloutJob(NamedTuple):
    """The rollouts of `candidates` [1 or S, G, N, ...] in S `states`."""

    sim: Simulator
    policy: StatePolicy
    states: State
    candidates: Array
    key: Array
    settings: RolloutSettings
    limits: BatchLimits

    @property
    def state_count(self) -> int:
        return len(jax.tree.leaves(self.states)[0])


class RolloutResults(NamedTuple):
    """All fields have a leading axis, along which shards are concatenated."""

    returns: Array
    """The mean returns, shape [state, G, N]."""
    legal: Array | None
    step_counts: Array
    has_terminated: Array
    max_rewards: Array


def validate_rollout_count(states: int, candidates: int, rollouts: int) -> None:
    """Raise ValueError if `states` or `rollouts`, times `candidates`, exceeds `MAX_ROLLOUTS`."""
    for name, count in (("states", states), ("rollouts", rollouts)):
        if count * candidates > MAX_ROLLOUTS:
            raise ValueError(
                f"{count:,} {name} × {candidates:,} candidate actions exceeds the limit of "
                f"{MAX_ROLLOUTS:,}; use at most {MAX_ROLLOUTS // candidates:,} {name}"
            )


def get_horizon(sim: Simulator, settings: RolloutSettings) -> int:
    """Return the most steps in a rollout."""
    return min(settings.horizon, sim.max_steps or settings.horizon)


def get_max_shard_size(
    sim: Simulator, candidate_count: int, settings: RolloutSettings, limits: BatchLimits
) -> int:
    """Return the most states whose rollouts fit in one dispatch."""
    max_rollouts = min(MAX_CHUNK_ELEMENTS, limits.shard_steps // get_horizon(sim, settings))
    return get_chunk_size(candidate_count * settings.rollouts, max_rollouts)


def run_shards(job: RolloutJob, deadline: float = math.inf) -> RolloutResults:
    """Run `job` from the host, with its shards divided among cores, devices and hosts."""
    count, candidate_count = job.state_count, math.prod(job.candidates.shape[1:3])
    start_time, device_count = time.perf_counter(), sharding.get_device_count()
    max_size = get_max_shard_size(job.sim, candidate_count, job.settings, job.limits)
    shard_count = device_count * math.ceil(count / (max_size * device_count))
    size = math.ceil(count / shard_count)
    steps = size * candidate_count * job.settings.rollouts * get_horizon(job.sim, job.settings)

    def check_deadline(shard_index: int) -> None:
        if shard_index and time.perf_counter() > deadline:
            raise DeadlineExceededError((time.perf_counter() - start_time) / (shard_index * steps))

    results = sharding.map_shards(run_shard, shard_count, (job, size), job.key, check_deadline)
    if len(results.returns) > count:
        returns, legal = jax.tree.map(lambda rows: rows[:count], results[:2])
        results = results._replace(returns=returns, legal=legal)
    return results


@eqx.filter_jit
def run_shard(shard_index: Array | int, job: RolloutJob, size: int) -> RolloutResults:
    """Run the rollouts of the `size` states in one shard."""
    sim, policy, states, candidates, key, settings, limits = job
    count, repeats = job.state_count, settings.rollouts
    group_count, group_size = candidates.shape[1:3]
    column_count = group_count * group_size
    candidates = candidates.reshape(len(candidates), column_count, *candidates.shape[3:])
    cached = max(64, min(limits.chunk_rollouts, limits.cache_elements // policy.width))
    lane_count = min(cached, limits.lane_count)
    chunk_size = cached
    if get_horizon(sim, settings) > COMPACTION_INTERVAL + 1:
        compacted = _COMPACTED_GROUPS * min(lane_count * policy.width, limits.cache_elements)
        chunk_size = max(cached, compacted // policy.width)
    chunk_size = settings.chunk_size or chunk_size
    # A network's matrix products cannot be fused, so unrolling would only slow compilation.
    limits = limits._replace(
        lane_count=lane_count, unroll=limits.unroll if policy.width == 1 else 1
    )
    column_chunks = split_indices(column_count, chunk_size)
    row_chunks = split_indices(size * repeats, chunk_size // column_chunks.shape[1])

    def run_chunk(rows: Array, columns: Array) -> tuple[Any, ...]:
        """A row is a state and a repeat, and a column is a candidate."""
        indices, repeat_indices = shard_index * size + rows // repeats, rows % repeats
        is_real = ((rows < size * repeats) & (indices < count))[:, None] & (columns < column_count)
        indices, columns = jnp.minimum(indices, count - 1), jnp.minimum(columns, column_count - 1)
        candidate_rows = indices[:, None] if len(candidates) > 1 else np.zeros((1, 1), int)
        actions = candidates[candidate_rows, columns]
        actions = jnp.broadcast_to(actions, (len(rows), *actions.shape[1:]))
        starts = jax.tree.map(lambda leaf: leaf[indices], states)
        actions, legal = jax.vmap(lambda *row: _replace_illegal(sim, *row))(starts, actions)
        groups = columns // group_size if group_count > 1 else jnp.zeros_like(columns)
        noise = fold_in(fold_in(key, indices)[::-1], repeat_indices)
        chunk = job._replace(states=starts, candidates=actions, limits=limits)
        values, ends = _play_chunk(chunk, columns, groups, noise)
        steps = jnp.where(is_real if legal is None else is_real & legal, ends.step_count, 0).sum()
        return ends.total_reward, values, legal, steps, ~ends.is_running.all()

    rewards, values, legal, steps, has_terminated = jax.lax.map(
        lambda rows: jax.lax.map(lambda columns: run_chunk(rows, columns), column_chunks),
        row_chunks,
    )

    def join_chunks(chunks: Array) -> Array:
        table = chunks.swapaxes(1, 2).reshape(row_chunks.size, -1)[: size * repeats, :column_count]
        return table.reshape(size, repeats, group_count, group_size)

    # Summed out here: with two consumers in a chunk, XLA splits the step and runs 3 times slower.
    returns = join_chunks(rewards + values).mean(axis=1)
    legal = None if legal is None else join_chunks(legal)[:, 0]
    summaries = steps.ravel(), has_terminated.any()[None], rewards.max()[None]
    return RolloutResults(returns, legal, *summaries)


def _replace_illegal(sim: Simulator, state: State, actions: Array) -> tuple[Array, Array | None]:
    """Return `actions` with a legal action in place of each illegal one, and which were legal."""
    mask = get_action_mask(sim, state)
    if mask is None:
        return actions, None
    action_set = ActionSet.from_space(sim.action_space)
    legal = masks.is_legal(mask, action_set.sizes, action_set.to_digits(actions, jnp))
    lowest: list[Any] = [part.argmax() for part in masks.split_by_digit(mask, action_set.sizes)]
    placeholder = action_set.from_digits(lowest, action_set.sizes, jnp)
    return jnp.where(legal.reshape(-1, *[1] * len(action_set.shape)), actions, placeholder), legal


def _play_chunk(
    chunk: RolloutJob, columns: Array, groups: Array, noise: Noise
) -> tuple[Array, RolloutState]:
    """Play candidates [row, column] and then the policy. Return the final values and rollouts."""
    sim, policy, states, actions, _, settings, limits = chunk
    horizon, gamma = get_horizon(sim, settings), settings.gamma

    def map_rollouts(function: Callable[..., Any], items: Any) -> Any:
        """Call `function(item, state, group, noise)` for each rollout."""

        def map_row(items: Any, state: State, noise: Noise) -> Any:
            return jax.vmap(
                lambda item, group, column: function(
                    item, state, group, noise if settings.shared_noise else fold_in(noise, column)
                )
            )(items, groups, columns)

        return jax.vmap(map_row)(items, states, noise)

    def play_candidate(action: Array, state: State, group: Array, noise: Noise) -> RolloutState:
        return RolloutState.from_state(state).take_step(sim, action, get_step_noise(noise, 0)[1])

    def play_policy(step: Array, rollout: RolloutState, row: tuple[Array, Noise]) -> RolloutState:
        policy_noise, step_noise = get_step_noise(row[1], step)
        action = policy.sample_action(sim, rollout.state, row[0], policy_noise)
        return rollout.take_step(sim, action, step_noise, gamma, step)

    def estimate_value(rollout: RolloutState, _: State, group: Array, noise: Noise) -> Array:
        value = gamma**horizon * policy.estimate_value(sim, rollout.state, group)
        return jnp.where(rollout.is_running, value, 0)

    rollouts = map_rollouts(play_candidate, actions)
    if horizon > 1:
        rows = map_rollouts(lambda _, state, group, noise: (group, noise), actions)
        flat, rows = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), (rollouts, rows))
        flat = run_rollouts(play_policy, flat, rows, range(1, horizon), limits)
        rollouts = jax.tree.map(lambda new, old: new.reshape(old.shape), flat, rollouts)
    return map_rollouts(estimate_value, rollouts), rollouts
