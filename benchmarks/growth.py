"""Time an iteration against the number of actions: `python -m benchmarks.growth`.

It writes docs/pictures/growth.png.
"""

from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from ecoc_envs import algorithms
from ecoc_envs.codes import random_code
from ecoc_envs.studies.runner import Jobs, Metrics, run_jobs
from ecoc_envs.studies.tables import print_results
from ecoc_envs.studies.timing import compute_iteration_seconds

STATE_COUNT = 256
SMALL_COUNTS, LARGE_COUNTS = (10, 100, 1000, 20_000), (10, 1000, 100_000, 500_000)
FACTORED_COUNTS = 3**2, 3**10, 3**39
ACTION_COUNTS = {
    "RCPI": {"one-vs-all": SMALL_COUNTS},
    "ERCPI": {"random": SMALL_COUNTS},
    "BRCPI": {"random": LARGE_COUNTS, "product": FACTORED_COUNTS},
    "SampledRCPI": {"random": LARGE_COUNTS, "product": FACTORED_COUNTS},
}
PAPER_COMPLEXITIES = {
    "RCPI": ("A²", lambda a: a**2),
    "ERCPI": ("A log A", lambda a: a * np.log(a)),
    "BRCPI": ("log A", np.log),
}


def time_iteration(seed: int, name: str, code_name: str, action_count: int) -> Metrics:
    """Time an iteration of the solver `name`: on the Maze for a product code, else on the car."""
    if code_name == "product":
        length = round(np.log(float(action_count)) / np.log(3))
        env = gym.make("EcocMaze-v0", sequence_length=length)
    else:
        env = gym.make("EcocMountainCar-v0", num_actions=action_count, max_episode_steps=10)
    code = random_code(action_count) if code_name == "random" else None
    solver = getattr(algorithms, name)(env, seed, code=code, states=STATE_COUNT, rollouts=1)
    solver.learn(iterations=4)
    return {"ms": 1e3 * compute_iteration_seconds(solver.history)}


def main() -> None:
    points = [
        (name, code, count)
        for name, series in ACTION_COUNTS.items()
        for code, counts in series.items()
        for count in counts
    ]
    jobs: Jobs = {"{}, {} code, {:,} actions".format(*p): (time_iteration, p) for p in points}
    results = print_results(run_jobs(jobs, 1))
    times = {point: result.figures["ms"][0] for point, result in zip(points, results, strict=True)}

    figure = Figure(figsize=(10, 7), dpi=100, layout="constrained")
    for axes, (name, series) in zip(figure.subplots(2, 2).flat, ACTION_COUNTS.items(), strict=True):
        for code, counts in series.items():
            milliseconds = [times[name, code, count] for count in counts]
            axes.loglog(np.array(counts, float), milliseconds, "o-", label=f"{code} code")
        if name in PAPER_COMPLEXITIES:
            label, complexity = PAPER_COMPLEXITIES[name]
            x = np.geomspace(float(counts[0]), float(counts[-1]))
            predicted = milliseconds[0] * complexity(x) / complexity(x[0])
            axes.loglog(x, predicted, "--", color="grey", label=f"the paper's {label}")
        axes.set(
            title=name, xlabel="actions, A", ylabel=f"ms per iteration of {STATE_COUNT} states"
        )
        axes.legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "pictures" / "growth.png")


if __name__ == "__main__":
    main()
