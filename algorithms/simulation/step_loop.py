"""The one loop that advances compiled rollouts, episodes and exploration segments."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ecoc_envs.algorithms.simulation.devices import BatchLimits
from ecoc_envs.algorithms.simulation.noise import Noise, to_key
from ecoc_envs.simulator import Simulator, State
from ecoc_envs.utils.arrays import Array

COMPACTION_INTERVAL = 32
"""The steps between two compactions of the rollouts that are still running."""
_MAX_UNTESTED_STEPS = 128


class RolloutState(NamedTuple):
    """A rollout in progress. One that has terminated gains no more reward."""

    state: State
    total_reward: Array
    step_count: Array
    is_running: Array
    auxiliary: Any = None
    """Anything else that the caller carries along."""

    @classmethod
    def from_state(cls, state: State) -> "RolloutState":
        return cls(state, jnp.float32(0), jnp.int32(0), jnp.bool_(True))

    def take_step(
        self, sim: Simulator, action: Array, noise: Noise, gamma: float = 1, step: Array | int = 0
    ) -> "RolloutState":
        """Play `action` as step number `step`, whose reward is discounted by `gamma`."""
        discount = 1 if gamma == 1 else gamma**step
        state, reward, terminated = sim.step(self.state, action, to_key(noise))
        reward = jnp.where(self.is_running, discount * reward, 0).astype(jnp.float32)
        return self._replace(
            state=state,
            total_reward=self.total_reward + reward,
            step_count=self.step_count + self.is_running,
            is_running=self.is_running & jnp.logical_not(terminated),
        )


def select_tree(condition: Array, if_true: Any, if_false: Any) -> Any:
    """Apply `jnp.where` to each pair of leaves."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def run_rollouts(
    advance: Callable[[Array, RolloutState, Any], RolloutState],
    rollouts: RolloutState,
    constants: Any,
    steps: range,
    limits: BatchLimits,
) -> RolloutState:
    """Advance a batch of `rollouts` through `steps`, or until none is running.

    In a large batch the running rollouts are periodically compacted into groups, and only those
    groups are stepped, so one that has terminated soon costs nothing.

    Args:
        advance: Maps a step number, one rollout and its row of `constants` to the next rollout.
        rollouts: The batch.
        constants: Arrays with a row for each rollout.
        steps: The step numbers.
        limits: `lane_count` is the size of a group. With `unroll` above 1 there is no compaction,
            and termination is seldom tested, since each test is a round trip to the host.
    """
    count, advance_batch = len(rollouts.is_running), jax.vmap(advance, (None, 0, 0))
    if limits.unroll > 1:
        block_count = math.ceil(len(steps) / _MAX_UNTESTED_STEPS)
        block_steps = math.ceil(len(steps) / block_count)
        is_padded = block_count * block_steps > len(steps)

        def run_unrolled(block_index: Array, rollouts: RolloutState) -> RolloutState:
            def run_step(offset: Array, before: RolloutState) -> RolloutState:
                step = steps.start + block_index * block_steps + offset
                after = advance_batch(step, before, constants)
                return select_tree(step < steps.stop, after, before) if is_padded else after

            return jax.lax.fori_loop(0, block_steps, run_step, rollouts, unroll=limits.unroll)

        return _repeat_while_running(run_unrolled, rollouts, 0, block_count)

    def run_steps(group: RolloutState, rows: Any, start: Any, stop: Any) -> RolloutState:
        return _repeat_while_running(lambda t, g: advance_batch(t, g, rows), group, start, stop)

    if count <= 2 * limits.lane_count or len(steps) <= COMPACTION_INTERVAL:
        return run_steps(rollouts, constants, steps.start, steps.stop)
    group_count = math.ceil(count / limits.lane_count)
    group_size = math.ceil(count / group_count)

    def run_interval(interval_index: Array, rollouts: RolloutState) -> RolloutState:
        start, is_running = steps.start + interval_index * COMPACTION_INTERVAL, rollouts.is_running
        stop = jnp.minimum(start + COMPACTION_INTERVAL, steps.stop)
        order = jnp.flatnonzero(is_running, size=group_count * group_size, fill_value=count)

        def run_group(group_index: Array, rollouts: RolloutState) -> RolloutState:
            indices = order.reshape(group_count, group_size)[group_index]
            group, rows = jax.tree.map(
                lambda leaf: leaf.at[indices].get(mode="clip"), (rollouts, constants)
            )
            group = run_steps(group._replace(is_running=indices < count), rows, start, stop)
            return jax.tree.map(lambda a, b: a.at[indices].set(b, mode="drop"), rollouts, group)

        running_groups = (is_running.sum() + group_size - 1) // group_size
        return jax.lax.fori_loop(0, running_groups, run_group, rollouts)

    interval_count = math.ceil(len(steps) / COMPACTION_INTERVAL)
    return _repeat_while_running(run_interval, rollouts, 0, interval_count)


def _repeat_while_running(
    body: Callable[[Array, RolloutState], RolloutState],
    rollouts: RolloutState,
    start: Any,
    stop: Any,
) -> RolloutState:
    return jax.lax.while_loop(
        lambda carry: (carry[0] < stop) & carry[1].is_running.any(),
        lambda carry: (carry[0] + 1, body(*carry)),
        (jnp.int32(start), rollouts),
    )[1]
