"""Assemble the default or the published algorithm from a solver's options."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import equinox as eqx
from gymnasium import spaces

from ecoc_envs.algorithms.config import PaperConfig, RolloutConfig, SolverConfig
from ecoc_envs.algorithms.networks.encoders import MLPEncoder
from ecoc_envs.algorithms.policies.features import create_scaled_features, create_tile_features
from ecoc_envs.algorithms.policies.user_encoder import UserEncoder
from ecoc_envs.algorithms.policy_iteration.algorithm import PolicyIteration
from ecoc_envs.algorithms.policy_iteration.listed_proposers import ListedProposer
from ecoc_envs.algorithms.policy_iteration.paper import PaperPolicyIteration
from ecoc_envs.algorithms.policy_iteration.parts import Parts
from ecoc_envs.algorithms.policy_iteration.sizing import (
    IterationSizes,
    choose_hidden_sizes,
    choose_iteration_sizes,
)
from ecoc_envs.algorithms.policy_iteration.value_statistics import ValueStatistics
from ecoc_envs.algorithms.policy_iteration.warm_start import Teacher
from ecoc_envs.algorithms.simulation.devices import get_batch_limits, trace_floats
from ecoc_envs.algorithms.training.budget import Limits
from ecoc_envs.algorithms.types import (
    MAX_EPISODE_STEPS,
    Algorithm,
    EnvProfile,
    ExperienceSource,
    IterationPlan,
    RolloutSettings,
)
from ecoc_envs.codes import Code
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array

_MAX_ROUNDS = 6


class Problem(NamedTuple):
    """What stays fixed while a solver learns."""

    observation_space: spaces.Box | spaces.Discrete
    actions: ActionSet
    code: Code
    profile: EnvProfile
    teacher: Teacher | None


class Method(Protocol):
    """The host-side choices that go with an `Algorithm`."""

    @property
    def config(self) -> RolloutConfig: ...

    @property
    def candidate_shape(self) -> tuple[int, int]: ...

    @property
    def keeps_last_policy(self) -> bool:
        """Whether `learn` returns the last policy instead of the best."""

    def choose_sizes(self) -> IterationSizes: ...

    def create_plan(self, sizes: IterationSizes) -> IterationPlan: ...

    def create_algorithm(
        self, source: ExperienceSource, sizes: IterationSizes, observations: Array
    ) -> Algorithm[Any]:
        """Return the algorithm, with its inputs scaled to a sample of `observations`."""

    def get_rounds(self) -> Sequence[Limits]:
        """Return the rounds of `learn()` without limits."""

    def has_converged(self, round_index: int, gain: float, scale: float, is_stable: bool) -> bool:
        """Return whether to stop after a round that raised the return `scale` by `gain`."""


@dataclass(frozen=True)
class DefaultMethod:
    problem: Problem
    config: SolverConfig
    parts: Parts
    user_encoder: UserEncoder | None
    keeps_last_policy = False

    @property
    def candidate_shape(self) -> tuple[int, int]:
        return self.parts.proposer.shape

    def choose_sizes(self) -> IterationSizes:
        count = math.prod(self.candidate_shape)
        return choose_iteration_sizes(self.config, count, self.problem.profile, get_batch_limits())

    def create_plan(self, sizes: IterationSizes) -> IterationPlan:
        return IterationPlan(
            sizes.state_count,
            RolloutSettings(sizes.rollout_count, self.config.horizon or 1, self.config.gamma),
            needs_masks=self.problem.teacher is not None,
            on_policy_fraction=self.parts.on_policy_fraction,
        )

    def create_algorithm(
        self, source: ExperienceSource, sizes: IterationSizes, observations: Array
    ) -> Algorithm[Any]:
        problem, config, space = self.problem, self.config, self.problem.observation_space
        horizon, max_steps = config.horizon or 1, problem.profile.max_steps or MAX_EPISODE_STEPS
        is_discounted = config.gamma < 1
        lifetime = (
            1 / (1 - config.gamma**horizon) if is_discounted else math.ceil(max_steps / horizon)
        )
        create_encoder: Callable[..., Any]
        if self.user_encoder is None:
            hidden = config.hidden or choose_hidden_sizes(space, self.parts.max_hidden_units)
            features = create_scaled_features(space, observations)
            bias = trace_floats(config.input_bias)
            create_encoder = eqx.Partial(MLPEncoder.from_features, features, hidden, bias)
        else:
            create_encoder = eqx.Partial(UserEncoder.get_initial, self.user_encoder)
        # A one-hot state's weights are updated too seldom to withstand decay.
        weight_decay = 0.0 if isinstance(space, spaces.Discrete) else config.weight_decay
        return PolicyIteration(
            config=trace_floats(config),
            parts=trace_floats(self.parts),
            create_encoder=create_encoder,
            source=source,
            actions=problem.actions,
            initial_statistics=ValueStatistics.from_lifetime(lifetime, is_discounted),
            batch_size=sizes.batch_size,
            weight_decay=trace_floats(weight_decay),
            teacher=problem.teacher,
        )

    def get_rounds(self) -> Sequence[Limits]:
        # A policy often stays flat until the learning rate has fallen, so only whole rounds of the
        # schedule are compared.
        first = self.config.first_round_iterations
        return [Limits(iterations=first * 2**index) for index in range(_MAX_ROUNDS)]

    def has_converged(self, round_index: int, gain: float, scale: float, is_stable: bool) -> bool:
        return round_index > 1 and gain <= self.config.min_round_gain * abs(scale)


@dataclass(frozen=True)
class PaperMethod:
    problem: Problem
    config: PaperConfig
    proposer: ListedProposer
    hamming: bool
    keeps_last_policy = True

    @property
    def candidate_shape(self) -> tuple[int, int]:
        return self.proposer.shape

    def choose_sizes(self) -> IterationSizes:
        return IterationSizes(self.config.states, self.config.rollouts, self.config.batch_size)

    def create_plan(self, sizes: IterationSizes) -> IterationPlan:
        config = self.config
        settings = RolloutSettings(
            config.rollouts, config.horizon, config.gamma, shared_noise=False
        )
        return IterationPlan(config.states, settings, has_fixed_states=True)

    def create_algorithm(
        self, source: ExperienceSource, sizes: IterationSizes, observations: Array
    ) -> Algorithm[Any]:
        space, actions, code, _, teacher = self.problem
        features = create_tile_features(space, observations)
        return PaperPolicyIteration(
            self.config, self.proposer, features, code, self.hamming, source, actions, teacher
        )

    def get_rounds(self) -> Sequence[Limits]:
        return [Limits(iterations=1)] * self.config.max_iterations

    def has_converged(self, round_index: int, gain: float, scale: float, is_stable: bool) -> bool:
        return is_stable
