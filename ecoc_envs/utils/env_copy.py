"""Exact copies of an environment, for workers and sub-MDPs. The original is never modified."""

import io
import logging
import numbers
import os
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from ecoc_envs.simulator import Simulator
from ecoc_envs.utils.pickling import AttributePickler, load_object, return_argument
from ecoc_envs.utils.running_statistics import (
    freeze_statistics,
    get_statistics,
    has_running_statistics,
)
from ecoc_envs.utils.validation import InvalidTypeError

type Env = gym.Env[Any, Any]
type EnvSource = Env | Simulator | Callable[[], Env]
type SnapshotHook = tuple[Callable[[Env], Any], Callable[[Env, Any], Any]]
"""`save(env) -> state` and `restore(env, state)`."""

_MAX_SETTING_SIZE = 1024
_RENDERERS = wrappers.HumanRendering, wrappers.RecordVideo, wrappers.RenderCollection
STRIPPED_WRAPPERS = (*_RENDERERS, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
"""Wrappers that only render or check, which workers omit. Subclasses are not omitted."""
PASS_THROUGH_WRAPPERS = (*STRIPPED_WRAPPERS, wrappers.RecordEpisodeStatistics)
"""Wrappers that change no observation, action, reward or end flag."""


def make_env_type_error(value: Any) -> InvalidTypeError:
    """Create the error for a `value` that is neither an environment nor a `Simulator`."""
    return InvalidTypeError(
        "expected one environment, such as gymnasium.make('EcocMaze-v0'), or a Simulator "
        f"(from_gymnax and from_jumanji make one), not {value!r}"
    )


def get_factory(source: EnvSource) -> Callable[[], Env] | None:
    """Return `source` if it is a function that creates an environment, and otherwise None."""
    return source if callable(source) and not isinstance(source, gym.Env | Simulator) else None


def resolve_env(source: EnvSource) -> tuple[Env | Simulator, Callable[[], Env] | None]:
    """Return the environment that `source` is or creates, and its factory, if any."""
    factory = get_factory(source)
    env = source if factory is None else factory()
    if not isinstance(env, gym.Env | Simulator):
        raise make_env_type_error(env)
    return env, factory


def get_layers(env: Env) -> list[Any]:
    """Return the wrappers of `env`, outermost first, followed by the base environment."""
    return [env, *get_layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def get_layer_types(env: Env) -> list[type]:
    """Return the classes of the layers of `env`, except `TimeLimit` and pass-through wrappers."""
    ignored = *PASS_THROUGH_WRAPPERS, wrappers.TimeLimit
    return [type(layer) for layer in get_layers(env) if type(layer) not in ignored]


def get_time_limit(env: Env) -> int | None:
    """Return the smallest limit among the `TimeLimit` wrappers of `env`, or None."""
    limiters = [layer for layer in get_layers(env) if isinstance(layer, wrappers.TimeLimit)]
    return min((limiter._max_episode_steps for limiter in limiters), default=None)


def serialize_env(
    env: Env, hook: SnapshotHook | None = None, factory: Callable[[], Env] | None = None
) -> bytes:
    """Pickle `env` and `hook` so that functions that refer to `env` refer to the copy.

    Args:
        env: The environment, with its wrappers.
        hook: The user's snapshot functions, if any.
        factory: Pickled instead of `env` if some attribute of `env` cannot be pickled.
    """
    file, settings = io.BytesIO(), list(_find_shared_settings(env))
    pickler = _EnvPickler(file, env, STRIPPED_WRAPPERS)
    try:
        pickler.dump((settings, env, {}, hook))
    except Exception as error:  # pickling runs the user's code, which may raise anything
        if factory is None:
            raise ValueError(
                f"cannot copy {env} to the workers: {error}. Pass a function that makes the "
                "environment, as in ERCPI(lambda: MyEnv())"
            ) from error
    else:
        if factory is None or not pickler.rebuilt_attributes:
            pickler.log_rebuilt_attributes()
            return file.getvalue()
    statistics = {} if has_running_statistics(env) else get_statistics(env)
    return cloudpickle.dumps((settings, factory, statistics, hook))


def deserialize_env(data: bytes) -> tuple[Env, Any]:
    """Rebuild the environment and the hook from the output of `serialize_env`."""
    settings, source, statistics, hook = pickle.loads(data)
    for owner, name, value in settings:
        if pickle.dumps(vars(owner).get(name)) != pickle.dumps(value):
            setattr(owner, name, value)
    env = source if isinstance(source, gym.Env) else source()
    freeze_statistics(env, statistics)
    return env, hook


def clone_env(env: Env) -> Env:
    """Copy `env` in this process. `copy.deepcopy` loses `EzPickle` edits and shares closures."""
    file, classes = io.BytesIO(), []

    def get_class_index(value: Any) -> int | None:
        """Share classes by reference, since unpickling a script's class redefines its methods."""
        if not isinstance(value, type):
            return None
        classes.append(value)
        return len(classes) - 1

    pickler = _EnvPickler(file, env, _RENDERERS)
    pickler.persistent_id = get_class_index
    try:
        pickler.dump(env)
    except Exception as error:
        raise ValueError(f"cannot copy {env}: {error}. Pass a function that makes it") from error
    pickler.log_rebuilt_attributes()
    return load_object(file.getvalue(), classes.__getitem__)


def _find_shared_settings(env: Env) -> Iterator[tuple[Any, str, Any]]:
    """Yield (owner, name, value) for the class attributes and module constants of each layer.

    A worker imports the module again, so it would miss a value that the program has changed.
    """
    for cls in dict.fromkeys(base for layer in get_layers(env) for base in type(layer).__mro__):
        package, module = cls.__module__.partition(".")[0], sys.modules.get(cls.__module__)
        if module is None or package in {"__main__", "gymnasium", *sys.stdlib_module_names}:
            continue
        for owner in cls, module:
            for name, value in vars(owner).items():
                if name[0] != "_" and (owner is cls or name.isupper()) and _is_setting(value):
                    yield owner, name, value


def _is_setting(value: Any) -> bool:
    """Return whether `value` is small plain data. A path may differ on another machine."""
    if type(value) in (list, tuple, dict):
        items = value.items() if isinstance(value, dict) else value
        return len(value) <= _MAX_SETTING_SIZE and all(map(_is_setting, items))
    if isinstance(value, np.ndarray):
        return value.size <= _MAX_SETTING_SIZE and not value.dtype.hasobject
    return isinstance(value, numbers.Number) or (type(value) is str and os.sep not in value)


class _EnvPickler(AttributePickler):
    def __init__(self, file: io.BytesIO, env: Env, stripped_types: tuple[type, ...]):
        super().__init__(file, get_layers(env))
        self.stripped_types = stripped_types

    def reducer_override(self, value: Any) -> Any:
        if type(value) in self.stripped_types:
            return return_argument, (value.env,)
        reduced = super().reducer_override(value)
        if reduced is NotImplemented and isinstance(value, types.FunctionType):
            self._check_globals(value)
        return reduced

    def log_rebuilt_attributes(self) -> None:
        if self.rebuilt_attributes:
            logging.getLogger("ecoc_envs").warning(
                "%s cannot be pickled, so copies take them from the constructor. If you have "
                "changed them, pass a function that makes the environment",
                ", ".join(self.rebuilt_attributes),
            )

    def _check_globals(self, function: types.FunctionType) -> None:
        """Reject a function pickled by name that reads the original environment as a global."""
        module = (
            vars(sys.modules[function.__module__]) if function.__module__ in sys.modules else {}
        )
        for name in function.__code__.co_names:
            if any(module.get(name) is layer for layer in self.parents):
                raise TypeError(f"{function.__name__}() reads the global variable {name!r}")
