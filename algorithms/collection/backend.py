"""The backend that plays copies of a plain Gymnasium environment, in worker processes."""

from itertools import chain

import numpy as np

from ecoc_envs.algorithms.collection import tasks
from ecoc_envs.algorithms.collection.experience import BufferCollector
from ecoc_envs.algorithms.collection.task_runner import TaskRunner
from ecoc_envs.algorithms.collection.verification import WorkerEnvSpec
from ecoc_envs.algorithms.collection.workers import Workers
from ecoc_envs.algorithms.config import RolloutConfig
from ecoc_envs.algorithms.simulation.devices import copy_to_host
from ecoc_envs.algorithms.types import (
    Collector,
    EnvProfile,
    IterationPlan,
    RolloutPolicy,
    ValidationLimits,
)
from ecoc_envs.codes.bit_partition import BitPartition
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array

_VALIDATION_EPISODES, _VALIDATION_STEPS = 256, 2**12
_MIN_EPISODES, _MIN_STREAM_EPISODES = 2, 32


class PlainBackend(TaskRunner):
    """The `Backend` for the environment `spec`, whose start-up took `step_count` steps."""

    name = "plain"

    def __init__(self, spec: WorkerEnvSpec, actions: ActionSet, workers: Workers, step_count: int):
        super().__init__(spec, workers, step_count)
        self.actions, self.masked = actions.zero_based, spec.masked

    @property
    def description(self) -> str:
        strategy = self.spec.strategy.strategy_name
        return f"plain rollouts ({self.workers}; states restored by {strategy})"

    def get_profile(self, partition: BitPartition | None) -> EnvProfile:
        return EnvProfile(False, False, None, self.spec.max_steps)

    def create_collector(
        self,
        plan: IterationPlan,
        candidate_shape: tuple[int, int],
        partition: BitPartition | None,
        config: RolloutConfig,
    ) -> Collector:
        return BufferCollector(self, plan, candidate_shape, partition, config)

    def get_validation_limits(self, policy_width: int, max_steps: float) -> ValidationLimits:
        batch_size = _MIN_STREAM_EPISODES if self.needs_streams else _MIN_EPISODES
        return ValidationLimits(_VALIDATION_EPISODES, _VALIDATION_STEPS, batch_size, False)

    def play_episodes(
        self, policy: RolloutPolicy, count: int, max_steps: int, gamma: float, key: Array
    ) -> tuple[Array, Array]:
        rng = np.random.default_rng(np.asarray(key))
        seeds = rng.integers(2**32, 2**33, size=count).tolist()
        stream_count = min(count, self.get_stream_count(count)) if self.needs_streams else count
        positions = self.sample_positions(stream_count, rng)
        streams = [(seeds[index::stream_count], positions[index]) for index in range(stream_count)]
        shared = copy_to_host(policy), max_steps, gamma
        results = self.run_task(tasks.play_episodes, streams, *shared)
        returns, terminated = map(np.array, zip(*chain.from_iterable(results), strict=True))
        return returns, terminated

    def close(self) -> None:
        self.workers.close()
