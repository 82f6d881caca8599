"""Proposers whose candidates are the same in every state: all actions, or each bit's values."""

from abc import abstractmethod
from typing import Any, Self

import equinox as eqx
import numpy as np
from gymnasium.spaces import Discrete

from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.algorithms.types import ActionHead
from ecoc_envs.codes import Code
from ecoc_envs.spaces import masks as mask_utils
from ecoc_envs.spaces.actions import ActionSet, index_to_digits
from ecoc_envs.utils.arrays import Array, Namespace


class ListedProposer(eqx.Module):
    """A `CandidateProposer` with no state, which the published algorithm can also use."""

    actions: Array
    """Shape [1, G, N, ...]."""
    action_set: ActionSet
    """The set that `actions` lists, in order."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.actions.shape[1], self.actions.shape[2]

    def init_state(self) -> None:
        return None

    def update_state(self, *_: Any) -> None:
        return None

    def propose_candidates(self, *_: Any) -> None:
        return None

    def get_actions(self, digits: Array | None, xp: Namespace) -> Array:
        return self.actions

    def compute_logits(self, head: ActionHead, embeddings: Array, digits: Array | None) -> Array:
        return self.convert_scores(
            head.compute_scores(embeddings), embeddings.__array_namespace__()
        )

    def select_actions(
        self, classifier: Classifier, observations: Array, masks: Array | None, xp: Namespace
    ) -> Array:
        scores = classifier.compute_scores(observations, xp)
        return self.decode_scores(scores, self.find_legal(masks), xp)

    def find_legal(self, masks: Array | None) -> Array | None:
        """Return which candidates the action `masks` allow, shape [..., G, N]."""
        if masks is None:
            return None
        legal = mask_utils.expand_to_actions(masks, self.action_set.sizes)
        return legal.reshape(*masks.shape[:-1], *self.shape)

    def decode_scores(self, scores: Array, legal: Array | None, xp: Namespace) -> Array:
        """Return each group's `legal` candidate with the highest logit, shape [..., G, ...]."""
        logits = self.convert_scores(scores, xp)
        indices = (logits if legal is None else xp.where(legal, logits, -np.inf)).argmax(axis=-1)
        return self.compute_action(np.arange(indices.shape[-1]), indices, xp)

    def compute_action(self, group: Array, index: Array, xp: Namespace) -> Array:
        """Return `actions[0, group, index]` by arithmetic: XLA does not vectorize a lookup."""
        sizes = (self.action_set.count,)
        return self.action_set.from_digits([group * self.shape[1] + index], sizes, xp)

    @abstractmethod
    def convert_scores(self, scores: Array, xp: Namespace) -> Array:
        """Convert a classifier's `scores` [..., bit] to the candidates' logits [..., G, N]."""

    @abstractmethod
    def compute_labels(self, best: Array, is_unique: Array) -> Array:
        """Return each bit's label [state, bit]: ±1 for the `best` [state, G], or 0 on a tie."""


class AllActionsProposer(ListedProposer):
    """For RCPI and ERCPI: one group, of all A actions (Algorithm 1, line 6)."""

    table_code: Code
    """The code as one table."""

    @classmethod
    def from_code(cls, code: Code, action_set: ActionSet) -> Self:
        sizes = action_set.sizes
        actions = action_set.from_digits(index_to_digits(np.arange(action_set.count), sizes), sizes)
        return cls(actions.astype(np.int32)[None, None], action_set, code.listed())

    def convert_scores(self, scores: Array, xp: Namespace) -> Array:
        return self.table_code.runs[0].compute_logits(scores[..., None, :])

    def compute_labels(self, best: Array, is_unique: Array) -> Array:
        """Algorithm 1, line 17: the bits of the best action's codeword."""
        (table,) = self.table_code.tables
        if table is None:
            return is_unique * (2.0 * (best == np.arange(self.table_code.bits)) - 1)
        return is_unique * table[best[:, 0]]


class BitValueProposer(ListedProposer):
    """For BRCPI: a group for each of the C sub-MDPs, of − and + (Algorithm 2, line 7)."""

    @classmethod
    def from_code(cls, code: Code) -> Self:
        actions = np.arange(2 * code.bits, dtype=np.int32).reshape(1, code.bits, 2)
        return cls(actions, ActionSet.from_space(Discrete(actions.size)))

    def convert_scores(self, scores: Array, xp: Namespace) -> Array:
        return xp.stack([-scores, scores], axis=-1)

    def compute_labels(self, best: Array, is_unique: Array) -> Array:
        return is_unique * (2.0 * best - 1)
