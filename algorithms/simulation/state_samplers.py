"""Where a compiled iteration's training states come from (Algorithm 1, line 5)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp

from ecoc_envs.algorithms.config import ExplorationConfig
from ecoc_envs.algorithms.exploration import SegmentPlans, compute_state_weights, sample_indices
from ecoc_envs.algorithms.simulation.chunking import map_chunks, map_rows
from ecoc_envs.algorithms.simulation.devices import BatchLimits
from ecoc_envs.algorithms.simulation.episodes import start_episodes
from ecoc_envs.algorithms.simulation.noise import (
    Noise,
    fold_in,
    get_step_noise,
    to_key,
    to_uniform,
)
from ecoc_envs.algorithms.simulation.sampling import sample_uniform
from ecoc_envs.algorithms.simulation.standardization import StandardSimulator
from ecoc_envs.algorithms.simulation.state_policies import BoundPolicy, bind_policy
from ecoc_envs.algorithms.simulation.step_loop import RolloutState, run_rollouts, select_tree
from ecoc_envs.algorithms.simulation.wrapped import get_action_mask
from ecoc_envs.algorithms.types import MAX_EPISODE_STEPS, RolloutPolicy, StepInputs
from ecoc_envs.simulator import State
from ecoc_envs.spaces import masks
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.stored_names import declare_stored_names

POOL_ITERATIONS = 8
"""The exploration pool holds this many iterations' states. Checkpoints depend on it."""
_STATES_PER_SEGMENT = 4
_CHEAP_DECODING_WIDTH = 256


@declare_stored_names("states", "ages", "observations", "rewards")
class StatePool(NamedTuple):
    states: State
    ages: Array
    """The steps since each state's reset."""
    observations: Array | None = None
    rewards: Array | None = None
    """The reward of the step that reached each state."""


class StateSampler(Protocol):
    """It is an Equinox module, with pure methods."""

    @property
    def warm_up_rounds(self) -> int:
        """How many calls of `sample_states` without a policy give the initial states."""

    def init_pool(self, sim: StandardSimulator, key: Array) -> StatePool | None:
        """Return what it carries from one call to the next."""

    def sample_states(
        self, sim: StandardSimulator, pool: Any, policy: RolloutPolicy | None, inputs: StepInputs
    ) -> tuple[Any, State, Any]:
        """Return the next pool, S states and the steps taken. With no policy, act at random."""


class FixedSampler(eqx.Module):
    """The same states in every iteration: the paper's S_R."""

    states: State
    warm_up_rounds = 1

    def init_pool(self, sim: StandardSimulator, key: Array) -> None:
        return None

    def sample_states(self, *_: Any) -> tuple[None, State, int]:
        return None, self.states, 0


class IndependentSampler(eqx.Module):
    """Independent samples from `sample_state`, or if that is None from the simulator's."""

    count: int
    sample_state: Callable[[Array], State] | None = None
    warm_up_rounds = 1

    def init_pool(self, sim: StandardSimulator, key: Array) -> StatePool | None:
        return None

    def sample_states(
        self, sim: StandardSimulator, pool: Any, policy: RolloutPolicy | None, inputs: StepInputs
    ) -> tuple[Any, State, Any]:
        sample = self.sample_state or sim.sample_state
        noise = fold_in(inputs.key, jnp.arange(self.count))
        return pool, sim.promote_state(jax.vmap(lambda noise: sample(to_key(noise)))(noise)), 0


class OnPolicySampler(eqx.Module):
    """The simulator's `sample_state`, with a rising fraction from the policy's own episodes."""

    count: int
    final_fraction: float
    warm_up_rounds = 1

    def init_pool(self, sim: StandardSimulator, key: Array) -> StatePool:
        episodes, _ = start_episodes(sim, jnp.arange(self.count), key)
        return StatePool(episodes.state, episodes.step_count)

    def sample_states(
        self, sim: StandardSimulator, pool: Any, policy: RolloutPolicy | None, inputs: StepInputs
    ) -> tuple[StatePool, State, Any]:
        if policy is None:
            return IndependentSampler(self.count).sample_states(sim, pool, None, inputs)
        resets, noise = start_episodes(sim, jnp.arange(self.count), inputs.key)

        def play_step(episode: StatePool, reset: State, noise: Noise) -> tuple[StatePool, State]:
            policy_noise, step_noise = get_step_noise(noise, 0)
            action = BoundPolicy(policy).sample_action(sim, episode.states, 0, policy_noise)
            rollout = RolloutState.from_state(episode.states).take_step(sim, action, step_noise)
            has_time = episode.ages + 1 < (sim.max_steps or MAX_EPISODE_STEPS)
            continues = rollout.is_running & has_time
            state = select_tree(continues, rollout.state, reset)
            is_on_policy = to_uniform(fold_in(noise, 2)[0]) < self.final_fraction * inputs.progress
            sample = select_tree(is_on_policy, state, sim.sample_state(to_key(fold_in(noise, 3))))
            return StatePool(state, jnp.where(continues, episode.ages + 1, 0)), sample

        pool, states = map_rows(play_step, policy.width, pool, resets.state, noise)
        return pool, states, self.count


class ExplorationSampler(eqx.Module):
    """Samples from a pool that exploration segments keep renewing; see `exploration`."""

    count: int
    config: ExplorationConfig
    warm_up_rounds = POOL_ITERATIONS + 1

    def init_pool(self, sim: StandardSimulator, key: Array) -> StatePool:
        episodes, _ = start_episodes(sim, jnp.arange(POOL_ITERATIONS * self.count), key)
        observations = jax.vmap(lambda state: sim.observe(state))(episodes.state)
        return StatePool(episodes.state, episodes.step_count, observations, episodes.total_reward)

    def sample_states(
        self, sim: StandardSimulator, pool: Any, policy: RolloutPolicy | None, inputs: StepInputs
    ) -> tuple[StatePool, State, Any]:
        weights = compute_state_weights(
            pool.observations, pool.rewards, pool.ages, self.config, jnp, jax.lax.while_loop
        )
        uniform = sample_uniform((self.count,), fold_in(inputs.key, 0))
        indices = sample_indices(weights.training, uniform, jnp)
        states = jax.tree.map(lambda leaf: leaf[indices], pool.states)

        def renew_pool() -> tuple[StatePool, Array]:
            noise = fold_in(inputs.key, 1)
            new, step_count = self._play_segments(sim, pool, policy, weights.origin, noise)
            # Each new state replaces one of several, mostly a common one, so rare states stay.
            shape = POOL_ITERATIONS, self.count
            priorities = -jnp.log1p(-sample_uniform(shape, fold_in(inputs.key, 2)))
            rows = (priorities * weights.origin.reshape(shape)).argmin(axis=0)
            slots = rows * self.count + jnp.arange(self.count)
            return jax.tree.map(lambda a, b: a.at[slots].set(b), pool, new), step_count

        # A segment decodes at every step, so where that is expensive the pool is renewed seldom.
        decoding_width = sum(ActionSet.from_space(sim.action_space).sizes)
        interval = min(decoding_width // _CHEAP_DECODING_WIDTH, POOL_ITERATIONS)
        if policy is None or interval <= 1:
            pool, step_count = renew_pool()
        else:
            is_due = inputs.iteration % interval == 0
            pool, step_count = jax.lax.cond(is_due, renew_pool, lambda: (pool, jnp.int32(0)))
        return pool, states, step_count

    def _play_segments(
        self,
        sim: StandardSimulator,
        pool: Any,
        policy: RolloutPolicy | None,
        weights: Array,
        key: Noise,
    ) -> tuple[StatePool, Array]:
        """Return `count` states, each uniform over a new segment, and the steps taken."""
        count, length = math.ceil(self.count / _STATES_PER_SEGMENT), self.config.segment_steps
        bound_policy = None if policy is None else bind_policy(sim, policy, count * length, 0)
        action_set = ActionSet.from_space(sim.action_space)
        uniform = sample_uniform((5, count), fold_in(key, 2))
        plans = SegmentPlans.from_uniform(uniform, weights, self.config, jnp)
        resets, noise = start_episodes(sim, jnp.arange(count), key)
        # `step_count` is a segment's age, and `total_reward` that of its last step alone.
        stored = RolloutState(pool.states, pool.rewards, pool.ages, jnp.ones(len(pool.ages), bool))
        stored = jax.tree.map(lambda leaf: leaf[plans.origins], stored)
        starts = jax.vmap(select_tree)(plans.origins < 0, resets, stored)

        def play_step(step: Array, segment: RolloutState, row: Any) -> RolloutState:
            noise, plan = row
            policy_noise, step_noise = get_step_noise(noise, step)
            draws = sample_uniform((_STATES_PER_SEGMENT,), policy_noise[::-1])
            is_replaced = segment.is_running & (draws * (step + 1) < 1)  # reservoir sampling
            reservoir = jax.vmap(select_tree, (0, None, 0))(
                is_replaced, segment[:3], segment.auxiliary
            )
            streams = jnp.arange(len(action_set.sizes)) * ~plan.is_tied
            held = fold_in(fold_in(noise[::-1], step // plan.hold_steps), streams)
            mask, integers = get_action_mask(sim, segment.state), (held[1] >> 1).astype(jnp.int32)
            digits = masks.sample_legal_digits(mask, action_set.sizes, integers, jnp)
            action = action_set.from_digits(digits, action_set.sizes, jnp)
            if bound_policy is not None:
                greedy = bound_policy.sample_action(sim, segment.state, 0, policy_noise)
                action = jnp.where(to_uniform(held[0][0]) < plan.epsilons, action, greedy)
            segment = segment._replace(total_reward=jnp.float32(0), auxiliary=reservoir)
            segment = segment.take_step(sim, action, step_noise)
            has_time = segment.step_count < (sim.max_steps or MAX_EPISODE_STEPS)
            return segment._replace(is_running=segment.is_running & has_time)

        def play_segment(start: RolloutState, row: Any) -> RolloutState:
            reservoir = jax.tree.map(lambda a: a[:, None].repeat(_STATES_PER_SEGMENT, 1), start[:3])
            limits = BatchLimits(lane_count=count)  # too short for compaction to pay
            start = start._replace(auxiliary=reservoir)
            return run_rollouts(play_step, start, row, range(length), limits)

        width = 1 if bound_policy is None else bound_policy.width
        ends = map_chunks(
            lambda _, rows: play_segment(*rows), count, width, (starts, (noise, plans))
        )
        # Slot by slot, so that consecutive states come from different segments.
        states, rewards, ages = jax.tree.map(
            lambda leaf: jax.lax.collapse(leaf.swapaxes(0, 1), 0, 2)[: self.count], ends.auxiliary
        )
        observations = jax.vmap(lambda state: sim.observe(state))(states)
        step_count = (ends.step_count - starts.step_count).sum(dtype=jnp.int32)
        return StatePool(states, ages, observations, rewards), step_count
