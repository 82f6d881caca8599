"""Plot the README's figure of score against the number of actions: `make benchmark-scaling`."""

from collections import deque
from pathlib import Path

import typer
from matplotlib.figure import Figure

from benchmarks import mazes, ppo
from ecoc_envs import algorithms
from ecoc_envs.studies.runner import Jobs, Metrics, run_jobs
from ecoc_envs.studies.tables import print_results

LENGTHS = 3, 6, 9, 12, 20
STYLES = {
    "SampledRCPI": ("#de422c", "o"),
    "ERCPI": ("#2b6cb0", "s"),
    "RCPI": ("#63b3ed", "D"),
    "BRCPI": ("#5f8a4a", "^"),
    "PPO": ("#555555", "x"),
}


def measure_score(seed: int, name: str, length: int, seconds: float) -> Metrics:
    """Score the learner `name` after `seconds` on the Maze with 3^`length` actions."""
    if name != "PPO":
        return mazes.train_and_score(seed, name, seconds, length)
    ((_, model),) = deque(ppo.train_sb3(seed, length, seconds), maxlen=1)
    return mazes.score_policy(model, mazes.make_test_maze(seed, length, factored=True))


def plot_scores(scores: dict[str, list[float]], seconds: float, path: Path) -> None:
    """Plot each learner's `scores`, which follow `LENGTHS`, and write the figure to `path`."""
    figure = Figure(figsize=(7.2, 3.9), dpi=110, layout="constrained")
    axes = figure.subplots()
    for index, (name, values) in enumerate(scores.items()):
        color, marker = STYLES[name]
        label = "PPO (Stable-Baselines3)" if name == "PPO" else name
        x, y = [3**length for length in LENGTHS[: len(values)]], [max(score, 0) for score in values]
        # RCPI's line lies under ERCPI's, so it is drawn wider.
        sizes = {"linewidth": 5, "markersize": 10} if name == "RCPI" else {}
        axes.plot(x, y, color=color, marker=marker, label=label, zorder=9 - index, **sizes)
    axes.set(xscale="log", xlabel="actions", ylabel="score (1 is optimal; below 0 drawn at 0)")
    axes.set_xticks([3**length for length in LENGTHS], [f"{3**length:,}" for length in LENGTHS])
    axes.set_title(f"An unseen Maze after {seconds:g} s on two cores")
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=len(scores), frameon=False, fontsize=9)
    figure.savefig(path)


def main(seconds: float = 20.0, picture: Path = Path("docs/pictures/scaling.png")) -> None:
    jobs: Jobs = {}
    for name in STYLES:
        max_actions = getattr(getattr(algorithms, name, None), "max_actions", None)
        lengths = [length for length in LENGTHS if max_actions is None or 3**length <= max_actions]
        jobs |= {f"{name}, 3^{n}": (measure_score, (name, n, seconds)) for n in lengths}
    scores: dict[str, list[float]] = {name: [] for name in STYLES}
    for result in print_results(run_jobs(jobs, 1)):
        scores[result.title.split(",")[0]] += result.figures["score"]
    plot_scores(scores, seconds, picture)


if __name__ == "__main__":
    typer.run(main)
