"""A trained policy's forward pass, written once for NumPy and JAX."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ecoc_envs.algorithms.policies.features import Features, OneHotFeatures, TextFeatures
from ecoc_envs.codes import Code
from ecoc_envs.codes.decoding import decode_actions
from ecoc_envs.elimination.ridge import RidgeState
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array, Namespace
from ecoc_envs.utils.stored_names import declare_stored_names
from ecoc_envs.utils.tokenizer import MAX_TOKENS

type Layers = tuple[tuple[Array, Array], ...]
"""Weights [input, output] and biases [output]. One layer is a linear model."""

NEGATIVE_SLOPE = 0.02
"""Part of the file format. With 0, a state can deactivate every unit and never learn again."""


def apply_activation(sums: Array, xp: Namespace) -> Array:
    """Apply the leaky ReLU."""
    return xp.maximum(sums, NEGATIVE_SLOPE * sums)


def apply_layers(features: Features, layers: Layers, observations: Array, xp: Namespace) -> Array:
    """Return the last layer's outputs, shape [..., output], with no activation after it."""
    (weights, biases), *later_layers = layers
    outputs = features.project(observations, weights, xp) + biases
    for weights, biases in later_layers:
        outputs = apply_activation(outputs, xp) @ weights + biases
    return outputs


def init_hidden_layers(
    features: Features,
    hidden: Sequence[int],
    rng: np.random.Generator,
    input_bias: float,
    input_gain: float = 1.0,
) -> Layers:
    """Sample initial layers with the sizes `hidden`.

    Args:
        features: The first layer's inputs.
        hidden: The units in each layer.
        rng: The source of the weights.
        input_bias: The standard deviation of the first layer's biases, which spreads the units'
            thresholds over the inputs.
        input_gain: That of its weighted sums.
    """
    layers = []
    for depth, (inputs, units) in enumerate(pairwise([features.size, *hidden])):
        fan_in = 1 if depth == 0 and isinstance(features, OneHotFeatures) else inputs
        gain, bias = (1, 0) if depth else (input_gain, input_bias)
        weights = rng.normal(0, gain * fan_in**-0.5, (inputs, units))
        layers.append((weights.astype(np.float32), rng.normal(0, bias, units).astype(np.float32)))
    return tuple(layers)


def init_output_layer(inputs: int, outputs: int) -> tuple[Array, Array]:
    """Return a layer of zeros, so that no action or state is preferred at first."""
    return np.zeros((inputs, outputs), np.float32), np.zeros(outputs, np.float32)


def compute_context(
    features: Features, hidden: Layers, observations: Array, xp: Namespace
) -> Array:
    """Return φ(s): the last of the `hidden` layers at unit length, so that λ keeps its scale."""
    units = apply_activation(apply_layers(features, hidden, observations, xp), xp)
    return units / xp.sqrt((units**2).sum(axis=-1, keepdims=True) + 1e-12)


@declare_stored_names("eliminator", "layers")
class ActionFilter(NamedTuple):
    """An agent's eliminator, with the network whose last hidden layer it reads."""

    eliminator: RidgeState
    layers: Layers = ()
    """The hidden layers. With none, the eliminator is a table over the observations."""

    def compute_mask(
        self, features: Any, observations: Array, legal: Array | None, xp: Namespace
    ) -> Array:
        """Return which actions are both `legal` and not eliminated, shape [..., action]."""
        if not self.layers:
            return self.eliminator.admissible(features.get_index(observations), legal, xp)
        contexts = compute_context(features, self.layers, observations, xp)
        return self.eliminator.admissible(contexts, legal, xp)


@declare_stored_names("features", "layers", "biases", action_filter="screen")
class Classifier(NamedTuple):
    """The paper's C classifiers f_θᵢ: one output for each bit of a code."""

    features: Features
    layers: Layers
    code: Code
    hamming: bool
    """Whether only the outputs' signs count, as in the paper's equation 2."""
    biases: Array | None = None
    """A term that is added to each codeword's score, shape [action]."""
    action_filter: ActionFilter | None = None

    def compute_scores(self, observations: Array, xp: Namespace) -> Array:
        """Return the scores that the code decodes, shape [..., bit]."""
        outputs = apply_layers(self.features, self.layers, observations, xp)
        return xp.where(outputs > 0, np.float32(1), np.float32(-1)) if self.hamming else outputs

    def select_actions(
        self,
        actions: ActionSet,
        observations: Array,
        masks: Array | None,
        xp: Namespace,
        rng: np.random.Generator | None = None,
    ) -> Array:
        """Return the best legal `actions`, or with `rng` a sample from their softmax."""
        if self.action_filter is not None:
            masks = self.action_filter.compute_mask(self.features, observations, masks, xp)
        scores = self.compute_scores(observations, xp)
        return decode_actions(self.code, actions, scores, masks, xp, rng, self.biases)

    @property
    def width(self) -> int:
        """The length of the largest intermediate array for one observation."""
        widths = [weights.shape[-1] for weights, _ in self.layers]
        if isinstance(self.features, TextFeatures):
            widths.append(MAX_TOKENS * widths[0])
        if self.action_filter is not None and self.action_filter.layers:
            widths.append(self.action_filter.eliminator.fit[0].size)
        return max(sum(self.code.sizes), getattr(self.features, "width", 0), *widths)
