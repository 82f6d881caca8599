"""Gymnasium spaces as JSON and named tensors."""

import math
from typing import Any

from gymnasium import spaces

from ecoc_envs.codes.records import MAX_DIGITS
from ecoc_envs.utils.validation import validate_integer

# By stored name, the class and the attributes that are its constructor's arguments.
_LEAF_SPACES: dict[str, tuple[Any, tuple[str, ...]]] = {
    "Box": (spaces.Box, ("low", "high")),
    "Discrete": (spaces.Discrete, ("n", "start")),
    "MultiDiscrete": (spaces.MultiDiscrete, ("nvec", "start")),
    "MultiBinary": (spaces.MultiBinary, ("n",)),
}
_COMPOSITE_SPACES: dict[str, Any] = {
    "Dict": spaces.Dict,
    "Tuple": spaces.Tuple,
    "OneOf": spaces.OneOf,
}


def serialize_space(space: Any, name: str, tensors: dict[str, Any]) -> Any:
    """Return the JSON for `space`, and put its arrays into `tensors`, under `name`."""
    for kind, (cls, attributes) in _LEAF_SPACES.items():
        if isinstance(space, cls):
            tensors |= {f"{name}.{key}": getattr(space, key) for key in attributes}
            return kind
    for kind, cls in _COMPOSITE_SPACES.items():
        if isinstance(space, cls):
            keys = list(space.spaces) if cls is spaces.Dict else None
            parts = space.spaces if keys is None else space.spaces.values()
            descriptions = [
                serialize_space(part, f"{name}.{index}", tensors)
                for index, part in enumerate(parts)
            ]
            return {"kind": kind, "parts": descriptions, "keys": keys}
    if isinstance(space, spaces.Text):
        sizes = {"min_length": space.min_length, "max_length": space.max_length}
        return {"kind": "Text", "charset": "".join(space.character_list), **sizes}
    raise ValueError(f"cannot save a policy for {space}; flatten it with FlattenObservation")


def deserialize_space(description: Any, name: str, tensors: dict[str, Any]) -> spaces.Space[Any]:
    """Invert `serialize_space`."""
    if isinstance(description, str):
        cls, attributes = _LEAF_SPACES[description]
        arrays = {key: tensors[f"{name}.{key}"] for key in attributes}
        first = arrays[attributes[0]]
        if cls is spaces.MultiBinary:
            return cls(first.tolist())
        if cls is spaces.Discrete:
            return cls(first.item(), start=arrays["start"].item(), dtype=first.dtype)
        return cls(**arrays, dtype=first.dtype)
    if description["kind"] == "Text":
        return spaces.Text(**{k: description[k] for k in ("max_length", "min_length", "charset")})
    parts = [
        deserialize_space(part, f"{name}.{index}", tensors)
        for index, part in enumerate(description["parts"])
    ]
    keys = description["keys"]
    return _COMPOSITE_SPACES[description["kind"]](
        parts if keys is None else list(zip(keys, parts, strict=True))
    )


def validate_digit_count(space: Any) -> None:
    """Raise ValueError for an action space of too many digits, which a few bytes can describe."""
    validate_integer("the number of an action's digits", _count_digits(space), 1, MAX_DIGITS)


def _count_digits(space: Any) -> int:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(map(_count_digits, space.values() if isinstance(space, spaces.Dict) else space))
    return math.prod(space.shape)
