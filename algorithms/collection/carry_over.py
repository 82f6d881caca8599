"""Detect state that an environment carries from one episode to the next.

A copy that is restored or rebuilt loses such state. There are two kinds. A cursor into a data set
is placed at a random position before each episode. Running statistics that cannot be frozen are
rebuilt by playing consecutive episodes with the current policy, as on the user's environment.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ecoc_envs.algorithms.collection.snapshots import CarryOver, EnvCopy, play_randomly
from ecoc_envs.algorithms.types import MAX_EPISODE_STEPS
from ecoc_envs.utils.env_copy import serialize_env
from ecoc_envs.utils.running_statistics import Statistics, get_statistics
from ecoc_envs.wrappers import BinarySubMDPWrapper

MAX_SCAN_CALLS = 2**20
"""The most calls of `reset` and `step` in the search for the end of a data set."""
_MAX_ACTION_DEPENDENT_CALLS, _MIN_SCAN_CALLS, _MIN_SCAN_EPISODES = 2**16, 2**12, 4
_MAX_RUN_CALLS = 2**15
"""How far to follow a run of equal episodes, after a first change."""
_MIN_OVERLAP = 64
"""The episodes that must repeat to confirm a period."""
_SHORT_PROBE_STEPS, _PROBE_STEPS, _STATISTICS_STEPS = 3, 1000, 2048
_ROUNDING_MASK = np.uint32(0xFFFFFF00)
"""It keeps 15 bits of a float32's mantissa, so that converging statistics stop changing."""


class _Scan(NamedTuple):
    episode_count: int
    is_periodic: bool = False
    is_complete: bool = True


def estimate_statistics(source: bytes) -> Statistics:
    """Return the wrappers' running statistics after a fixed sequence of random episodes."""
    env = EnvCopy(source, uses_global_rng=True)
    if isinstance(env.env, BinarySubMDPWrapper):  # every sub-MDP must get the same statistics
        return estimate_statistics(serialize_env(env.env.env))
    seed, steps_left = 0, _STATISTICS_STEPS
    while steps_left:
        steps_left -= len(play_randomly(env, env.reset(seed), seed, steps_left))
        seed += 1
    return get_statistics(env.env)


def detect_carry_over(source: bytes, uses_global_rng: bool) -> CarryOver | None:
    """Return how the environment in `source` depends on earlier episodes, if it does."""
    build_env = partial(EnvCopy, source, uses_global_rng)
    env = build_env()
    first = _play_probe(env)
    try:
        env.save_layers(len(env.layers))
        layer_count = len(env.layers)
    except Exception:  # the base environment's state is in a C library, which `reset` must clear
        layer_count = len(env.layers) - 1
    with suppress(Exception):
        attributes = env.save_layers(layer_count)
        if _play_probe(env) == first and env.save_layers(layer_count) == attributes:
            return None
    if _play_probe(build_env()) != first:  # `reset` is random even with a seed
        return None

    def play_probe_after(steps: int, action_seed: int, rewinds_base: bool = False) -> bytes:
        env = build_env()
        initial = env.save_layers(layer_count)
        _play_probe(env, steps, action_seed)
        if rewinds_base and layer_count == len(env.layers):
            env.restore_layers(initial, slice(-1, None))
        return _play_probe(env)

    after_episode = play_probe_after(MAX_EPISODE_STEPS, 1)
    needs_steps = after_episode != play_probe_after(0, 1)
    needs_actions = needs_steps and any(
        after_episode != play_probe_after(MAX_EPISODE_STEPS, seed) for seed in range(2, 6)
    )
    in_wrappers = needs_steps and play_probe_after(MAX_EPISODE_STEPS, 1, rewinds_base=True) != first
    max_calls = _MAX_ACTION_DEPENDENT_CALLS if needs_actions else MAX_SCAN_CALLS
    for steps in (MAX_EPISODE_STEPS,) if needs_steps else (_SHORT_PROBE_STEPS, _PROBE_STEPS):
        scan = _scan_episodes(build_env, steps, in_wrappers, max_calls)
        if scan.episode_count > 1:
            break
    carry_over = CarryOver(
        layer_count=layer_count,
        episode_count=scan.episode_count,
        is_complete=scan.is_complete,
        skips_by_playing=needs_steps,
        skips_wrappers=in_wrappers and needs_actions,
        needs_streams=needs_steps and (in_wrappers or not scan.is_periodic),
    )
    if needs_actions and not scan.is_periodic:  # random play would leave the wrong state
        return replace(carry_over, episode_count=1, is_complete=True)
    return carry_over if needs_steps or scan.episode_count > 1 else None


def _scan_episodes(
    build_env: Callable[[], EnvCopy], steps: int, rewinds_wrappers: bool, max_calls: int
) -> _Scan:
    """Play probes with one seed, until the latest half of them contains no new episode."""
    env = build_env()
    wrappers = env.save_layers(len(env.layers) - 1 if rewinds_wrappers else 0)
    ids: dict[int, int] = {}
    sequence: list[int] = []
    novel_count = run_end = 0  # the counts up to the last new episode, and up to the end of its run
    first_step = EnvCopy.step_count

    def may_find_more(call_count: int) -> bool:
        if novel_count <= 1:  # only an episode counter, or a long run of equal rows
            return call_count < _MIN_SCAN_CALLS or len(sequence) < _MIN_SCAN_EPISODES
        return call_count < _MIN_SCAN_CALLS or len(sequence) < 2 * run_end + _MIN_OVERLAP

    while (call_count := len(sequence) + EnvCopy.step_count - first_step) < max_calls:
        if not may_find_more(call_count):
            break
        env.restore_layers(wrappers)
        try:
            probe = np.frombuffer(_play_probe(env, steps), np.uint32) & _ROUNDING_MASK
        except (IndexError, StopIteration):  # a data set that does not wrap around
            return _Scan(len(sequence), is_periodic=True)
        if (key := hash(probe.tobytes())) not in ids:
            novel_count = run_end = len(sequence) + 1
        elif run_end == len(sequence) and ids[key] == sequence[-1] and call_count < _MAX_RUN_CALLS:
            run_end += 1
        sequence.append(ids.setdefault(key, len(ids)))
    episodes = np.array(sequence)
    if novel_count == 1:
        return _Scan(1, is_periodic=True)
    for period in (novel_count + np.flatnonzero(episodes[novel_count:] == 0)).tolist():
        if len(episodes) - period >= min(period, _MIN_OVERLAP) and np.array_equal(
            episodes[period:], episodes[:-period]
        ):
            return _Scan(period, is_periodic=True)
    return _Scan(novel_count, is_complete=call_count < max_calls)


def _play_probe(env: EnvCopy, steps: int = _PROBE_STEPS, action_seed: int = 0) -> bytes:
    """Play an episode with a fixed seed, and return its observations and rewards as float32."""
    start = env.start_episode(0)
    parts = [start.observation.ravel()]
    for timestep in play_randomly(env, start, action_seed, steps):
        parts += [timestep.observation.ravel(), np.array([timestep.reward])]
    return np.concatenate(parts, dtype=np.float32, casting="unsafe").tobytes()
