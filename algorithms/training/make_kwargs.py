"""Find the keywords for `gymnasium.make` that rebuild an environment, for a policy to record."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import equinox as eqx
import gymnasium as gym
import numpy as np

from ecoc_envs.algorithms.collection import verification
from ecoc_envs.algorithms.simulation.devices import copy_to_host
from ecoc_envs.algorithms.simulation.simulators import simulator
from ecoc_envs.simulator import Simulator
from ecoc_envs.utils.env_copy import Env, clone_env, get_layer_types, get_time_limit, serialize_env

type MakeKwargs = dict[str, Any] | None

MAX_JSON_LENGTH = 2**26
"""A policy file's header holds the keywords, and safetensors refuses one of more than 100 MB."""


def find_plain_make_kwargs(env: Env) -> MakeKwargs:
    """Return the keywords if, in this process, they make an environment that behaves as `env`."""
    # An agent needs no copy, so an environment that cannot be copied only goes unnamed.
    with _open_remade_env(env) as (make_kwargs, remade), suppress(Exception):
        if remade is not None and verification.are_equivalent(clone_env(env), remade, False):
            return make_kwargs
    return None


def find_compiled_make_kwargs(env: Env | Simulator, sim: Simulator) -> MakeKwargs:
    """Return the keywords if they make an environment whose compiled form is `sim`."""
    with _open_remade_env(env) as (make_kwargs, remade):
        # On the host, since JAX would compile each comparison.
        is_equal = remade is not None and eqx.tree_equal(*copy_to_host((simulator(remade), sim)))
        return make_kwargs if is_equal else None


def serialize_remade_env(env: Env) -> tuple[MakeKwargs, bytes | None]:
    """Return candidate keywords and their environment, for a worker to compare with `env`."""
    with _open_remade_env(env) as (make_kwargs, remade):
        if remade is None or remade.spec is None:
            return None, None
        # By its spec, since a worker may not know its id.
        return make_kwargs, serialize_env(remade, factory=partial(gym.make, remade.spec))


@contextmanager
def _open_remade_env(env: Env | Simulator) -> Iterator[tuple[MakeKwargs, Env | None]]:
    """Yield what the id, options and time limit of `env` make, if that has the same wrappers."""
    if isinstance(env, Simulator):
        yield None, None
        return
    make_kwargs, remade = _remake_env(env)
    with remade or nullcontext():
        is_similar = remade is not None and get_layer_types(remade) == get_layer_types(env)
        yield (make_kwargs, remade) if is_similar else (None, None)


def _remake_env(env: Env) -> tuple[MakeKwargs, Env | None]:
    if (spec := env.unwrapped.spec) is None:
        return None, None
    make_kwargs = {"id": spec.id, **spec.kwargs}
    make_kwargs.pop("render_mode", None)
    try:
        if (limit := get_time_limit(env)) != gym.spec(spec.id).max_episode_steps:
            make_kwargs["max_episode_steps"] = limit or -1
        text = json.dumps(make_kwargs, default=lambda value: np.asarray(value).tolist())
        if len(text) > MAX_JSON_LENGTH:
            return None, None
        make_kwargs = json.loads(text)
        return make_kwargs, gym.make(**make_kwargs)
    except Exception:  # the options are not plain data, or the user's constructor refuses them so
        return None, None
