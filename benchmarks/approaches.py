"""Compare approaches to large action spaces on one Maze: `python -m benchmarks.approaches`."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.mazes import make_test_maze, score_policy, train_and_score
from benchmarks.runs import run_cli
from ecoc_envs import wrappers
from ecoc_envs.studies.runner import Jobs, Metrics
from ecoc_envs.utils.env_copy import Env

LENGTH, SECONDS = 5, 60
MOVES = np.transpose(np.unravel_index(np.arange(3**LENGTH), (3,) * LENGTH))
FEATURES = np.eye(3)[MOVES].reshape(len(MOVES), -1) * 2 - 1
"""The one-hot encoding of each move, as ±1, shape [action, 3 * LENGTH]."""


def is_invalid(observation: Any, action: Any, reward: float, *_: Any) -> bool:
    """Treat an action as invalid if it enters a −100 cell, since the Maze has no such signal."""
    return reward <= -100


def train_sb3_model(name: str, make_env: Callable[[], Env], seed: int, seconds: float) -> Any:
    """Train the Stable-Baselines3 algorithm `name` for `seconds`, with normalized rewards."""
    import sb3_contrib
    import stable_baselines3
    import torch
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    torch.set_num_threads(1)
    deadline = time.perf_counter() + seconds
    envs = VecNormalize(DummyVecEnv([make_env] * 16), norm_obs=False)
    network = "MlpPolicy" if envs.observation_space.shape else "MultiInputPolicy"
    model_class = getattr(sb3_contrib if name == "MaskablePPO" else stable_baselines3, name)
    options = {} if name == "SAC" else {"n_steps": 128, "batch_size": 256}
    model = model_class(network, envs, seed=seed, device="cpu", **options)
    return model.learn(10**9, callback=lambda *_: time.perf_counter() < deadline)


def measure_wrapper(seed: int, name: str, approach: str) -> Metrics:
    """Score the Stable-Baselines3 algorithm `name` behind the wrapper of `approach`."""
    eliminator = wrappers.Eliminator()
    wrap_env = {
        "none": lambda env: env,
        "search": wrappers.BinaryActionSearchWrapper,
        "nearest": lambda env: wrappers.NearestActionWrapper(env, FEATURES),
        "eliminate": lambda env: wrappers.ActionEliminationWrapper(
            env, is_invalid, None, eliminator
        ),
    }[approach]
    model = train_sb3_model(name, lambda: wrap_env(make_test_maze(seed, LENGTH)), seed, SECONDS)
    eliminator.frozen = True
    return score_policy(model, wrap_env(make_test_maze(seed, LENGTH)))


def measure_sub_mdps(seed: int) -> Metrics:
    """Score the combination of one PPO model per sub-MDP, which share the time budget."""
    env = make_test_maze(seed, LENGTH)
    sub_envs = wrappers.sub_mdps(env)
    models = [
        train_sb3_model(
            "PPO",
            lambda bit=bit: wrappers.BinarySubMDPWrapper(make_test_maze(seed, LENGTH), bit=bit),
            seed,
            SECONDS / len(sub_envs),
        )
        for bit in range(len(sub_envs))
    ]
    return score_policy(wrappers.combine(sub_envs, models), env) | {"code": sub_envs[0].code.name}


JOBS: Jobs = {
    "PPO alone": (measure_wrapper, ("PPO", "none")),
    "Wrapped: PPO, binary search": (measure_wrapper, ("PPO", "search")),
    "Wrapped: PPO, nearest action": (measure_wrapper, ("PPO", "nearest")),
    "Wrapped: SAC, nearest action": (measure_wrapper, ("SAC", "nearest")),
    "Wrapped: MaskablePPO, elimination": (measure_wrapper, ("MaskablePPO", "eliminate")),
    "PPO on each sub-MDP": (measure_sub_mdps, ()),
    "Ours: DQN": (train_and_score, ("DQN", SECONDS, LENGTH)),
    "Ours: AEDQN": (train_and_score, ("AEDQN", SECONDS, LENGTH, False, {"signal": is_invalid})),
    "Ours: SampledRCPI": (train_and_score, ("SampledRCPI", SECONDS, LENGTH)),
}

if __name__ == "__main__":
    run_cli(JOBS)
