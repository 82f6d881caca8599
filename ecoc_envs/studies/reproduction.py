"""Run the papers' experiments with a journal of finished runs, and write the figures."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ecoc_envs.storage.atomic_write import create_output_directory, write_atomically
from ecoc_envs.studies import experiments, paper_figures, plotting, runner, tables


def reproduce(
    folder: str | os.PathLike[str] | None = None,
    *,
    quick: bool = False,
    announce: Callable[[str], Any] | None = None,
) -> list[Path]:
    """Rebuild the 2012 paper's Figures 2 to 4 and Table 3, and draw the elimination curves.

    Args:
        folder: The output directory. None is `reproduction`, or `reproduction-quick` with `quick`.
            Runs that its journal records as finished are skipped.
        quick: Whether to use one seed, fewer sizes and smaller budgets.
        announce: A callback that receives a progress line after each run.

    Returns:
        The paths of the plots and the tables.
    """
    protocol, suffix = (experiments.QUICK, "-quick") if quick else (experiments.FULL, "")
    directory = create_output_directory(f"reproduction{suffix}" if folder is None else folder)
    journal_path = directory / f"runs{suffix}.jsonl"
    if (directory / ("runs.jsonl" if quick else "runs-quick.jsonl")).exists():
        raise FileExistsError(
            f"{directory} holds the results of the {'full' if quick else 'quick'} reproduction, "
            "whose figures would be overwritten; choose another output directory"
        )
    journal = _read_journal(journal_path)
    groups = experiments.list_run_groups(protocol)
    runs = list(dict.fromkeys(run for group in groups for run in group))
    for run in runs:
        journal.setdefault(run.title, runner.Result.create_empty(run.title))
    for group in groups:
        with runner.open_subprocess() as call:
            for run in group:
                previous, job = journal[run.title], run.create_job(protocol)
                for result in runner.run_remaining_seeds(previous, job, protocol.seed_count, call):
                    journal[run.title] = result
                    _write_journal(journal_path, journal)
                    if announce is not None:
                        count = sum(journal[other.title].seed_count for other in runs)
                        total = len(runs) * protocol.seed_count
                        announce(f"{count} of {total}: {run.title}, seed {result.seed_count - 1}")

    results, paths = {run: journal[run.title] for run in runs}, []
    for name, figure in paper_figures.draw_figures(protocol, results).items():
        paths.append(directory / f"{name}.png")
        plotting.save_figure(figure, paths[-1])
    timing_path, runs_path = directory / "table-3.csv", directory / "runs.csv"
    tables.write_csv(timing_path, paper_figures.build_timing_table(results))
    tables.write_results(runs_path, results.values())
    return [*paths, timing_path, runs_path]


def _read_journal(path: Path) -> dict[str, runner.Result]:
    lines = path.read_text("utf-8-sig").splitlines() if path.exists() else []
    try:
        results = [tables.deserialize_result(line) for line in lines if line.strip()]
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is corrupt ({error}); repair or remove it") from None
    return {result.title: result for result in results}


def _write_journal(path: Path, journal: dict[str, runner.Result]) -> None:
    results = [result for result in journal.values() if result.seed_count]
    write_atomically(path, "".join(f"{tables.serialize_result(r)}\n" for r in results).encode())
