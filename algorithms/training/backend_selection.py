"""Select and create the backend for an environment."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from ecoc_envs.algorithms.collection import verification
from ecoc_envs.algorithms.collection.backend import PlainBackend
from ecoc_envs.algorithms.collection.carry_over import estimate_statistics
from ecoc_envs.algorithms.collection.snapshots import count_steps
from ecoc_envs.algorithms.collection.workers import Cluster, Workers
from ecoc_envs.algorithms.simulation.backend import CompiledBackend, StateSamplerOption
from ecoc_envs.algorithms.simulation.simulators import NotCompilableError, simulator
from ecoc_envs.algorithms.training.make_kwargs import (
    MakeKwargs,
    find_compiled_make_kwargs,
    serialize_remade_env,
)
from ecoc_envs.algorithms.types import Backend
from ecoc_envs.simulator import Simulator
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.env_copy import Env, SnapshotHook, serialize_env
from ecoc_envs.utils.running_statistics import freeze_statistics, has_running_statistics
from ecoc_envs.utils.validation import validate_choice


def resolve_simulator(env: Env | Simulator, backend: str | None) -> Simulator | None:
    """Return the compiled form of `env`, or None where the option `backend` means plain steps."""
    if validate_choice("backend", backend, [None, "compiled", "plain"]) != "plain":
        try:
            return simulator(env)
        except NotCompilableError:
            if backend == "compiled":
                raise
    if not isinstance(env, gym.Env):
        raise ValueError(f"the plain backend needs a Gymnasium environment, not {env!r}")
    return None


def create_backend(
    env: Env | Simulator,
    factory: Callable[[], Env] | None,
    backend: str | None,
    state_sampler: StateSamplerOption,
    worker_count: int | None,
    hook: SnapshotHook | None,
    cluster: Any,
) -> tuple[Backend, MakeKwargs]:
    """Return the backend, and the keywords that rebuild `env`. See `Solver` for the options."""
    if not callable(state_sampler):
        validate_choice("state_sampler, unless a function,", state_sampler, [None, "episodes"])
    workers = Workers(worker_count)
    if cluster is not None and backend == "compiled":
        raise ValueError(
            "a Dask cluster runs the plain backend; for compiled rollouts on several hosts, use "
            "jax.distributed"
        )
    is_pair = isinstance(hook, tuple | list) and [*map(callable, hook)] == [True, True]
    if hook is not None and not is_pair:
        raise ValueError(f"snapshot must be two functions, (save, restore), not {hook!r}")

    sim = resolve_simulator(env, "plain" if cluster is not None and backend is None else backend)
    if sim is not None:
        return CompiledBackend(sim, state_sampler), find_compiled_make_kwargs(env, sim)
    assert isinstance(env, gym.Env)
    if callable(state_sampler):
        raise ValueError(
            "a state_sampler function needs the compiled backend; to choose a plain environment's "
            "training states, sample them in its reset()"
        )
    workers = workers if cluster is None else Cluster(cluster, worker_count)
    with workers.close_on_error():
        return _create_plain_backend(env, factory, hook, workers)


def _create_plain_backend(
    env: Env, factory: Callable[[], Env] | None, hook: SnapshotHook | None, workers: Workers
) -> tuple[Backend, MakeKwargs]:
    serialized, warm_up_steps = serialize_env(env, hook, factory), 0
    if has_running_statistics(env):
        ((statistics, warm_up_steps),) = workers.run_calls(
            [(count_steps, estimate_statistics, serialized)]
        )
        freeze_statistics(env, statistics)
        logging.getLogger("ecoc_envs").info("froze the running statistics of %s", env)
        serialized = serialize_env(env, hook, factory)
    calls: list[tuple[Any, ...]] = [(count_steps, verification.select_restore_strategy, serialized)]
    make_kwargs, remade = serialize_remade_env(env)
    if remade is not None:
        calls.append((count_steps, verification.are_equivalent, serialized, remade))
    (spec, *is_equivalent), step_counts = zip(*workers.run_calls(calls), strict=True)
    if spec.carry_over is not None and not spec.carry_over.is_complete:
        warnings.warn(
            f"reset() with one seed gave {spec.carry_over.episode_count:,} episodes without "
            "repeating, and training uses only those. To cover a larger data set, draw its rows "
            "with self.np_random",
            stacklevel=5,
        )
    actions, step_count = ActionSet.from_space(env.action_space), warm_up_steps + sum(step_counts)
    backend = PlainBackend(spec, actions, workers, step_count)
    return backend, make_kwargs if any(is_equivalent) else None
