"""Measure a policy's mean return."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from ecoc_envs.algorithms.collection.episodes import (
    EpisodeResult,
    TimeStep,
    play_episode,
    reset_env,
)
from ecoc_envs.algorithms.policies.greedy import GreedyPolicy
from ecoc_envs.algorithms.policies.policy import Policy
from ecoc_envs.algorithms.seeding import MAX_SEED, derive_key
from ecoc_envs.algorithms.types import MAX_EPISODE_STEPS
from ecoc_envs.simulator import Simulator
from ecoc_envs.spaces import masks
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.env_copy import Env
from ecoc_envs.utils.transitions import validate_step_result
from ecoc_envs.utils.validation import validate_integer
from ecoc_envs.wrappers.combined import Predictor, build_predictor

MAX_EPISODES = 10**7


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`."""

    mean: float
    """The mean undiscounted return."""
    stderr: float
    """The standard error of the mean; NaN for a single episode."""
    terminated: int
    """How many episodes terminated, and so did not time out."""
    cut: int
    """How many episodes were still running at `max_steps`."""
    returns: HostArray = field(repr=False, compare=False)
    """Each episode's undiscounted return, shape [episode]."""


def evaluate(
    policy: Any,
    env: gym.Env[Any, Any] | Simulator,
    episodes: int = 100,
    seed: int = 0,
    *,
    max_steps: int = MAX_EPISODE_STEPS,
    starts: Sequence[Any] | None = None,
) -> Evaluation:
    """Play whole episodes on `env` itself, deterministically, and summarize their returns.

    Args:
        policy: Anything with `predict`, or a function of the observation. If it has the
            parameter `action_masks`, it gets the environment's. A recurrent policy's `state`
            is carried through each episode.
        env: Any Gymnasium environment. For a `Policy`, also a `Simulator`.
        episodes: The number of episodes.
        seed: It fixes each episode's reset, so that two policies get the same initial states.
        max_steps: The step count at which an episode is cut.
        starts: In place of `episodes`, one episode from each `reset(options={"state": start})`.

    Examples:
        >>> env = gym.make("EcocMaze-v0", sequence_length=1, grid=[[0, 1, 0], [0, 2, 0]])
        >>> evaluate(lambda observation: 2, env, starts=[(0, 0), (1, 0)])
        Evaluation(mean=-56.0, stderr=45.0, terminated=2, cut=0)
    """
    episodes = validate_integer(
        "episodes", episodes if starts is None else len(starts), 1, MAX_EPISODES
    )
    seed = validate_integer("seed", seed, 0, MAX_SEED)
    max_steps = validate_integer("max_steps", max_steps, 1, 2**30)
    if isinstance(env, gym.Env):
        if isinstance(policy, Policy):
            policy.check_fits(env)
        if hasattr(policy, "freeze_statistics"):
            policy.freeze_statistics(env)
        predict = build_predictor(policy)
        seeds = np.random.SeedSequence(seed).generate_state(episodes).tolist()
        options = [None] * episodes if starts is None else [{"state": start} for start in starts]
        takes_masks = "action_masks" in masks.get_parameter_names(policy)
        read_mask = masks.MaskReader(env) if takes_masks else None
        results = (
            play_policy_episode(predict, env, read_mask, max_steps, *reset)
            for reset in zip(seeds, options, strict=True)
        )
        rows = ((each.total_reward, each.last.terminated, each.is_cut) for each in results)
        returns, terminated, cut = map(np.array, zip(*rows, strict=True))
    else:
        # Imported here, so that a Gymnasium environment needs no JAX.
        from ecoc_envs.algorithms.simulation.backend import CompiledBackend
        from ecoc_envs.algorithms.simulation.simulators import simulator

        sim = simulator(env)
        policy = getattr(policy, "policy", policy)  # an agent holds its policy
        if not isinstance(policy, Policy) or starts is not None:
            raise ValueError("on a Simulator, evaluate takes a Policy and no starts")
        totals, ends = CompiledBackend(sim).play_episodes(
            GreedyPolicy.from_policy(policy, sim), episodes, max_steps, 1.0, derive_key(seed)
        )
        returns, terminated = np.array(totals, float), np.asarray(ends)
        cut = ~terminated & (sim.max_steps is None or sim.max_steps > max_steps)
    stderr = returns.std(ddof=1) / math.sqrt(episodes) if episodes > 1 else math.nan
    return Evaluation(
        float(returns.mean()), float(stderr), int(terminated.sum()), int(cut.sum()), returns
    )


def play_policy_episode(
    predict: Predictor,
    env: Env,
    read_mask: masks.MaskReader | None,
    max_steps: int,
    seed: int,
    options: dict[str, Any] | None = None,
) -> EpisodeResult:
    """Play one episode on `env` itself, with its native observations and actions.

    Args:
        predict: The result of `build_predictor`.
        env: The environment.
        read_mask: None passes no masks to `predict`.
        max_steps: The step count at which the episode is cut.
        seed: The seed for `env.reset`.
        options: The options for `env.reset`.
    """
    state = None

    def take_step(timestep: TimeStep, index: int, _: None) -> TimeStep:
        nonlocal state
        episode_start = np.zeros(1, bool) if index else np.ones(1, bool)
        action, state = predict(timestep.observation, timestep.mask, state, episode_start)
        if isinstance(action, np.ndarray):
            action = action[()]  # an array with no axes cannot index a table such as Taxi's
        result, mask = env.step(action), None
        observation, reward, terminated, truncated, info = validate_step_result(result, action)
        if read_mask is not None and not (terminated or truncated or index + 1 == max_steps):
            mask = read_mask(observation, info)
        return TimeStep(observation, mask, reward, terminated, truncated)

    return play_episode(take_step, reset_env(env, read_mask, seed, options), max_steps)
