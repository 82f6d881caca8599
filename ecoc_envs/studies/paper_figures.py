"""Build the reproduction's plots and its timing table from the results of its runs."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ecoc_envs.codes import random_code
from ecoc_envs.studies import experiments, plotting
from ecoc_envs.studies.experiments import AGENTS, CAR, MAZE, RANDOM, SOLVERS, Protocol, Run
from ecoc_envs.studies.runner import Result

type Results = Mapping[Run, Result]

_METHOD_LABELS = {".paper": "As published", "": "Our defaults"}
_COLORS = {"RCPI": "#63b3ed", "ERCPI": "#2b6cb0", "BRCPI": "#5f8a4a", RANDOM: "#aaaaaa"}
_TIME_METRICS = "simulation s", "learning s", "total s"
_PUBLISHED_SECONDS = {
    "RCPI": (4312, 380, 4692),
    "ERCPI": (3188, 190, 3378),
    "BRCPI": (184, 190, 374),
}
"""The paper's Table 3, measured on a Xeon X5690 with a Tesla M2090."""


def draw_figures(protocol: Protocol, results: Results) -> dict[str, Figure]:
    """Draw every figure from the `results` of `protocol`, keyed by file stem."""
    return {
        "figure-2": _draw_action_sweep(protocol, results, CAR, "Figure 2"),
        "figure-3": _draw_action_sweep(protocol, results, MAZE, "Figure 3"),
        "figure-4": _draw_rollout_sweep(protocol, results),
        "elimination": _draw_elimination_curves(protocol, results),
    }


def build_timing_table(results: Results) -> list[list[Any]]:
    """Build Table 3 from `results`: seconds per iteration on Mountain Car, and speedups over RCPI.

    The default method has only a total time, so its other cells are NaN.
    """

    def get_seconds(learner: str) -> tuple[float, float, float]:
        figures = results[Run(CAR, learner, experiments.TIMED_ACTION_COUNT)].figures
        simulation, learning, total = (np.median(figures.get(m, math.nan)) for m in _TIME_METRICS)
        return simulation, learning, simulation + learning if math.isnan(total) else total

    sources: dict[str, Any] = {"The paper": _PUBLISHED_SECONDS}
    for suffix, label in _METHOD_LABELS.items():
        sources[label] = {solver: get_seconds(solver + suffix) for solver in SOLVERS}
    rows: list[list[Any]] = [["source", "solver", *_TIME_METRICS, "gain", "simulation gain"]]
    for source, timings in sources.items():
        for solver, seconds in timings.items():
            simulation_gain, _, total_gain = np.divide(timings["RCPI"], seconds)
            values = *seconds, total_gain, simulation_gain
            rows.append([source, solver, *(float(f"{value:.4g}") for value in values)])
    return rows


def _format_title(title: str, protocol: Protocol) -> str:
    if protocol.seed_count == 1:
        return f"{title} (one short run)"
    return f"{title} (means of {protocol.seed_count} runs, and each run)"


def _create_panels(title: str, protocol: Protocol) -> tuple[Figure, Iterator[tuple[Any, str]]]:
    """Return a figure, and the axes and the solver name suffix of each method."""
    figure = plotting.create_figure(10, 4.4, _format_title(title, protocol))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, label in zip(panels, _METHOD_LABELS.values(), strict=True):
        axes.set(title=label, ylabel="mean return from uniform starts")
        axes.set_axisbelow(True)
        axes.grid(axis="y", alpha=0.25)
    return figure, zip(panels, _METHOD_LABELS, strict=True)


def _draw_bars(axes: Any, positions: Any, results: list[Result], name: str, width: float) -> None:
    returns = np.array([result.figures["return"] for result in results])
    label = "random policy" if name == RANDOM else f"{name}, {results[0].code} code"
    axes.bar(positions, returns.mean(axis=1), width, color=_COLORS[name], label=label)
    for x, samples in zip(positions, returns, strict=True):
        text = f"{samples.mean():,.{1 if samples.mean() > -100 else 0}f}".replace("-", "−")
        style = {"rotation": 90, "ha": "center", "va": "top", "fontsize": 8}
        axes.annotate(text, (x, samples.min()), (0, -4), textcoords="offset points", **style)
    axes.margins(y=0.25)
    axes.plot(positions, returns, "k.", markersize=3)


def _draw_action_sweep(protocol: Protocol, results: Results, task: str, title: str) -> Figure:
    figure, panels = _create_panels(f"{title}: {task}", protocol)
    counts = protocol.action_counts[task]
    for axes, suffix in panels:
        for index, name in enumerate((*SOLVERS, RANDOM)):
            runs = [Run(task, name if name == RANDOM else name + suffix, n) for n in counts]
            positions = np.arange(len(counts)) + (index - 1.5) / 5
            _draw_bars(axes, positions, [results[run] for run in runs], name, 0.19)
        if task == MAZE:  # a policy that cycles has hundreds of times the cost of a good one
            axes.set_yscale("symlog", linthresh=10, linscale=0.2)
            axes.set_yticks([0, *-(10 ** np.arange(1, 5))])
        labels = [f"{n} actions" + f"\n{random_code(n).bits} bits" * bool(suffix) for n in counts]
        axes.set_xticks(range(len(counts)), labels)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False)
    return figure


def _draw_rollout_sweep(protocol: Protocol, results: Results) -> Figure:
    count = protocol.sweep_action_count
    figure, panels = _create_panels(f"Figure 4: BRCPI on the Maze with {count} actions", protocol)
    random_return = np.mean(results[Run(MAZE, RANDOM, count)].figures["return"])
    for axes, suffix in panels:
        runs = experiments.list_sweep_runs(protocol, "BRCPI" + suffix)
        _draw_bars(axes, range(len(runs)), [results[run] for run in runs], "BRCPI", 0.6)
        axes.axhline(random_return, color="grey", linestyle="--", label="random policy")
        axes.set_xticks(range(len(runs)), [f"K = {k}" for k in experiments.ROLLOUT_COUNTS])
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=2, frameon=False)
    return figure


def _draw_elimination_curves(protocol: Protocol, results: Results) -> Figure:
    figure = plotting.create_figure(10, 4.2, _format_title("Action elimination", protocol))
    for axes, (task, agents) in zip(figure.subplots(1, 2), AGENTS.items(), strict=True):
        for agent in agents:
            returns = np.array(list(results[Run(task, agent)].figures.values()))
            steps = experiments.get_curve_steps(protocol, task) / 1000
            (line,) = axes.plot(steps, returns.mean(axis=1), linewidth=2.2, label=agent)
            axes.plot(steps, returns, color=line.get_color(), linewidth=0.7, alpha=0.45)
        axes.grid(alpha=0.25)
        y_label = f"mean return of {experiments.WINDOW_SIZES[task]} training episodes"
        axes.set(title=task, xlabel="thousands of steps", ylabel=y_label)
        axes.legend(frameon=False)
    return figure
