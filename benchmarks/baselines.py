"""Heuristic policies that normalize the scores on Inventory and the Recommender."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from ecoc_envs.envs.inventory import LEVELS
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.env_copy import Env

type Infos = dict[str, Any]
type BatchPolicy = Callable[[HostArray, Infos], HostArray]
"""Maps a vector environment's observations and infos to its actions."""


def to_batch_policy(policy: Any) -> BatchPolicy:
    """Adapt a `policy` that has `predict`."""
    return lambda batch, infos: policy.predict(batch, action_masks=infos.get("action_mask"))[0]


def play_vector_episodes(
    policy: BatchPolicy, envs: Any, observations: HostArray, infos: Infos
) -> NDArray[np.float64]:
    """Play one episode in each of `envs` from `observations`, and return the returns [env]."""
    returns, is_running = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
    actions = policy(observations, infos)
    while True:
        observations, rewards, terminated, truncated, infos = envs.step(actions)
        returns += is_running * rewards
        is_running &= ~(terminated | truncated)
        if not is_running.any():
            return returns
        running_infos = {key: value[is_running] for key, value in infos.items()}
        actions[is_running] = policy(observations[is_running], running_infos)


def estimate_mean_return(
    policy: BatchPolicy, env_id: str, episodes: int, num_envs: int = 1000, **options: Any
) -> float:
    """Average `episodes` returns on a vector environment, with the same seeds for every policy."""
    envs, seeds = gym.make_vec(env_id, num_envs, **options), range(episodes // num_envs)
    return float(np.mean([play_vector_episodes(policy, envs, *envs.reset(seed=s)) for s in seeds]))


def create_order_up_to_policy(levels: tuple[int, ...], threshold: float) -> BatchPolicy:
    """Create a policy that orders up to `levels` when the mean stock is below `threshold`."""
    return lambda stock, _: (
        np.resize(levels, stock.shape[1]) * (stock.mean(axis=1) < threshold)[:, None]
    ).astype(int)


def tune_inventory_policies(item_count: int) -> tuple[BatchPolicy, BatchPolicy]:
    """Return the best constant action and the best order-up-to policy for `item_count` items."""
    episodes = max(20, 800 // item_count)

    @cache
    def evaluate_point(point: tuple[int, ...]) -> float:
        policy, env_id = create_order_up_to_policy(point[:2], point[2]), "EcocInventory-v0"
        return estimate_mean_return(policy, env_id, episodes, episodes, num_items=item_count)

    def search_policy(*initial_values: list[int]) -> BatchPolicy:
        """Run coordinate ascent over the two levels and the threshold."""
        point = max(product(*initial_values), key=evaluate_point)
        while True:
            neighbors = [
                (*point[:index], value + change, *point[index + 1 :])
                for index, value in enumerate(point)
                for change in (-1, 1)
            ]
            best = max(
                (other for other in neighbors if max(other[:2]) < LEVELS), key=evaluate_point
            )
            if evaluate_point(best) <= evaluate_point(point):
                return create_order_up_to_policy(point[:2], point[2])
            point = best

    return search_policy([26], [14], [1000]), search_policy([46, 64], [24, 34], [10, 14, 18])


def create_recommender_policies(env: Env) -> tuple[BatchPolicy, BatchPolicy]:
    """Create two policies: a random highest-reward item, and the highest expected next reward."""
    features, rewards = env.unwrapped.features, env.unwrapped.pay
    rng = np.random.default_rng(0)

    def select_max_reward(_: HostArray, infos: Infos) -> HostArray:
        mask = infos["action_mask"]
        return (mask * (rewards + rng.random(mask.shape, np.float32))).argmax(axis=1)

    def select_greedy(observations: HostArray, infos: Infos) -> HostArray:
        expected_rewards = rewards / (1 + np.exp(-5 * observations @ features.T))
        return (infos["action_mask"] * expected_rewards).argmax(axis=1)

    return select_max_reward, select_greedy
