"""The policy that a solver returns."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ecoc_envs.algorithms.policies import named_environments, serialization
from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.algorithms.policies.features import TextFeatures
from ecoc_envs.codes import Code
from ecoc_envs.simulator import Simulator
from ecoc_envs.spaces import masks, observations
from ecoc_envs.spaces.actions import INT32_MAX, ActionSet
from ecoc_envs.utils import running_statistics, tokenizer
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.memory import get_chunk_size
from ecoc_envs.wrappers import CombinedPolicy


@dataclass(frozen=True, eq=False)
class Policy:
    """A classifier that scores each bit of a code, and plays the best-matching action.

    It needs no environment, and unless it was trained with `network=`, runs on NumPy alone.
    """

    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    classifier: Classifier = field(repr=False)
    solver: str
    """The name of what trained it."""
    environment: dict[str, Any] | None = field(repr=False)
    """The keywords for `gymnasium.make` that rebuild its environment, if there are any."""
    masked: bool = False
    """Whether it was trained with action masks, and so needs them."""
    statistics: running_statistics.Statistics = field(default_factory=dict, repr=False)
    """Those of the training environment's normalizing wrappers."""

    @property
    def code(self) -> Code:
        return self.classifier.code

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """Return `(action, None)` for one observation or a batch, as Stable-Baselines3 does.

        Args:
            observation: One observation, or a batch along a leading axis.
            state: Ignored, since the policy is not recurrent.
            episode_start: Ignored likewise.
            deterministic: False samples from the softmax of the codewords' scores.
            action_masks: The legal values of each digit. The action then is legal.
        """
        action_set, classifier = self._action_set, self.classifier
        arrays, batch_shape = self._validate_observations(observation)
        mask = masks.resolve_prediction_mask(
            self, observation, action_masks, action_set, batch_shape
        )
        rng = None if deterministic else self._rng
        if not batch_shape:
            action = classifier.select_actions(action_set, arrays, mask, np, rng)
            return action_set.to_native(action), None
        size = get_chunk_size(max(classifier.width, 0 if mask is None else mask.shape[-1]))
        chunks = [slice(start, start + size) for start in range(0, max(1, len(arrays)), size)]
        parts = [
            classifier.select_actions(
                action_set, arrays[rows], None if mask is None else mask[rows], np, rng
            )
            for rows in chunks
        ]
        return action_set.to_native(np.concatenate(parts)), None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file. If that fails, an earlier file at `path` stays intact."""
        serialization.write_policy(path, self)

    _save_combination = staticmethod(serialization.write_policy)

    def make_env(self, **options: Any) -> gym.Env[Any, Any]:
        """Make the environment that the policy names.

        It is safe for an untrusted policy: an option that may name a file must be given here.

        Args:
            options: Keywords for `gymnasium.make`, which replace the recorded ones.
        """
        advice = "make it yourself, or import the module that registers it"
        env_id = named_environments.get_registered_id(self.environment, "the policy", advice)
        return gym.make(
            env_id, **named_environments.merge_safe_options(self.environment or {}, options)
        )

    def freeze_statistics(self, env: gym.Env[Any, Any] | Simulator) -> None:
        """Give wrappers such as `NormalizeObservation` the statistics of training, and freeze them.

        Call it once on a new environment before passing its observations to `predict`. `evaluate`
        does so itself. It does nothing if training had no such wrapper.
        """
        running_statistics.freeze_statistics(env, self.statistics)

    def check_fits(self, env: gym.Env[Any, Any] | Simulator) -> None:
        """Raise ValueError if `env` has other actions or observations."""
        expected, actual = self._action_set, ActionSet.from_space(env.action_space)
        # A simulator takes the digits of a Discrete that is too large for int32.
        as_digits = isinstance(env, Simulator) and actual.sizes == self.code.sizes
        if expected != actual and not (as_digits and max(expected.sizes) > INT32_MAX):
            raise ValueError(
                f"the policy plays {self.action_space}, "
                f"and the environment takes {env.action_space}"
            )
        if isinstance(self.classifier.features, TextFeatures):
            fits = isinstance(env.observation_space, spaces.Text)
        else:
            fits = (
                observations.get_array_space(env.observation_space).shape == self._array_space.shape
            )
        if not fits:
            raise ValueError(
                f"the policy observes {self.observation_space}, "
                f"and the environment has {env.observation_space}"
            )

    @cached_property
    def _action_set(self) -> ActionSet:
        return ActionSet.from_space(self.action_space)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng()

    @cached_property
    def _array_space(self) -> spaces.Box | spaces.Discrete:
        return observations.get_array_space(self.observation_space)

    def _validate_observations(self, observation: Any) -> tuple[Array, tuple[int, ...]]:
        if isinstance(features := self.classifier.features, TextFeatures):
            return tokenizer.tokenize_observation(observation, features.vocabulary)
        return observations.validate_batch(self.observation_space, self._array_space, observation)


def load(path: str | os.PathLike[str], *, network: Any = None) -> Policy | CombinedPolicy:
    """Read what a policy's `save` wrote. Nothing that the file names is imported or run.

    Args:
        path: The file.
        network: For a policy that was trained with `network=`, a module of the same structure. The
            file's weights replace its own.
    """
    fields = serialization.read_policy(path, network)
    if "sub_policies" not in fields:
        return Policy(**fields)
    fields["sub_policies"] = [Policy(**each) for each in fields["sub_policies"]]
    return CombinedPolicy(**fields)
