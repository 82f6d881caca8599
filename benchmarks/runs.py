"""The command line and the timed training that the benchmarks share."""

import time
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from ecoc_envs import algorithms
from ecoc_envs.studies.learners import get_constructor
from ecoc_envs.studies.runner import Jobs, Metrics, run_jobs
from ecoc_envs.studies.tables import print_results

type Snapshots = list[tuple[float, Any]]
"""Pairs of elapsed seconds and a policy."""


def train_learner(
    name: str,
    env: Any,
    seed: int,
    seconds: float,
    snapshots: Snapshots | None = None,
    **options: Any,
) -> tuple[algorithms.Policy, Metrics]:
    """Train a solver or an agent, and return its policy and its elapsed time.

    Args:
        name: The class name.
        env: An environment or a `Simulator`.
        seed: The learner's seed.
        seconds: The time budget, including construction but not imports.
        snapshots: A list to which each new best policy is appended, if given.
        options: Keyword arguments for the constructor.
    """
    constructor = get_constructor(name)
    start_time = time.perf_counter()
    learner = constructor(env, seed, **options)
    setup_seconds = time.perf_counter() - start_time

    def snapshot_policy(record: algorithms.Iteration) -> None:
        if snapshots is not None and record.validation == record.best:
            snapshots.append((setup_seconds + record.seconds, learner.policy))

    policy = learner.learn(seconds=seconds - setup_seconds, callback=snapshot_policy)
    return policy, {"seconds": time.perf_counter() - start_time, "code": learner.code.name}


def run_timed_updates(
    update: Callable[[], Any], start_time: float, seconds: float
) -> Iterator[float]:
    """Call `update` until `seconds` have elapsed, and yield the elapsed time after each call.

    The time counts from `start_time`, and excludes the caller's work between updates.
    """
    elapsed = time.perf_counter() - start_time
    while elapsed < seconds:
        start_time = time.perf_counter()
        update()
        elapsed += time.perf_counter() - start_time
        yield elapsed


def run_cli(jobs: Jobs) -> None:
    """Parse the command line, run the selected `jobs`, and print their results."""

    def main(
        only: Annotated[str, typer.Option(help="Run the rows whose titles contain this.")] = "",
        seeds: Annotated[int, typer.Option(min=1)] = 3,
        as_json: Annotated[bool, typer.Option("--json")] = False,
    ) -> None:
        print_results(run_jobs(jobs, seeds, only), as_json)

    typer.run(main)
