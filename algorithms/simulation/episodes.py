"""Whole compiled episodes."""

import equinox as eqx
import jax
import jax.numpy as jnp

from ecoc_envs.algorithms.simulation.chunking import map_chunks
from ecoc_envs.algorithms.simulation.devices import BatchLimits
from ecoc_envs.algorithms.simulation.noise import Noise, fold_in, get_step_noise, to_key
from ecoc_envs.algorithms.simulation.standardization import StandardSimulator
from ecoc_envs.algorithms.simulation.state_policies import bind_policy
from ecoc_envs.algorithms.simulation.step_loop import RolloutState, run_rollouts
from ecoc_envs.algorithms.types import RolloutPolicy
from ecoc_envs.simulator import Simulator
from ecoc_envs.utils.arrays import Array


def start_episodes(sim: Simulator, indices: Array, key: Noise) -> tuple[RolloutState, Noise]:
    """Reset the episodes with the given `indices`, and return them with their noise."""
    reset = jax.vmap(lambda noise: RolloutState.from_state(sim.reset(to_key(noise))))
    return reset(fold_in(fold_in(key, 0), indices)), fold_in(fold_in(key, 1), indices)


@eqx.filter_jit
def play_episodes(
    sim: StandardSimulator,
    policy: RolloutPolicy,
    count: int,
    max_steps: int,
    gamma: float,
    key: Array,
    limits: BatchLimits,
) -> tuple[Array, Array, Array]:
    """Return each of `count` episodes' return, whether it terminated, and its length."""
    bound_policy = bind_policy(sim, policy, count * max_steps, 0)
    # A network's step is expensive, so smaller groups pay.
    lane_count = limits.lane_count // (1 if bound_policy.width == 1 else 8)

    def play_step(step: Array, rollout: RolloutState, noise: Noise) -> RolloutState:
        policy_noise, step_noise = get_step_noise(noise, step)
        action = bound_policy.sample_action(sim, rollout.state, 0, policy_noise)
        return rollout.take_step(sim, action, step_noise, gamma, step)

    def play_chunk(indices: Array, _: None) -> tuple[Array, Array, Array]:
        episodes, noise = start_episodes(sim, indices, key)
        chunk_limits = limits._replace(lane_count=lane_count, unroll=1)
        episodes = run_rollouts(play_step, episodes, noise, range(max_steps), chunk_limits)
        return episodes.total_reward, jnp.logical_not(episodes.is_running), episodes.step_count

    min_width = limits.max_elements // (16 * limits.chunk_rollouts)  # room for the states
    return map_chunks(play_chunk, count, max(bound_policy.width, min_width))
