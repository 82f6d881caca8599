"""A classifier as a `RolloutPolicy`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.algorithms.policies.features import Features
from ecoc_envs.algorithms.policies.policy import Policy
from ecoc_envs.simulator import Simulator
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array, Namespace


class GreedyPolicy(NamedTuple):
    classifier: Classifier
    actions: ActionSet

    @classmethod
    def from_policy(cls, policy: Policy, sim: Simulator) -> "GreedyPolicy":
        policy.check_fits(sim)
        return cls(policy.classifier, ActionSet.from_space(sim.action_space))

    @property
    def features(self) -> Features:
        return self.classifier.features

    @property
    def width(self) -> int:
        return self.classifier.width

    def select_actions(self, observations: Array, masks: Array | None, xp: Namespace) -> Array:
        actions = self.classifier.select_actions(self.actions, observations, masks, xp)
        return xp.expand_dims(actions, actions.ndim - len(self.actions.shape))

    def sample_action(self, get_option: Callable[[Any], Array], *_: Any) -> Array:
        return get_option(0)

    def estimate_values(self, observation: Array) -> None:
        return None
