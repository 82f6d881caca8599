"""Two libraries' PPO on the Maze. Each yields its policy and training time after every update."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.mazes import make_test_maze
from benchmarks.runs import run_timed_updates
from ecoc_envs import algorithms

type TimedPolicies = Iterator[tuple[float, Any]]


def train_sb3(seed: int, length: int, seconds: float) -> TimedPolicies:
    """Train Stable-Baselines3's PPO with normalized rewards and, like ours, a digit per move."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    torch.set_num_threads(1)  # faster than two threads for networks this small
    start_time = time.perf_counter()
    envs = DummyVecEnv([lambda: make_test_maze(seed, length, factored=True)] * 16)
    envs = VecNormalize(envs, norm_obs=False)
    model = PPO("MlpPolicy", envs, n_steps=128, batch_size=256, seed=seed, device="cpu")
    update_model = partial(model.learn, 16 * 128, reset_num_timesteps=False)
    for elapsed in run_timed_updates(update_model, start_time, seconds):
        yield elapsed, model


def train_rejax(seed: int, length: int, seconds: float) -> TimedPolicies:
    """Train rejax's PPO on the compiled Maze with normalized rewards. It needs a flat space."""
    import gymnax
    from rejax import PPO

    sim = algorithms.simulator(make_test_maze(seed, length))

    class GymnaxMaze:
        default_params = None

        def action_space(self, _: None) -> Any:
            return gymnax.environments.spaces.Discrete(3**length)

        def observation_space(self, _: None) -> gym.Space[Any]:
            return sim.observation_space

        def reset(self, key: Any, _: None) -> Any:
            state = sim.reset(key)
            return sim.observe(state), (state, jnp.int32(0))

        def step(self, key: Any, carry: Any, action: Any, _: None) -> Any:
            state, step_count = carry
            state, reward, terminated = sim.step(state, action, key)
            done, carry = terminated | (step_count + 1 == sim.max_steps), (state, step_count + 1)
            carry = jax.tree.map(partial(jnp.where, done), self.reset(key, None)[1], carry)
            return sim.observe(carry[0]), carry, reward, done, {}

    start_time = time.perf_counter()
    ppo = PPO.create(env=GymnaxMaze(), normalize_rewards=True, learning_rate=1e-3, num_epochs=4)
    state, run_iteration = ppo.init_state(jax.random.PRNGKey(seed)), jax.jit(ppo.train_iteration)

    @jax.jit
    def select_action(parameters: Any, observation: Any) -> Any:
        return ppo.actor.apply(parameters, observation[None], method="_action_dist").mode()[0]

    def create_policy(parameters: Any) -> Any:
        return lambda observation: np.asarray(select_action(parameters, observation))

    def update_state() -> None:
        nonlocal state
        for _ in range(4):
            state = jax.block_until_ready(run_iteration(state))

    for elapsed in run_timed_updates(update_state, start_time, seconds):
        yield elapsed, create_policy(state.actor_ts.params)
