"""Compare solvers on one environment by their mean return against training time."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ecoc_envs import algorithms
from ecoc_envs.algorithms.training.budget import TimeBudgetError
from ecoc_envs.simulator import Simulator
from ecoc_envs.storage.atomic_write import create_output_directory
from ecoc_envs.studies import learners, plotting, runner, tables
from ecoc_envs.utils.env_copy import Env, deserialize_env, resolve_env, serialize_env
from ecoc_envs.utils.validation import validate_integer, validate_positive

POINT_COUNT = 20
_MAX_OVERRUN = 1.05
"""An iteration counts if it ends within this multiple of the time budget."""
_EVALUATION_SEED = 2**32
"""Above every training seed, and shared so that all runs are evaluated on the same episodes."""


@dataclass(frozen=True)
class Comparison:
    """The learning curves that `compare` returns."""

    name: str
    times: NDArray[np.float64]
    """Seconds since the solver's construction, including compilation, shape [20]."""
    returns: dict[str, NDArray[np.float64]]
    """Each solver's mean returns at `times`, shape [20, seed]; NaN before it has a policy."""
    results: list[runner.Result]

    def figure(self) -> Figure:
        """Plot each solver's mean over the seeds, with its 95% confidence interval."""
        count = self.results[0].seed_count
        caption = f"means of {count} seeds, with 95% intervals" if count > 1 else "one seed"
        figure = plotting.create_figure(7.5, 4.6, f"{self.name}: {caption}")
        axes = figure.subplots()
        for (solver, returns), result in zip(self.returns.items(), self.results, strict=True):
            plotting.draw_curve(axes, self.times, returns, f"{solver}, {result.code} code")
        plotting.fit_y_limits(axes)
        axes.set(xlabel="seconds, including compilation", ylabel="mean return", xlim=(0, None))
        axes.legend(frameon=False)
        return figure

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write `compare.png` and `compare.csv`, and return their paths.

        Args:
            folder: The output directory, which is created if it is missing.
        """
        directory = create_output_directory(folder)
        image_path, table_path = directory / "compare.png", directory / "compare.csv"
        results = [result._replace(title=f"{self.name}, {result.title}") for result in self.results]
        tables.write_results(table_path, results)
        plotting.save_figure(self.figure(), image_path)
        return [image_path, table_path]


def compare(
    env: str | Env | Simulator | Callable[[], Any],
    solvers: Sequence[str] = ("sampled", "ercpi", "brcpi"),
    *,
    seeds: int = 3,
    seconds: float = 20,
    episodes: int = 100,
    name: str | None = None,
    announce: Callable[[str], Any] | None = None,
) -> Comparison:
    """Train each solver with each seed, sequentially and each run in a new process.

    Args:
        env: An id, an environment, a `Simulator`, or a function that creates one.
        solvers: Names as for `ecoc train --solver`, such as "sampled" or "ercpi.paper".
        seeds: The number of runs per solver.
        seconds: The time budget of each run.
        episodes: The number of evaluation episodes per policy, played after the timed run.
        name: The title. None is the environment's id.
        announce: A callback that receives a progress line after each run.
    """
    names = [solvers] if isinstance(solvers, str) else solvers
    names = list(dict.fromkeys(map(learners.normalize_name, names)))
    if not names:
        raise ValueError(f"solvers must have at least one name, such as 'sampled', not {solvers!r}")
    validate_integer("seeds", seeds, 1)
    validate_integer("episodes", episodes, 1)
    times = np.linspace(0, validate_positive("seconds", seconds), POINT_COUNT + 1)[1:]
    make_env, env_name = _create_factory(env)
    with runner.open_subprocess() as call:  # reject an unsupported solver before any run
        for solver in names:
            call(_validate_solver, solver, make_env)

    results = []
    for solver in names:
        job = measure_curve, (solver, make_env, times, episodes)
        for result in runner.run_remaining_seeds(runner.Result.create_empty(solver), job, seeds):
            if announce is not None:
                mean = list(result.figures.values())[-1][-1]
                text = f"no policy within {seconds:g} s" if math.isnan(mean) else f"{mean:,.2f}"
                announce(f"{solver}, seed {result.seed_count - 1}: {text}")
        results.append(result)
    returns = {result.title: np.array(list(result.figures.values())) for result in results}
    return Comparison(env_name if name is None else name, times, returns, results)


def measure_curve(
    seed: int, solver: str, make_env: Callable[[], Any], times: NDArray[np.float64], episodes: int
) -> runner.Metrics:
    """Train `solver` once, and evaluate its best policy at each of `times` [point], in seconds."""
    constructor = learners.get_constructor(solver)  # imports are not timed
    policies: list[Any] = [None] * len(times)
    start_time = time.perf_counter()
    learner = constructor(make_env, seed)
    setup_seconds, next_snapshot = time.perf_counter() - start_time, 0.0

    def snapshot_policy(record: algorithms.Iteration) -> None:
        nonlocal next_snapshot
        elapsed = setup_seconds + record.seconds
        if elapsed >= next_snapshot or record.progress == 1:
            next_snapshot = elapsed + times[0] / 10
            if elapsed < _MAX_OVERRUN * times[-1]:
                index = min(int(np.searchsorted(times, elapsed)), len(times) - 1)
                policies[index:] = [learner.policy] * (len(times) - index)

    with suppress(TimeBudgetError):  # this curve stays NaN, and the other solvers still run
        learner.learn(seconds=max(times[-1] - setup_seconds, times[0]), callback=snapshot_policy)
    env, means = make_env(), {None: math.nan}
    for policy in dict.fromkeys(filter(None, policies)):
        means[policy] = algorithms.evaluate(policy, env, episodes, _EVALUATION_SEED).mean
    curve = {f"return at {t:.4g} s": means[p] for t, p in zip(times, policies, strict=True)}
    return curve | {"code": learner.code.name}


def _create_factory(source: Any) -> tuple[Callable[[], Any], str]:
    """Return a function that recreates `source` in another process, and the environment's name."""
    env, factory = resolve_env(partial(gym.make, source) if isinstance(source, str) else source)
    name = getattr(getattr(env, "spec", None), "id", type(getattr(env, "unwrapped", env)).__name__)
    if isinstance(env, Simulator):
        return lambda: env, name
    data = serialize_env(env, factory=factory)
    return lambda: deserialize_env(data)[0], name


def _validate_solver(solver: str, make_env: Callable[[], Any]) -> None:
    learners.get_constructor(solver)(make_env)
