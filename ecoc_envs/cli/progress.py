"""Report training progress on standard error: a bar on a terminal, log lines elsewhere."""

import sys
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from ecoc_envs.algorithms import Iteration, Policy
from ecoc_envs.algorithms.training.trainer import Trainer

LOG_INTERVAL_SECONDS = 5


def learn_with_progress(learner: Trainer, **options: Any) -> Policy:
    """Return `learner.learn(**options)`, and report its progress."""
    code = str(learner.code)[1:-1]
    print(
        f"Training {learner.name} on {learner.device}: {learner.backend}; {code}", file=sys.stderr
    )
    console, status_column = Console(stderr=True), TextColumn("{task.description}")
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), status_column
    bar = Progress(*columns, console=console, refresh_per_second=4, disable=not console.is_terminal)
    has_limit = any(options.get(name) for name in ("seconds", "iterations", "steps"))
    task = bar.add_task("compiling", total=1 if has_limit else None)
    next_log_seconds = 0.0

    def report_iteration(record: Iteration) -> None:
        nonlocal next_log_seconds
        status = f"iteration {record.iteration:,}, best return {record.best:,.1f}"
        bar.update(task, completed=record.progress, description=status)
        if bar.disable and record.seconds >= next_log_seconds:
            print(f"{record.seconds:5.0f} s  {status}", file=sys.stderr)
            next_log_seconds = record.seconds + LOG_INTERVAL_SECONDS

    with bar:
        return learner.learn(**options, callback=report_iteration)
