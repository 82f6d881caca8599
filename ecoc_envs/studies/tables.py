"""Format the runner's results as a Markdown table, as JSON lines and as CSV."""

import csv
import io
import json
import math
import os
import re
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

from ecoc_envs.storage.atomic_write import write_atomically
from ecoc_envs.studies.runner import Result, describe_machine

_FORMULA_PREFIX = re.compile(r"[\s\x00-\x1f\ufeff\u200b]*[=+@-]| *[\t\r]")


def print_results(results: Iterable[Result], as_json: bool = False) -> list[Result]:
    """Print each of `results` as it arrives, as a table row or a JSON line, and return them."""
    if not as_json:
        print(*(f"{name} {value}" for name, value in describe_machine().items()), sep=", ")
        print("\n| Measure | Median | Each seed | Other metrics (medians) | Peak GiB |")
        print("|---" * 5 + "|")
    printed = []
    for result in results:
        print(serialize_result(result) if as_json else _format_row(result), flush=True)
        printed.append(result)
    return printed


def serialize_result(result: Result) -> str:
    """Return `result` as one line of JSON, with null for a non-finite value."""
    figures = {
        name: [value if math.isfinite(value) else None for value in values]
        for name, values in result.figures.items()
    }
    return json.dumps(result._asdict() | {"figures": figures})


def deserialize_result(line: str) -> Result:
    """Parse a `line` from `serialize_result`, with NaN for null."""
    result = Result(**json.loads(line))
    figures = {
        name: [math.nan if value is None else float(value) for value in values]
        for name, values in result.figures.items()
    }
    return result._replace(figures=figures)


def write_results(path: str | os.PathLike[str], results: Iterable[Result]) -> None:
    """Write `results` to the CSV file `path`, with a row for each run, seed and metric."""
    machine_keys = list(describe_machine())
    rows = [
        [result.title, result.code, seed, metric, value, *map(result.machine.get, machine_keys)]
        for result in results
        for metric, values in result.figures.items()
        for seed, value in enumerate(values)
    ]
    write_csv(path, [["run", "code", "seed", "measure", "value", *machine_keys], *rows])


def write_csv(path: str | os.PathLike[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write `rows` to `path`, with NaN as an empty cell and spreadsheet formulas escaped."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_escape_cell, row) for row in rows)
    write_atomically(path, text.getvalue().encode("utf-8-sig"))  # Excel needs the byte order mark


def _escape_cell(value: Any) -> Any:
    if isinstance(value, str) and _FORMULA_PREFIX.match(value):
        return f"'{value}"
    return "" if isinstance(value, float) and math.isnan(value) else value


def _format_row(result: Result) -> str:
    figures = result.figures
    primary, *others = [f"{name} {_format_number(median(figures[name]))}" for name in figures]
    others += [f"{result.code} code"] if result.code else []
    per_seed = ", ".join(map(_format_number, next(iter(figures.values()))))
    peak_gib = "" if result.peak_gib is None else f"{result.peak_gib:.2f}"
    return f"| {' | '.join([result.title, primary, per_seed, ', '.join(others), peak_gib])} |"


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < math.inf else f"{value:.4g}"
