"""Timing of function calls, environment steps and training iterations."""

import itertools
import timeit
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

import gymnasium as gym

type Thunk = Callable[[], Any]

_MIN_ROUND_SECONDS, _ROUND_COUNT = 0.05, 7


def time_calls(*functions: Thunk) -> list[float]:
    """Return the median seconds per call of each of `functions`, after a warm-up call.

    Their rounds are interleaved, so that background load slows them equally.
    """
    timers = [timeit.Timer(function) for function in functions]
    call_counts = {timer: _choose_call_count(timer) for timer in timers}
    rounds = [
        [timer.timeit(count) / count for timer, count in call_counts.items()]
        for _ in range(_ROUND_COUNT)
    ]
    return [median(seconds) for seconds in zip(*rounds, strict=True)]


def create_step_function(env: Any, seed: int) -> Thunk:
    """Return a function that steps `env` with a random action and resets a finished episode."""
    env.reset(seed=seed)
    env.action_space.seed(seed)
    actions = itertools.cycle([env.action_space.sample() for _ in range(100)])
    if isinstance(env, gym.vector.VectorEnv):
        return lambda: env.step(next(actions))
    return lambda: any(env.step(next(actions))[2:4]) and env.reset()


def compute_iteration_seconds(history: Sequence[Any]) -> float:
    """Compute the median seconds of rollouts plus fitting per iteration of a solver's `history`.

    Validation is excluded, and so is the first iteration, which includes compilation.
    """
    return median(record.rollout_seconds + record.fit_seconds for record in history[1:])


def _choose_call_count(timer: timeit.Timer) -> int:
    timer.timeit(1)
    count = 1
    while timer.timeit(count) < _MIN_ROUND_SECONDS:
        count *= 4
    return count
