"""Run tasks on an environment's workers, and count their steps."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ecoc_envs.algorithms.collection import tasks
from ecoc_envs.algorithms.collection.verification import WorkerEnvSpec
from ecoc_envs.algorithms.collection.workers import Workers
from ecoc_envs.algorithms.types import DeadlineExceededError


class TaskRunner:
    """The workers of one environment, which have taken `step_count` steps so far."""

    def __init__(self, spec: WorkerEnvSpec, workers: Workers, step_count: int):
        self.spec, self.workers, self.step_count = spec, workers, step_count
        carry_over = spec.carry_over
        self._position_count = 1 if carry_over is None else carry_over.episode_count
        self.needs_streams = carry_over is not None and carry_over.needs_streams

    def run_task[Result](
        self, task: Callable[..., list[Result]], items: Sequence[Any], *shared: Any
    ) -> list[Result]:
        """Return the result of `task` for each of `items`, and add its steps to `step_count`."""
        pairs = self.workers.map_items(partial(tasks.run_counted, task), items, self.spec, *shared)
        self.step_count += sum(step_count for _, step_count in pairs)
        return [result for result, _ in pairs]

    def run_until[Result](
        self, deadline: float, task: Callable[..., list[Result]], items: Sequence[Any], *shared: Any
    ) -> list[Result]:
        """Call `run_task` for a task whose last parameter is a deadline."""
        wall_deadline = time.time() + deadline - time.perf_counter()  # a clock that processes share
        try:
            return self.run_task(task, items, *shared, wall_deadline)
        except TimeoutError:
            if time.time() < wall_deadline:  # the environment raised it
                raise
            raise DeadlineExceededError(
                self.spec.step_seconds + self.spec.restore_seconds
            ) from None

    def get_stream_count(self, sample_size: int) -> int:
        """Return a stream count: long streams let statistics converge, many cover a data set."""
        return 2 if self._position_count == 1 else max(2, sample_size // 4)

    def sample_positions(self, count: int, rng: np.random.Generator) -> list[int]:
        """Sample `count` positions, one from each equal part of the data set, in random order."""
        if self._position_count == 1:
            return [0] * count
        fractions = (rng.permutation(count) + rng.random(count)) / count
        return (fractions * self._position_count).astype(int).tolist()
