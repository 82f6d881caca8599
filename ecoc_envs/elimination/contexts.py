"""The context features x that an eliminator computes from an observation.

Saved eliminators depend on their exact values.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium import spaces

from ecoc_envs.spaces import masks, observations
from ecoc_envs.utils import tokenizer
from ecoc_envs.utils.arrays import Array, HostArray, Namespace
from ecoc_envs.utils.validation import InvalidTypeError, validate_finite_array

type FeatureFunction = Callable[[Any], Any]
"""A user's function from an observation to a feature vector."""

_TOKEN_BUCKETS = 64


class OneHotFeatures(NamedTuple):
    """One-hot features of a `Discrete`, represented by the index of the nonzero entry."""

    start: int

    def compute_features(self, observation: Any, xp: Namespace = np) -> Array:
        return observation - self.start


class AffineFeatures(NamedTuple):
    """The flattened observation, with bounded entries scaled to [-1, 1], and a constant 1."""

    centre: Array
    scale: Array

    def compute_features(self, observation: Any, xp: Namespace = np) -> Array:
        scaled = (observation.reshape(-1) - self.centre) / self.scale
        return xp.concatenate([scaled, xp.ones(1, np.float32)])


class FeatureExtractor:
    """Computes x with the user's `features` function, or with the default for the `space`."""

    def __init__(self, space: spaces.Space[Any], features: FeatureFunction | None):
        if not (features is None or callable(features)):
            raise InvalidTypeError(
                f"features must be a function of the observation, not {features!r}"
            )
        self.space, self.features = space, features
        self.traceable: OneHotFeatures | AffineFeatures | None = None
        """The feature map, if it can also run under JAX."""
        self.size: int | None = None
        """The number of states or features. With `features`, it is None until the first call."""
        if features is not None:
            return
        if isinstance(space, spaces.Discrete):
            self.traceable, self.size = OneHotFeatures(int(space.start)), int(space.n)
        elif isinstance(space, spaces.Text):
            self.size = _TOKEN_BUCKETS
        else:
            self.space = _remove_mask_entry(space)
            self.traceable = _build_affine_features(observations.get_array_space(self.space))
            self.size = len(self.traceable.centre) + 1

    @property
    def one_hot(self) -> bool:
        return isinstance(self.traceable, OneHotFeatures)

    def __call__(self, observation: Any) -> HostArray:
        if self.features is not None:
            x = validate_finite_array("features", self.features(observation), (self.size or "d",))
            self.size = len(x)
            return x.astype(np.float32)
        if self.traceable is None:
            counts = np.bincount(
                tokenizer.hash_tokens(observation) % _TOKEN_BUCKETS, minlength=_TOKEN_BUCKETS
            )
            return counts.astype(np.float32)
        values = observation if self.one_hot else observations.to_array(self.space, observation)
        if not observations.has_valid_values(self.space, values):
            raise ValueError(f"the observation {observation!r} is not finite and in {self.space}")
        return cast(HostArray, self.traceable.compute_features(values))


def _remove_mask_entry(space: Any) -> spaces.Space[Any]:
    """Drop the mask, which would add a feature per action and make memory cubic in actions."""
    if not masks.has_mask_entry(space) or len(space) == 1:
        return space
    return spaces.Dict([(key, part) for key, part in space.items() if key != masks.KEY])


def _build_affine_features(box: Any) -> AffineFeatures:
    low, high = box.low.ravel().astype(float), box.high.ravel().astype(float)
    bounded = (low < high) & (np.maximum(abs(low), abs(high)) < observations.MAX_FINITE_BOUND)
    low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
    return AffineFeatures(
        ((low + high) / 2).astype(np.float32), ((high - low) / 2).astype(np.float32)
    )
