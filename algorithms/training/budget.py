"""How long one call of `learn` may go on."""

import math
import time
from typing import NamedTuple

from ecoc_envs.utils.validation import validate_integer, validate_positive

MAX_STARTUP_FRACTION = 0.9
"""The first iteration, which compiles, must end within this fraction of a time budget."""


class TimeBudgetError(ValueError):
    """The time budget ends before training has begun."""


class Limits(NamedTuple):
    seconds: float | None = None
    iterations: int | None = None
    steps: int | None = None


class BudgetUsage(NamedTuple):
    iterations: int = 0
    steps: int = 0
    seconds: float = 0.0
    startup_seconds: float = 0.0
    """The part of `seconds` that went on compiling."""


class Budget:
    """Limits on seconds, iterations and environment steps. The first one reached ends it.

    Args:
        limits: Those that are not None.
        max_block_length: The most iterations between two chances to write a checkpoint.
    """

    def __init__(self, limits: Limits, max_block_length: int = 2**31):
        seconds, iterations, steps = limits
        self._start_time = time.perf_counter()
        self.seconds = math.inf if seconds is None else validate_positive("seconds", seconds)
        self._max_iterations = (
            math.inf if iterations is None else validate_integer("iterations", iterations, 1)
        )
        self.max_steps = math.inf if steps is None else validate_integer("steps", steps, 1)
        self.max_block_length = max_block_length
        self.iterations_spent = 0
        self.steps_spent = 0
        self._startup_seconds = 0.0
        self.carried_seconds = 0.0
        """The seconds that passed before a resume."""

    @property
    def deadline(self) -> float:
        return self._start_time + self.seconds

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._start_time

    @property
    def iterations_left(self) -> float:
        return self._max_iterations - self.iterations_spent

    @property
    def steps_left(self) -> float:
        return self.max_steps - self.steps_spent

    def get_usage(self) -> BudgetUsage:
        return BudgetUsage(
            self.iterations_spent, self.steps_spent, self.elapsed, self._startup_seconds
        )

    def restore_usage(self, usage: BudgetUsage) -> None:
        """Start from what an interrupted call had spent."""
        self.iterations_spent, self.steps_spent, self.carried_seconds, startup_seconds = usage
        self._startup_seconds = startup_seconds if startup_seconds < self.seconds else 0.0
        self._start_time -= usage.seconds

    def check_startup_time(self) -> None:
        """Raise `TimeBudgetError` if the first iteration of a run left no time for the others."""
        is_complete = self.iterations_left <= 0 or self.steps_left <= 0
        if not is_complete and self.elapsed > MAX_STARTUP_FRACTION * self.seconds:
            raise TimeBudgetError(
                f"seconds={self.seconds:g} is too short: compilation and the first iteration took "
                f"{self.elapsed:.1f} s, which leaves no time to train. Allow at least "
                f"{math.ceil(2 * self.elapsed)} s"
            )

    def exclude_startup_time(self) -> None:
        """Leave the time so far out of the progress, so that schedules start from the beginning."""
        self._startup_seconds = self.elapsed if self.elapsed < self.seconds else 0.0

    def predict_progress(self, seconds: float, iterations: int) -> float:
        """Return the fraction of the time or iteration limit that is spent after so many more."""
        training_seconds = self.elapsed + seconds - self._startup_seconds
        time_fraction = training_seconds / (self.seconds - self._startup_seconds)
        return min(
            1.0, max(time_fraction, (self.iterations_spent + iterations) / self._max_iterations)
        )

    def get_progress(self, reserve_seconds: float = 0.0) -> float:
        """Return the fraction of the budget that is spent, counting `reserve_seconds` as spent."""
        step_fraction = min(1.0, self.steps_spent / self.max_steps)
        return max(self.predict_progress(reserve_seconds, 0), step_fraction)
