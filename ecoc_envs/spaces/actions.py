"""Finite action spaces as mixed-radix digits.

Digits count from 0 and lie along the last axis, most significant first. They fit in int32 even
where the action's index overflows int64.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from ecoc_envs.utils.arrays import Array, HostArray, Namespace
from ecoc_envs.utils.validation import InvalidTypeError

INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1


def index_to_digits[T: (int, HostArray, Array)](index: T, sizes: Sequence[int]) -> list[T]:
    """Split action indices [...] into one array [...] per digit, with radices `sizes`."""
    digits: list[Any] = []
    for size in sizes[:0:-1]:
        digits.append(index % size)
        index = index // size
    return [index, *reversed(digits)]


def digits_to_index[T: (int, HostArray, Array)](digits: Sequence[T], sizes: Sequence[int]) -> T:
    """Combine one array [...] per digit, with radices `sizes`, into action indices [...]."""
    index = digits[0]
    for digit, size in zip(digits[1:], sizes[1:], strict=True):
        index = index * size + digit
    return index


def convert_digits[T: (int, HostArray, Array)](
    digits: list[T], old_sizes: tuple[int, ...], new_sizes: tuple[int, ...]
) -> list[T]:
    """Convert `digits` from the radices `old_sizes` to the radices `new_sizes`."""
    if old_sizes == new_sizes:
        return digits
    return index_to_digits(digits_to_index(digits, old_sizes), new_sizes)


def unstack_digits(digits: Array) -> list[Array]:
    """Split `digits` [..., digit] into one array [...] per digit."""
    return [digits[..., position] for position in range(digits.shape[-1])]


@dataclass(frozen=True)
class ActionSet:
    """A finite action space as hashable data.

    The array methods represent a `Tuple` or `Dict` action as one flat row of integers.
    """

    sizes: tuple[int, ...]
    starts: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: str
    parts: tuple["ActionSet", ...] = ()
    keys: tuple[Any, ...] | None = None

    @classmethod
    def from_space(cls, space: spaces.Space[Any]) -> Self:
        """Describe `space`, or raise `ValueError` if it is not a finite action space."""
        if isinstance(space, spaces.Tuple | spaces.Dict) and len(space):
            keys = tuple(space.spaces) if isinstance(space, spaces.Dict) else None
            parts = tuple(cls.from_space(space[key]) for key in keys or range(len(space)))  # type: ignore[index]
            all_sizes = tuple(size for part in parts for size in part.sizes)
            all_starts = tuple(start for part in parts for start in part.starts)
            return cls(all_sizes, all_starts, (len(all_sizes),), "int64", parts, keys)
        sizes: Any
        starts: Any
        if isinstance(space, spaces.Discrete):
            sizes, starts = space.n, space.start
        elif isinstance(space, spaces.MultiDiscrete):
            sizes, starts = space.nvec, space.start
        elif isinstance(space, spaces.MultiBinary):
            sizes, starts = np.full(space.shape, 2), np.zeros(space.shape, int)
        elif isinstance(space, spaces.Box) and np.dtype(space.dtype).kind in "iub":
            starts = space.low.astype(object) + 0  # Python integers, which cannot overflow
            sizes = space.high.astype(object) - starts + 1
            if not space.is_bounded() or np.max(sizes) > INT64_MAX:
                raise ValueError(f"the integer action space {space} must have finite bounds")
        elif isinstance(space, spaces.Box):
            raise ValueError(
                f"the action space {space} is continuous; make it discrete with "
                "gymnasium.wrappers.DiscretizeAction(env, bins=...)"
            )
        else:
            raise InvalidTypeError(
                "the action space must be Discrete, MultiDiscrete, MultiBinary, an integer Box, "
                f"or a Tuple or Dict of those, not {space}"
            )
        flat = [tuple(np.ravel(values).tolist()) for values in (sizes, starts)]
        return cls(flat[0], flat[1], np.shape(sizes), str(space.dtype))

    @property
    def count(self) -> int:
        return math.prod(self.sizes)

    @property
    def zero_based(self) -> "ActionSet":
        """The same digits as one int64 or one flat row, each counting from 0."""
        shape = (len(self.sizes),) if self.shape else ()
        return ActionSet(self.sizes, (0,) * len(self.sizes), shape, "int64")

    def to_native(self, actions: Array) -> Any:
        """Convert one action or a batch to the space's dtypes and nesting."""
        if not self.parts:
            return np.asarray(actions, self.dtype)[()]
        ends = np.cumsum([len(part.sizes) for part in self.parts])
        values = [
            part.to_native(columns.reshape(columns.shape[:-1] + part.shape))
            for part, columns in zip(self.parts, np.split(actions, ends[:-1], axis=-1), strict=True)
        ]
        return tuple(values) if self.keys is None else dict(zip(self.keys, values, strict=True))

    def to_native_list(self, actions: Array) -> list[Any]:
        """Convert a batch to a list of native actions, which are Python ints for a `Discrete`."""
        if self.parts:
            return [self.to_native(action) for action in actions]
        return list(self.to_native(actions)) if self.shape else actions.tolist()

    def from_index(self, index: int) -> Any:
        """Return the native action with the zero-based `index`."""
        if not self.shape:
            return index + self.starts[0]
        return self.to_native(
            self.from_stacked_digits(np.array(index_to_digits(index, self.sizes)), self.sizes)
        )

    def to_digits(self, actions: Array, xp: Namespace = np) -> list[Array]:
        """Convert `actions` [..., *shape] to one array [...] per digit."""
        batch = actions.shape[: actions.ndim - len(self.shape)]
        return unstack_digits(actions.reshape(*batch, len(self.sizes)) - xp.asarray(self.starts))

    def from_digits(self, digits: list[Array], sizes: tuple[int, ...], xp: Namespace = np) -> Array:
        """Convert one array [...] per digit, with radices `sizes`, to actions [..., *shape]."""
        converted = convert_digits(digits, sizes, self.sizes)
        if not self.shape:
            return converted[0] + self.starts[0]
        return self.from_stacked_digits(xp.stack(converted, axis=-1), self.sizes, xp)

    def from_stacked_digits(
        self, digits: Array, sizes: tuple[int, ...], xp: Namespace = np
    ) -> Array:
        """Convert `digits` [..., digit], with radices `sizes`, to actions [..., *shape]."""
        if sizes != self.sizes or not self.shape:
            return self.from_digits(unstack_digits(digits), sizes, xp)
        return (digits + xp.asarray(self.starts)).reshape(*digits.shape[:-1], *self.shape)

    def validate_actions(self, actions: Any, batch: tuple[int, ...] = ()) -> HostArray:
        """Return `actions` as int64, if they have shape [*batch, *shape] and are in the space."""
        array = np.asarray(actions)
        shape = batch + self.shape
        if array.shape != shape or array.dtype.kind not in "iub":
            expected = f"integers of shape {shape}" if shape else "an integer"
            actual = f"{array.dtype} of shape {array.shape}" if batch else repr(actions)
            error_type = ValueError if array.dtype.kind in "iub" else InvalidTypeError
            raise error_type(f"an action must be {expected}, {self._format_range()}, not {actual}")
        array = array.astype(np.int64, copy=False)
        digits = array.reshape(-1, len(self.sizes)) - self.starts
        outside = (digits < 0) | (digits >= self.sizes)
        if outside.any():
            first = np.asarray(actions).reshape(-1, *self.shape)[outside.any(axis=1).argmax()]
            raise ValueError(
                f"the action {first.tolist()} is outside the space: "
                f"it must be {self._format_range()}"
            )
        return array

    def validate_action_digits(self, action: Any) -> list[int]:
        """Return the digits of `action` as Python ints, if it is in the space."""
        if not self.shape and isinstance(action, (int, np.integer)):  # the hot path of a step
            digit = int(action) - self.starts[0]
            if 0 <= digit < self.sizes[0]:
                return [digit]
        return (self.validate_actions(action).ravel() - self.starts).tolist()

    def _format_range(self) -> str:
        low = np.reshape(self.starts, self.shape)
        high = low + np.reshape(self.sizes, self.shape) - 1
        return f"from {low.tolist()} to {high.tolist()}"
