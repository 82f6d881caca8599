"""`DQN` (Mnih and others, 2015)."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ecoc_envs.algorithms.policies.classifier import ActionFilter, Classifier, Layers, apply_layers
from ecoc_envs.algorithms.policies.features import TextFeatures
from ecoc_envs.algorithms.q_learning.action_selection import (
    compute_max_value,
    select_epsilon_greedy,
)
from ecoc_envs.algorithms.q_learning.agent import Agent, resolve_config
from ecoc_envs.algorithms.q_learning.config import DQNConfig
from ecoc_envs.algorithms.q_learning.networks import ActionNetwork, NetworkLearner
from ecoc_envs.algorithms.q_learning.policy_selection import PolicySelector
from ecoc_envs.algorithms.q_learning.replay import (
    InferenceCache,
    InternedObservation,
    TransitionBuffer,
)
from ecoc_envs.algorithms.q_learning.tables import Transition
from ecoc_envs.algorithms.saved_state import SavedState
from ecoc_envs.algorithms.training.budget import Budget
from ecoc_envs.spaces.observations import get_array_space
from ecoc_envs.utils.arrays import Array, HostArray
from ecoc_envs.utils.env_copy import EnvSource

MAX_WEIGHTS = 2**26


class DQN(Agent):
    """A deep Q-network, with replay and a target network. For `Text` it is convolutional.

    Args:
        env: A Gymnasium environment with `Discrete` actions, or a function that makes one. The
            agent steps it.
        seed: It fixes every random draw.
        config: Every hyperparameter. Each of the next eight options, unless it is None, replaces
            the field of its name. None is `DQNConfig()`.
        gamma: The discount, by default 0.99.
        epsilon: The probability of a random action once exploration is over, by default 0.05.
        exploration: The steps over which that probability falls from 1. The default is 20 for each
            action, and at least 4,000.
        rate: Adam's learning rate, by default 0.001.
        hidden: The units in each hidden layer. For `Text` the first is the filters. The default is
            128 filters, or two layers of 128.
        batch: The transitions in a minibatch, by default 64. One is fitted every 4 steps.
        memory: The transitions in the replay buffer, by default 100,000, up to 1 GiB.
        target_interval: The steps between copies to the target network, by default 200.
        device: "cpu", "gpu" or "tpu"; it is an error if there is none. None is JAX's default.
    """

    config: DQNConfig
    _default_first_round_steps = 2**14

    def __init__(
        self,
        env: EnvSource,
        seed: int = 0,
        *,
        config: DQNConfig | None = None,
        gamma: float | None = None,
        epsilon: float | None = None,
        exploration: int | None = None,
        rate: float | None = None,
        hidden: Sequence[int] | None = None,
        batch: int | None = None,
        memory: int | None = None,
        target_interval: int | None = None,
        device: str | None = None,
    ):
        options: dict[str, Any] = {"gamma": gamma, "epsilon": epsilon, "exploration": exploration}
        options |= {"rate": rate, "hidden": hidden, "batch": batch, "memory": memory}
        config = resolve_config(DQNConfig, config, options | {"target_interval": target_interval})
        super().__init__(env, seed, config, device)
        if not isinstance(self.env, gym.Env):
            raise ValueError(f"{self.name} needs a Gymnasium environment, not {self.env!r}")
        space, count = self.env.observation_space, self.code.num_actions
        self._buffer = TransitionBuffer(space, count, config.memory)
        is_text = self._buffer.is_text
        self._exploration_steps = config.exploration or max(4000, 20 * count)
        self._hidden = config.hidden or ((128,) if is_text else (128, 128))
        inputs = TextFeatures().size if is_text else spaces.flatdim(get_array_space(space))
        if max(inputs * self._hidden[0], self._hidden[-1] * count) > MAX_WEIGHTS:
            raise ValueError(
                f"{inputs:,} inputs, layers of {self._hidden} and an output for each of {count:,} "
                f"actions pass {self.name}'s limit of {MAX_WEIGHTS:,} weights in a layer; for many "
                "actions use SampledRCPI, or BinaryActionSearchWrapper"
            )
        self._identify_environment()
        self._selector = PolicySelector(config)
        self._has_networks = False
        self._action_filter: ActionFilter | None = None
        self._options |= {
            "exploration": self._exploration_steps,
            "rate": config.rate,
            "hidden": self._hidden,
            "batch": config.batch,
            "memory": self._buffer.capacity,
            "target_interval": config.target_interval,
        }

    def _run_iteration(self, budget: Budget) -> None:
        if self._has_networks:
            self._clear_caches()
        super()._run_iteration(budget)

    def _has_just_compiled(self) -> bool:
        return self._has_networks and self._step_count < 2 * self.config.warm_up_steps

    def _clear_caches(self) -> None:
        """An output's rounding depends on its batch, so exact resumption needs empty caches."""
        self._get_values = self._create_cache(self._q_learner.layers)
        self._get_target_values = self._create_cache(self._target_layers)

    def _get_state(self) -> dict[str, Any]:
        state = {"replay": self._buffer.get_state(), "trials": self._selector.get_state()}
        networks = self._get_network_state() if self._has_networks else {}
        return super()._get_state() | state | networks

    def _get_network_state(self) -> dict[str, Any]:
        network = self._q_learner.get_state()
        return {"features": self._features, "network": network, "target": self._target_layers}

    def _restore_state(self, saved: SavedState, budget: Budget) -> None:
        self._buffer.restore_state(saved.get_subtree("replay"))
        self._has_networks, self._action_filter = False, None
        if "network" in saved:
            self._build_networks(saved)
            self._target_layers = saved.load_tree("target", self._q_learner.layers)
            self._action_filter = saved.load_tree("screen", self._get_template(saved).action_filter)
        self._selector.restore_state(saved.get_subtree("trials"), self._get_template)
        super()._restore_state(saved, budget)  # last, since building draws from the generator

    def _get_template(self, saved: SavedState) -> Classifier:
        """Return a classifier with the structure of the one in `saved`."""
        return self._get_latest_classifier()

    def _encode_observation(self, observation: Any) -> InternedObservation:
        return self._buffer.intern_observation(observation)

    def _select_action(self, observation: InternedObservation, mask: HostArray | None) -> int:
        if (policy := self._selector.candidate) is not None:
            return int(policy.select_actions(self._actions.zero_based, observation.array, mask, np))
        noise = self._rng.random(self.code.bits + 1)
        epsilon = max(self.config.epsilon, 1 - self._step_count / self._exploration_steps)
        explores = not self._has_networks or noise[-1] < epsilon
        values = noise[:-1] if explores else self._get_values([observation])[0]
        allowed = self._get_allowed_actions([observation], [mask])
        return int(select_epsilon_greedy(values, allowed, explores, noise[:-1]).item())

    def _learn_transition(self, step: Transition) -> None:
        config, buffer = self.config, self._buffer
        buffer.add_item(step)
        if self._step_count < config.warm_up_steps:
            return
        if not self._has_networks:
            self._build_networks()
        if self._step_count % config.target_interval == 0:
            self._target_layers = self._q_learner.layers
            self._get_target_values = self._create_cache(self._target_layers)
        if self._step_count % config.train_interval == 0:
            self._fit_batch(
                buffer.sample_transitions(config.batch, config.train_interval, self._rng)
            )

    def _build_networks(self, saved: SavedState | None = None) -> None:
        first = [step.observation for step in islice(self._buffer, self.config.warm_up_steps)]
        self._sample = self._buffer.stack_observations(first)
        self._features = self._buffer.create_features(self._sample)
        if saved is not None:
            self._features = saved.load_tree("features", self._features)
        self._q_learner = self._create_learner(self._hidden, self.config.rate, saved, "network")
        self._target_layers, self._has_networks = self._q_learner.layers, True
        self._clear_caches()

    def _create_learner(
        self, hidden: Sequence[int], learning_rate: float, saved: SavedState | None, name: str
    ) -> NetworkLearner:
        sizes, config = (*hidden, self.code.bits), self.config
        network = ActionNetwork.from_sample(self._features, sizes, config, self._sample, self._rng)
        learner = NetworkLearner(network, learning_rate)
        if saved is not None:
            learner.restore_state(saved.get_subtree(name))
        return learner

    def _create_cache(self, layers: Layers) -> InferenceCache:
        function = partial(apply_layers, self._features, layers, xp=np)
        return InferenceCache(self._buffer, function, self._to_classifier(layers).width)

    def _fit_batch(self, steps: list[Transition]) -> None:
        _, _, rewards, next_observations, masks, terminated, _ = zip(*steps, strict=True)
        values = self._get_target_values(next_observations)
        next_values = compute_max_value(values, self._get_allowed_actions(next_observations, masks))
        future = self.config.gamma * np.where(terminated, 0, next_values)
        targets = np.add(rewards, future, dtype=np.float32)
        self._q_learner.fit_batch(self._buffer.create_minibatch(steps, targets))
        self._get_values = self._create_cache(self._q_learner.layers)

    def _get_allowed_actions(
        self, observations: Sequence[InternedObservation], masks: Sequence[HostArray | None]
    ) -> Array | None:
        if all(mask is None for mask in masks):
            return None
        return np.array([np.ones(self.code.bits, bool) if mask is None else mask for mask in masks])

    def _finish_episode(self, total_reward: float) -> None:
        if self._has_networks and self._step_count >= self._exploration_steps:
            latest = self._get_latest_classifier()
            self._selector.record_episode(total_reward, self._step_count, latest)

    def _to_classifier(
        self, layers: Layers, action_filter: ActionFilter | None = None
    ) -> Classifier:
        return Classifier(self._features, layers, self.code, False, None, action_filter)

    def _get_latest_classifier(self) -> Classifier:
        return self._to_classifier(self._q_learner.layers, self._action_filter)

    def _get_best_return(self) -> float:
        selector = self._selector
        return super()._get_best_return() if selector.best is None else selector.best_return

    def _export_classifier(self) -> Classifier:
        if not self._has_networks:
            self._build_networks()
        return self._selector.best or self._get_latest_classifier()
