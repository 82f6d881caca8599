"""Compare default ERCPI with Stable-Baselines3's PPO on Gymnasium: `make benchmark-foreign`.

The time to a target is the training time, excluding evaluation, of the first policy whose mean
return over the same 100 episodes reaches it.
"""

import math
import time
from functools import partial
from typing import Annotated, Any

import gymnasium as gym
import typer

from benchmarks.runs import Snapshots, run_timed_updates, train_learner
from ecoc_envs import algorithms
from ecoc_envs.studies.runner import Jobs, Metrics, run_jobs
from ecoc_envs.studies.tables import print_results
from ecoc_envs.utils.env_copy import Env

TARGET_RETURNS = {"CartPole-v1": 475, "Pendulum-v1": -300, "Taxi-v4": 0}
PPO_SECONDS = 45


def make_env(env_id: str) -> Env:
    """Create `env_id` with a discrete action space."""
    env = gym.make(env_id)
    return gym.wrappers.DiscretizeAction(env, 101) if env_id == "Pendulum-v1" else env


def reaches_target(policy: Any, env_id: str) -> bool:
    """Return whether `policy` reaches the target. Ten episodes suffice to reject a poor one."""
    env, target = make_env(env_id), TARGET_RETURNS[env_id]
    is_close = algorithms.evaluate(policy, env, 10).mean >= target - 0.3 * abs(target) - 25
    return is_close and algorithms.evaluate(policy, env).mean >= target


def measure_ercpi(seed: int, env_id: str, seconds: float) -> Metrics:
    """Measure ERCPI's time to the target, and its return after `seconds`."""
    snapshots: Snapshots = []
    policy, _ = train_learner("ERCPI", make_env(env_id), seed, seconds, snapshots)
    times = (elapsed for elapsed, snapshot in snapshots if reaches_target(snapshot, env_id))
    mean = algorithms.evaluate(policy, make_env(env_id), 500 if env_id == "Taxi-v4" else 100).mean
    return {"seconds to the target": next(times, math.inf), "return": mean}


def measure_ppo(seed: int, env_id: str) -> Metrics:
    """Measure the time to the target of default PPO, or MaskablePPO on Taxi, and stop there."""
    import torch
    from sb3_contrib import MaskablePPO
    from sb3_contrib.common.wrappers import ActionMasker
    from stable_baselines3 import PPO

    torch.set_num_threads(1)  # faster than two threads for networks this small
    env, model_class = make_env(env_id), PPO
    if env_id == "Taxi-v4":
        env = ActionMasker(env, lambda taxi: taxi.unwrapped.action_mask(taxi.unwrapped.s))
        model_class = MaskablePPO
    start_time = time.perf_counter()
    model = model_class("MlpPolicy", env, seed=seed, device="cpu")
    update_model = partial(model.learn, model.n_steps, reset_num_timesteps=False)
    times = run_timed_updates(update_model, start_time, PPO_SECONDS)
    target_time = next((elapsed for elapsed in times if reaches_target(model, env_id)), math.inf)
    mean = algorithms.evaluate(model, make_env(env_id)).mean
    return {"seconds to the target": target_time, "return": mean}


def main(seeds: Annotated[int, typer.Option(min=1)] = 3, seconds: float = 120.0) -> None:
    jobs: Jobs = {"CartPole-v1, ERCPI, 20 s": (measure_ercpi, ("CartPole-v1", 20))}
    for env_id in TARGET_RETURNS:
        jobs[f"{env_id}, ERCPI, {seconds:g} s"] = measure_ercpi, (env_id, seconds)
        jobs[f"{env_id}, PPO, at most {PPO_SECONDS} s"] = measure_ppo, (env_id,)
    print_results(run_jobs(jobs, seeds))


if __name__ == "__main__":
    typer.run(main)
