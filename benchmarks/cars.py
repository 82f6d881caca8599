"""A fixed set of Mountain Car start states, and a near-optimal return from them."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from benchmarks.baselines import BatchPolicy, Infos, play_vector_episodes
from ecoc_envs.envs.mountain_car import MountainCarRules
from ecoc_envs.utils.arrays import HostArray

START_GRID_SIZE = 100
"""The start states are one uniform sample from each cell of a square grid with this side."""


def estimate_mean_return(policy: BatchPolicy) -> float:
    """Return the mean return of `policy` from the fixed start states, on the NumPy rules."""
    envs: Any = gym.make_vec("EcocMountainCar-v0", START_GRID_SIZE**2)
    envs.reset()
    cells = np.indices((START_GRID_SIZE, START_GRID_SIZE)).reshape(2, -1)
    uniform = (cells + np.random.default_rng(0).random(cells.shape)) / START_GRID_SIZE
    envs.state = envs.single.rules.start(np, uniform)
    observations = envs.single.rules.observe(np, envs.state)
    return float(play_vector_episodes(policy, envs, observations, {}).mean())


def estimate_optimal_return(grid_size: int = 1500, force_count: int = 3) -> float:
    """Return a lower bound on the optimum: the mean return of value iteration's policy.

    Args:
        grid_size: The number of positions, and of velocities, in the value table.
        force_count: The number of evenly spaced actions that the policy uses.
    """
    rules = MountainCarRules(100, True)
    low, high = rules.observation_space.low, rules.observation_space.high
    actions = np.linspace(0, 99, force_count).round().astype(int)[:, None]

    def find_successors(position: HostArray, velocity: HostArray) -> NDArray[np.int32]:
        """Return the next grid index, or -1 at the goal, shape [force, state]."""
        state, _, terminated = rules.step(np, (position, velocity), [actions], None)
        i, j = (np.rint((state[n] - low[n]) / (high[n] - low[n]) * (grid_size - 1)) for n in (0, 1))
        return np.where(terminated, -1, i * grid_size + j).astype(np.int32)

    grid = np.meshgrid(*np.linspace(low, high, grid_size, dtype=float).T, indexing="ij")
    successors = find_successors(*(axis.ravel() for axis in grid))
    steps_to_goal = np.zeros(grid_size**2 + 1, np.int16)
    for _ in range(150):
        steps_to_goal[:-1] = 1 + steps_to_goal[successors].min(axis=0)

    def select_actions(observations: HostArray, _: Infos) -> HostArray:
        # Integer step counts often tie. Prefer the force in the direction of the velocity.
        tie_breaker = (actions - 49.5) * np.sign(observations[:, 1]) / 200
        costs = steps_to_goal[find_successors(*observations.T)] - tie_breaker
        return actions[costs.argmin(axis=0), 0]

    return estimate_mean_return(select_actions)
