"""The compiled form of an environment and of the wrappers around it."""

import copy
import math
from typing import Any

import equinox as eqx
import gymnasium as gym
import jax
import jax.numpy as jnp
from gymnasium import spaces, wrappers

from ecoc_envs.algorithms.simulation.devices import copy_to_device, copy_to_host
from ecoc_envs.algorithms.simulation.namespace import jax_namespace
from ecoc_envs.algorithms.simulation.noise import sample_uniform_pair
from ecoc_envs.algorithms.simulation.wrapped import EliminatingSimulator, SubMDPSimulator
from ecoc_envs.envs.rules import Rules, RulesEnv
from ecoc_envs.simulator import Simulator, State
from ecoc_envs.spaces.actions import (
    INT32_MAX,
    ActionSet,
    convert_digits,
    digits_to_index,
    index_to_digits,
)
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.env_copy import PASS_THROUGH_WRAPPERS, make_env_type_error
from ecoc_envs.wrappers import ActionEliminationWrapper, BinarySubMDPWrapper


class NotCompilableError(ValueError):
    """An environment or a wrapper has no compiled form."""


class RulesSimulator(eqx.Module, Simulator):
    """An environment's rules, run on JAX. Checkpoint fingerprints store this class's name."""

    rules: Rules
    actions: ActionSet
    max_steps: int | None = eqx.field()

    @property
    def observation_space(self) -> spaces.Space[Any]:  # type: ignore[override]
        return self.rules.observation_space

    @property
    def action_space(self) -> spaces.Space[Any]:  # type: ignore[override]
        sizes = self.actions.sizes
        if not self.actions.shape:
            return spaces.Discrete(sizes[0])
        is_binary = self.actions.dtype == "int8"
        return spaces.MultiBinary(len(sizes)) if is_binary else spaces.MultiDiscrete(list(sizes))

    @property
    def num_states(self) -> int | None:  # type: ignore[override]
        return None if self.rules.grid_shape is None else math.prod(self.rules.grid_shape)

    @property
    def fully_observed(self) -> bool:  # type: ignore[override]
        return getattr(self.rules, "fully_observed", False)

    def reset(self, key: Array) -> State:
        return self.rules.start(jax_namespace, sample_uniform_pair(key))

    def sample_state(self, key: Array) -> State | None:
        return self.rules.anywhere(jax_namespace, sample_uniform_pair(key))

    def step(self, state: State, action: Array, key: Array) -> tuple[State, Array, Array]:
        return self.rules.step(jax_namespace, state, *self._get_rule_inputs(action, key))

    def signal(self, state: State, action: Array, key: Array) -> Array | None:
        signal = self.rules.signal
        return (
            None
            if signal is None
            else signal(jax_namespace, state, *self._get_rule_inputs(action, key))
        )

    def action_mask(self, state: State) -> Array | None:
        return None if self.rules.mask is None else self.rules.mask(jax_namespace, state)

    def observe(self, state: State) -> Array:
        return self.rules.observe(jax_namespace, state)

    def state_index(self, state: State) -> Array:
        return digits_to_index(state, self.rules.grid_shape or ())

    def state_at(self, index: Array) -> State:
        return tuple(index_to_digits(index, self.rules.grid_shape or ()))

    def _get_rule_inputs(self, action: Array, key: Array) -> tuple[list[Array], Any]:
        digits = self.actions.to_digits(jnp.asarray(action), jnp)
        digits = convert_digits(digits, self.actions.sizes, self.rules.digit_sizes)
        return digits, jax.random.uniform(key, (self.rules.draws,)) if self.rules.draws else None


def _get_min_limit(*limits: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)


def simulator(env: gym.Env[Any, Any] | Simulator) -> Simulator:
    """Return the compiled form of `env`, wrappers included.

    It reproduces `TimeLimit`, `BinarySubMDPWrapper` and, as if frozen, `ActionEliminationWrapper`.
    It passes Gymnasium's checking, recording and rendering wrappers, and refuses any other.

    Args:
        env: An environment of this package, or a `Simulator`.
    """
    if isinstance(env, Simulator):
        is_simple = isinstance(env.observation_space, spaces.Box | spaces.Discrete)
        if ActionSet.from_space(env.action_space).parts or not is_simple:
            raise ValueError(
                "a Simulator needs a Box or Discrete of observations, and actions that are not "
                f"nested, not {env.observation_space} and {env.action_space}"
            )
        return copy.copy(env)  # jit compares a plain object by identity, and would miss an edit
    if not isinstance(env, gym.Env):
        raise make_env_type_error(env)
    ActionSet.from_space(env.action_space)
    return copy_to_device(_compile_env(env, None))


def _compile_env(env: gym.Env[Any, Any], max_steps: int | None) -> Simulator:
    if type(env) is wrappers.TimeLimit:
        return _compile_env(env.env, _get_min_limit(max_steps, env._max_episode_steps))
    if type(env) is BinarySubMDPWrapper:
        inner = _compile_env(env.env, max_steps)
        partition = env.sides._replace(actions=ActionSet.from_space(inner.action_space))
        return SubMDPSimulator(inner, partition)
    if type(env) is ActionEliminationWrapper:
        inner = _compile_env(env.env, max_steps)
        if env.contexts.traceable is None or env.eliminator.state is None:
            raise NotCompilableError(
                "the compiled rollouts cannot run an eliminator's features function"
            )
        arguments = copy_to_device(
            (inner, env.contexts.traceable, copy_to_host(env.eliminator.state))
        )
        return EliminatingSimulator(*arguments).tabulate_masks()
    if isinstance(env, gym.Wrapper):
        if type(env) in PASS_THROUGH_WRAPPERS:
            return _compile_env(env.env, max_steps)
        raise NotCompilableError(
            f"the compiled rollouts cannot reproduce the wrapper {type(env).__name__}; remove it, "
            "or write a Simulator. They reproduce TimeLimit, BinarySubMDPWrapper and "
            "ActionEliminationWrapper"
        )
    if not isinstance(env, RulesEnv) or any(
        getattr(type(env), call) is not getattr(RulesEnv, call) for call in ("reset", "step")
    ):
        raise NotCompilableError(
            f"{type(env).__name__} has no compiled form; pass an environment of ecoc_envs, "
            "or an ecoc_envs.Simulator of your own"
        )
    actions = env.actions
    if max(actions.sizes) > INT32_MAX:
        actions = ActionSet.from_space(spaces.MultiDiscrete(list(env.rules.digit_sizes)))
    return RulesSimulator(env.rules, actions, _get_min_limit(max_steps, env.rules.max_steps))
