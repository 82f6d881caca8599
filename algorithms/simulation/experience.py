"""A simulator's experience: generated inside the block, or in shards between two blocks."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.saved_state import SavedState
from ecoc_envs.algorithms.seeding import Stream, derive_key
from ecoc_envs.algorithms.simulation import rollouts
from ecoc_envs.algorithms.simulation.devices import BatchLimits
from ecoc_envs.algorithms.simulation.noise import fold_in
from ecoc_envs.algorithms.simulation.standardization import StandardSimulator
from ecoc_envs.algorithms.simulation.state_policies import bind_policy
from ecoc_envs.algorithms.simulation.state_samplers import FixedSampler, StateSampler
from ecoc_envs.algorithms.simulation.wrapped import get_action_mask
from ecoc_envs.algorithms.types import (
    Collection,
    Experience,
    ExperienceSource,
    InitialSample,
    PyTree,
    RolloutRequest,
    RolloutSettings,
    StepInputs,
)
from ecoc_envs.simulator import State
from ecoc_envs.utils.arrays import Array, Namespace


class StepCounter(Protocol):
    step_count: int


class SimulatorSource(eqx.Module):
    """An `ExperienceSource` that samples states and runs their rollouts as one shard."""

    sim: StandardSimulator
    rollout_sim: StandardSimulator
    """Where the candidates are played: `sim`, or its sub-MDPs."""
    sampler: StateSampler
    settings: RolloutSettings
    limits: BatchLimits

    def generate_experience(
        self, state: PyTree, request: RolloutRequest, inputs: StepInputs
    ) -> tuple[PyTree, Experience]:
        state, batch = _sample_batch(self, state, request, inputs)
        results = rollouts.run_shard(0, _create_job(self, request, batch), len(batch.observations))
        step_count = batch.step_count + results.step_counts.sum()
        return state, _to_experience(batch, results, step_count, jnp)


class PrecomputedSource(eqx.Module):
    """An `ExperienceSource` whose experience the host has generated."""

    def generate_experience(
        self, state: PyTree, request: RolloutRequest, inputs: StepInputs
    ) -> tuple[PyTree, Experience]:
        return state, inputs.data


class InBlockCollector:
    """A `Collector` with no work between blocks, since its `source` does everything."""

    max_block_length = 256

    def __init__(self, source: SimulatorSource, counter: StepCounter, has_fixed_states: bool):
        self.source: ExperienceSource = source
        self._source, self._counter, self._has_fixed_states = source, counter, has_fixed_states

    def sample_initial_states(self, key: Array, deadline: float) -> InitialSample:
        sim, sampler = self._source.sim, self._source.sampler
        pool = _init_pool(sampler, sim, key)
        for index in range(sampler.warm_up_rounds):
            round_key = derive_key(*key.tolist(), index)
            pool, states, step_count, (observations, masks) = _sample_at_random(
                sampler, sim, pool, round_key
            )
            self._counter.step_count += int(step_count)
        if self._has_fixed_states:
            self._source, pool = replace(self._source, sampler=FixedSampler(states)), None
        return InitialSample(observations, masks, pool)

    def collect_data(
        self,
        source_state: PyTree,
        get_request: Callable[[], RolloutRequest],
        inputs: StepInputs,
        length: int,
        deadline: float,
    ) -> Collection:
        return Collection(source_state, None, length)

    def get_state(self) -> dict[str, Any]:
        return {}

    def restore_state(self, saved: SavedState) -> None:
        pass


class ShardedCollector(InBlockCollector):
    """A `Collector` for an iteration that needs several dispatches or hosts, or separate timing."""

    max_block_length = 1

    def __init__(self, source: SimulatorSource, counter: StepCounter, has_fixed_states: bool):
        super().__init__(source, counter, has_fixed_states)
        self.source = PrecomputedSource()

    def collect_data(
        self,
        source_state: PyTree,
        get_request: Callable[[], RolloutRequest],
        inputs: StepInputs,
        length: int,
        deadline: float,
    ) -> Collection:
        source, request = self._source, get_request()
        source_state, batch = _sample_batch(source, source_state, request, inputs)
        results = rollouts.run_shards(_create_job(source, request, batch), deadline)
        results = jax.tree.map(np.asarray, results)
        self._counter.step_count += int(batch.step_count) + sum(results.step_counts.tolist())
        experience = _to_experience(batch, results, 0, np)
        return Collection(source_state, jax.tree.map(lambda a: np.asarray(a)[None], experience), 1)


class _Batch(NamedTuple):
    """An iteration's states and candidates."""

    states: State
    observations: Array
    masks: Array | None
    digits: Array | None
    actions: Array
    rollout_key: Array
    step_count: Any


@eqx.filter_jit
def _sample_batch(
    source: SimulatorSource, pool: PyTree, request: RolloutRequest, inputs: StepInputs
) -> tuple[PyTree, _Batch]:
    state_key, candidate_key, rollout_key = (
        jnp.stack(fold_in(inputs.key, stream)[::-1])
        for stream in (Stream.STATES, Stream.CANDIDATES, Stream.ROLLOUTS)
    )
    pool, states, step_count = source.sampler.sample_states(
        source.sim, pool, request.greedy_policy, inputs._replace(key=state_key)
    )
    observations, masks = _observe_states(source.sim, states)
    digits = request.propose_candidates(observations, masks, candidate_key)
    actions = request.proposer.get_actions(digits, jnp)
    return pool, _Batch(states, observations, masks, digits, actions, rollout_key, step_count)


def _create_job(
    source: SimulatorSource, request: RolloutRequest, batch: _Batch
) -> rollouts.RolloutJob:
    sim, settings = source.rollout_sim, source.settings
    count = len(batch.observations) * math.prod(request.proposer.shape) * settings.rollouts
    policy = bind_policy(sim, request.rollout_policy, count * (settings.horizon - 1), count)
    return rollouts.RolloutJob(
        sim, policy, batch.states, batch.actions, batch.rollout_key, settings, source.limits
    )


def _to_experience(
    batch: _Batch, results: rollouts.RolloutResults, step_count: Any, xp: Namespace
) -> Experience:
    return Experience(
        observations=batch.observations,
        masks=batch.masks,
        digits=batch.digits,
        returns=results.returns,
        legal=results.legal,
        has_terminated=results.has_terminated.any(),
        max_reward=results.max_rewards.max(),
        step_count=xp.asarray(step_count, np.int32),
        noisy_sample_count=np.float32(np.inf),
    )


def _observe_states(sim: StandardSimulator, states: State) -> tuple[Array, Array | None]:
    return jax.vmap(lambda state: (sim.observe(state), get_action_mask(sim, state)))(states)


@eqx.filter_jit
def _init_pool(sampler: StateSampler, sim: StandardSimulator, key: Array) -> PyTree:
    return sampler.init_pool(sim, key)


@eqx.filter_jit
def _sample_at_random(
    sampler: StateSampler, sim: StandardSimulator, pool: PyTree, key: Array
) -> tuple[Any, ...]:
    inputs = StepInputs(jnp.int32(0), key, jnp.float32(0), None)
    pool, states, step_count = sampler.sample_states(sim, pool, None, inputs)
    return pool, states, step_count, _observe_states(sim, states)
