"""`AEDQN` (Zahavy and others, 2018)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ecoc_envs.algorithms.policies.classifier import ActionFilter, Classifier, compute_context
from ecoc_envs.algorithms.q_learning.agent import resolve_config
from ecoc_envs.algorithms.q_learning.config import AEDQNConfig
from ecoc_envs.algorithms.q_learning.dqn import DQN
from ecoc_envs.algorithms.q_learning.replay import InferenceCache, InternedObservation, find_unique
from ecoc_envs.algorithms.q_learning.tables import Transition
from ecoc_envs.algorithms.saved_state import SavedState
from ecoc_envs.elimination import signals
from ecoc_envs.elimination.ridge import (
    Beta,
    RidgeSettings,
    RidgeState,
    restrict_to_legal,
    validate_state_size,
)
from ecoc_envs.utils.arrays import Array, HostArray
from ecoc_envs.utils.env_copy import EnvSource


class AEDQN(DQN):
    """A DQN that neither plays nor bootstraps from an eliminated action.

    A second network learns to predict the signal. At each refit its hidden layers are copied, and
    the eliminator is solved on their output for every transition in the replay buffer.

    Args:
        config: As for `DQN`. None is `AEDQNConfig()`.
        signal: `signal(observation, action, reward, next_observation, info)`. None reads
            `info["eliminate"]`.
        beta, ridge, threshold: The eliminator's β, λ and ℓ, as for `Eliminator`.
        elimination_hidden: The second network's hidden layers. The last gives the eliminator's d
            features. The default is 32 filters for `Text`, and else 64 and 32 units.
        elimination_rate: Its learning rate, by default 0.0001. It gets one minibatch in 4.
        refit_interval: The steps between refits, by default 200, or a twentieth of the replay
            buffer's length if that is more.
        options: Those of `DQN`.
    """

    config: AEDQNConfig
    _uses_signal = True

    def __init__(
        self,
        env: EnvSource,
        seed: int = 0,
        *,
        config: AEDQNConfig | None = None,
        signal: signals.SignalFunction | None = None,
        beta: Beta = None,
        ridge: float = 1e-4,
        threshold: float = RidgeSettings().threshold,
        elimination_hidden: Sequence[int] | None = None,
        elimination_rate: float | None = None,
        refit_interval: int | None = None,
        **options: Any,
    ):
        self._settings = RidgeSettings.from_arguments(beta, ridge, threshold)
        self._signal = signals.resolve_signal(signal)
        given = {"elimination_hidden": elimination_hidden, "elimination_rate": elimination_rate}
        config = resolve_config(AEDQNConfig, config, given | {"refit_interval": refit_interval})
        super().__init__(env, seed, config=config, **options)
        default_hidden = (32,) if self._buffer.is_text else (64, 32)
        self._signal_hidden = config.elimination_hidden or default_hidden
        validate_state_size(self.code.bits, self._signal_hidden[-1], one_hot=False)
        self._next_refit = 0
        self._options |= self._settings._asdict() | {
            "elimination_hidden": self._signal_hidden,
            "elimination_rate": config.elimination_rate,
            "refit_interval": config.refit_interval,
        }

    def _build_networks(self, saved: SavedState | None = None) -> None:
        super()._build_networks(saved)
        hidden, learning_rate = self._signal_hidden, self.config.elimination_rate
        self._signal_learner = self._create_learner(hidden, learning_rate, saved, "predictor")
        self._next_refit = 0 if saved is None else saved.get_integer("next_refit")

    def _clear_caches(self) -> None:
        super()._clear_caches()
        if self._action_filter is not None:
            self._set_action_filter(self._action_filter)

    def _set_action_filter(self, action_filter: ActionFilter) -> None:
        def find_passing_actions(observations: HostArray) -> Array:
            contexts = compute_context(self._features, action_filter.layers, observations, np)
            return action_filter.eliminator.find_passing_actions(contexts)

        width = self._to_classifier(action_filter.layers, action_filter).width
        self._action_filter = action_filter
        self._get_passing_actions = InferenceCache(self._buffer, find_passing_actions, width)

    def _get_network_state(self) -> dict[str, Any]:
        state = {"predictor": self._signal_learner.get_state(), "next_refit": self._next_refit}
        return super()._get_network_state() | state | {"screen": self._action_filter}

    def _get_template(self, saved: SavedState) -> Classifier:
        action_filter, size = None, self._signal_hidden[-1]
        if "screen" in saved:
            eliminator = RidgeState.create_empty(self.code.bits, size, False, self._settings)
            action_filter = ActionFilter(eliminator, self._signal_learner.layers[:-1])
        return self._to_classifier(self._q_learner.layers, action_filter)

    def _fit_batch(self, steps: list[Transition]) -> None:
        if self._step_count >= self._next_refit:
            self._refit_eliminator()
        super()._fit_batch(steps)
        if self._step_count % (self.config.elimination_interval * self.config.train_interval) == 0:
            targets = [step.signal for step in steps]
            self._signal_learner.fit_batch(self._buffer.create_minibatch(steps, targets))

    def _refit_eliminator(self) -> None:
        """Run the AE paper's AENUpdate."""
        buffer, config, hidden = self._buffer, self.config, self._signal_learner.layers[:-1]
        pairs, pair_indices = find_unique((step.observation, step.action) for step in buffer)
        observations, rows = find_unique(observation for observation, _ in pairs)
        phi = partial(compute_context, self._features, hidden, xp=np)
        eliminator = RidgeState.from_samples(
            self.code.bits,
            buffer.apply_in_chunks(phi, self._to_classifier(hidden).width, observations)[rows],
            np.array([action for _, action in pairs]),
            np.bincount(pair_indices),
            np.bincount(pair_indices, [step.signal for step in buffer]),
            self._settings,
        )
        self._set_action_filter(ActionFilter(eliminator, hidden))
        interval = max(config.refit_interval, int(config.refit_fraction * len(buffer)))
        self._next_refit = self._step_count + interval

    def _get_allowed_actions(
        self, observations: Sequence[InternedObservation], masks: Sequence[HostArray | None]
    ) -> Array | None:
        legal = super()._get_allowed_actions(observations, masks)
        if self._action_filter is None:
            return legal
        return restrict_to_legal(self._get_passing_actions(observations), legal)
