"""Measure `SampledRCPI` on every task: `python -m benchmarks.sampled`, about an hour."""

import gymnasium as gym

from benchmarks import baselines
from benchmarks.baselines import estimate_mean_return, to_batch_policy
from benchmarks.mazes import train_and_score
from benchmarks.runs import run_cli, train_learner
from ecoc_envs.studies.experiments import FIRST_TEST_SEED
from ecoc_envs.studies.runner import Jobs, Metrics

SOLVER = "SampledRCPI"


def measure_actuators(seed: int, actuator_count: int) -> Metrics:
    """Measure the mean return on the actuator maze."""
    env_id, options = "EcocActuatorMaze-v0", {"num_actuators": actuator_count}
    policy, metrics = train_learner(SOLVER, gym.make(env_id, **options), seed, 120)
    mean_return = estimate_mean_return(to_batch_policy(policy), env_id, 2000, **options)
    return {"return": mean_return} | metrics


def measure_inventory(seed: int, item_count: int, seconds: float) -> Metrics:
    """Score the cost per step: 0 is the best constant action, and 1 the order-up-to rule."""
    env_id = "EcocInventory-v0"
    policy, metrics = train_learner(SOLVER, gym.make(env_id, num_items=item_count), seed, seconds)
    cost, constant_cost, rule_cost = (
        -estimate_mean_return(batch_policy, env_id, 1000, num_items=item_count) / 100
        for batch_policy in (
            to_batch_policy(policy),
            *baselines.tune_inventory_policies(item_count),
        )
    )
    score = (constant_cost - cost) / (constant_cost - rule_cost)
    return {"score": score, "cost": cost, "constant": constant_cost, "rule": rule_cost} | metrics


def measure_recommender(seed: int, item_count: int, episodes: int, seconds: float = 120) -> Metrics:
    """Score the mean return: 0 is a random highest-reward item, and 1 the greedy policy."""
    env_id, num_envs = "EcocRecommender-v0", min(1000, 10**7 // item_count)
    options = {"num_items": item_count, "catalogue_seed": FIRST_TEST_SEED + seed}
    env = gym.make(env_id, **options)
    policy, metrics = train_learner(SOLVER, env, seed, seconds)
    mean, max_reward, greedy = (
        estimate_mean_return(batch_policy, env_id, episodes, num_envs, **options)
        for batch_policy in (to_batch_policy(policy), *baselines.create_recommender_policies(env))
    )
    score = (mean - max_reward) / (greedy - max_reward)
    return {
        "score": score,
        "return": mean,
        "highest-reward": max_reward,
        "greedy": greedy,
    } | metrics


JOBS: Jobs = {
    "Maze 3^6, 10 s": (train_and_score, (SOLVER, 10, 6)),
    "Maze 3^6, 30 s": (train_and_score, (SOLVER, 30, 6)),
    "Maze 3^12, 60 s": (train_and_score, (SOLVER, 60, 12)),
    "Maze 3^20, 120 s": (train_and_score, (SOLVER, 120, 20)),
    "Maze 3^12, states from episodes, 60 s": (
        train_and_score,
        (SOLVER, 60, 12, False, {"state_sampler": "episodes"}),
    ),
    "Actuators 2^12, 120 s": (measure_actuators, (12,)),
    "Actuators 2^28, 120 s": (measure_actuators, (28,)),
    "Inventory, 2 items, 120 s": (measure_inventory, (2, 120)),
    "Inventory, 40 items, 300 s": (measure_inventory, (40, 300)),
    "Recommender, 1,639 items, 120 s": (measure_recommender, (1639, 20_000)),
    "Recommender, 100,000 items, 120 s": (measure_recommender, (100_000, 600)),
}

if __name__ == "__main__":
    run_cli(JOBS)
