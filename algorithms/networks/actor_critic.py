"""The policy network and the value network."""

import equinox as eqx

from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.algorithms.types import ActionHead, Encoder
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.stored_names import declare_stored_names


@declare_stored_names("encoder", "head")
class Actor(eqx.Module):
    """The policy network."""

    encoder: Encoder
    head: ActionHead

    def export_classifier(self) -> Classifier:
        """Return its greedy policy, in the form that runs on NumPy and is saved."""
        return self.head.export_classifier(*self.encoder.export_layers())

    def import_classifier(self, classifier: Classifier) -> "Actor":
        """Return an actor with the weights of `classifier`, which has the same structure."""
        encoder = self.encoder.import_layers(classifier.features, classifier.layers[:-1])
        return Actor(encoder, self.head.import_classifier(classifier))


@declare_stored_names("encoder", "layer")
class Critic(eqx.Module):
    """The value network, with an output for each group of candidates."""

    encoder: Encoder
    layer: tuple[Array, Array]

    def __call__(self, observation: Array) -> Array:
        return self.encoder(observation) @ self.layer[0] + self.layer[1]
