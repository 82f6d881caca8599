"""Action elimination for any learner that supports action masks."""

import copy
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from ecoc_envs.elimination import signals
from ecoc_envs.elimination.contexts import FeatureExtractor, FeatureFunction
from ecoc_envs.elimination.eliminator import Eliminator, count_discrete_actions
from ecoc_envs.spaces import masks
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.env_copy import get_layers
from ecoc_envs.utils.transitions import validate_reset_result, validate_step_result
from ecoc_envs.utils.validation import InvalidTypeError, validate_integer


class EliminationMixin:
    """The state and methods that the single and the vector wrapper share."""

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        signal: signals.SignalFunction | None,
        features: FeatureFunction | None,
        eliminator: Eliminator | None,
    ):
        self._count = count_discrete_actions(action_space, "an eliminator")
        self._signal, self._reads_info = signals.resolve_signal(signal), signal is None
        self.contexts = FeatureExtractor(observation_space, features)
        self.eliminator = Eliminator() if eliminator is None else eliminator
        if not isinstance(self.eliminator, Eliminator):
            raise InvalidTypeError(
                "eliminator must be an Eliminator, such as Eliminator.load(path), "
                f"not {eliminator!r}"
            )
        self.eliminator.check_shared()
        if self.contexts.size is not None:
            self._attach_eliminator()
        self._mask: HostArray | None = None

    def action_masks(self) -> HostArray:
        """Return booleans [..., action]: the legal actions that are not eliminated."""
        if self._mask is None:
            raise gym.error.ResetNeeded("call reset() before action_masks()")
        return self._mask.copy()

    def freeze(self, frozen: bool = True) -> None:
        """Stop the eliminator's learning, or resume it with `frozen=False`."""
        self.eliminator.frozen = frozen

    def _attach_eliminator(self) -> None:
        self.eliminator.attach(self._count, self.contexts.size or 0, self.contexts.one_hot)


class ActionEliminationWrapper(
    EliminationMixin, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs
):
    """Learns which actions are invalid in which states, and masks them (Zahavy and others, 2018).

    The mask is `action_masks()` and `info["action_mask"]`, within the environment's own if it has
    one. An eliminated action can still be played.

    Args:
        env: An environment with `Discrete` actions.
        signal: `signal(observation, action, reward, next_observation, info)`, 1 for an invalid
            action and 0 for a valid one. None reads `info["eliminate"]`.
        features: A function from an observation to a feature vector, in which the signal should
            be linear. None is one-hot for a `Discrete`, word counts for a `Text`, and else the
            flat observation and a constant.
        eliminator: An `Eliminator` with other settings, a loaded one, or one that copies share.

    Examples:
        >>> env = ActionEliminationWrapper(gym.make("EcocRooms-v0", size=6))
        >>> env.explore(20_000)
        >>> env.reset()[1]["action_mask"].sum().item()  # of 40
        4
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        signal: signals.SignalFunction | None = None,
        features: FeatureFunction | None = None,
        eliminator: Eliminator | None = None,
    ):
        if isinstance(env, gym.vector.VectorEnv):
            raise InvalidTypeError(
                f"{env} is a vector environment; use VectorActionEliminationWrapper"
            )
        gym.Wrapper.__init__(self, env)
        gym.utils.RecordConstructorArgs.__init__(
            self, signal=signal, features=features, eliminator=eliminator, _disable_deepcopy=True
        )
        EliminationMixin.__init__(
            self, env.observation_space, env.action_space, signal, features, eliminator
        )
        self._read_mask = masks.MaskReader(env)
        self._observation: Any = None
        self._x: HostArray = np.empty(0)
        self._legal: HostArray | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = validate_reset_result(self.env.reset(seed=seed, options=options))
        self._x = self.contexts(observation)
        self._attach_eliminator()
        return self._update_mask(observation, info, final=False)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._mask is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        (action_index,) = self._read_mask.actions.validate_action_digits(action)
        observation, reward, terminated, truncated, info = validate_step_result(
            self.env.step(action), action
        )
        if not self.eliminator.frozen:
            signal = self._signal(self._observation, action, reward, observation, info)
            self.eliminator.update(self._x, action_index, signals.validate_signal(signal))
        self._x = self.contexts(observation)
        observation, info = self._update_mask(observation, info, terminated or truncated)
        return observation, reward, terminated, truncated, info

    def explore(self, steps: int, seed: int = 0) -> None:
        """Train the eliminator on random actions. Call `reset` afterwards.

        The actions are admissible, except that with dense features and `keep_valid`, half are
        sampled from all legal actions: the fit may eliminate an action where it was never tried.

        Args:
            steps: The number of environment steps.
            seed: The random seed of the actions and resets.
        """
        if self.eliminator.frozen:
            raise ValueError("a frozen eliminator learns nothing; call freeze(False) first")
        rng, ended = np.random.default_rng(validate_integer("seed", seed, 0)), True
        samples_eliminated = self.eliminator.keep_valid and not self.contexts.one_hot
        for _ in range(validate_integer("steps", steps, 1)):
            if ended:
                self.reset(seed=int(rng.integers(2**32)))
            mask = self._legal if samples_eliminated and rng.random() < 0.5 else self._mask
            candidates = np.arange(self._count) if mask is None else np.flatnonzero(mask)
            action = (
                int(candidates[rng.integers(len(candidates))]) + self._read_mask.actions.starts[0]
            )
            ended = any(self.step(action)[2:4])

    def _update_mask(
        self, observation: Any, info: dict[str, Any], final: bool
    ) -> tuple[Any, dict[str, Any]]:
        # An environment may reuse its array, and a signal function reads it after the step.
        self._observation = observation if self._reads_info else copy.deepcopy(observation)
        self._legal = self._read_mask(observation, info, final)
        self._mask = self.eliminator.admissible(self._x, self._legal)
        if self._read_mask.observed:
            observation = masks.replace_mask(self.observation_space, observation, self._mask)
        return observation, {**info, masks.KEY: self._mask.astype(np.int8)}


def get_eliminators(env: gym.Env[Any, Any]) -> list[Eliminator]:
    """Return the eliminators of the wrappers of `env`, outermost first."""
    return [layer.eliminator for layer in get_layers(env) if isinstance(layer, EliminationMixin)]
