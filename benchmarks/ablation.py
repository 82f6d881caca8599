"""Switch each default mechanism off in turn: `python -m benchmarks.ablation`, about 30 minutes.

Runs are short and counted in iterations, so that a slower learner shows and the clock does not.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import fmean, stdev
from typing import Annotated, Any, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import typer
from gymnasium import spaces
from scipy.stats import poisson

from benchmarks import lost_sales
from ecoc_envs import Simulator
from ecoc_envs.algorithms import ERCPI, RCPI, SampledRCPI, SolverConfig, evaluate, simulator


class LostSales(Simulator):
    """The lost-sales problem with lead time 4 and penalty 9, with a tabulated demand."""

    observation_space, action_space = spaces.Box(0, np.inf, (4,)), spaces.Discrete(16)
    max_steps = lost_sales.EPISODE_STEPS

    def reset(self, key: Any) -> Any:
        return jnp.zeros(4, np.int32)

    def step(self, state: Any, action: Any, key: Any) -> tuple[Any, Any, Any]:
        cumulative = poisson.cdf(np.arange(25), lost_sales.MEAN_DEMAND)  # faster than JAX's sampler
        demand = (jax.random.uniform(key) > cumulative).sum()
        state, cost = lost_sales.compute_transition(state, action, demand, 9, jnp)
        return state, -cost, False

    def observe(self, state: Any) -> Any:
        return state.astype(np.float32)


class Assignment(Simulator):
    """One action gives each worker a job. A job that an earlier worker has taken earns nothing."""

    fully_observed = True

    def __init__(self, size: int):
        self.observation_space = spaces.Box(0, 1, (size, size))
        self.action_space, self.size = spaces.MultiDiscrete([size] * size), size

    def reset(self, key: Any) -> Any:
        return jax.random.uniform(key, (self.size, self.size))

    sample_state = reset

    def step(self, state: Any, action: Any, key: Any) -> tuple[Any, Any, Any]:
        is_taken = jnp.tril(action[:, None] == action, -1).any(axis=1)
        return state, (state[np.arange(self.size), action] * ~is_taken).sum(), True

    def observe(self, state: Any) -> Any:
        return state


class GoalGrid(Simulator):
    """A grid whose only reward is at the far corner, so that without a discount all paths tie."""

    observation_space, action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(4)
    max_steps, fully_observed = 40, True

    def reset(self, key: Any) -> Any:
        return jax.random.randint(key, (2,), 0, 10)

    sample_state = reset

    def step(self, state: Any, action: Any, key: Any) -> tuple[Any, Any, Any]:
        state = jnp.clip(state + jnp.array([[0, 1], [1, 0], [0, -1], [-1, 0]])[action], 0, 9)
        return state, (state == 9).all().astype(np.float32), (state == 9).all()

    def observe(self, state: Any) -> Any:
        return state.astype(np.float32)


class Task(NamedTuple):
    create_solver: Callable[..., Any]
    env: Any
    iterations: int
    evaluation_env: Any = None


def create_tasks() -> dict[str, Task]:
    maze = partial(gym.make, "EcocMaze-v0", size=25, maze_seed=7)
    car = partial(gym.make, "EcocMountainCar-v0")
    recommender, inventory = (
        partial(gym.make, f"Ecoc{n}-v0") for n in ("Recommender", "Inventory")
    )
    sampled, listed = partial(SampledRCPI, states=256), partial(ERCPI, states=256)
    plain = gym.wrappers.TimeLimit(lost_sales.LostSalesEnv(4, 9), LostSales.max_steps)
    valley = car(num_actions=5, start="valley", max_episode_steps=200)
    return {
        "maze": Task(sampled, maze(sequence_length=12), 400),
        "long maze": Task(sampled, maze(size=36, maze_seed=8, sequence_length=20), 700),
        "listed maze": Task(partial(listed, hidden=(128, 128)), maze(sequence_length=4), 100),
        "one-vs-all maze": Task(
            partial(RCPI, states=256, hidden=(128, 128)), maze(sequence_length=4), 140
        ),
        "explored maze": Task(partial(sampled, state_sampler="episodes"), maze(), 250),
        "car": Task(listed, car(num_actions=20), 150),
        "explored car": Task(partial(listed, state_sampler="episodes"), valley, 1500),
        "goal grid": Task(ERCPI, GoalGrid(), 600),
        "lost sales": Task(partial(sampled, rollouts=2), LostSales(), 300),
        "plain lost sales": Task(partial(SampledRCPI, workers=1), plain, 400, LostSales()),
        "assignment": Task(sampled, Assignment(5), 500),
        "inventory": Task(partial(sampled, rollouts=1), inventory(num_items=6), 300),
        "large inventory": Task(
            partial(sampled, states=128, rollouts=1, hidden=(64, 64)), inventory(num_items=20), 400
        ),
        "recommender": Task(partial(sampled, rollouts=1), recommender(num_items=500), 300),
        "listed recommender": Task(partial(listed, states=128), recommender(num_items=200), 200),
    }


def remove_mutations(*names: str) -> dict[str, float]:
    return {f"mutations.{name}": 0.0 for name in names}


ABLATIONS: dict[str, list[dict[str, Any]]] = {
    "maze": [{"polyak_rate": 1.0}],
    "long maze": [
        {"on_policy_fraction": 0.0},
        remove_mutations("fill", "fill_range", "splice", "crossover", "copy"),
    ],
    "listed maze": [{"tie_break_weight": 0.0}, {"tie_tolerance": 0.01}, {"value_scale": 1.5}],
    "one-vs-all maze": [{"output_lr_scale": 2.0}],
    "explored maze": [{"exploration.reset_probability": 0.0}, {"exploration.rarity_fraction": 0.0}],
    "car": [{"input_bias": 0.0}, {"polyak_rate": 1.0}],
    "explored car": [{"exploration.max_hold_steps": 1.0}],
    "goal grid": [{"value_decay": 0.0}],
    "lost sales": [
        {"logit_clip_margin": 1e4},
        {"polyak_rate": 1.0},
        {"exploration.region_margin": 1e6},
        {"exploration.min_drift_ratio": 0.0},
        {"exploration.outside_fraction": 0.0},
    ],
    "plain lost sales": [{"weight_decay": 0.0}],
    "assignment": [remove_mutations("replace")],
    "inventory": [{"pairwise_value_scale": 1.5}, {"gap_update_rate": 1.0}],
    "large inventory": [{"exploration.tie_probability": 0.0}],
    "recommender": [{"action_bias_lr_scale": 1.0}, {"on_policy_fraction": 0.0}],
    "listed recommender": [
        {"regression_weight_exponent": 0.0},
        {"advantage_temperature": 1.0},
        {"value_target_epsilon": 0.0},
    ],
}


def apply_overrides(config: Any, overrides: dict[str, Any]) -> Any:
    """Replace the fields of `config` that the dotted names in `overrides` identify."""
    for name, value in overrides.items():
        field, _, rest = name.partition(".")
        new = apply_overrides(getattr(config, field), {rest: value}) if rest else value
        config = replace(config, **{field: new})
    return config


def measure_returns(task: Task, overrides: dict[str, Any], seeds: range) -> list[float]:
    """Return the evaluation return of one run for each of `seeds`."""
    config = apply_overrides(SolverConfig(), {"validation.interval": 128} | overrides)
    sim = simulator(task.evaluation_env or task.env)
    solvers = (task.create_solver(task.env, seed, config=config) for seed in seeds)
    return [evaluate(s.learn(iterations=task.iterations), sim, 1000).mean for s in solvers]


def main(
    only: Annotated[str, typer.Option(help="Run the tasks whose names contain this text.")] = "",
    seeds: Annotated[int, typer.Option(min=2)] = 4,
) -> None:
    print("| Task | Change | Mean return | Standard deviation |\n|---|---|---|---|")
    for name, task in create_tasks().items():
        for overrides in [{}, *ABLATIONS[name]] if only in name else []:
            returns = measure_returns(task, overrides, range(seeds))
            change = ", ".join(f"{field}={value:g}" for field, value in overrides.items()) or "none"
            print(
                f"| {name} | {change} | {fmean(returns):.5g} | {stdev(returns):.2g} |", flush=True
            )


if __name__ == "__main__":
    typer.run(main)
