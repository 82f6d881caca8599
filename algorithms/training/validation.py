"""Select the best policy on validation episodes, and estimate its return."""

import math
import time
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ecoc_envs.algorithms.config import RolloutConfig
from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.algorithms.policies.greedy import GreedyPolicy
from ecoc_envs.algorithms.saved_state import SavedState
from ecoc_envs.algorithms.seeding import Stream, derive_key
from ecoc_envs.algorithms.training.budget import Budget
from ecoc_envs.algorithms.types import MAX_EPISODE_STEPS, Backend

type Returns = NDArray[np.float64]


class ReturnStatistics(NamedTuple):
    """The sample moments of one policy's validation returns."""

    episode_count: int = 0
    mean: float = -math.inf
    variance: float = 0.0

    @classmethod
    def from_returns(cls, returns: Returns) -> "ReturnStatistics":
        return cls(len(returns), float(returns.mean()), float(returns.var()))

    @property
    def squared_error(self) -> float:
        """The variance of `mean`."""
        return self.variance / self.episode_count if self.episode_count else math.inf

    def merge_with(self, other: "ReturnStatistics") -> "ReturnStatistics":
        if not self.episode_count:
            return other
        total = self.episode_count + other.episode_count
        weight, difference = other.episode_count / total, other.mean - self.mean
        variance = (1 - weight) * (self.variance + weight * difference**2) + weight * other.variance
        return ReturnStatistics(total, self.mean + weight * difference, variance)


class Validator:
    """Holds the best policy so far.

    Every validation plays whole episodes from new seeds. On fixed episodes, the best of many
    policies would be the one that chance favors most, and its return would be overestimated.

    Args:
        backend: Plays the episodes.
        initial_policy: The best policy until the first validation.
        config: The discount and the validation settings.
        seed: The solver's seed.
        budget: That of the first call of `learn`.
        keeps_last: Whether to validate after every iteration and always select the newest policy.
    """

    def __init__(
        self,
        backend: Backend,
        initial_policy: Classifier,
        config: RolloutConfig,
        seed: int,
        budget: Budget,
        keeps_last: bool,
    ):
        self._backend, self._gamma, self._config = backend, config.gamma, config.validation
        self._seed, self._keeps_last = seed, keeps_last
        self.best_policy, self.best_statistics = initial_policy, ReturnStatistics()
        max_steps = self._config.sample_fraction * budget.max_steps
        self._limits = backend.get_validation_limits(initial_policy.width, max_steps)
        self.final_seconds = 0.0
        """The predicted duration of a final validation."""
        self._next_time, self._next_step = 0.0, 0

    def find_next_iteration(self, iteration: int, budget: Budget, iteration_seconds: float) -> int:
        """Return the first iteration after `iteration` at which a validation may be due."""
        if self._keeps_last:
            return iteration + 1
        if budget.seconds < math.inf and iteration_seconds:
            iteration += max(0, int((self._next_time - time.perf_counter()) / iteration_seconds))
        interval = self._config.interval
        return min(1 << iteration.bit_length(), (iteration // interval + 1) * interval)

    def is_due(self, iteration: int, step_count: int, budget: Budget) -> bool:
        """Return whether to validate after `iteration`, with `step_count` steps in all so far."""
        return self._keeps_last or (
            (iteration % self._config.interval == 0 or iteration.bit_count() == 1)
            and (budget.seconds == math.inf or time.perf_counter() >= self._next_time)
            and (budget.max_steps == math.inf or step_count >= self._next_step)
        )

    def validate_policy(
        self,
        policy: Classifier,
        iteration: int,
        step_count: int,
        budget: Budget,
        is_final: bool = False,
    ) -> float:
        """Return the mean return of `policy`, and select it unless `best_policy` is better."""
        config, start_time, first_step = self._config, time.perf_counter(), self._backend.step_count
        batch_sizes, returns = self._sample_returns(policy, iteration, budget, is_final)
        sample_seconds = time.perf_counter() - start_time
        statistics, best = ReturnStatistics.from_returns(returns), self.best_statistics
        difference = statistics.mean - best.mean
        error = math.sqrt(statistics.squared_error + best.squared_error)
        is_affordable = sample_seconds < config.max_paired_fraction * budget.seconds
        is_decisive = not is_final and abs(difference) >= config.decisive_z_score * error
        if self._keeps_last or best.mean == -math.inf:
            is_better = True
        elif is_decisive or not is_affordable:
            is_better = difference >= 0
        else:
            batches = enumerate(batch_sizes)
            paired = ReturnStatistics.from_returns(
                np.concatenate([self._play_batch(self.best_policy, iteration, *b) for b in batches])
            )
            self.best_statistics = best.merge_with(paired)
            is_better = statistics.mean >= paired.mean
        if is_better:
            self.best_policy, self.best_statistics = policy, statistics
        if iteration > 1 or not self._limits.is_batch_size_fixed:  # the first one compiles
            limit = max(sample_seconds, 2 * config.sample_fraction * budget.seconds)
            final_seconds = min(config.final_scale * sample_seconds, limit)
            self.final_seconds = (2 if is_affordable else 1) * final_seconds
            seconds = time.perf_counter() - start_time
            self._next_time = start_time + seconds / config.budget_fraction
        steps = self._backend.step_count - first_step
        self._next_step = step_count + int(steps / config.budget_fraction)
        return statistics.mean

    def get_state(self) -> dict[str, Any]:
        """Return everything but `best_policy` for a checkpoint."""
        episode_count, mean, variance = self.best_statistics
        schedule = {"batch_size": self._limits.batch_size, "next_step": self._next_step}
        return schedule | {"episode_count": episode_count, "mean": mean, "variance": variance}

    def restore_state(self, saved: SavedState) -> None:
        if "batch_size" in saved:  # format 2 has none for the plain backend, and 1 for neither
            batch_size = saved.get_integer("batch_size", 1, 2**16)
            self._limits = self._limits._replace(batch_size=batch_size)
        self._next_step = saved.get_integer("next_step")
        self.best_statistics = ReturnStatistics(
            saved.get_integer("episode_count"), saved.get_float("mean"), saved.get_float("variance")
        )

    def _sample_returns(
        self, policy: Classifier, iteration: int, budget: Budget, is_final: bool
    ) -> tuple[list[int], Returns]:
        """Play batches up to a limit on episodes, steps or time. Return their sizes and returns."""
        limits, start_time, first_step = self._limits, time.perf_counter(), self._backend.step_count
        scale = self._config.final_scale if is_final else 1
        fraction = self._config.sample_fraction * (2 if is_final else 1)
        max_steps = min(scale * limits.max_steps, fraction * budget.max_steps)
        sizes, returns = [limits.batch_size], []
        for batch_index in count():
            returns.append(self._play_batch(policy, iteration, batch_index, sizes[-1]))
            used_fraction = max(
                sum(sizes) / (scale * limits.max_episodes),
                (self._backend.step_count - first_step) / max_steps,
                (time.perf_counter() - start_time) / (fraction * budget.seconds),
            )
            remaining = round(sum(sizes) / used_fraction) - sum(sizes)
            if remaining < limits.batch_size:
                break
            size = min(remaining, 8 * sum(sizes))
            sizes.append(limits.batch_size if limits.is_batch_size_fixed else size)
        return sizes, np.concatenate(returns)

    def _play_batch(self, policy: Classifier, iteration: int, index: int, size: int) -> Returns:
        key = derive_key(self._seed, Stream.VALIDATION, iteration, index)
        greedy = GreedyPolicy(policy, self._backend.actions)
        returns, _ = self._backend.play_episodes(greedy, size, MAX_EPISODE_STEPS, self._gamma, key)
        return np.asarray(returns, float)
