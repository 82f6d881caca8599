"""The fixed features that a network's first layer takes from an observation."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.spaces.observations import MAX_FINITE_BOUND
from ecoc_envs.utils.arrays import Array, Namespace
from ecoc_envs.utils.stored_names import declare_stored_names

MAX_TILED_DIMENSIONS = 3


class Features(Protocol):
    @property
    def size(self) -> int:
        """The number of features."""

    def project(self, observations: Array, weights: Array, xp: Namespace) -> Array:
        """Return the features times `weights` [feature, output], keeping sparse ones implicit."""


@declare_stored_names("scale", center="centre")
class ScaledFeatures(NamedTuple):
    """A `Box`, shifted, scaled and flattened."""

    center: Array
    scale: Array

    @property
    def size(self) -> int:
        return self.center.size

    def project(self, observations: Array, weights: Array, xp: Namespace) -> Array:
        batch_shape = observations.shape[: observations.ndim - self.center.ndim]
        scaled = (observations - self.center) / self.scale
        return scaled.reshape(*batch_shape, self.size) @ weights


@declare_stored_names("start", "size")
class OneHotFeatures(NamedTuple):
    """A `Discrete`."""

    start: int
    size: int

    def get_index(self, observations: Array) -> Array:
        return observations - self.start

    def project(self, observations: Array, weights: Array, xp: Namespace) -> Array:
        return weights[self.get_index(observations)]


@declare_stored_names("low", "high", "tilings", "tiles")
class TileFeatures(NamedTuple):
    """Tile coding (Sutton, 1996) of a small bounded `Box` with one axis.

    The tilings are shifted by whole cells of one fine grid. The features are then constant on each
    cell, so a lookup table over the cells is exact.
    """

    low: Array
    high: Array
    tilings: int = 10
    tiles: int = 10

    @property
    def size(self) -> int:
        return self.tilings * (self.tiles + 1) ** len(self.low)

    @property
    def grid_shape(self) -> tuple[int, ...]:
        return (self.tilings * self.tiles,) * len(self.low)

    def get_cell(self, observations: Array, xp: Namespace) -> Array:
        """Return the coordinates [..., dimension] on the fine grid."""
        side = self.tilings * self.tiles
        coordinates = (observations - self.low) * (side / (self.high - self.low))
        return xp.clip(coordinates, 0, side - 1).astype(np.int32)

    def get_center(self, cell: Array) -> Array:
        return self.low + (cell + 0.5) * (self.high - self.low) / (self.tilings * self.tiles)

    def project(self, observations: Array, weights: Array, xp: Namespace) -> Array:
        axes, tilings = np.arange(len(self.low)), np.arange(self.tilings)
        shifts = tilings[:, None] * (2 * axes + 1) % self.tilings  # odd steps avoid a diagonal
        tiles = (self.get_cell(observations, xp)[..., None, :] + shifts) // self.tilings
        active = (tiles * (self.tiles + 1) ** axes).sum(axis=-1) * self.tilings + tilings
        return weights[active].sum(axis=-2)


@declare_stored_names("size", offsets="places")
class JointFeatures(NamedTuple):
    """One-hot over every value of a finite space with several parts, as Gymnasium flattens it."""

    offsets: Array
    """What each 1 of the flat observation adds to its index."""
    size: int

    @classmethod
    def from_space(cls, space: spaces.Space[Any]) -> "JointFeatures":
        offsets, size = [], 1
        for values in reversed(_get_flat_values(space)):
            offsets.append(size * np.array(values, object))
            size *= values[-1] + 1
        return cls(np.concatenate(offsets[::-1]).astype(np.int32 if size < 2**31 else object), size)

    def get_index(self, observations: Array) -> Array:
        return observations.astype(np.int32) @ self.offsets

    def project(self, observations: Array, weights: Array, xp: Namespace) -> Array:
        return weights[self.get_index(observations)]


@declare_stored_names("vocabulary", "span")
class TextFeatures(NamedTuple):
    """A `Text`: a convolution over one-hot tokens, and then each filter's maximum over the text.

    An observation is `tokenize_text(text, vocabulary)`, padded with any number of zeros.
    """

    vocabulary: int = 1024
    span: int = 3
    """How many neighboring tokens a filter sees."""

    @property
    def size(self) -> int:
        return self.span * self.vocabulary

    def get_windows(self, observations: Array, xp: Namespace) -> Array:
        """Return the weights' rows [..., token, span] that the window at each token sums."""
        length = observations.shape[-1]
        padded = xp.concatenate([observations] + [0 * observations[..., :1]] * self.span, axis=-1)
        shifted = [padded[..., i : i + length] + i * self.vocabulary for i in range(self.span)]
        rows = xp.stack(shifted, axis=-1)
        return xp.where(observations[..., None] > 0, rows, rows[..., :1, :])

    def project(self, observations: Array, weights: Array, xp: Namespace) -> Array:
        rows = self.get_windows(observations, xp)
        sums: Any = sum(weights[rows[..., offset]] for offset in range(self.span))
        return sums.max(axis=-2)


FIXED_FEATURES: dict[str, Any] = {
    "Scaled": ScaledFeatures,
    "OneHot": OneHotFeatures,
    "Tiles": TileFeatures,
    "Joint": JointFeatures,
    "Words": TextFeatures,
}
"""The features that are not trained, by their names in policy files."""


def create_scaled_features(space: spaces.Space[Any], sample: Array) -> Features:
    """Return features that span about ±1 on a `sample` of observations, whatever the bounds."""
    if isinstance(space, spaces.Discrete):
        return OneHotFeatures(int(space.start), int(space.n))
    sample = np.asarray(sample, np.float32)
    half_range = np.ptp(sample, axis=0) / 2
    # A component that is constant in the sample may vary later, as a pixel does.
    bounds = space.high / 2.0 - space.low / 2.0 if isinstance(space, spaces.Box) else 1
    fallback = np.where((bounds > 0) & (bounds < MAX_FINITE_BOUND), bounds, 1)
    scale = np.where(half_range > 0, half_range, fallback).astype(np.float32)
    return ScaledFeatures(np.asarray(sample.mean(axis=0)), scale)


def create_tile_features(space: spaces.Space[Any], sample: Array) -> Features:
    """Return tile coding for a small bounded `Box`, and else `create_scaled_features`."""
    if (
        isinstance(space, spaces.Box)
        and len(space.shape) == 1
        and space.shape[0] <= MAX_TILED_DIMENSIONS
        and space.is_bounded()
        and (space.low < space.high).all()
    ):
        return TileFeatures(space.low.astype(np.float32), space.high.astype(np.float32))
    return create_scaled_features(space, sample)


def _get_flat_values(space: spaces.Space[Any]) -> list[range]:
    """Return, for each digit of a finite space, the values of its entries in the flat form."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return [digit for part in parts for digit in _get_flat_values(part)]
    if isinstance(space, spaces.MultiBinary):
        return [range(1, 2)] * spaces.flatdim(space)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return [range(size) for size in ActionSet.from_space(space).sizes]
    raise ValueError(f"a table needs a finite set of observations, not {space}; use DQN or AEDQN")
