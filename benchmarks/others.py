"""Run default ERCPI on third-party environments: `python -m benchmarks.others --seeds 1`.

It needs the packages of `make test-peers`, plus minigrid and gymnasium[box2d,mujoco].
"""

import importlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from benchmarks.runs import run_cli
from ecoc_envs import algorithms
from ecoc_envs.studies.runner import Metrics


def make_minigrid(env_id: str) -> gym.Env[Any, Any]:
    # Gymnasium cannot flatten the "mission" space.
    env = gym.make(f"minigrid:{env_id}")
    return gym.wrappers.FilterObservation(env, ["image", "direction"])


def make_gymnax(env_id: str) -> Any:
    return algorithms.from_gymnax(*importlib.import_module("gymnax").make(env_id))


def make_jumanji(env_id: str) -> Any:
    return algorithms.from_jumanji(importlib.import_module("jumanji").make(env_id))


def make_reacher(env_id: str) -> gym.Env[Any, Any]:
    return gym.wrappers.DiscretizeAction(gym.make(env_id), 5, multidiscrete=True)


ENV_FACTORIES: dict[str, Callable[[str], Any]] = {
    "MountainCar-v0": gym.make,
    "Blackjack-v1": gym.make,
    "LunarLander-v3": gym.make,
    "Reacher-v5": make_reacher,
    "MiniGrid-DoorKey-5x5-v0": make_minigrid,
    "Acrobot-v1": make_gymnax,
    "Knapsack-v1": make_jumanji,
}


def measure_return(seed: int, env_id: str) -> Metrics:
    """Train ERCPI on `env_id` for 20 s, and evaluate it."""
    env = ENV_FACTORIES[env_id](env_id)
    solver = algorithms.ERCPI(env, seed)
    policy = solver.learn(seconds=20)
    result = algorithms.evaluate(policy, env, 10_000 if env_id == "Blackjack-v1" else 50)
    return {"return": result.mean, "stderr": result.stderr, "first policy": solver.history[0].best}


if __name__ == "__main__":
    run_cli({env_id: (measure_return, (env_id,)) for env_id in ENV_FACTORIES})
