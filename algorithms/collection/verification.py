"""Select a strategy that restores an environment's states, and verify it before training."""

import math
import pickle
import random
import time
from dataclasses import dataclass
from itertools import cycle, zip_longest

import numpy as np

from ecoc_envs.algorithms.collection.carry_over import detect_carry_over
from ecoc_envs.algorithms.collection.episodes import TimeStep, run_episode
from ecoc_envs.algorithms.collection.snapshots import (
    CarryOver,
    DeepCopyEnv,
    EnvCopy,
    HookEnv,
    ReplayEnv,
    create_random_step,
    play_randomly,
)
from ecoc_envs.utils.env_copy import Env

type Comparable = tuple[object, ...]

_PREFIX_LENGTHS = 0, 2, 7, 30, 60
"""How many steps each trial plays before its snapshot."""
_TRACE_STEPS, _NOISE_TRIALS = 100, 8
_MAX_TRIALS, _TARGET_STEPS = 60, 500
"""Trials continue to either limit, so that short episodes get many."""

_HOOK_INSTRUCTIONS = """Give the solver a hook that saves and restores all of its state:

    def save(env):
        return env.unwrapped.position  # anything that pickles

    def restore(env, state):
        env.unwrapped.position = state

    ERCPI(env, snapshot=(save, restore))

Its randomness must come from env.np_random, or from another generator that can be seeded."""


@dataclass(frozen=True)
class WorkerEnvSpec:
    """How a worker builds copies of an environment, and what verification measured."""

    source: bytes
    strategy: type[EnvCopy]
    uses_global_rng: bool
    carry_over: CarryOver | None
    can_interleave: bool
    """Whether two copies in one process can step alternately without affecting each other."""
    has_noisy_rewards: bool
    masked: bool
    max_steps: int | None
    step_seconds: float
    restore_seconds: float

    def build_env(self) -> EnvCopy:
        return self.strategy(self.source, self.uses_global_rng, self.carry_over)


class TrajectoryMismatchError(Exception):
    """A restored state gave another trajectory than the saved one."""


def select_restore_strategy(source: bytes) -> WorkerEnvSpec:
    """Return the first strategy under which a restored copy repeats the saved one's trajectory.

    Args:
        source: The result of `serialize_env`.
    """
    env = EnvCopy(source, False)
    rng_states = pickle.dumps((np.random.get_state(), random.getstate()))
    start_time, steps, limit_steps = time.perf_counter(), 0, np.zeros(len(env.time_limits), int)
    for seed in range(3):  # the environment's own errors propagate from here unchanged
        first = env.reset(seed)
        steps += len(play_randomly(env, first, seed, _TRACE_STEPS))
        limit_steps += np.array([limit._elapsed_steps for limit in env.time_limits], int)
    step_seconds = (time.perf_counter() - start_time) / steps
    uses_global_rng = rng_states != pickle.dumps((np.random.get_state(), random.getstate()))
    # A wrapper outside a `TimeLimit` may take several steps for one of its steps, or the reverse.
    limits = zip(env.time_limits, limit_steps.tolist(), strict=True)
    max_steps = min(
        (math.ceil(limit._max_episode_steps * steps / count) for limit, count in limits if count),
        default=None,
    )
    carry_over = detect_carry_over(source, uses_global_rng)

    reasons = []
    for strategy in (HookEnv,) if env.hook else (DeepCopyEnv, ReplayEnv):
        original, other = (strategy(source, uses_global_rng, carry_over) for _ in range(2))
        try:
            restore_seconds = _verify_restores(original, other)
        except Exception as error:  # a wrongly restored copy may raise anything
            reason = error if isinstance(error, TrajectoryMismatchError) else repr(error)
            reasons.append(f"under {strategy.strategy_name}, {reason}")
            continue
        return WorkerEnvSpec(
            *(source, strategy, uses_global_rng, carry_over),
            can_interleave=_can_interleave(original, other),
            has_noisy_rewards=_has_noisy_rewards(original),
            masked=first.mask is not None,
            max_steps=max_steps,
            step_seconds=step_seconds,
            restore_seconds=restore_seconds,
        )
    raise create_restore_error(env, "; ".join(reasons))


def create_restore_error(env: EnvCopy, reason: str) -> ValueError:
    """Return the error for an `env` that cannot be restored, with instructions for a hook."""
    name = type(env.layers[-1]).__name__
    return ValueError(f"cannot restore a state of {name}: {reason}. {_HOOK_INSTRUCTIONS}")


def are_equivalent(first: bytes | Env, second: bytes | Env, uses_global_rng: bool = True) -> bool:
    """Return whether two serialized or cloned environments give equal seeded episodes."""
    expected, actual = (
        [_record_trace(env, env.reset(seed), seed) for seed in range(5)]
        for env in (EnvCopy(first, uses_global_rng), EnvCopy(second, uses_global_rng))
    )
    return expected == actual


def to_comparable(timestep: TimeStep) -> Comparable:
    """Return `timestep` with its arrays as bytes, so that `==` compares them exactly."""
    observation, mask, *scalars = timestep
    return observation.tobytes(), None if mask is None else mask.tobytes(), *scalars


def _verify_restores(original: EnvCopy, other: EnvCopy) -> float:
    """Compare the trajectories from many restored states. Return the mean seconds per restore."""
    steps, seconds = 0, []
    for trial, prefix_length in zip(range(_MAX_TRIALS), cycle(_PREFIX_LENGTHS), strict=False):
        if trial >= len(_PREFIX_LENGTHS) and steps >= _TARGET_STEPS:
            break
        other.reset(trial + _MAX_TRIALS)
        # A first run finds the episode's length, so that the prefix stops before its end.
        length = len(play_randomly(original, original.reset(trial), trial, prefix_length + 1))
        start = original.reset(trial)
        start = [start, *play_randomly(original, start, trial, length - 1)][-1]
        snapshot = original.save_state()
        original.start_rollout(trial)
        expected = _record_trace(original, start, trial + _MAX_TRIALS)
        for env in other, original:
            start_time = time.perf_counter()
            env.restore_state(snapshot)
            seconds.append(time.perf_counter() - start_time)
            env.start_rollout(trial)
            if _record_trace(env, start, trial + _MAX_TRIALS) != expected:
                raise TrajectoryMismatchError("a restored state gave a different trajectory")
        steps += len(expected)
    return float(np.mean(seconds))


def _has_noisy_rewards(env: EnvCopy) -> bool:
    """Return whether the reward of one state and action often depends on the random seed."""
    noisy_count = 0
    for seed in range(_NOISE_TRIALS):
        start = env.reset(seed)
        snapshot, rewards = env.save_state(), []
        for repeat in range(2):
            env.restore_state(snapshot)
            env.start_rollout(2 * seed + repeat)
            rewards.append([timestep.reward for timestep in play_randomly(env, start, seed, 8)])
        noisy_count += rewards[0] != rewards[1]
    return 2 * noisy_count > _NOISE_TRIALS


def _can_interleave(first: EnvCopy, second: EnvCopy) -> bool:
    expected = _record_trace(first, first.reset(0), 0)
    trajectory: list[TimeStep] = []
    steps = create_random_step(first, 0, trajectory), create_random_step(second, 1)
    episodes = [
        run_episode(take_step, start, len(expected), inference_steps=range(len(expected)))
        for take_step, start in zip(steps, (first.reset(0), second.reset(1)), strict=True)
    ]
    try:
        list(zip_longest(*episodes))  # each yields before every step, so they alternate
    except Exception:  # one corrupted the other's state
        return False
    return list(map(to_comparable, trajectory)) == expected


def _record_trace(env: EnvCopy, start: TimeStep, seed: int) -> list[Comparable]:
    return list(map(to_comparable, play_randomly(env, start, seed, _TRACE_STEPS)))
