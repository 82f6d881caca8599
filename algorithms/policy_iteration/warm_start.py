"""The initial policy from which a solver starts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from gymnasium import spaces

from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.codes import Code
from ecoc_envs.codes.defaults import validate_digit_sizes
from ecoc_envs.spaces.actions import INT32_MAX, ActionSet, convert_digits
from ecoc_envs.utils.arrays import Array


class Teacher(NamedTuple):
    """An initial policy, whose weights the solver takes or whose actions it imitates."""

    classifier: Classifier
    action_set: ActionSet
    sizes: tuple[int, ...]
    """The sizes of the digits in which the solver learns."""

    @classmethod
    def from_classifier(cls, classifier: Classifier, code: Code, actions: ActionSet) -> "Teacher":
        """Wrap `classifier` for a solver with the given `code` and `actions`."""
        if actions.count > INT32_MAX:
            validate_digit_sizes(classifier.code, code.sizes, "the solver's code")
            if actions.sizes != code.sizes:
                actions = ActionSet.from_space(spaces.MultiDiscrete(list(code.sizes)))
        return cls(classifier, actions, code.sizes)

    def select_digits(self, observations: Array, masks: Array | None) -> Array:
        """Return its actions as digits of `sizes`, shape [state, digit]."""
        actions = self.classifier.select_actions(self.action_set, observations, masks, jnp)
        digits = convert_digits(
            self.action_set.to_digits(actions, jnp), self.action_set.sizes, self.sizes
        )
        return jnp.stack(digits, axis=-1)

    def can_initialize(self, other: Classifier) -> bool:
        """Return whether `other` can take its weights unchanged."""
        classifier = self.classifier
        structures = [
            jax.tree.flatten(jax.tree.map(_get_shape, (each.features, each.layers)))
            for each in (classifier, other)
        ]
        return (
            (classifier.code, classifier.hamming) == (other.code, other.hamming)
            and structures[0] == structures[1]
            and classifier.action_filter is None
            and (classifier.biases is None or other.biases is not None)
        )


def _get_shape(leaf: object) -> str:
    return str(getattr(leaf, "shape", ()))
