import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.simulation.devices import BatchLimits
from ecoc_envs.algorithms.simulation.step_loop import (
    COMPACTION_INTERVAL,
    RolloutState,
    run_rollouts,
)


def test_compaction_skips_terminated_rollouts_and_changes_no_result():
    lengths, group_steps = np.where(np.arange(1000) % 100, np.arange(1000) % 9 + 1, 300), []

    def advance(step, rollout, length):
        jax.debug.callback(lambda: group_steps.append(1))  # once for each step of a group
        return rollout._replace(
            total_reward=rollout.total_reward + rollout.is_running * step,
            is_running=rollout.is_running & (step + 1 < length),
        )

    starts, limits = jax.vmap(RolloutState.from_state)(jnp.arange(1000)), BatchLimits(lane_count=50)
    ends = run_rollouts(advance, starts, jnp.asarray(lengths), range(250), limits)
    step_counts = np.minimum(lengths, 250)
    np.testing.assert_array_equal(ends.total_reward, step_counts * (step_counts - 1) / 2)
    np.testing.assert_array_equal(ends.is_running, lengths > 250)
    jax.effects_barrier()
    assert 250 <= len(group_steps) <= 20 * COMPACTION_INTERVAL + 250  # without compaction, 5,000
