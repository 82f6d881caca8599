"""The action head that scores each bit of a code."""

from dataclasses import replace
from functools import reduce
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.policies.classifier import Classifier, Layers, init_output_layer
from ecoc_envs.algorithms.policies.features import Features
from ecoc_envs.algorithms.types import PyTree
from ecoc_envs.codes import Code
from ecoc_envs.codes.decoding import compute_legal_logits
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.stored_names import declare_stored_names


@declare_stored_names("layer", "action_biases")
class CodeHead(eqx.Module):
    """An action's logit is the inner product of its codeword with one score for each bit."""

    layer: tuple[Array, Array]
    action_biases: Array | None
    """For a code of one digit, a term for what an action's bits do not tell, shape [action]."""
    code: Code
    digit_code: Code
    """The same codewords in the digits of candidates and masks: `code`, or that as one table."""

    @classmethod
    def from_code(
        cls, code: Code, digit_code: Code, has_action_biases: bool, embedding_size: int
    ) -> Self:
        biases = np.zeros(code.num_actions, np.float32) if has_action_biases else None
        return cls(init_output_layer(embedding_size, code.bits), biases, code, digit_code)

    def compute_scores(self, embeddings: Array) -> Array:
        return embeddings @ self.layer[0] + self.layer[1]

    def compute_digit_logits(self, embeddings: Array, masks: Array | None) -> list[Array]:
        scores = self.compute_scores(embeddings)
        return compute_legal_logits(self.digit_code, scores, masks, jnp, self.action_biases)

    def compute_logits(self, embeddings: Array, digits: Array) -> Array:
        total: Any = 0 if self.action_biases is None else self.action_biases[digits[..., 0]]
        end = 0
        for group, scores in self.digit_code.run_scores(self.compute_scores(embeddings)):
            values = digits[..., end : (end := end + group.digits)]
            if group.size <= 8:  # comparing is then faster than a gather and its gradient
                matches = values[..., None] == np.arange(group.size)
                terms = jnp.where(matches, group.compute_logits(scores)[:, None], 0).sum(axis=-1)
            elif group.table is None or group.size <= 4 * digits.shape[1]:
                logits = group.compute_logits(scores)[:, None]
                terms = jnp.take_along_axis(logits, values[..., None], -1)[..., 0]
            else:
                terms = (group.table[values] * scores[:, None]).sum(axis=-1)
            total = total + terms.sum(axis=-1)
        return total

    def compute_log_normalizer(self, embeddings: Array) -> Array:
        groups = self.compute_digit_logits(embeddings, None)
        return reduce(
            jnp.add, (jax.nn.logsumexp(logits, axis=-1).sum(axis=-1) for logits in groups)
        )

    def label_parameters(self) -> PyTree:
        biases = None if self.action_biases is None else "action_biases"
        return replace(self, layer="output", action_biases=biases)  # type: ignore[arg-type]

    def export_classifier(self, features: Features, layers: Layers) -> Classifier:
        return Classifier(features, (*layers, self.layer), self.code, False, self.action_biases)

    def import_classifier(self, classifier: Classifier) -> Self:
        biases = self.action_biases if classifier.biases is None else classifier.biases
        return replace(self, layer=classifier.layers[-1], action_biases=biases)
