"""Parse the command-line arguments that specify an environment."""

import ast
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import gymnasium as gym

from ecoc_envs.simulator import Simulator
from ecoc_envs.studies import env_registry
from ecoc_envs.utils.env_copy import Env, resolve_env
from ecoc_envs.utils.validation import format_suggestion

_LITERALS = {"true": True, "false": False, "none": None, "null": None}
_BOOLEAN_WORDS = {"yes": True, "no": False, "on": True, "off": False}
_BOOLEAN_SHORT_FORMS = dict.fromkeys(["y", "t", "true"], True) | dict.fromkeys(
    ["n", "f", "false"], False
)
"""Accepted only for an option whose default is a boolean. A quoted `true` is still a string."""


def parse_options(pairs: Iterable[str]) -> dict[str, Any]:
    """Parse NAME=VALUE `pairs`. A value that is not a Python literal stays a string.

    >>> parse_options(["size=20", "start=left", "factored=true", "cell_probs=0.5,0.5,0"])
    {'size': 20, 'start': 'left', 'factored': True, 'cell_probs': (0.5, 0.5, 0)}
    """
    options: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise ValueError(f"--option must be NAME=VALUE, such as size=20, not {pair!r}")
        name, word = name.replace("-", "_"), text.lower()
        try:
            value = _LITERALS[word] if word in _LITERALS else ast.literal_eval(text)
        except (SyntaxError, ValueError):
            value = text
        if options.setdefault(name, value) != value:
            raise ValueError(f"{name} is given as both {options[name]!r} and {value!r}; keep one")
    return options


def select_env_name(env_id: str | None, env_name: str | None) -> str:
    """Return the one of `env_id` (the ENV argument) and `env_name` (--env) that is given."""
    if (env_id is None) == (env_name is None):
        actual = "neither" if env_id is None else f"both {env_id!r} and {env_name!r}"
        raise ValueError(f"pass one of an id and --env module:factory, not {actual}")
    return env_id or env_name or ""


def create_env_factory(name: str, options: dict[str, Any]) -> Callable[[], Any]:
    """Return a function that creates the environment `name` with `options`.

    Args:
        name: An id, `module:Id` or `module:factory`. The module may be in the working directory.
        options: Keyword arguments from `parse_options`.
    """
    module, _, attribute = name.rpartition(":")
    if module and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())

    def make_env() -> Env | Simulator:
        defaults: dict[str, Any] = {}
        try:
            factory = getattr(importlib.import_module(module), attribute, None) if module else None
            defaults = _get_defaults(attribute, factory)
            constructor = factory if callable(factory) else partial(gym.make, name)
            return resolve_env(partial(constructor, **_convert_booleans(options, defaults)))[0]
        except (AssertionError, ImportError, TypeError) as error:  # typical of invalid arguments
            # A third-party environment does not suggest corrections for unknown options.
            hints = (format_suggestion(key, defaults) for key in options if key not in defaults)
            raise ValueError(f"cannot make {name}: {error}{''.join(hints)}") from None

    return make_env


def _convert_booleans(options: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Read words such as no and off as booleans, unless the option's default is a string.

    >>> _convert_booleans({"slippery": "Off", "mode": "off"}, {"slippery": True, "mode": "on"})
    {'slippery': False, 'mode': 'off'}
    """
    converted = dict(options)
    for name, value in options.items():
        default = defaults.get(name)
        if not isinstance(value, str) or isinstance(default, str):
            continue
        words = _BOOLEAN_WORDS | (_BOOLEAN_SHORT_FORMS if isinstance(default, bool) else {})
        converted[name] = words.get(value.lower(), value)
        if isinstance(default, bool) and not isinstance(converted[name], bool):
            raise ValueError(f"the option {name} must be true or false, not {value!r}")
    return converted


def _get_defaults(env_id: str, factory: Any) -> dict[str, Any]:
    """Return the default of each option of a factory, or else of a registered id."""
    try:
        if callable(factory):
            return {p.name: p.default for p in inspect.signature(factory).parameters.values()}
        return env_registry.describe_env(env_id).options
    except (gym.error.Error, ImportError, ValueError):  # creating the environment reports the cause
        return {}
