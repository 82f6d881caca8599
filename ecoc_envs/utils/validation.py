"""Argument validation. Each error names the parameter, its value and the accepted values."""

import difflib
import inspect
import math
import numbers
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from ecoc_envs.utils.arrays import HostArray


class InvalidTypeError(TypeError, ValueError):
    """An argument has the wrong type. The manual promises `ValueError` for any invalid option."""


def validate_integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Return `value` as an int, if it is an integer in the closed range from `low` to `high`."""
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_integer or value < low or (high is not None and value > high):
        bounds = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        error_type = ValueError if is_integer else InvalidTypeError
        raise error_type(f"{name} must be an integer {bounds}, not {value!r}")
    return int(value)


def validate_positive(name: str, value: Any, high: float = math.inf) -> float:
    """Return `value` as a float, if it is finite, above 0 and at most `high`."""
    bound = "" if high == math.inf else f" and at most {high:g}"
    return _validate_real(name, value, f"a finite number above 0{bound}", lambda x: 0 < x <= high)


def validate_non_negative(name: str, value: Any) -> float:
    """Return `value` as a float, if it is finite and at least 0."""
    return _validate_real(name, value, "a finite number of at least 0", lambda x: x >= 0)


def validate_fraction(name: str, value: Any) -> float:
    """Return `value` as a float, if it is from 0 to 1."""
    return _validate_real(name, value, "a number from 0 to 1", lambda x: 0 <= x <= 1)


def validate_finite_array(name: str, value: Any, shape: tuple[int | str, ...]) -> HostArray:
    """Return a float copy of `value`, if finite in float32. A str in `shape` allows any length."""
    requirement = f"{name} must be numbers of the shape [{', '.join(map(str, shape))}]"
    try:
        array = np.asarray(value).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise InvalidTypeError(f"{requirement}, not {reprlib.repr(value)}") from None
    if array.ndim != len(shape) or not all(
        actual > 0 if isinstance(size, str) else actual == size
        for actual, size in zip(array.shape, shape, strict=True)
    ):
        raise ValueError(f"{requirement}, not {list(array.shape)}")
    invalid = ~(np.abs(array) <= np.finfo(np.float32).max)
    if invalid.any():
        index = np.argwhere(invalid)[0].tolist()
        raise ValueError(f"{name} must be finite in float32, not {array[invalid][0]} at {index}")
    return array


def validate_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    """Return `value`, if it is one of `choices`."""
    if not any(isinstance(value, type(option)) and value == option for option in choices):
        choices_text, hint = ", ".join(map(repr, choices)), format_suggestion(value, choices)
        raise ValueError(f"{name} must be one of {choices_text}, not {value!r}{hint}")
    return value


def format_suggestion(value: Any, choices: Iterable[Any]) -> str:
    """Return a "did you mean" suffix with the choice closest to `value`, or "" if none is close."""
    names = [choice for choice in choices if isinstance(choice, str)]
    matches = isinstance(value, str) and difflib.get_close_matches(value, names, 1)
    return f"; did you mean {matches[0]!r}?" if matches else ""


def reject_unknown_options(unknown: Mapping[str, Any], constructor: Callable[..., Any]) -> None:
    """Raise `ValueError`, listing the parameters of `constructor`, if `unknown` has any item."""
    if unknown:
        parameters = inspect.signature(constructor).parameters.values()
        known = [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]
        first_unknown = next(iter(unknown))
        hint = format_suggestion(first_unknown, [*known, "max_episode_steps"])
        raise ValueError(
            f"unknown option {first_unknown!r}; the options are {', '.join(known)}{hint}"
        )


def _validate_real(name: str, value: Any, expected: str, in_range: Callable[[Any], bool]) -> float:
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_real and math.isfinite(value) and in_range(value)):
        error_type = ValueError if is_real else InvalidTypeError
        raise error_type(f"{name} must be {expected}, not {value!r}")
    return float(value)
