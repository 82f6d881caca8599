"""Time to reach the score of Stable-Baselines3's PPO after 120 s: `make benchmark-race`."""

import math
from collections.abc import Callable

from benchmarks import ppo
from benchmarks.mazes import make_test_maze, score_policy
from benchmarks.runs import Snapshots, run_cli, train_learner
from ecoc_envs.studies.runner import Metrics, call_in_subprocess

SB3_SECONDS, REJAX_SECONDS, SOLVER_SECONDS = 120, 60, 20
PPO_EVALUATION_INTERVAL_SECONDS = 4

type ScoreCurve = list[tuple[float, float]]
"""Pairs of elapsed seconds and a score."""


def measure_solver_curve(seed: int, length: int) -> ScoreCurve:
    """Score each new best policy of `SampledRCPI`."""
    env = make_test_maze(seed, length)
    snapshots: Snapshots = []
    train_learner("SampledRCPI", env, seed, SOLVER_SECONDS, snapshots)
    return [(elapsed, score_policy(policy, env)["score"]) for elapsed, policy in snapshots]


def measure_ppo_curve(
    train_ppo: Callable[..., ppo.TimedPolicies], seed: int, length: int, seconds: float
) -> ScoreCurve:
    """Score the policy of `train_ppo` at regular intervals."""
    env = make_test_maze(seed, length, factored=train_ppo is ppo.train_sb3)
    curve: ScoreCurve = []
    for elapsed, policy in train_ppo(seed, length, seconds):
        if elapsed >= min(PPO_EVALUATION_INTERVAL_SECONDS * (len(curve) + 1), seconds):
            curve.append((elapsed, score_policy(policy, env)["score"]))
    return curve


def find_target_time(curve: ScoreCurve, target: float) -> float:
    """Return the first time at which `curve` reaches `target`, or infinity."""
    return next((elapsed for elapsed, score in curve if score >= target), math.inf)


def measure_target_times(seed: int, length: int) -> Metrics:
    """Time each learner to PPO's best score; not its last, since a solver also keeps its best."""
    sb3_curve = call_in_subprocess(measure_ppo_curve, ppo.train_sb3, seed, length, SB3_SECONDS)
    solver_curve = call_in_subprocess(measure_solver_curve, seed, length)
    target = max(score for _, score in sb3_curve)
    metrics = {
        "SampledRCPI's seconds": find_target_time(solver_curve, target),
        "PPO's seconds to its best": find_target_time(sb3_curve, target),
        "PPO's best score": target,
        "PPO's last score": sb3_curve[-1][1],
    }
    if length == 6:
        curve = call_in_subprocess(measure_ppo_curve, ppo.train_rejax, seed, length, REJAX_SECONDS)
        metrics["rejax's seconds"] = find_target_time(curve, target)
        metrics["rejax's best score"] = max(score for _, score in curve)
    return metrics


if __name__ == "__main__":
    run_cli({f"Maze 3^{length}": (measure_target_times, (length,)) for length in (6, 12)})
