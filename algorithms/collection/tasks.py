"""The tasks that workers run: exploration, rollouts, replays and whole episodes.

A task takes a list of items, the `WorkerEnvSpec` and further arguments, and returns a result for
each item. It interleaves the items' coroutines, so that one call of the policy serves them all. A
`deadline` is a reading of `time.time`, at which the task raises `TimeoutError`.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ecoc_envs.algorithms.collection.episodes import Coroutine, TimeStep, run_episode
from ecoc_envs.algorithms.collection.snapshots import EnvCopy, count_steps
from ecoc_envs.algorithms.collection.verification import (
    WorkerEnvSpec,
    create_restore_error,
    to_comparable,
)
from ecoc_envs.algorithms.seeding import derive_seed
from ecoc_envs.algorithms.types import RolloutPolicy, RolloutSettings
from ecoc_envs.codes.bit_partition import BitPartition
from ecoc_envs.spaces import masks
from ecoc_envs.utils.arrays import Array, HostArray

TRAINING_SEEDS = 2**33, 2**34
"""The range of exploration seeds, which is disjoint from those of validation and `evaluate`."""
_MAX_COPIES = 32
_NO_SEED = -1
_VERIFIED_FRACTION = 0.125
"""Verification covers only what random play reaches, so this fraction of states is checked too."""


class Snapshot(NamedTuple):
    state: bytes
    timestep: TimeStep
    age: int
    """The steps since its episode's reset."""


type Visit = tuple[Snapshot, HostArray]
"""A state, and the moves [move, 1 + digit] since the previous one; see `replay_paths`."""


class Outcomes(NamedTuple):
    """The results of one state's rollouts, shape [K, candidate, ...], without value estimates."""

    rewards: HostArray
    discounts: HostArray
    """The weight of the final observation's value, which is 0 after a termination."""
    observations: HostArray
    legal: HostArray
    """Shape [candidate]."""


class _MoveRecorder:
    """Steps `env`, and records the states to store with the moves that lead to them."""

    def __init__(self, env: EnvCopy):
        self.visits: list[Visit] = []
        self._env, self._seed = env, _NO_SEED
        self._moves: list[list[int]] = []

    def reset(self, seed: int, position: int | None) -> TimeStep:
        move = [-seed, 0] if position is None else [seed, position]
        self._moves.append(move + [0] * (len(self._env.actions.sizes) - 1))
        return self._env.reset(seed, position)

    def start_rollout(self, seed: int) -> None:
        self._seed = seed
        self._env.start_rollout(seed)

    def step(self, action: Array) -> TimeStep:
        self._moves.append([self._seed, *np.ravel(action).tolist()])
        self._seed = _NO_SEED
        return self._env.step(action)

    def save_state(self, timestep: TimeStep, age: int) -> Snapshot:
        snapshot = Snapshot(self._env.save_state(), timestep, age)
        self.visits.append((snapshot, np.array(self._moves, np.int64)))
        self._moves = []
        return snapshot


def explore_segments(
    segments: Sequence[tuple[int, Snapshot | int, float, int, bool]],
    spec: WorkerEnvSpec,
    policy: RolloutPolicy | None,
    segment_steps: int,
    stride: int,
    deadline: float,
) -> list[list[Visit]]:
    """Play short ε-greedy segments of episodes, and return one in `stride` of their states.

    Args:
        segments: Each has a seed, a snapshot or the position of a reset, and then the last three
            fields of `SegmentPlans`.
        spec: The environment.
        policy: None acts at random.
        segment_steps: The most steps in a segment.
        stride: The mean number of steps per returned state.
        deadline: See the module's docstring.
    """

    def run_segment(
        seed: int, origin: Snapshot | int, epsilon: float, hold: int, is_tied: bool, env: EnvCopy
    ) -> Coroutine[list[Visit]]:
        rng, recorder, checks = np.random.default_rng(seed), _MoveRecorder(env), []
        if isinstance(origin, int):
            start, age = recorder.reset(seed, origin), 0
        else:
            env.restore_state(origin.state)
            recorder.start_rollout(seed)
            start, age = origin.timestep, origin.age
        save_draws, epsilon_draws = rng.random((2, segment_steps)).tolist()
        noise = rng.integers(2**62, size=(segment_steps, len(env.actions.sizes)))
        if is_tied:
            noise[:] = noise[:, :1]

        def take_step(timestep: TimeStep, t: int, options: HostArray | None) -> TimeStep:
            mask, draw = timestep.mask, save_draws[t] * stride
            action = env.sample_action(mask, noise[t // hold]) if options is None else options[0]
            if draw < 1 and (t or isinstance(origin, int)):
                snapshot = recorder.save_state(timestep, age + t)
                if draw < _VERIFIED_FRACTION:
                    recorder.start_rollout(step_seed := int(rng.integers(2**32)))
                    checks.append((snapshot, step_seed, action, result := recorder.step(action)))
                    return result
            return recorder.step(action)

        steps_left = (spec.max_steps or 0) - age
        steps = steps_left if 0 < steps_left < segment_steps else segment_steps
        greedy_steps = {t for t in range(steps) if epsilon_draws[t // hold] >= epsilon}
        yield from run_episode(take_step, start, steps, 1, () if policy is None else greedy_steps)
        for check in checks:
            _verify_restore(env, *check)
        return recorder.visits

    return _interleave((partial(run_segment, *each) for each in segments), spec, policy, deadline)


def explore_streams(
    streams: Sequence[tuple[int, int]],
    spec: WorkerEnvSpec,
    policy: RolloutPolicy | None,
    step_count: int,
    save_probability: float,
    deadline: float,
) -> list[list[Visit]]:
    """Play `step_count` steps of consecutive episodes from each (seed, position) in `streams`."""

    def run_stream(seed: int, position: int, env: EnvCopy) -> Coroutine[list[Visit]]:
        rng, recorder = np.random.default_rng(seed), _MoveRecorder(env)
        is_saved = (rng.random(step_count) < save_probability).tolist()

        def take_step(timestep: TimeStep, age: int, options: HostArray | None) -> TimeStep:
            if is_saved[steps_taken + age] or not recorder.visits:
                recorder.save_state(timestep, age)
            if options is not None:
                return recorder.step(options[0])
            noise = rng.integers(2**62, size=len(env.actions.sizes))
            return recorder.step(env.sample_action(timestep.mask, noise))

        start, steps_taken = recorder.reset(seed, position), 0
        greedy_steps = range(0 if policy is None else step_count)
        while steps_left := step_count - steps_taken:
            episode = yield from run_episode(take_step, start, steps_left, 1, greedy_steps)
            steps_taken += episode.length
            if not episode.is_cut:
                start = recorder.reset(int(rng.integers(*TRAINING_SEEDS)), None)
        return recorder.visits

    return _interleave((partial(run_stream, *each) for each in streams), spec, policy, deadline)


def replay_paths(paths: Sequence[tuple[HostArray, HostArray]], spec: WorkerEnvSpec) -> list[bytes]:
    """Return the state at the end of each path, given its moves and its expected observation.

    A move is a seed and an action's digits. The first is the reset, with its position as the first
    digit. In any other, a non-negative seed reseeds the generators before the step, and a value
    below `_NO_SEED` is the negated seed of a further reset.
    """
    env, states = _get_env_pool(spec)[0], []
    for moves, expected in paths:
        position = int(moves[0, 1]) % (spec.carry_over.episode_count if spec.carry_over else 1)
        timestep = env.reset(int(moves[0, 0]), position)
        for move in moves[1:]:
            if move[0] < _NO_SEED:
                timestep = env.reset(-int(move[0]), None)
                continue
            if move[0] != _NO_SEED:
                env.save_state()  # as in the recorded run; a deep copy finds its generators by it
                env.start_rollout(int(move[0]))
            timestep = env.step(move[1:].reshape(env.actions.shape))
        if not np.allclose(timestep.observation, expected, atol=1e-5):
            raise ValueError(
                "the same seeds and actions no longer lead to the checkpoint's states, so the "
                "environment has changed; start a new run, optionally with initial_policy="
            )
        states.append(env.save_state())
    return states


def play_rollouts(
    starts: Sequence[tuple[int, Snapshot, HostArray]],
    spec: WorkerEnvSpec,
    policy: RolloutPolicy | None,
    partition: BitPartition | None,
    settings: RolloutSettings,
    deadline: float,
) -> list[Outcomes]:
    """Play each legal candidate of each state, and then the policy of the candidate's group.

    Args:
        starts: Each has a seed, a state and its candidates [G, N, ...].
        spec: The environment.
        policy: None ends each rollout after the candidate's step.
        partition: With it, action 2b + s plays side s of bit b.
        settings: K, T and the discount.
        deadline: See the module's docstring.
    """
    group_size, gamma = starts[0][2].shape[1], settings.gamma
    horizon = 1 if policy is None else min(settings.horizon, spec.max_steps or settings.horizon)
    policy_steps = range(1, horizon)

    def run_rollout(
        outcomes: Outcomes, start: Snapshot, first: Array, k: int, n: int, seed: int, env: EnvCopy
    ) -> Coroutine[None]:
        env.restore_state(start.state)
        env.start_rollout(seed)
        # Creating a generator takes about as long as a step.
        rng: Any = np.random.default_rng(seed) if partition or horizon > 1 else None

        def take_step(timestep: TimeStep, _: int, options: Any) -> TimeStep:
            action, mask = first, timestep.mask
            if options is not None and policy is not None:
                words, group = rng.integers(2**32, size=2, dtype=np.uint32), n // group_size
                legal = _get_policy_mask(mask, partition)
                action = policy.sample_action(
                    options.__getitem__, np.array(group), words, legal, np
                )
            if partition is not None:
                noise = rng.integers(2**62, size=len(partition.sizes))
                action = partition.sample_action(action // 2, action % 2, noise, mask)
            return env.step(action)

        episode = run_episode(take_step, start.timestep, horizon, gamma, policy_steps)
        outcomes.rewards[k, n], length, last = yield from episode
        if not last.terminated:
            outcomes.discounts[k, n], outcomes.observations[k, n] = gamma**length, last.observation

    results = []
    for seed, start, grouped in starts:
        candidates = grouped.reshape(-1, *grouped.shape[2:])
        shape, (observation, mask, *_) = (settings.rollouts, len(candidates)), start.timestep
        if mask is None:
            legal: Array = np.ones(len(candidates), bool)
        elif partition is not None:
            legal = partition.compute_side_mask(mask)[candidates]
        else:
            actions = _get_env_pool(spec)[0].actions
            legal = masks.is_legal(mask, actions.sizes, actions.to_digits(candidates))
        final = np.broadcast_to(observation, shape + observation.shape).copy()
        rewards, discounts = np.zeros((2, *shape), np.float32)
        results.append(outcomes := Outcomes(rewards, discounts, final, np.asarray(legal)))
        rollouts = []
        for k in range(settings.rollouts):
            common_seed = derive_seed(seed, k)
            for n in np.flatnonzero(legal).tolist():
                step_seed = common_seed if settings.shared_noise else derive_seed(common_seed, n)
                rollouts.append(
                    partial(run_rollout, outcomes, start, candidates[n], k, n, step_seed)
                )
        _interleave(rollouts, spec, policy, deadline, partition)
    return results


def play_episodes(
    streams: Sequence[tuple[Sequence[int], int]],
    spec: WorkerEnvSpec,
    policy: RolloutPolicy,
    max_steps: int,
    gamma: float,
) -> list[list[tuple[float, bool]]]:
    """Play consecutive episodes from each (seeds, position). Return (return, terminated) pairs."""

    def run_stream(
        seeds: Sequence[int], position: int, env: EnvCopy
    ) -> Coroutine[list[tuple[float, bool]]]:
        def take_step(_timestep: TimeStep, _index: int, options: HostArray) -> TimeStep:
            return env.step(options[0])

        results: list[tuple[float, bool]] = []
        for seed in seeds:
            start = env.reset(seed, None if results else position)
            episode = yield from run_episode(take_step, start, max_steps, gamma, range(max_steps))
            results.append((episode.total_reward, episode.last.terminated))
        return results

    return _interleave((partial(run_stream, *each) for each in streams), spec, policy, np.inf)


def run_counted(task: Callable[..., list[Any]], items: Sequence[Any], *shared: Any) -> list[Any]:
    """Pair each result of `task` with a step count. The counts add up to the task's steps."""
    results, step_count = count_steps(task, items, *shared)
    return [(result, 0 if index else step_count) for index, result in enumerate(results)]


def _interleave[Result](
    jobs: Iterable[Callable[[EnvCopy], Coroutine[Result]]],
    spec: WorkerEnvSpec,
    policy: RolloutPolicy | None,
    deadline: float,
    partition: BitPartition | None = None,
) -> list[Result]:
    """Run each job on an idle copy, batching their inference, and return their results."""
    pool = _get_env_pool(spec)
    idle, results = list(pool), {}
    waiting: list[tuple[int, EnvCopy, Coroutine[Result], TimeStep]] = []

    def resume_job(index: int, env: EnvCopy, job: Coroutine[Result], options: Any) -> None:
        try:
            waiting.append((index, env, job, job.send(options)))
        except StopIteration as stop:
            results[index] = stop.value
            idle.append(env)

    def run_inference() -> None:
        assert policy is not None
        batch, waiting[:] = list(waiting), []
        observations, mask_rows, *_ = zip(*(entry[3] for entry in batch), strict=True)
        legal = _get_policy_mask(np.array(mask_rows), partition) if spec.masked else None
        rows = policy.select_actions(np.array(observations), legal, np)
        for entry, options in zip(batch, rows, strict=True):
            resume_job(*entry[:3], options)

    for index, start_job in enumerate(jobs):
        if time.time() > deadline:
            raise TimeoutError
        if not idle and spec.can_interleave and len(pool) < _MAX_COPIES:
            pool.append(_create_env(spec))
            idle.append(pool[-1])
        while not idle:
            run_inference()
        env = idle.pop()
        resume_job(index, env, start_job(env), None)
    while waiting:
        run_inference()
    return [results[index] for index in range(len(results))]


def _verify_restore(
    env: EnvCopy, start: Snapshot, seed: int, action: Array, expected: TimeStep
) -> None:
    """Check that `action` in the restored `start` repeats its `expected` result."""
    env.restore_state(start.state)
    env.start_rollout(seed)
    if to_comparable(env.step(action)) != to_comparable(expected):
        reason = f"the restored state at step {start.age} gave a different trajectory"
        raise create_restore_error(env, f"under {env.strategy_name}, {reason}")


def _get_policy_mask(mask: Array | None, partition: BitPartition | None) -> Array | None:
    return mask if mask is None or partition is None else partition.compute_side_mask(mask)


@lru_cache(maxsize=1)
def _get_env_pool(spec: WorkerEnvSpec) -> list[EnvCopy]:
    return [_create_env(spec)]


def _create_env(spec: WorkerEnvSpec) -> EnvCopy:
    env = spec.build_env()
    env.reset(0)  # a hook may need what a first reset builds
    return env
