"""Compare speed with other libraries, on the same work in one process: `make benchmark-peers`."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from benchmarks.runs import run_cli
from ecoc_envs import algorithms
from ecoc_envs.codes import Code, product_code
from ecoc_envs.studies import bench, learners
from ecoc_envs.studies.runner import Jobs, Metrics
from ecoc_envs.studies.timing import (
    Thunk,
    compute_iteration_seconds,
    create_step_function,
    time_calls,
)
from ecoc_envs.wrappers import BinarySubMDPWrapper

CAR_ID, NUM_ENVS = "EcocMountainCar-v0", 4096
NOMINAL_STEPS = 10**8
"""S × A × K × T for an iteration of `ERCPI.paper` with 100 actions."""


def compute_speedup(function: Thunk, *peer_functions: Thunk) -> Metrics:
    """Time `function` against the fastest of `peer_functions`."""
    seconds, *peer_times = time_calls(function, *peer_functions)
    peer_seconds = min(peer_times)
    return {"speedup": peer_seconds / seconds, "µs": 1e6 * seconds, "peer µs": 1e6 * peer_seconds}


def compare_step(seed: int, env_id: str) -> Metrics:
    """Time a step of `env_id` against a step of Gymnasium's Mountain Car."""
    envs = gym.make(env_id), gym.make("MountainCar-v0")
    return compute_speedup(*(create_step_function(env, seed) for env in envs))


def compare_sync_vector(seed: int) -> Metrics:
    """Time a vector step against Gymnasium's `SyncVectorEnv`."""
    envs = gym.make_vec(CAR_ID, NUM_ENVS), gym.make_vec("MountainCar-v0", NUM_ENVS, "sync")
    return compute_speedup(*(create_step_function(env, seed) for env in envs))


def compare_envpool(seed: int) -> Metrics:
    """Time a vector step against EnvPool with one or two threads."""
    import envpool

    def create_pool_step(thread_count: int) -> Thunk:
        envs = envpool.make_gymnasium("MountainCar-v0", num_envs=NUM_ENVS, num_threads=thread_count)
        envs.reset()
        actions = itertools.cycle(np.random.default_rng(seed).integers(3, size=(100, NUM_ENVS)))
        return lambda: envs.step(next(actions))

    step_envs = create_step_function(gym.make_vec(CAR_ID, NUM_ENVS), seed)
    return compute_speedup(step_envs, create_pool_step(1), create_pool_step(2))


def compare_gymnax(seed: int, state_count: int = 2**16) -> Metrics:
    """Time rollouts of three first actions per state, which then accelerate along the velocity."""
    import gymnax
    import jax
    import jax.numpy as jnp

    sim = algorithms.simulator(gym.make(CAR_ID, num_actions=3))
    states = jax.vmap(sim.reset)(jax.random.split(jax.random.key(seed), state_count))
    env, params = gymnax.make("MountainCar-v0")
    key = jax.random.key(0)
    template_state = env.reset_env(key, params)[1]

    def select_action(observation: Any, key: Any = None) -> Any:
        return jnp.where(observation[1] > 0, 2, 0)

    def run_rollout(position: Any, velocity: Any, first_action: Any, unroll: int = 1) -> Any:
        def run_step(carry: Any, _: None) -> Any:
            state, action, total, is_running = carry
            observation, state, reward, done, _ = env.step_env(key, state, action, params)
            total += reward * is_running
            return (state, select_action(observation), total, is_running & ~done), None

        carry = (
            template_state.replace(position=position, velocity=velocity),
            first_action,
            0.0,
            True,
        )
        (_, _, total, _), _ = jax.lax.scan(run_step, carry, length=100, unroll=unroll)
        return total

    inputs = *(jnp.repeat(part, 3) for part in states), jnp.tile(jnp.arange(3), state_count)
    shards = list(zip(*(jnp.split(part, 2) for part in inputs), strict=True))

    def build_batched(batch_size: int) -> Thunk:
        """Use batches that fit the CPU cache and a thread per core, as `rollout_returns` does."""
        run = jax.jit(partial(jax.lax.map, lambda row: run_rollout(*row), batch_size=batch_size))
        executor = ThreadPoolExecutor(2)
        return lambda: np.concatenate(list(executor.map(lambda s: np.asarray(run(s)), shards)))

    def build_unrolled(unroll: int) -> Thunk:
        """Use one batch on an accelerator, and copy it to the host, as `rollout_returns` does."""
        run = jax.jit(jax.vmap(partial(run_rollout, unroll=unroll)))
        return lambda: np.asarray(run(*inputs))

    run_rollouts = partial(algorithms.rollout_returns, sim, states, [0, 1, 2], select_action)
    if jax.default_backend() == "cpu":
        peer_functions = [build_batched(size) for size in (256, 2048, 3 * state_count // 2)]
    else:
        peer_functions = [build_unrolled(unroll) for unroll in (1, 10, 25)]
    agreement = (run_rollouts().ravel() == peer_functions[0]()).mean()
    return compute_speedup(run_rollouts, *peer_functions) | {"fraction of equal returns": agreement}


class NoOpEnv(gym.Env[int, Any]):
    """Takes almost no time per step, which isolates a wrapper's overhead."""

    observation_space = Discrete(1)

    def __init__(self, action_space: gym.Space[Any]):
        self.action_space = action_space

    def reset(self, **_: Any) -> tuple[int, dict[str, Any]]:
        return 0, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        return 0, 0.0, False, False, {}


def time_sub_mdp(seed: int, space: gym.Space[Any], code: Code | None = None) -> Metrics:
    """Time the overhead of `BinarySubMDPWrapper` on the action `space`."""
    envs = BinarySubMDPWrapper(NoOpEnv(space), code), NoOpEnv(space), gym.make("CartPole-v1")
    wrapped, unwrapped, cart_pole = time_calls(*(create_step_function(env, seed) for env in envs))
    overhead = wrapped - unwrapped
    return {"% of a CartPole step": 100 * overhead / cart_pole, "µs added": 1e6 * overhead}


def compare_paper_iteration(seed: int) -> Metrics:
    """Time iterations 2 to 6 of `ERCPI.paper` against `NOMINAL_STEPS` Gymnasium steps each."""
    solver = algorithms.ERCPI.paper(gym.make(CAR_ID), seed)
    solver.learn(iterations=6)
    first, last = solver.history[0], solver.history[-1]
    seconds = (last.seconds - first.seconds) / 5
    (step_seconds,) = time_calls(create_step_function(gym.make("MountainCar-v0"), seed))
    return {
        "speedup": NOMINAL_STEPS * step_seconds / seconds,
        "s": seconds,
        "peer s": NOMINAL_STEPS * step_seconds,
        "first iteration s": first.seconds,
        "M steps simulated": (last.steps - first.steps) / 5e6,
    }


def compare_predict(seed: int) -> Metrics:
    """Time `predict` against Stable-Baselines3's, on the 729-action Maze with default networks."""
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    env = gym.make("EcocMaze-v0", sequence_length=6)
    policies = algorithms.SampledRCPI(env, seed).learn(iterations=1), PPO("MlpPolicy", env)
    observation = env.reset()[0]
    return compute_speedup(*(partial(p.predict, observation, deterministic=True) for p in policies))


def compare_worker_counts(seed: int) -> Metrics:
    """Time iterations with one and two workers on Gymnasium's Acrobot, whose steps are slow."""
    times = []
    for workers in (1, 2):
        options = {"states": 256, "horizon": 20, "workers": workers}
        solver = algorithms.ERCPI(gym.make("Acrobot-v1", max_episode_steps=50), seed, **options)
        solver.learn(iterations=8)
        times.append(compute_iteration_seconds(solver.history))
    return {"speedup": times[0] / times[1], "s with one": times[0], "s with two": times[1]}


def measure_memory(seed: int, name: str, size: int, state_count: int | None) -> Metrics:
    """Train the solver `name` briefly, so that the runner reports its peak memory."""
    is_paper = name.endswith(".paper")
    env = bench.Task("MountainCar" if is_paper else "Maze", size).make_env()
    solver = learners.get_constructor(name)(env, seed, states=state_count)
    solver.learn(iterations=1 if is_paper else 3)
    return {"seconds": solver.history[-1].seconds}


JOBS: Jobs = {
    "Mountain Car step, against Gymnasium's": (compare_step, (CAR_ID,)),
    "Maze step, against Gymnasium's car": (compare_step, ("EcocMaze-v0",)),
    "4,096 cars, against Gymnasium's sync vector": (compare_sync_vector, ()),
    "4,096 cars, against EnvPool": (compare_envpool, ()),
    "Compiled rollouts, against gymnax": (compare_gymnax, ()),
    "Sub-MDP of 100 actions": (time_sub_mdp, (Discrete(100),)),
    "Sub-MDP of 100,000 actions": (time_sub_mdp, (Discrete(100_000),)),
    "Sub-MDP of 3^30 actions": (time_sub_mdp, (Discrete(3**30), product_code([3] * 30))),
    "Sub-MDP of 30 digits": (time_sub_mdp, (MultiDiscrete([3] * 30),)),
    "ERCPI.paper iteration, against Gymnasium": (compare_paper_iteration, ()),
    "predict, against Stable-Baselines3": (compare_predict, ()),
    "Two workers against one": (compare_worker_counts, ()),
    "From ecoc train to the first iteration": (bench.time_startup, (None,)),
    **{
        f"Memory, {name}, {label}": (measure_memory, (name, size, state_count))
        for name, label, size, state_count in (
            ("SampledRCPI", "3^15 actions", 15, None),
            ("SampledRCPI", "3^12 actions, 10,240 states", 12, 10_240),
            ("BRCPI", "729 actions, 10,240 states", 6, 10_240),
            ("ERCPI", "19,683 actions", 9, None),
            ("RCPI", "19,683 actions", 9, None),
            ("ERCPI", "729 actions, 10,240 states", 6, 10_240),
            ("ERCPI.paper", "1,000 actions", 1000, None),
            ("ERCPI.paper", "10,000 states", 100, 10_000),
        )
    },
}

if __name__ == "__main__":
    run_cli(JOBS)
