"""The default encoder."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.policies.classifier import (
    Layers,
    apply_activation,
    apply_layers,
    init_hidden_layers,
)
from ecoc_envs.algorithms.policies.features import Features
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.stored_names import declare_stored_names


@declare_stored_names("features", "layers")
class MLPEncoder(eqx.Module):
    """A multilayer perceptron over fixed features of the observation."""

    features: Features
    layers: Layers
    is_normalized: bool = eqx.field(static=True)
    """Whether the last layer has RMS normalization, which bounds it far from the training data."""

    @classmethod
    def from_features(
        cls,
        features: Features,
        hidden: Sequence[int],
        input_bias: float,
        rng: np.random.Generator,
        is_normalized: bool,
    ) -> Self:
        return cls(features, init_hidden_layers(features, hidden, rng, input_bias), is_normalized)

    @property
    def size(self) -> int:
        return len(self.layers[-1][1])

    @property
    def width(self) -> int:
        return max(len(biases) for _, biases in self.layers)

    def __call__(self, observation: Array) -> Array:
        sums = apply_layers(self.features, self.layers, observation, jnp)
        if self.is_normalized:
            sums = sums / jnp.sqrt((sums**2).mean() + 1e-6)
        return apply_activation(sums, jnp)

    def export_layers(self) -> tuple[Features, Layers]:
        return self.features, self.layers

    def import_layers(self, features: Features, layers: Layers) -> Self:
        return replace(self, features=features, layers=layers)
