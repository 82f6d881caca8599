"""The base class of the hyperparameter dataclasses, and fields that declare their valid range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from ecoc_envs.utils.validation import (
    validate_fraction,
    validate_integer,
    validate_non_negative,
    validate_positive,
)

MAX_UNITS = 4096


def integer_field(default: int | None, low: int = 1, high: int | None = None) -> Any:
    def validate(name: str, value: Any) -> int:
        return validate_integer(name, value, low, high)

    return field(default=default, metadata={"validate": validate})


def positive_field(default: float | None, high: float = math.inf) -> Any:
    def validate(name: str, value: Any) -> float:
        return validate_positive(name, value, high)

    return field(default=default, metadata={"validate": validate})


def non_negative_field(default: float) -> Any:
    return field(default=default, metadata={"validate": validate_non_negative})


def fraction_field(default: float) -> Any:
    return field(default=default, metadata={"validate": validate_fraction})


def layer_sizes_field(default: None) -> Any:
    return field(default=default, metadata={"validate": _validate_layer_sizes})


def _validate_layer_sizes(name: str, hidden: Any) -> tuple[int, ...]:
    """Return the layer sizes `hidden`, the value of the parameter `name`, as a tuple."""
    if not isinstance(hidden, Sequence) or not hidden:
        raise ValueError(f"{name} must list each layer's units, such as (128, 128), not {hidden!r}")
    return tuple(validate_integer(f"a size in {name}", n, 1, MAX_UNITS) for n in hidden)


@dataclass(frozen=True, kw_only=True)
class BaseConfig:
    def validate_fields(self) -> Self:
        """Return a copy whose fields have their declared types, or raise for one out of range."""
        values = {}
        for spec in fields(self):
            value: Any = getattr(self, spec.name)
            if isinstance(spec.default, BaseConfig):
                if type(value) is not type(spec.default):
                    expected = type(spec.default).__name__
                    raise TypeError(f"{spec.name} must be an instance of {expected}, not {value!r}")
                values[spec.name] = value.validate_fields()
            elif value is not None or spec.default is not None:
                values[spec.name] = spec.metadata["validate"](spec.name, value)
        return replace(self, **values)

    def get_overrides(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults, by dotted name."""
        overrides: dict[str, Any] = {}
        for spec in fields(self):
            if isinstance(value := getattr(self, spec.name), BaseConfig):
                overrides |= {f"{spec.name}.{k}": v for k, v in value.get_overrides().items()}
            elif value != spec.default:
                overrides[spec.name] = value
        return overrides
