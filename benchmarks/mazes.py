"""Held-out mazes, and the score of a policy on them."""

from typing import Any

import gymnasium as gym

from benchmarks.runs import train_learner
from ecoc_envs import algorithms
from ecoc_envs.studies import baselines
from ecoc_envs.studies.experiments import FIRST_TEST_SEED
from ecoc_envs.studies.runner import Metrics
from ecoc_envs.utils.env_copy import Env


def make_test_maze(seed: int, length: int, shuffled: bool = False, **options: Any) -> Env:
    """Create the held-out Maze of `seed`, with `length` moves per action."""
    return gym.make(
        "EcocMaze-v0",
        sequence_length=length,
        maze_seed=FIRST_TEST_SEED + seed,
        shuffle_seed=seed if shuffled else None,
        **options,
    )


def score_policy(policy: Any, env: Env) -> Metrics:
    """Evaluate `policy` from every left start of the Maze `env`."""
    result = algorithms.evaluate(policy, env, starts=baselines.get_left_starts(env))
    return {
        "score": baselines.compute_score(env, result.mean),
        "return": result.mean,
        "fraction terminated": result.terminated / len(result.returns),
    }


def train_and_score(
    seed: int,
    name: str,
    seconds: float,
    length: int = 6,
    shuffled: bool = False,
    options: dict[str, Any] | None = None,
) -> Metrics:
    """Train the learner `name`, with `options`, on a held-out Maze, and score its policy."""
    env = make_test_maze(seed, length, shuffled)
    policy, metrics = train_learner(name, env, seed, seconds, **options or {})
    return score_policy(policy, env) | metrics
