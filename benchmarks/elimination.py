"""Compare agents with and without elimination: `python -m benchmarks.elimination --seeds 5`."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.runs import run_cli
from ecoc_envs import algorithms
from ecoc_envs.studies.experiments import FIRST_TEST_SEED
from ecoc_envs.studies.runner import Jobs, Metrics
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.env_copy import Env
from ecoc_envs.wrappers import ActionEliminationWrapper

MAX_ROOMS_STEPS, MAX_QUEST_STEPS = 20_000_000, 100_000


def make_test_rooms(seed: int, **options: Any) -> Env:
    """Create the held-out Rooms instance of `seed`."""
    return gym.make("EcocRooms-v0", rooms_seed=FIRST_TEST_SEED + seed, **options)


def train_to_target(
    agent: Any, compute_margins: Callable[[Any], HostArray], window_size: int, max_steps: int
) -> int:
    """Train `agent` until it reaches a target, and return the steps taken, or `max_steps`.

    Args:
        agent: An untrained agent.
        compute_margins: Maps `agent.episodes` to each one's margin over the target, [episode].
        window_size: The number of consecutive episodes whose mean margin must be positive.
        max_steps: The step budget.
    """

    def find_target_step() -> int | None:
        sums = np.cumsum(np.append(0, compute_margins(agent.episodes)))
        starts = np.flatnonzero(sums[window_size:] - sums[:-window_size] > 0)
        return int(agent.episodes.steps[starts[0] + window_size - 1]) if starts.size else None

    agent.learn(steps=max_steps, callback=lambda _: find_target_step() and "stop")
    return find_target_step() or max_steps


def measure_rooms_steps(seed: int, category_count: int) -> Metrics:
    """Count the steps until 100 training episodes have a mean length below 70."""
    ae_steps, q_steps = (
        train_to_target(
            agent_class(make_test_rooms(seed, num_categories=category_count), seed),
            lambda episodes: 70 - episodes.lengths,
            100,
            MAX_ROOMS_STEPS,
        )
        for agent_class in (algorithms.AEQLearning, algorithms.QLearning)
    )
    return {"ratio": ae_steps / q_steps, "AEQLearning steps": ae_steps, "QLearning steps": q_steps}


def measure_rooms_time(seed: int, name: str, category_count: int) -> Metrics:
    """Time 5 million training steps of the agent `name`."""
    agent_class = getattr(algorithms, name)
    env = make_test_rooms(seed, num_categories=category_count)
    start_time = time.perf_counter()
    policy = agent_class(env, seed).learn(steps=5_000_000)
    elapsed = time.perf_counter() - start_time
    return {"s": elapsed, "return": algorithms.evaluate(policy, env, 300).mean}


def measure_elimination_rates(seed: int, use_wrapper: bool) -> Metrics:
    """Measure the percentages of valid and invalid actions eliminated under a noisy signal."""
    env = make_test_rooms(seed, signal_noise=0.1)
    if use_wrapper:
        wrapper = ActionEliminationWrapper(env)
        wrapper.explore(500_000, seed)
        eliminator: Any = wrapper.eliminator
    else:
        policy = algorithms.AEQLearning(env, seed).learn(steps=5_000_000)
        eliminator = policy.classifier.action_filter.eliminator
    eliminated = ~eliminator.admissible(np.arange(1, 900))
    is_valid = env.unwrapped.categories.reshape(-1, 1)[1:] == np.arange(40) // 4
    return {
        "% of valid": 100 * eliminated[is_valid].mean(),
        "% of invalid": 100 * eliminated[~is_valid].mean(),
    }


def measure_quest(seed: int, name: str, distractor_count: int, epsilon: float = 0.05) -> Metrics:
    """Count the steps until 18 of 20 training episodes complete the quest."""
    agent_class, quest_seed = getattr(algorithms, name), FIRST_TEST_SEED + seed
    env = gym.make("EcocTextQuest-v0", num_distractors=distractor_count, quest_seed=quest_seed)
    start_time = time.perf_counter()
    agent = agent_class(env, seed, epsilon=epsilon)
    steps = train_to_target(
        agent, lambda episodes: episodes.terminated - 0.899, 20, MAX_QUEST_STEPS
    )
    metrics = {"steps": steps, "s": time.perf_counter() - start_time}
    if steps < MAX_QUEST_STEPS:
        agent.learn(steps=steps)
    return metrics | {"return after twice the steps": algorithms.evaluate(agent, env, 1).mean}


JOBS: Jobs = {
    **{f"Rooms, steps to 70, {n} categories": (measure_rooms_steps, (n,)) for n in (10, 25)},
    **{
        f"Time for 5 million steps, {name}, {count} categories": (measure_rooms_time, (name, count))
        for name, count in (("AEQLearning", 10), ("QLearning", 10), ("AEQLearning", 25))
    },
    "Eliminated under noise, AEQLearning": (measure_elimination_rates, (False,)),
    "Eliminated under noise, the wrapper": (measure_elimination_rates, (True,)),
    **{
        f"Quest by {name}, {count + 9:,} commands": (measure_quest, (name, count))
        for name in ("AEDQN", "DQN")
        for count in (200, 1200)
    },
    "Quest with the best setting tried for DQN, 209 commands": (measure_quest, ("DQN", 200, 0.3)),
}

if __name__ == "__main__":
    run_cli(JOBS)
