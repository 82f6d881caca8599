"""A plain environment's experience: collected between blocks, and valued inside them.

Plain steps are expensive. The outcome of a one-step rollout does not depend on the policy, so it is
played once and stored, and later iterations only add the newest value estimate.
"""

import math
import time
from collections.abc import Callable
from itertools import cycle, islice
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.collection import tasks
from ecoc_envs.algorithms.collection.explorer import MIN_STEPS_PER_SEGMENT, Explorer
from ecoc_envs.algorithms.collection.state_buffer import (
    StateBuffer,
    StoredState,
    compute_weights,
    stack_masks,
    stack_observations,
)
from ecoc_envs.algorithms.collection.task_runner import TaskRunner
from ecoc_envs.algorithms.config import RolloutConfig
from ecoc_envs.algorithms.saved_state import SavedState
from ecoc_envs.algorithms.seeding import Stream, derive_key
from ecoc_envs.algorithms.simulation.chunking import map_rows
from ecoc_envs.algorithms.simulation.devices import copy_to_host, get_batch_limits
from ecoc_envs.algorithms.types import (
    Collection,
    Experience,
    ExperienceSource,
    InitialSample,
    IterationPlan,
    PyTree,
    RolloutRequest,
    StepInputs,
)
from ecoc_envs.codes.bit_partition import BitPartition
from ecoc_envs.utils.arrays import Array, HostArray
from ecoc_envs.utils.memory import get_chunk_size

_MIN_NEW_STATES, _MAX_NEW_STATES = 8, 4096
_PROPOSAL_BATCH_SIZE = 128
"""Candidates are proposed in batches of one size, so that they compile once."""


class _StoredBatch(NamedTuple):
    """S states from the buffer, with their rollouts' outcomes [state, K, G × N, ...]."""

    observations: Array
    masks: Array | None
    digits: Array | None
    rewards: Array
    discounts: Array
    final_observations: Array
    legal: Array | None
    noisy_sample_count: Array


class OutcomeSource(eqx.Module):
    """An `ExperienceSource` that adds the value estimate to stored outcomes."""

    def generate_experience(
        self, state: PyTree, request: RolloutRequest, inputs: StepInputs
    ) -> tuple[PyTree, Experience]:
        batch: _StoredBatch = inputs.data
        policy, (group_count, group_size) = request.rollout_policy, request.proposer.shape
        groups = jnp.arange(group_count).repeat(group_size)

        def estimate_value(observation: Array, group: Array) -> Array | float:
            values = policy.estimate_values(observation)
            return 0.0 if values is None else values[group]

        estimate_state = jax.vmap(lambda repeat: jax.vmap(estimate_value)(repeat, groups))
        width = 16 * batch.rewards[0].size * policy.width  # a small chunk stays in the cache
        values = map_rows(estimate_state, width, batch.final_observations)
        shape = -1, group_count, group_size
        is_played = True if batch.legal is None else batch.legal[:, None]
        return state, Experience(
            observations=batch.observations,
            masks=batch.masks,
            digits=batch.digits,
            returns=(batch.rewards + batch.discounts * values).mean(axis=1).reshape(shape),
            legal=None if batch.legal is None else batch.legal.reshape(shape),
            has_terminated=((batch.discounts == 0) & is_played).any(),
            max_reward=jnp.where(is_played, batch.rewards, -jnp.inf).max(),
            step_count=jnp.int32(0),
            noisy_sample_count=batch.noisy_sample_count,
        )


class BufferCollector:
    """The plain backend's `Collector`. See `Backend.create_collector` for the arguments."""

    def __init__(
        self,
        runner: TaskRunner,
        plan: IterationPlan,
        candidate_shape: tuple[int, int],
        partition: BitPartition | None,
        config: RolloutConfig,
    ):
        self.source: ExperienceSource = OutcomeSource()
        self.max_block_length = 1
        self._runner, self._plan, self._partition, self._config = runner, plan, partition, config
        self._candidate_count = math.prod(candidate_shape)
        self._reuses_outcomes = plan.settings.horizon == 1 and plan.settings.shared_noise
        self._explorer = Explorer(runner, config.exploration)
        self._buffer = StateBuffer(config.exploration)
        self._fixed_states: list[StoredState] = []
        self._sampling_key: list[int] = []
        self._next_time, self._collection_seconds = 0.0, 0.0
        self._state_seconds: float | None = None

    def sample_initial_states(self, key: Array, deadline: float) -> InitialSample:
        self._sampling_key, config = key.tolist(), self._config
        rng, count = np.random.default_rng(self._sampling_key), self._plan.state_count
        states: list[StoredState] = []
        origin_weights = None
        while len(states) < count:  # in rounds, so that later segments go farther
            states += self._explorer.find_states(
                None, states, origin_weights, math.ceil(count / 4), 2, rng, deadline
            )
            origin_weights, weights = compute_weights(
                states, stack_observations(states), config.exploration
            )
        indices = np.resize(rng.permutation(np.flatnonzero(weights)), count)
        states = [states[index] for index in indices]
        self._fixed_states = states if self._plan.has_fixed_states else []
        sample = InitialSample(stack_observations(states), stack_masks(states), None)
        if self._reuses_outcomes:
            width = sample.observations.size * self._candidate_count * self._plan.settings.rollouts
            max_length = get_chunk_size(width, get_batch_limits().max_elements)
            self.max_block_length = min(config.collection.interval, max_length)
        return sample

    def collect_data(
        self,
        source_state: PyTree,
        get_request: Callable[[], RolloutRequest],
        inputs: StepInputs,
        length: int,
        deadline: float,
    ) -> Collection:
        iteration, interval = int(inputs.iteration), self._config.collection.interval
        key, start_time, new = inputs.key.tolist(), time.perf_counter(), []
        if not self._fixed_states and (count := self._count_new_states(iteration, deadline)):
            max_stride = max(self._config.exploration.segment_steps // 2, 1)
            new = self._explorer.find_states(
                copy_to_host(get_request().greedy_policy),
                list(self._buffer.states),
                self._buffer.origin_weights,
                count,
                min(max(self._candidate_count // 2, 4), max_stride),
                np.random.default_rng([*key, Stream.STATES]),
                deadline,
            )
            self._buffer.add_states(new)
        if deadline == math.inf:
            length = min(length, interval - iteration % interval)
        samples = [self._sample_states(iteration + offset) for offset in range(length)]
        states = [state for sample, _ in samples for state in sample]
        needed = new + states if self._reuses_outcomes else states
        if pending := list(dict.fromkeys(state for state in needed if not state.rollouts)):
            self._play_rollouts(pending, get_request(), key, deadline)
        if new:
            self._schedule_collection(start_time, len(new))
        batch = self._stack_batch(states, np.concatenate([rows for _, rows in samples]), length)
        if not self._reuses_outcomes:
            for state in pending:
                state.rollouts = b""
        return Collection(source_state, batch, length)

    def get_state(self) -> dict[str, Any]:
        steps = self._explorer.steps_per_segment
        return {"buffer": self._buffer.get_state(), "steps_per_segment": steps}

    def restore_state(self, saved: SavedState) -> None:
        self._buffer.restore_state(saved.get_subtree("buffer"))
        steps = saved.get_float("steps_per_segment")
        self._explorer.steps_per_segment = max(steps, MIN_STEPS_PER_SEGMENT)

    def _sample_states(self, iteration: int) -> tuple[list[StoredState], HostArray]:
        """Each iteration's sample has its own seed, so that block boundaries change no result."""
        if self._fixed_states:
            return self._fixed_states, stack_observations(self._fixed_states)
        rng = np.random.default_rng([*self._sampling_key, iteration + 1])
        return self._buffer.sample_states(self._plan.state_count, rng)

    def _count_new_states(self, iteration: int, deadline: float) -> int:
        config, spec = self._config.collection, self._runner.spec
        if deadline == math.inf:  # a counted run must not depend on a clock
            is_due = iteration % config.interval == 0
            count = config.rollouts / self._candidate_count
        else:
            last_start = deadline - 3 * self._collection_seconds
            is_due = self._next_time <= time.perf_counter() < last_start
            estimate = (self._candidate_count + 8) * (spec.step_seconds + spec.restore_seconds)
            count = config.seconds / (self._state_seconds or estimate / self._runner.workers.count)
        if not is_due and self._buffer.states:
            return 0
        return int(min(max(count, _MIN_NEW_STATES), _MAX_NEW_STATES))

    def _schedule_collection(self, start_time: float, state_count: int) -> None:
        config, seconds = self._config.collection, time.perf_counter() - start_time
        is_noisy = self._runner.spec.has_noisy_rewards
        period = seconds / (config.noisy_time_fraction if is_noisy else config.time_fraction)
        # A block ends after the collection was due, so the next one makes up for the delay.
        delay = min(max(start_time - self._next_time, 0), period - seconds)
        self._next_time = start_time + period - delay
        self._collection_seconds, self._state_seconds = seconds, seconds / state_count

    def _play_rollouts(
        self, states: list[StoredState], request: RolloutRequest, key: list[int], deadline: float
    ) -> None:
        """Propose candidates for `states`, and store the outcomes of their rollouts in them."""
        self._explorer.restore_snapshots(states)
        actions: list[HostArray] = []
        digit_rows: list[HostArray | None] = []
        for start in range(0, len(states), _PROPOSAL_BATCH_SIZE):
            batch = states[start : start + _PROPOSAL_BATCH_SIZE]
            padded = list(islice(cycle(batch), _PROPOSAL_BATCH_SIZE))
            batch_key = derive_key(key[0], *key[1:], Stream.CANDIDATES, start)
            inputs = stack_observations(padded), stack_masks(padded), batch_key
            digits = jax.device_get(_propose_candidates(request, *inputs))
            rows = request.proposer.get_actions(None if digits is None else digits.astype(int), np)
            actions += islice(cycle(np.asarray(rows)), len(batch))
            digit_rows.extend([None] * len(batch) if digits is None else digits[: len(batch)])
        rng = np.random.default_rng([*key, Stream.ROLLOUTS])
        seeds = rng.integers(2**31, size=len(states)).tolist()
        starts = list(zip(seeds, (state.snapshot for state in states), actions, strict=True))
        settings = self._plan.settings
        policy = copy_to_host(request.rollout_policy) if settings.horizon > 1 else None
        shared = policy, self._partition, settings
        results = self._runner.run_until(deadline, tasks.play_rollouts, starts, *shared)
        for row in zip(states, digit_rows, results, strict=True):
            self._buffer.store_rollouts(*row)

    def _stack_batch(
        self, states: list[StoredState], observations: HostArray, length: int
    ) -> _StoredBatch:
        """Arrange the states of `length` iterations as [max_block_length, state, ...]."""

        def pad_block(rows: HostArray) -> HostArray:
            shape = len(rows) // length, *rows.shape[1:]
            block = np.zeros((self.max_block_length, *shape), rows.dtype)
            block[:length] = rows.reshape(length, *shape)
            return block

        columns, spec = self._buffer.stack_rollouts(states), self._runner.spec
        is_noisy = self._reuses_outcomes and spec.has_noisy_rewards
        sample_count = len(self._buffer.states) if is_noisy else math.inf
        arrays = {
            "observations": observations,
            "masks": stack_masks(states) if self._plan.needs_masks else None,
            "digits": columns.get("digits"),
            "rewards": columns["rewards"],
            "discounts": columns["discounts"],
            "final_observations": columns["observations"],
            "legal": columns["legal"] if spec.masked else None,
        }
        counts = np.full(self.max_block_length, sample_count, np.float32)
        return _StoredBatch(**jax.tree.map(pad_block, arrays), noisy_sample_count=counts)


_propose_candidates = eqx.filter_jit(RolloutRequest.propose_candidates)
