"""A network with an output for each action, and its regression on one target per transition."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from ecoc_envs.algorithms.policies.classifier import (
    Layers,
    apply_layers,
    init_hidden_layers,
    init_output_layer,
)
from ecoc_envs.algorithms.policies.features import Features, TextFeatures
from ecoc_envs.algorithms.q_learning.config import DQNConfig
from ecoc_envs.algorithms.saved_state import SavedState
from ecoc_envs.algorithms.simulation.devices import copy_to_device
from ecoc_envs.utils.arrays import Array, HostArray, Namespace

_ADAM = optax.scale_by_adam()


class ActionNetwork(eqx.Module):
    """The Q-network, or the network that predicts the elimination signal."""

    features: Features
    layers: Layers

    @classmethod
    def from_sample(
        cls,
        features: Features,
        sizes: Sequence[int],
        config: DQNConfig,
        sample: HostArray,
        rng: np.random.Generator,
    ) -> Self:
        """Create a network whose outputs are all 0.

        Args:
            features: The first layer's inputs.
            sizes: The units in each hidden layer, and then the number of actions.
            config: The scales of the first layer's initial weights.
            sample: Observations [observation, ...], on which text filters are centered.
            rng: The source of the weights.
        """
        hidden = init_hidden_layers(features, sizes[:-1], rng, config.input_bias, config.input_gain)
        layers = *hidden, init_output_layer(*sizes[-2:])
        if isinstance(features, TextFeatures):
            # Every maximum over a text is large. Centering leaves what distinguishes texts.
            filters = rng.normal(0, config.filter_scale, layers[0][0].shape).astype(np.float32)
            layers = (filters, -features.project(sample, filters, np).mean(axis=0)), *layers[1:]
            features = SparseTextFeatures(*features)
        return cls(features, layers)

    def __call__(self, observations: Array) -> Array:
        """Map `observations` [..., *shape] to outputs [..., action]."""
        return apply_layers(self.features, self.layers, observations, jnp)


class Minibatch(NamedTuple):
    observations: Array
    """The distinct observations."""
    rows: Array
    """Each transition's index in `observations`."""
    actions: Array
    targets: Array


def compute_squared_error_loss(network: ActionNetwork, batch: Minibatch) -> Array:
    """Return half the mean squared error between the played actions' outputs and their targets.

    The Huber loss would discount rare large errors, such as those at an episode's end.
    """
    outputs = network(batch.observations)[batch.rows, batch.actions]
    return optax.l2_loss(outputs, batch.targets).mean()


@eqx.filter_jit
def update_network(
    network: ActionNetwork, moments: optax.OptState, learning_rate: Array, batch: Minibatch
) -> tuple[Layers, optax.OptState]:
    """Take one step of Adam on `batch`, and return the new layers and Adam's new `moments`."""

    def compute_loss(layers: Layers) -> Array:
        return compute_squared_error_loss(replace(network, layers=layers), batch)

    optimizer = optax.chain(_ADAM, optax.scale(-learning_rate))
    gradients = jax.grad(compute_loss)(network.layers)
    updates, (moments, _) = optimizer.update(gradients, (moments, optax.EmptyState()))
    return optax.apply_updates(network.layers, updates), moments


class NetworkLearner:
    """Trains `network` on the device with Adam, and mirrors its layers on the host for acting."""

    def __init__(self, network: ActionNetwork, learning_rate: float):
        self.layers = network.layers
        """NumPy arrays, which an update replaces and never modifies."""
        self._network, self._learning_rate = copy_to_device(
            (network, np.array(learning_rate, np.float32))
        )
        self._moments = jax.jit(_ADAM.init)(self._network.layers)

    def fit_batch(self, batch: Minibatch) -> None:
        layers, self._moments = update_network(
            self._network, self._moments, self._learning_rate, batch
        )
        self._network = ActionNetwork(self._network.features, layers)
        self.layers = tuple((np.asarray(weights), np.asarray(biases)) for weights, biases in layers)

    def get_state(self) -> dict[str, Any]:
        return {"layers": self.layers, "moments": self._moments}

    def restore_state(self, saved: SavedState) -> None:
        self.layers = saved.load_tree("layers", self.layers)
        self._network = replace(self._network, layers=jax.device_put(self.layers))
        self._moments = jax.device_put(saved.load_tree("moments", self._moments))


class SparseTextFeatures(TextFeatures):
    """The same projection. Only each filter's best window has a gradient, so it is found first."""

    def project(self, observations: Array, weights: Array, xp: Namespace) -> Array:
        windows, constants = self.get_windows(observations, jnp), jax.lax.stop_gradient(weights)

        def update_best(token: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            sums = sum(constants[windows[:, token, offset]] for offset in range(self.span))
            return jnp.maximum(sums, best[0]), jnp.where(sums > best[0], token, best[1])

        shape = len(observations), weights.shape[1]
        max_length = (observations > 0).sum(axis=-1).max()
        initial = jnp.full(shape, -jnp.inf), jnp.zeros(shape, int)
        best_tokens = jax.lax.fori_loop(0, max_length, update_best, initial)[1]
        rows = jnp.take_along_axis(windows, best_tokens[..., None], axis=-2)
        return weights[rows, np.arange(shape[1])[:, None]].sum(axis=-1)
