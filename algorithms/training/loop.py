"""The training loop: compiled blocks of steps, between which it reads the clock and validates."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ecoc_envs.algorithms.seeding import Stream, derive_key
from ecoc_envs.algorithms.training.blocks import Block
from ecoc_envs.algorithms.training.budget import Budget
from ecoc_envs.algorithms.training.history import Iteration
from ecoc_envs.algorithms.training.validation import Validator
from ecoc_envs.algorithms.types import (
    Algorithm,
    Backend,
    Collector,
    DeadlineExceededError,
    PyTree,
    StepError,
    StepInputs,
)
from ecoc_envs.spaces.masks import NO_LEGAL_ACTION_MESSAGE

BLOCK_SECONDS = 0.25
"""The target duration of a block, and so the delay of a callback or of Ctrl-C."""
_ALMOST_DONE = math.nextafter(1, 0)


class TrainingLoop:
    """Runs any `Algorithm` on any `Backend`.

    Block lengths follow the clock, but no result of a counted run depends on them.

    Args:
        algorithm: The algorithm, with its arrays on the device.
        state: Its initial state.
        backend: Counts the environment steps outside of blocks.
        collector: Gathers each block's data.
        validator: Holds the best policy.
        seed: Fixes each iteration's key.
    """

    def __init__(
        self,
        algorithm: Algorithm[Any],
        state: PyTree,
        backend: Backend,
        collector: Collector,
        validator: Validator,
        seed: int,
    ):
        self.algorithm, self.collector, self.validator = algorithm, collector, validator
        self._backend, self._seed, self._state = backend, seed, state
        self._partial_block: tuple[Block, int] | None = None
        """A block, and how many of its steps have been reported, if that is not all."""
        self._charged_steps = 0
        """The part of `backend.step_count` that earlier records include."""
        self._is_compiled = False

    @property
    def is_between_blocks(self) -> bool:
        """Whether `get_state` has nothing to recompute."""
        return self._partial_block is None

    def get_state(self) -> PyTree:
        """Return the state after the last reported iteration, which may be inside a block."""
        if self._partial_block is not None:
            block, length = self._partial_block
            self._state, self._partial_block = block.run_steps(length)[0], None
        return self._state

    def restore_state(self, state: PyTree) -> None:
        """Continue from `state`, whose history includes the steps that start-up took."""
        self._state, self._partial_block = state, None
        self._charged_steps = self._backend.step_count

    def run_iterations(self, budget: Budget, last: Iteration | None) -> Iterator[Iteration]:
        """Yield a record for each iteration after `last`, until `budget` is spent."""
        record = last or Iteration(0, 0.0, 0, 1.0, None, -math.inf, 0)
        time_offset = record.seconds - budget.carried_seconds
        iteration_seconds, fit_seconds, max_length = 0.0, 0.0, 1
        while True:
            start_time = time.perf_counter()
            length = self._choose_block_length(record.iteration, budget, iteration_seconds)
            try:
                block, length = self._collect_block(
                    record.iteration, min(length, max_length), budget, fit_seconds
                )
            except DeadlineExceededError:
                if not budget.iterations_spent:
                    raise
                return
            step_count = record.steps + self._charge_host_steps(budget)
            block = block._replace(steps_spent=budget.steps_spent, max_steps=budget.max_steps)
            fit_time = time.perf_counter()
            state, metrics = block.run_steps(length)
            end_time = time.perf_counter()
            collect_seconds, block_seconds = fit_time - start_time, end_time - fit_time
            rows = zip(*(column.tolist() for column in metrics), strict=True)

            for index, (steps, changed_fraction, error) in enumerate(rows):
                self._partial_block = block, index
                iteration, step_count = record.iteration + 1, step_count + steps
                _raise_step_error(error, iteration)
                budget.iterations_spent += 1
                budget.steps_spent += steps
                self._partial_block = block, index + 1
                if index + 1 == length:
                    self._state, self._partial_block = state, None
                validation, offset = None, -block_seconds * (1 - (index + 1) / length)
                progress = min(budget.get_progress(offset), _ALMOST_DONE)
                is_last = index + 1 == length or budget.steps_left <= 0
                if is_last:
                    if self._is_compiled:  # the first block says nothing of the next one's length
                        fit_seconds = (time.perf_counter() - fit_time) / length
                        iteration_seconds = fit_seconds + collect_seconds / length
                    self._is_compiled, offset = True, 0.0
                    validation, step_count, progress = self._finish_block(
                        iteration, step_count, budget, iteration_seconds
                    )
                record = Iteration(
                    iteration=iteration,
                    seconds=max(time_offset + budget.elapsed + offset, record.seconds),
                    steps=step_count,
                    changed=changed_fraction,
                    validation=validation,
                    best=self.validator.best_statistics.mean,
                    progress=progress,
                    rollout_seconds=collect_seconds / length,
                    fit_seconds=block_seconds / length,
                )
                yield record
                if progress == 1:
                    return
            max_length = min(2 * max_length, budget.max_block_length)

    def _choose_block_length(self, iteration: int, budget: Budget, seconds: float) -> int:
        """Return how many iterations of about `seconds` each fit before the host is needed."""
        seconds_left = budget.deadline - time.perf_counter() - self.validator.final_seconds
        limits = (
            self.collector.max_block_length,
            budget.iterations_left,
            self.validator.find_next_iteration(iteration, budget, seconds) - iteration,
            min(BLOCK_SECONDS, seconds_left / 2) / seconds if seconds else 1,
        )
        return max(1, int(min(limits)))

    def _collect_block(
        self, iteration: int, length: int, budget: Budget, fit_seconds: float
    ) -> tuple[Block, int]:
        """Return the block that starts at `iteration`, and its length, at most `length`."""
        state, size = self.get_state(), self.collector.max_block_length
        keys, progress = np.zeros((size, 2), np.uint32), np.zeros(size, np.float32)
        for index in range(length):
            keys[index] = derive_key(self._seed, Stream.ITERATION, iteration + index)
        first = StepInputs(np.int32(iteration), keys[0], np.float32(budget.get_progress()), None)
        source_state, data, length = self.collector.collect_data(
            state.source_state,
            lambda: self.algorithm.get_request(state),
            first,
            length,
            budget.deadline,
        )
        progress[:length] = [budget.predict_progress(n * fit_seconds, n) for n in range(length)]
        inputs = StepInputs(
            np.arange(iteration, iteration + size, dtype=np.int32), keys, progress, data
        )
        return Block(self.algorithm, state._replace(source_state=source_state), inputs), length

    def _finish_block(
        self, iteration: int, step_count: int, budget: Budget, iteration_seconds: float
    ) -> tuple[float | None, int, float]:
        """Validate if that is due. Return its result, the new `step_count`, and the progress."""
        progress = budget.get_progress(2 * iteration_seconds + self.validator.final_seconds)
        validation, is_final = None, progress == 1
        if is_final or self.validator.is_due(iteration, step_count, budget):
            policy = self.algorithm.get_policy(self.get_state())
            validation = self.validator.validate_policy(
                policy, iteration, step_count, budget, is_final
            )
        step_count += self._charge_host_steps(budget)
        if iteration == 1:
            budget.check_startup_time()
            if not is_final:
                budget.exclude_startup_time()
                progress = budget.get_progress()
        return validation, step_count, 1.0 if budget.steps_left <= 0 else progress

    def _charge_host_steps(self, budget: Budget) -> int:
        """Charge the backend's steps since the last call to `budget`, and return their count."""
        steps = self._backend.step_count - self._charged_steps
        self._charged_steps += steps
        budget.steps_spent += steps
        return steps


def _raise_step_error(error: int, iteration: int) -> None:
    if error == StepError.NO_LEGAL_ACTION:
        raise ValueError(NO_LEGAL_ACTION_MESSAGE)
    if error == StepError.NON_FINITE_RETURN:
        raise ValueError(
            f"iteration {iteration} met a return of NaN or infinity; check the simulator's rewards "
            "and observations. solver.policy is the best policy so far"
        )
