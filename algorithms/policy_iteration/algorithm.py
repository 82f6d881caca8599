"""The default algorithm: short rollouts that end in a learned value, on new states each time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.config import SolverConfig
from ecoc_envs.algorithms.networks.actor_critic import Actor, Critic
from ecoc_envs.algorithms.policies.classifier import Classifier, init_output_layer
from ecoc_envs.algorithms.policies.features import Features
from ecoc_envs.algorithms.policies.greedy import GreedyPolicy
from ecoc_envs.algorithms.policy_iteration import optimizer
from ecoc_envs.algorithms.policy_iteration.losses import compute_greedy_returns
from ecoc_envs.algorithms.policy_iteration.parts import Parts
from ecoc_envs.algorithms.policy_iteration.value_statistics import ValueStatistics
from ecoc_envs.algorithms.policy_iteration.warm_start import Teacher
from ecoc_envs.algorithms.types import (
    CandidateProposer,
    Encoder,
    Experience,
    ExperienceSource,
    InitialSample,
    Metrics,
    PolicyOutputs,
    PyTree,
    RolloutRequest,
    StepInputs,
    Targets,
)
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array, Namespace
from ecoc_envs.utils.stored_names import declare_stored_names


@declare_stored_names(
    *("actor", "critic", "target_critic", "statistics", "is_warming_up"),
    optimizer_state="optimizer",
    proposer_state="proposer",
    source_state="source",
)
class PolicyIterationState(NamedTuple):
    actor: Actor
    critic: Critic
    target_critic: Critic
    """It ends the rollouts. It trails `critic`, which keeps the values from diverging."""
    optimizer_state: PyTree
    statistics: ValueStatistics
    proposer_state: PyTree
    source_state: PyTree
    is_warming_up: Array
    """Whether the networks are still being fitted to the initial policy."""
    is_distilling: bool
    """Whether the actor imitates that policy in the meantime, having not taken its weights."""


class ActorCriticPolicy(NamedTuple):
    """The `RolloutPolicy` of the default algorithm."""

    classifier: Classifier
    critic: Critic
    statistics: ValueStatistics
    proposer: CandidateProposer

    @property
    def features(self) -> Features:
        return self.classifier.features

    @property
    def width(self) -> int:
        return self.critic.encoder.width

    def select_actions(self, observations: Array, masks: Array | None, xp: Namespace) -> Array:
        return self.proposer.select_actions(self.classifier, observations, masks, xp)

    def sample_action(self, get_option: Callable[[Array], Array], group: Array, *_: Any) -> Array:
        return get_option(group)

    def estimate_values(self, observation: Array) -> Array:
        values = self.statistics.scale * self.critic(observation)
        return jnp.minimum(values, self.statistics.compute_max_value())


class PolicyIteration(eqx.Module):
    """The paper's Algorithm 1, with neural networks that take a few Adam steps per iteration."""

    config: SolverConfig
    parts: Parts
    create_encoder: Callable[[np.random.Generator, bool], Encoder]
    source: ExperienceSource
    actions: ActionSet
    initial_statistics: ValueStatistics
    batch_size: int
    weight_decay: float
    teacher: Teacher | None

    def init(self, key: Array, sample: InitialSample) -> PolicyIterationState:
        rng, proposer = np.random.default_rng(key), self.parts.proposer
        encoder = self.create_encoder(rng, False)
        actor = Actor(encoder, self.parts.create_head(encoder.size))
        encoder = self.create_encoder(rng, self.parts.normalizes_critic)
        critic = Critic(encoder, init_output_layer(encoder.size, proposer.shape[0]))
        is_distilling = self.teacher is not None
        if self.teacher is not None and self.teacher.can_initialize(actor.export_classifier()):
            actor, is_distilling = actor.import_classifier(self.teacher.classifier), False
        return PolicyIterationState(
            actor=actor,
            critic=critic,
            target_critic=critic,
            optimizer_state=optimizer.init_optimizer_state((actor, critic)),
            statistics=self.initial_statistics,
            proposer_state=proposer.init_state(),
            source_state=sample.source_state,
            is_warming_up=np.array(self.teacher is not None),
            is_distilling=is_distilling,
        )

    def get_policy(self, state: PolicyIterationState) -> Classifier:
        return state.actor.export_classifier()

    def get_request(self, state: PolicyIterationState) -> RolloutRequest:
        classifier, proposer = self.get_policy(state), self.parts.proposer
        return RolloutRequest(
            GreedyPolicy(classifier, self.actions),
            ActorCriticPolicy(classifier, state.target_critic, state.statistics, proposer),
            proposer,
            state.proposer_state,
            state.actor,
        )

    def step(
        self, state: PolicyIterationState, inputs: StepInputs
    ) -> tuple[PolicyIterationState, Metrics]:
        # Lines 5 to 8: sample states, and estimate each candidate's return.
        source_state, experience = self.source.generate_experience(
            state.source_state, self.get_request(state), inputs
        )
        metrics = Metrics.from_experience(experience, jnp)
        if experience.legal is not None:  # a placeholder that is neither the best nor an outlier
            mean = experience.returns.mean(axis=-1, where=experience.legal, keepdims=True)
            returns = jnp.where(experience.legal, experience.returns, mean)
            experience = experience._replace(returns=returns)
        statistics = state.statistics.add_experience(
            experience, self.parts.value_scale, self.parts.gap_update_rate
        )
        targets = Targets(experience.returns, experience.digits, statistics.gap, inputs.progress)
        # With no values yet, a first improvement would make the initial policy myopic.
        is_early = (inputs.iteration == 0) | (inputs.progress < self.config.warm_up_fraction)
        state = state._replace(
            statistics=statistics,
            source_state=source_state,
            is_warming_up=state.is_warming_up & is_early,
            proposer_state=self.parts.proposer.update_state(
                state.proposer_state, experience.observations, targets
            ),
        )
        # Lines 9 to 24: fit the classifier, which becomes the policy.
        state, changed_fraction = self._update_actor_critic(state, experience, targets)
        return state, metrics._replace(changed_fraction=changed_fraction)

    def _update_actor_critic(
        self, state: PolicyIterationState, experience: Experience, targets: Targets
    ) -> tuple[PolicyIterationState, Array]:
        config, parts, statistics = self.config, self.parts, state.statistics
        remaining = 1 - targets.progress
        offset, shrinkage = (
            statistics.compute_offset(targets.returns),
            config.value_decay * remaining,
        )
        value_factor = (1 - shrinkage) / jnp.where(statistics.scale > 0, statistics.scale, 1)
        teacher_digits = None
        if self.teacher is not None and state.is_distilling:
            teacher_digits = self.teacher.select_digits(experience.observations, experience.masks)

        def compute_loss(networks: optimizer.Networks, batch: PyTree) -> tuple[Array, Array]:
            (actor, critic), (observations, returns, legal, digits, labels) = networks, batch
            embeddings = jax.vmap(actor.encoder)(observations)
            logits = parts.proposer.compute_logits(actor.head, embeddings, digits)
            logits = logits if legal is None else jnp.where(legal, logits, -jnp.inf)
            outputs = PolicyOutputs(logits, actor.head.compute_log_normalizer(embeddings))
            batch_targets = targets._replace(returns=returns, digits=digits)
            policy_loss = parts.policy_loss(outputs, batch_targets)

            greedy_returns = compute_greedy_returns(logits, returns)
            values = jax.vmap(critic)(observations)
            greedy_values = value_factor * (greedy_returns - offset)
            value_targets = batch_targets._replace(
                returns=value_factor * (returns - offset[:, None])
            )
            value_loss = parts.value_loss(values, greedy_values, value_targets)
            loss = policy_loss + value_loss
            if self.teacher is not None:
                warm_up_loss = 0.5 * ((values - greedy_values) ** 2).mean()
                if labels is not None:
                    label_logits = actor.head.compute_logits(embeddings, labels[:, None])[:, 0]
                    warm_up_loss += (outputs.log_normalizer - label_logits).mean()
                loss = jnp.where(state.is_warming_up, warm_up_loss, loss)
            threshold = returns.max(axis=-1) - config.tie_tolerance * targets.gap
            return loss, (greedy_returns < threshold).mean()

        rate = config.learning_rate * remaining
        buffer_factor = config.weight_decay_sample_count / experience.noisy_sample_count
        decay = self.weight_decay * jnp.minimum(buffer_factor, 1) * remaining * ~state.is_warming_up
        learning_rates = {
            "critic": rate,
            "encoder": rate,
            "output": parts.output_lr_scale * rate,
            "action_biases": config.action_bias_lr_scale * rate,
        }
        observations, _, digits, returns, legal, *_ = experience
        (actor, critic), optimizer_state, changed_fractions = optimizer.run_sgd_epoch(
            compute_loss,
            (state.actor, state.critic),
            state.optimizer_state,
            (observations, returns, legal, digits, teacher_digits),
            self.batch_size,
            learning_rates,
            decay,
        )
        target = optimizer.update_target_network(critic, state.target_critic, config.polyak_rate)
        state = state._replace(
            actor=actor, critic=critic, target_critic=target, optimizer_state=optimizer_state
        )
        return state, changed_fractions.mean()
