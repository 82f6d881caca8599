"""A user's own Equinox module as an encoder. Only a policy that has one imports this, and JAX."""

import copy
import math
from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from ecoc_envs.algorithms.policies.classifier import Layers
from ecoc_envs.algorithms.saved_state import SavedState, flatten_state
from ecoc_envs.storage.container import Tensors
from ecoc_envs.utils.arrays import Array, HostArray, Namespace
from ecoc_envs.utils.stored_names import declare_stored_names

_PROBE_COUNT = 4


@declare_stored_names("network")
class UserEncoder(eqx.Module):
    """Both an `Encoder` and the `Features` of a `Classifier` with one layer."""

    network: Any
    observation_shape: tuple[int, ...] = eqx.field(static=True)
    size: int = eqx.field(static=True)

    @classmethod
    def from_network(cls, network: Any, space: spaces.Box | spaces.Discrete) -> Self:
        """Wrap `network`, after checking that it maps an observation in `space` to a vector."""
        if not isinstance(network, eqx.Module) or not callable(network):
            raise TypeError(
                "network must be an instance of a callable equinox.Module that maps one "
                f"observation to a vector, such as equinox.nn.MLP(...), not {network!r:.200}"
            )
        dtype = np.dtype(np.int32 if isinstance(space, spaces.Discrete) else np.float32)
        try:
            output = eqx.filter_eval_shape(network, jax.ShapeDtypeStruct(space.shape, dtype))
        except Exception as error:
            raise ValueError(
                f"network failed on one {dtype} observation of the shape {space.shape}: {error}"
            ) from error
        shape: Any = getattr(output, "shape", ())
        if len(shape) != 1 or not shape[0] or not jnp.issubdtype(output.dtype, jnp.floating):
            raise ValueError(
                "network must return a float vector of the shape [feature] for one observation "
                f"of the shape {space.shape}, not {output!r:.200}"
            )
        return cls(network, space.shape or (), shape[0])

    @classmethod
    def from_tensors(
        cls, network: Any, space: spaces.Box | spaces.Discrete, tensors: Tensors
    ) -> Self:
        """Wrap `network` with the weights in `tensors`, a result of `to_tensors`."""
        encoder, saved = cls.from_network(network, space), SavedState(tensors)
        expected = {k: v.shape for k, v in tensors.items() if not k.startswith("probe.")}
        actual = {name: tensor.shape for name, tensor in flatten_state(encoder).items()}
        for name in sorted(expected.keys() | actual.keys()):
            if expected.get(name) != actual.get(name):
                raise ValueError(
                    f"network differs from the one that was trained: {name} has the shape "
                    f"{expected.get(name)} in the file and {actual.get(name)} in network"
                )
        encoder = replace(encoder, network=saved.load_tree("network", network))
        outputs, actual_outputs = saved["probe.outputs"], encoder._embed(saved["probe.inputs"])
        tolerance = 0.02 * np.abs(outputs).max()  # a GPU's products keep only 10 bits
        if outputs.shape != actual_outputs.shape or not np.allclose(
            actual_outputs, outputs, atol=tolerance, equal_nan=True
        ):
            raise ValueError(
                "network has the right weight shapes but computes other outputs than the one that "
                "was trained; check its activations and other arguments"
            )
        return encoder

    def to_tensors(self, space: spaces.Box | spaces.Discrete) -> Tensors:
        """Return its weights, and its outputs on a few observations, which `load` compares."""
        (space := copy.deepcopy(space)).seed(0)
        inputs = np.array([space.sample() for _ in range(_PROBE_COUNT)])
        if not isinstance(space, spaces.Discrete):
            inputs = inputs.astype(np.float32)
        return flatten_state(self) | {"probe.inputs": inputs, "probe.outputs": self._embed(inputs)}

    def get_initial(self, rng: np.random.Generator, is_normalized: bool) -> Self:
        """Return the encoder to start training from: the user initialized its weights."""
        return self

    @property
    def width(self) -> int:
        """An estimate, since its intermediate arrays are unknown: a convolution's are large."""
        leaves = jax.tree.leaves(eqx.filter(self.network, eqx.is_array))
        units = max([self.size, *(max(leaf.shape, default=1) for leaf in leaves)])
        return max(units, 16 * math.prod(self.observation_shape))

    def __call__(self, observation: Array) -> Array:
        if jnp.issubdtype(observation.dtype, jnp.floating) or self.observation_shape:
            observation = observation.astype(np.float32)
        return self.network(observation)

    def export_layers(self) -> tuple[Self, Layers]:
        return self, ()

    def import_layers(self, features: Any, layers: Layers) -> Self:
        return features

    def project(self, observations: Array, weights: Array, xp: Namespace) -> Array:
        batch_shape = observations.shape[: observations.ndim - len(self.observation_shape)]
        rows = observations.reshape(math.prod(batch_shape), *self.observation_shape)
        embeddings = self._embed(rows) if xp is np else _embed_batch(self, rows)
        return embeddings.reshape(*batch_shape, self.size) @ weights

    def _embed(self, rows: Array) -> HostArray:
        """Embed host arrays, padded to a power of two so that few batch sizes compile."""
        padded = np.resize(rows, (1 << (len(rows) - 1).bit_length(), *rows.shape[1:]))
        return np.asarray(_embed_batch(self, padded))[: len(rows)]


@eqx.filter_jit
def _embed_batch(encoder: UserEncoder, observations: Array) -> Array:
    return jax.vmap(lambda observation: encoder(observation))(observations)
