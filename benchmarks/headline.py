"""Measure RCPI, ERCPI and BRCPI: `python -m benchmarks.headline`, about 20 minutes.

Each run has a new process, so its time includes compilation and its peak memory is its own.
"""

import time

import gymnasium as gym
import numpy as np

from benchmarks import cars
from benchmarks.baselines import to_batch_policy
from benchmarks.mazes import train_and_score
from benchmarks.runs import run_cli, train_learner
from ecoc_envs import algorithms
from ecoc_envs.studies.runner import Jobs, Metrics


def measure_car(seed: int, name: str, seconds: float) -> Metrics:
    """Train the solver `name` on Mountain Car, and evaluate it from the fixed start states."""
    policy, metrics = train_learner(name, gym.make("EcocMountainCar-v0"), seed, seconds)
    return {"return": cars.estimate_mean_return(to_batch_policy(policy))} | metrics


def time_mlp_rollouts(seed: int) -> Metrics:
    """Time rollouts that run the default network and decode its output at every step."""
    import jax  # not at module level, so that value iteration's peak memory excludes it

    env = gym.make("EcocMountainCar-v0")
    policy = algorithms.ERCPI(env, seed).learn(iterations=200)
    sim = algorithms.simulator(env)
    states = jax.vmap(sim.sample_state)(jax.random.split(jax.random.key(seed), 1000))
    for _ in range(2):  # the first call compiles
        start_time = time.perf_counter()
        returns = algorithms.rollout_returns(sim, states, np.arange(100), policy)
        elapsed = time.perf_counter() - start_time
    step_count = -returns.sum(dtype=float)  # every reward is −1
    return {"M steps/s": step_count / 1e6 / elapsed, "code": policy.code.name}


def measure_value_iteration(seed: int) -> Metrics:
    """Evaluate value iteration's policy, which does not depend on `seed`."""
    return {"return": cars.estimate_optimal_return()}


JOBS: Jobs = {
    "Maze 729, ERCPI, 60 s": (train_and_score, ("ERCPI", 60)),
    "Maze 729, RCPI, 60 s": (train_and_score, ("RCPI", 60)),
    "Maze 729 shuffled, ERCPI, 60 s": (train_and_score, ("ERCPI", 60, 6, True)),
    "Maze 729, BRCPI, 60 s": (train_and_score, ("BRCPI", 60)),
    "Mountain Car 100, RCPI, 30 s": (measure_car, ("RCPI", 30)),
    "Mountain Car 100, ERCPI, 30 s": (measure_car, ("ERCPI", 30)),
    "Mountain Car 100, BRCPI, 30 s": (measure_car, ("BRCPI", 30)),
    "Mountain Car 100, rollouts of an MLP with no table": (time_mlp_rollouts, ()),
    "Mountain Car 100, value iteration": (measure_value_iteration, ()),
}

if __name__ == "__main__":
    run_cli(JOBS)
