"""Run measurement jobs in subprocesses, for benchmarks, comparisons and the reproduction."""

import importlib.metadata
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import joblib

from ecoc_envs.utils.processes import create_process_pool

type Metrics = dict[str, Any]
"""Named numbers, the primary one first, and optionally the code's name under "code"."""
type Job = tuple[Callable[..., Metrics], tuple[Any, ...]]
"""A function and its arguments, to be called as `function(seed, *arguments)`."""
type Jobs = dict[str, Job]
"""Jobs by title."""
type RemoteCall = Callable[..., Any]


class Result(NamedTuple):
    """The metrics of one job. The field names are the keys of its JSON form."""

    title: str
    code: str | None
    figures: dict[str, list[float]]
    """The values of each metric, indexed by seed."""
    peak_gib: float | None
    machine: dict[str, Any]

    @classmethod
    def create_empty(cls, title: str) -> "Result":
        return cls(title, None, {}, None, describe_machine())

    @property
    def seed_count(self) -> int:
        return len(next(iter(self.figures.values()), ()))


def describe_machine() -> dict[str, Any]:
    """Return the core count, and the versions of Python and the main packages."""
    packages = "ecoc-envs", "jax", "gymnasium", "numpy"
    versions = {package: importlib.metadata.version(package) for package in packages}
    return {"cores": joblib.cpu_count(), "Python": platform.python_version()} | versions


@contextmanager
def open_subprocess() -> Iterator[RemoteCall]:
    """Start one process, and yield `call(function, *arguments)`, which runs in it."""
    executor = create_process_pool(1)
    try:
        yield lambda *call: executor.submit(*call).result()
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise
    executor.shutdown()  # killing the process would leak the tracked resources of its workers


def call_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return `function(*arguments)` from a new process, which shares no compiled programs."""
    with open_subprocess() as call:
        return call(function, *arguments)


def run_jobs(jobs: Jobs, seed_count: int, title_filter: str = "") -> Iterator[Result]:
    """Run the `jobs` whose titles contain `title_filter`, with a new process for each seed."""
    titles = [title for title in jobs if title_filter.lower() in title.lower()]
    if not titles:
        raise ValueError(
            f"no row's title contains {title_filter!r}; an example title is {next(iter(jobs))!r}"
        )
    return (
        list(run_remaining_seeds(Result.create_empty(title), jobs[title], seed_count))[-1]
        for title in titles
    )


def run_remaining_seeds(
    result: Result, job: Job, seed_count: int, shared_call: RemoteCall | None = None
) -> Iterator[Result]:
    """Run `job` for each seed below `seed_count` that `result` lacks, and yield each update.

    Each seed gets a new process, unless `shared_call` from `open_subprocess` is given.
    """
    function, arguments = job
    for seed in range(result.seed_count, seed_count):
        with open_subprocess() if shared_call is None else nullcontext(shared_call) as call:
            metrics, peak_gib = call(_call_with_peak_memory, function, seed, *arguments)
        code = metrics.pop("code", None)
        figures = {name: [*result.figures.get(name, ()), float(metrics[name])] for name in metrics}
        peak_gib = peak_gib and max(peak_gib, result.peak_gib or 0)
        result = result._replace(code=code, figures=figures, peak_gib=peak_gib)
        yield result


def _call_with_peak_memory(
    function: Callable[..., Metrics], *arguments: Any
) -> tuple[Metrics, float | None]:
    metrics = function(*arguments)
    if sys.platform == "win32":
        return metrics, None
    import resource

    max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return metrics, max_rss / (2**30 if sys.platform == "darwin" else 2**20)
