"""Find new training states of a plain environment; `exploration` describes the method."""

import math
from collections.abc import Sequence

import numpy as np

from ecoc_envs.algorithms.collection import tasks
from ecoc_envs.algorithms.collection.state_buffer import PathNode, StoredState
from ecoc_envs.algorithms.collection.task_runner import TaskRunner
from ecoc_envs.algorithms.config import ExplorationConfig
from ecoc_envs.algorithms.exploration import SegmentPlans
from ecoc_envs.algorithms.types import RolloutPolicy
from ecoc_envs.utils.arrays import Array

MIN_STEPS_PER_SEGMENT = 0.25
_MIN_STREAM_STEPS = 1024
_STORED_ORIGIN_PROBABILITY = 0.25
"""With streams, most segments start from their states: a reset has no running statistics yet, and
an earlier state has stale ones."""


class Explorer:
    """Plays exploration segments on the workers of `runner`."""

    def __init__(self, runner: TaskRunner, config: ExplorationConfig):
        self._runner, self._config = runner, config
        self.steps_per_segment = float(config.segment_steps)
        """The recent mean, from which it predicts how many segments to play."""

    def find_states(
        self,
        policy: RolloutPolicy | None,
        known: Sequence[StoredState],
        weights: Array | None,
        target_count: int,
        stride: int,
        rng: np.random.Generator,
        deadline: float,
    ) -> list[StoredState]:
        """Return about `target_count` new states, and at least one.

        Args:
            policy: With host arrays. None acts at random.
            known: The states from which a segment may start.
            weights: Their probabilities, shape [state], or None to start from resets.
            target_count: The number of states to aim at.
            stride: The mean number of steps per returned state.
            rng: The source of seeds and plans.
            deadline: A reading of `time.perf_counter`.
        """
        runner, config, stream_states = self._runner, self._config, []
        if runner.needs_streams:
            count = runner.get_stream_count(target_count)
            steps = max(target_count * stride, _MIN_STREAM_STEPS)
            seeds = rng.integers(*tasks.TRAINING_SEEDS, size=count).tolist()
            streams = list(zip(seeds, runner.sample_positions(count, rng), strict=True))
            shared = policy, math.ceil(steps / count), target_count / 2 / steps
            visits = runner.run_until(deadline, tasks.explore_streams, streams, *shared)
            stream_states = _build_states([None] * count, visits)
            target_count = math.ceil(target_count / 2)
        while True:
            count = math.ceil(target_count * stride / self.steps_per_segment)
            indices, *plans = SegmentPlans.from_uniform(rng.random((5, count)), weights, config)
            origins = [None if index < 0 else known[index] for index in indices.tolist()]
            for index, origin in enumerate(origins if stream_states else ()):
                if origin is None or rng.random() >= _STORED_ORIGIN_PROBABILITY:
                    origins[index] = stream_states[rng.integers(len(stream_states))]
            self.restore_snapshots([origin for origin in origins if origin is not None])
            positions = iter(runner.sample_positions(origins.count(None), rng))
            starts = [next(positions) if origin is None else origin.snapshot for origin in origins]
            seeds = rng.integers(*tasks.TRAINING_SEEDS, size=count).tolist()
            segments = list(zip(seeds, starts, *(plan.tolist() for plan in plans), strict=True))
            shared = policy, config.segment_steps, stride
            visits = runner.run_until(deadline, tasks.explore_segments, segments, *shared)
            states = _build_states(origins, visits)
            self.steps_per_segment = max(
                len(states) * stride / count, self.steps_per_segment / 4, MIN_STEPS_PER_SEGMENT
            )
            if stream_states or states:
                return stream_states + states

    def restore_snapshots(self, states: Sequence[StoredState]) -> None:
        """Replay those of `states` that came from a checkpoint, which holds no snapshots."""
        if pending := [state for state in dict.fromkeys(states) if not state.snapshot.state]:
            paths = [(s.path.get_full_path(), s.snapshot.timestep.observation) for s in pending]
            results = self._runner.workers.map_items(tasks.replay_paths, paths, self._runner.spec)
            for state, result in zip(pending, results, strict=True):
                state.snapshot = state.snapshot._replace(state=result)


def _build_states(
    origins: Sequence[StoredState | None], segments: Sequence[Sequence[tasks.Visit]]
) -> list[StoredState]:
    """Convert each segment's visits to states whose paths continue that of its origin."""
    states = []
    for origin, visits in zip(origins, segments, strict=True):
        path = None if origin is None else origin.path
        for snapshot, moves in visits:
            path = PathNode(path, moves)
            states.append(StoredState(snapshot, path, len(snapshot.state)))
    return states
