"""Measure default `SampledRCPI` on lost-sales inventory: `python -m benchmarks.lost_sales`.

The problem and its optimal costs are from Zipkin (2008), "Old and new methods for lost-sales
inventory systems".
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from benchmarks.runs import run_cli, train_learner
from ecoc_envs import Simulator
from ecoc_envs.studies.runner import Jobs, Metrics
from ecoc_envs.utils.arrays import Array, Namespace

MEAN_DEMAND, MAX_ORDER, EPISODE_STEPS = 5, 15, 200
OPTIMAL_COSTS = {(2, 4): 4.40, (4, 4): 4.73, (4, 9): 6.84, (4, 19): 8.89, (4, 39): 10.79}
"""The long-run mean cost of a step, by lead time and penalty."""


def compute_transition(
    pipeline: Array, order: Array, demand: Array, penalty: float, xp: Namespace
) -> tuple[Array, Array]:
    """Return the next `pipeline` [..., lead time], which starts with the stock, and the cost."""
    leftover = xp.maximum(pipeline[..., 0] - demand, 0)
    cost = leftover + penalty * xp.maximum(demand - pipeline[..., 0], 0)
    arrivals = xp.concatenate([pipeline[..., 1:], xp.asarray(order)[..., None]], axis=-1)
    return arrivals + leftover[..., None] * (np.arange(pipeline.shape[-1]) == 0), cost


class LostSalesProblem:
    """The parameters and spaces that the simulator and the environment share."""

    action_space: spaces.Space[Any] = spaces.Discrete(MAX_ORDER + 1)

    def __init__(self, lead_time: int, penalty: float):
        self.lead_time, self.penalty = lead_time, penalty
        self.observation_space = spaces.Box(0, np.inf, (lead_time,))


class LostSalesSimulator(LostSalesProblem, Simulator):
    max_steps = EPISODE_STEPS

    def reset(self, key: Array) -> Array:
        return np.zeros(self.lead_time, np.int32)

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, Array, Array]:
        import jax  # not at module level, since the workers of `LostSalesEnv` do not need it

        demand = jax.random.poisson(key, MEAN_DEMAND)
        state, cost = compute_transition(state, action, demand, self.penalty, jax.numpy)
        return state, -cost, False

    def observe(self, state: Array) -> Array:
        return state.astype(np.float32)


class LostSalesEnv(LostSalesProblem, gym.Env[Any, Any]):
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.pipeline = np.zeros(self.lead_time, int)
        return self.pipeline.astype(np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        demand = self.np_random.poisson(MEAN_DEMAND)
        self.pipeline, cost = compute_transition(self.pipeline, action, demand, self.penalty, np)
        return self.pipeline.astype(np.float32), -float(cost), False, False, {}


def estimate_mean_cost(policy: Any, lead_time: int, penalty: float) -> float:
    """Average the cost of a step over 1,000 runs of 1,000 steps, after 100 steps of warm-up."""
    rng, pipelines, costs = np.random.default_rng(0), np.zeros((1000, lead_time), int), []
    for demands in rng.poisson(MEAN_DEMAND, (1100, len(pipelines))):
        orders = policy.predict(pipelines)[0]
        pipelines, step_costs = compute_transition(pipelines, orders, demands, penalty, np)
        costs.append(step_costs.mean())
    return float(np.mean(costs[100:]))


def measure_gap(seed: int, lead_time: int, penalty: int, backend: str) -> Metrics:
    """Measure the trained policy's cost above the optimum, as a percentage."""
    env: Any = LostSalesSimulator(lead_time, penalty)
    if backend == "plain":
        env = gym.wrappers.TimeLimit(LostSalesEnv(lead_time, penalty), EPISODE_STEPS)
    policy, metrics = train_learner("SampledRCPI", env, seed, 45)
    cost = estimate_mean_cost(policy, lead_time, penalty)
    return {"% gap": 100 * (cost / OPTIMAL_COSTS[lead_time, penalty] - 1), "cost": cost} | metrics


JOBS: Jobs = {
    f"Lead time {lead_time}, penalty {penalty}, {backend}": (
        measure_gap,
        (lead_time, penalty, backend),
    )
    for backend in ("compiled", "plain")
    for lead_time, penalty in OPTIMAL_COSTS
}

if __name__ == "__main__":
    run_cli(JOBS)
