"""Checksums of an environment's constant attributes, which stand for its constructor arguments."""

import dis
import enum
import math
import numbers
import os
import random
import re
import sys
import time
import types
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from ecoc_envs.algorithms.collection.snapshots import EnvCopy, play_randomly
from ecoc_envs.elimination.eliminator import Eliminator
from ecoc_envs.simulator import Simulator
from ecoc_envs.utils.env_copy import Env, clone_env, get_layer_types, get_layers

_MAX_DEPTH, _MAX_NAMED_ITEMS, _PROBE_STEPS = 8, 32, 100
_MAX_ARRAY_SIZE = 2**24
_IGNORED_TYPES = gym.Space, EnvSpec, np.random.Generator, np.random.RandomState, type
_VOLATILE_NAMES = re.compile(
    r"_at$|stamp|uuid|(^|_)(pid|run_id|t0|tmp|log)($|_|dir)|^_?id$|(start|init|creat\w+)_?time"
    r"|^_?(started|created)$|temp_?dir|render_mode"
)
"""Attributes that differ between two runs of one program, or do not affect the task."""


class EnvSettings:
    """The attributes of `env` and its wrappers at the time of construction."""

    def __init__(self, env: Env | Simulator):
        self._env = env
        self._initial = _compute_checksums(env)

    @cached_property
    def checksums(self) -> dict[str, int]:
        """A CRC-32 by attribute path, without the attributes that change in an episode."""
        changed: set[str] = set()
        if isinstance(self._env, gym.Env) and self._initial:
            changed = _find_changing_paths(self._env)
        return {path: value for path, value in self._initial.items() if path not in changed}


def _find_changing_paths(env: Env) -> set[str]:
    """Play a copy of `env`, and return the paths of the attributes that this changes."""
    generator_states = np.random.get_state(), random.getstate()
    changed: set[str] = set()
    with suppress(Exception):  # an agent's environment need not be copyable
        copy = EnvCopy(clone_env(env), uses_global_rng=False)
        before = _compute_checksums(copy.env)
        for seed in range(2):
            play_randomly(copy, copy.reset(seed), seed, _PROBE_STEPS)
            changed |= {path for path, _ in before.items() ^ _compute_checksums(copy.env).items()}
    np.random.set_state(generator_states[0])
    random.setstate(generator_states[1])
    return changed


def _compute_checksums(env: Env | Simulator) -> dict[str, int]:
    layers = [env] if isinstance(env, Simulator) else get_layers(env)
    visited = {id(layer): layer for layer in layers}
    if isinstance(env, gym.Env):
        layer_types = get_layer_types(env)
        layers = [layer for layer in layers if type(layer) in layer_types]
        if env.unwrapped.spec and type(env.unwrapped).__module__.startswith("ecoc_envs."):
            layers.pop()  # its spec has all of its arguments
    checksums: dict[str, int] = {}
    for index, layer in enumerate(layers):
        name = type(layer).__name__ + (f"[{index}]" if isinstance(layer, gym.Wrapper) else "")
        checksums |= _flatten_value(_get_attributes(layer), name, visited, _MAX_DEPTH)
    return checksums


def _get_attributes(value: Any) -> dict[str, Any]:
    """Return the attributes of `value`, without those that its `reset` or `step` assigns."""
    methods = [vars(base).get(name) for base in type(value).__mro__ for name in ("reset", "step")]
    assigned = {
        instruction.argval
        for method in methods
        if isinstance(method, types.FunctionType)
        for instruction in dis.get_instructions(method)
        if instruction.opname == "STORE_ATTR"
    }
    attributes = getattr(value, "__dict__", {}).items()
    return {k: v for k, v in attributes if k not in assigned and not _VOLATILE_NAMES.search(str(k))}


def _flatten_value(
    value: Any, path: str, visited: dict[int, Any], depth: int
) -> Iterator[tuple[str, int]]:
    """Yield (path, checksum) for each part of `value` that is the same in every process."""
    if isinstance(value, float) and abs(value - time.time()) < 86_400:  # a reading of the clock
        return
    if value is None or isinstance(value, numbers.Number | str | bytes | enum.Enum | os.PathLike):
        yield path, zlib.crc32(ascii(str(value).removesuffix(".0")).encode())  # 1.0 equals 1
        return
    if not depth or isinstance(value, _IGNORED_TYPES):
        return
    if hasattr(type(value), "__array__"):
        with suppress(Exception):  # a JAX random key, or a tensor that refuses conversion
            yield path, _compute_array_checksum(value)
        return
    if not isinstance(value, tuple):
        if id(value) in visited:
            return
        visited[id(value)] = value
    children = _get_children(value)
    parts = [
        part
        for name, child in children.items()
        for part in _flatten_value(child, f"{path}.{name}", visited, depth - 1)
    ]
    if (
        len(children) > _MAX_NAMED_ITEMS
        and isinstance(value, Mapping | list | tuple)
        and depth < _MAX_DEPTH
    ):
        yield path, zlib.crc32(ascii(sorted(parts)).encode())
    else:
        yield from parts
        if isinstance(value, Mapping | list | tuple | set | frozenset) and depth < _MAX_DEPTH:
            yield path, zlib.crc32(ascii(sorted(map(str, children))).encode())


def _compute_array_checksum(value: Any) -> int:
    """Read a large array, which may be on disk, at evenly spaced rows only."""
    if stride := math.prod(value.shape) // _MAX_ARRAY_SIZE:
        value = value[:: stride + 1]
    array = np.asarray(value)
    return zlib.crc32(ascii(array.tolist()).encode() if array.dtype.hasobject else array.tobytes())


def _get_children(value: Any) -> Mapping[Any, Any]:
    match value:
        case Mapping():
            return {k: v for k, v in value.items() if " at 0x" not in str(k)}
        case list() | tuple():
            return dict(enumerate(value))
        case set() | frozenset():
            return _get_children(dict.fromkeys(value))
        case range():
            return dict(enumerate((value.start, value.stop, value.step)))
        case partial():
            return {"func": value.func, "args": value.args, "keywords": value.keywords}
        case types.FunctionType():
            cells = []
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # a variable that is not yet assigned
                    cells.append(cell.cell_contents)
            return {"name": value.__name__, "closure": cells, "defaults": value.__defaults__}
        case Eliminator():  # its state is learned, and an agent's checkpoint restores it
            return {"settings": value.settings}
    is_stdlib = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    is_opaque = is_stdlib and type(value).__module__ not in ("types", "argparse")
    return {} if is_opaque else _get_attributes(value)
