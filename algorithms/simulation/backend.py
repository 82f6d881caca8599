"""The backend that runs a `Simulator` on JAX's default device."""

import math
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.config import RolloutConfig
from ecoc_envs.algorithms.simulation import episodes, rollouts, state_samplers
from ecoc_envs.algorithms.simulation.devices import copy_to_device, get_batch_limits, trace_floats
from ecoc_envs.algorithms.simulation.experience import (
    InBlockCollector,
    ShardedCollector,
    SimulatorSource,
)
from ecoc_envs.algorithms.simulation.standardization import StandardSimulator, standardize_simulator
from ecoc_envs.algorithms.simulation.wrapped import SubMDPSimulator
from ecoc_envs.algorithms.types import (
    MAX_EPISODE_STEPS,
    Collector,
    EnvProfile,
    IterationPlan,
    RolloutPolicy,
    ValidationLimits,
)
from ecoc_envs.codes.bit_partition import BitPartition
from ecoc_envs.simulator import Simulator, State
from ecoc_envs.spaces.actions import INT32_MAX, ActionSet
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.memory import get_chunk_size

type StateSamplerOption = Callable[[Array], State] | Literal["episodes"] | None

MAX_VALIDATION_EPISODES = 1024
_VALIDATION_STEPS_PER_EPISODE, _MAX_VALIDATION_BATCH_STEPS = 64, 2**18


class CompiledBackend:
    """See `Backend`. `state_sampler` is the solver's option."""

    name = "compiled"
    description = "compiled rollouts"

    def __init__(self, sim: Simulator, state_sampler: StateSamplerOption = None):
        self._state_sampler = state_sampler
        self.actions = ActionSet.from_space(sim.action_space)
        if max(self.actions.sizes) > INT32_MAX:
            raise ValueError(
                f"{sim.action_space} overflows int32; give its digits as a MultiDiscrete"
            )
        self.sim = standardize_simulator(sim, state_sampler if callable(state_sampler) else None)
        self.masked = self.sim.masked
        self.step_count = 0

    def get_profile(self, partition: BitPartition | None) -> EnvProfile:
        is_random = partition is not None or _may_use_key(self.sim)
        is_exact = self.sim.fully_observed and not is_random
        return EnvProfile(is_exact, is_random, self.sim.num_states, self.sim.max_steps)

    def create_collector(
        self,
        plan: IterationPlan,
        candidate_shape: tuple[int, int],
        partition: BitPartition | None,
        config: RolloutConfig,
    ) -> Collector:
        rollout_sim, limits = self.sim, get_batch_limits()
        if partition is not None:
            rollout_sim = standardize_simulator(SubMDPSimulator(self.sim, partition))
        sampler = self._create_sampler(plan, config)
        source = SimulatorSource(self.sim, rollout_sim, sampler, plan.settings, limits)
        candidate_count = math.prod(candidate_shape)
        max_states = rollouts.get_max_shard_size(self.sim, candidate_count, plan.settings, limits)
        # The paper's figures time its rollouts apart from its fitting.
        is_sharded = (
            plan.has_fixed_states or plan.state_count > max_states or jax.process_count() > 1
        )
        collector_type = ShardedCollector if is_sharded else InBlockCollector
        return collector_type(copy_to_device(source), self, plan.has_fixed_states)

    def get_validation_limits(self, policy_width: int, max_steps: float) -> ValidationLimits:
        episode_count = get_chunk_size(policy_width, 2 * get_batch_limits().max_elements)
        episode_count = min(max(episode_count, 128), MAX_VALIDATION_EPISODES)
        episode_steps = min(self.sim.max_steps or MAX_EPISODE_STEPS, MAX_EPISODE_STEPS)
        batch_size = min(_MAX_VALIDATION_BATCH_STEPS, max_steps) // episode_steps
        batch_size = int(min(max(batch_size, 16), episode_count))
        step_limit = _VALIDATION_STEPS_PER_EPISODE * episode_count
        return ValidationLimits(episode_count, step_limit, batch_size, is_batch_size_fixed=True)

    def play_episodes(
        self, policy: RolloutPolicy, count: int, max_steps: int, gamma: float, key: Array
    ) -> tuple[Array, Array]:
        max_steps, limits = min(max_steps, self.sim.max_steps or max_steps), get_batch_limits()
        returns, terminated, lengths = jax.device_get(
            episodes.play_episodes(self.sim, policy, count, max_steps, gamma, key, limits)
        )
        self.step_count += int(lengths.sum(dtype=np.int64))
        return returns, terminated

    def close(self) -> None:
        pass

    def _create_sampler(
        self, plan: IterationPlan, config: RolloutConfig
    ) -> state_samplers.StateSampler:
        if callable(self._state_sampler):
            return state_samplers.IndependentSampler(plan.state_count, self._state_sampler)
        has_sampler = jax.eval_shape(lambda: self.sim.sample_state(jax.random.key(0))) is not None
        if self._state_sampler == "episodes" or not has_sampler:
            exploration = trace_floats(config.exploration)
            return state_samplers.ExplorationSampler(plan.state_count, exploration)
        if not plan.on_policy_fraction:
            return state_samplers.IndependentSampler(plan.state_count)
        fraction = trace_floats(plan.on_policy_fraction)
        return state_samplers.OnPolicySampler(plan.state_count, fraction)


def _may_use_key(sim: StandardSimulator) -> bool:
    """Return False only if `step` provably ignores its key. No sample could exclude rare events."""
    action = jax.ShapeDtypeStruct(ActionSet.from_space(sim.action_space).shape, jnp.int32)
    key = jax.eval_shape(lambda: jax.random.key(0))
    jaxpr: Any = jax.make_jaxpr(lambda *inputs: sim.step(*inputs))(
        sim.state_spec, action, key
    ).jaxpr
    used = [*jaxpr.outvars, *(variable for equation in jaxpr.eqns for variable in equation.invars)]
    return any(variable is jaxpr.invars[-1] for variable in used)
