"""`ecoc list`, `compare`, `reproduce` and `bench`."""

import sys
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from ecoc_envs import studies
from ecoc_envs.cli import env_arguments
from ecoc_envs.cli.options import (
    SOLVER_NAMES,
    Device,
    EnvId,
    EnvName,
    EnvOptions,
    Episodes,
    OutputDirectory,
    SeedCount,
    TitleFilter,
)
from ecoc_envs.storage.atomic_write import create_output_directory
from ecoc_envs.studies.env_registry import describe_env, environments


def list_environments(
    env_id: Annotated[str | None, typer.Argument(metavar="ENV", help="Any registered id.")] = None,
) -> None:
    """List the environments, and their options with the defaults."""
    descriptions = environments() if env_id is None else {env_id: describe_env(env_id)}
    for name, (summary, options) in descriptions.items():
        pairs = [f"{key}={value!r}".replace(", ", ",") for key, value in options.items()]
        print(name)
        for text in summary, "  ".join(pairs):
            print(textwrap.indent(textwrap.fill(text, 96, break_long_words=False), "    "))


def compare_solvers(
    env_id: EnvId = None,
    env_name: EnvName = None,
    solver: Annotated[
        list[str] | None,
        typer.Option(
            help=f"{SOLVER_NAMES}, or a .paper form such as ercpi.paper. Repeat it, or use commas.",
            show_default="sampled,ercpi,brcpi",
        ),
    ] = None,
    env_options: EnvOptions = None,
    seed_count: SeedCount = 3,
    seconds: Annotated[float, typer.Option(help="The time budget of each run.")] = 20,
    episodes: Episodes = 100,
    output_directory: OutputDirectory = Path(),
) -> None:
    """Run several solvers and seeds on one environment, and plot return against time."""
    from ecoc_envs.studies import plotting

    env_name = env_arguments.select_env_name(env_id, env_name)
    options = env_arguments.parse_options(env_options or ())
    solver_names = [name for value in solver or () for name in value.split(",") if name.strip()]
    output_directory = create_output_directory(output_directory)
    comparison = studies.compare(
        env_arguments.create_env_factory(env_name, options),
        *([solver_names] if solver else []),
        seeds=seed_count,
        seconds=seconds,
        episodes=episodes,
        name=" ".join([env_name, *(f"{key}={value}" for key, value in options.items())]),
        announce=_print_progress,
    )
    for name, returns in comparison.returns.items():
        mean, half_width = plotting.compute_interval(returns[-1])
        print(f"{name:<14}{mean:12,.2f}" + (f" ± {half_width:,.2f}" if seed_count > 1 else ""))
    print("Wrote", *comparison.save(output_directory))


def reproduce_figures(
    quick: Annotated[bool, typer.Option("--quick", help="One seed and fewer sizes.")] = False,
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", help="The output directory.", show_default="reproduction[-quick]"),
    ] = None,
) -> None:
    """Rebuild the papers' figures. After a restart, finished runs are skipped."""
    print("Wrote", *studies.reproduce(output_directory, quick=quick, announce=_print_progress))


def run_benchmarks(
    title_filter: TitleFilter = "",
    seed_count: SeedCount = 1,
    device: Device = None,
    story: Annotated[Path | None, typer.Option(help="A story file to time as well.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per row.")] = False,
) -> None:
    """Time every environment, wrapper, solver and agent on this machine."""
    from ecoc_envs.studies import bench, runner, tables

    results = runner.run_jobs(bench.create_jobs(device, story), seed_count, title_filter)
    # JAX in this process would reserve the GPU memory that the jobs need.
    _print_progress(f"Timing on {runner.call_in_subprocess(bench.get_device_name, device)}")
    tables.print_results(results, as_json)


def _print_progress(line: str) -> None:
    print(line, file=sys.stderr)
