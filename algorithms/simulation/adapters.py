"""Environments of gymnax and jumanji as simulators. Neither library is imported here."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from ecoc_envs.simulator import Simulator, State
from ecoc_envs.utils.arrays import Array


def from_gymnax(env: Any, params: Any = None) -> Simulator:
    """Adapt a gymnax environment with discrete actions, including its wrappers.

    Args:
        env: The environment, as `gymnax.make` returns it.
        params: Its parameters. None is `env.default_params`.
    """
    return _Gymnax(env, env.default_params if params is None else params)


def from_jumanji(env: Any) -> Simulator:
    """Adapt a jumanji environment with discrete actions, including its masks.

    Args:
        env: The environment. The rewards of several agents are summed.
    """
    return _Jumanji(env)


class _Adapter(Simulator):
    """Its state is a pair of the library's state and observation.

    Checkpoint fingerprints store the names of the subclasses and of their attributes.
    """

    def __init__(self) -> None:
        observation = jax.eval_shape(lambda: self.observe(self.reset(jax.random.key(0))))
        self.observation_space = spaces.Box(-np.inf, np.inf, observation.shape)

    def observe(self, state: State) -> Array:
        leaves = jax.tree.leaves(state[1])
        return jnp.concatenate([jnp.ravel(leaf).astype(jnp.float32) for leaf in leaves])


class _Gymnax(_Adapter):
    def __init__(self, env: Any, params: Any):
        if not hasattr(env, "is_truncated"):
            raise ValueError(
                "from_gymnax needs an environment of gymnax 1.1 or later, since earlier releases "
                f"report time-outs as terminations, not {env!r}; on Python 3.14, run "
                'pip install flax seaborn && pip install --no-deps "gymnax>=1.1"'
            )
        self.env, self.params = _remove_autoreset(env), params
        space = env.action_space(params)
        if not hasattr(space, "n"):
            raise ValueError(
                f"{env.name} has {type(space).__name__} actions, and not Discrete ones"
            )
        self.action_space = spaces.Discrete(int(space.n))
        self.max_steps = int(params.max_steps_in_episode)
        self.observation_count = getattr(env.observation_space(params), "n", None)
        if self.observation_count is None:
            super().__init__()
        else:
            self.observation_space = spaces.Discrete(int(self.observation_count))

    def reset(self, key: Array) -> State:
        # gymnax's resets return Python numbers, so a user's jitted step would compile twice.
        state = self.env.reset(key, self.params)[::-1]
        next_state = jax.eval_shape(lambda: self.step(state, jnp.int32(0), key)[0])
        return jax.tree.map(lambda a, b: jnp.asarray(a, jnp.result_type(a, b)), state, next_state)

    def step(self, state: State, action: Array, key: Array) -> tuple[State, Array, Array]:
        observation, inner, reward, terminated, *_ = self.env.step(
            key, state[0], action, self.params
        )
        return (inner, observation), reward, terminated

    def observe(self, state: State) -> Array:
        if self.observation_count is None:
            return super().observe(state)
        return jnp.asarray(state[1], jnp.int32).reshape(())


class _WithoutAutoreset:
    """A gymnax environment whose `step` never resets, which is five times faster."""

    def __init__(self, env: Any):
        self._env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, key: Array, params: Any) -> tuple[Any, Any]:
        return self._env.reset_env(key, params)

    def step(self, key: Array, state: Any, action: Array, params: Any) -> tuple[Any, ...]:
        observation, state, reward, terminated, info = self._env.step_env(
            key, state, action, params
        )
        # The caller counts the time limit.
        ends = {"terminated": terminated, "truncated": jnp.bool_(False)}
        info = {**info, **ends, "final_observation": observation}
        return observation, state, reward, *ends.values(), info


def _remove_autoreset(env: Any) -> Any:
    """Copy the gymnax wrappers of `env`, with `_WithoutAutoreset` around the innermost layer."""
    overrides_step = any(
        {"reset", "step"} & vars(base).keys() and not base.__module__.startswith("gymnax.env")
        for base in type(env).__mro__
    )
    if hasattr(type(env), "step_env") and not overrides_step:
        return _WithoutAutoreset(env)
    wrapper = object.__new__(type(env))  # `copy.copy` would recurse in gymnax's `__getattr__`
    for name, value in vars(env).items():
        vars(wrapper)[name] = _remove_autoreset(value) if hasattr(value, "step_env") else value
    return wrapper


class _Jumanji(_Adapter):
    def __init__(self, env: Any):
        self.env, spec = env, env.action_spec
        if not jnp.issubdtype(spec.dtype, jnp.integer):
            raise ValueError(
                f"{type(env).__name__} has {spec.dtype} actions, and not discrete ones"
            )
        self.max_steps = getattr(env, "time_limit", None)
        super().__init__()
        sizes = np.broadcast_to(np.asarray(spec.maximum) - np.asarray(spec.minimum) + 1, spec.shape)
        mask = jax.eval_shape(lambda: self._get_raw_mask(self.reset(jax.random.key(0))))
        # A mask with an entry for each whole action cannot be given digit by digit.
        self.numbered = not spec.shape or (mask is not None and mask.shape == tuple(sizes.ravel()))
        self.sizes = tuple(sizes.ravel().tolist())
        self.action_space = (
            spaces.Discrete(math.prod(self.sizes)) if self.numbered else spaces.MultiDiscrete(sizes)
        )

    def reset(self, key: Array) -> State:
        inner, step = self.env.reset(jax.random.key_data(key))
        return inner, step.observation

    def step(self, state: State, action: Array, key: Array) -> tuple[State, Array, Array]:
        spec = self.env.action_spec
        if self.numbered:
            action = jnp.stack(jnp.unravel_index(action, self.sizes)).reshape(spec.shape)
        # jumanji keeps its key in the state, where it would make every rollout the same.
        inner = state[0].replace(key=jax.random.key_data(key))
        inner, step = self.env.step(inner, (action + spec.minimum).astype(spec.dtype))
        terminated = step.last() & (step.discount == 0).all()
        return (inner, step.observation), step.reward.sum(), terminated

    def action_mask(self, state: State) -> Array | None:
        mask = self._get_raw_mask(state)
        if mask is None:
            return None
        mask = mask.astype(bool).reshape(1 if self.numbered else len(self.sizes), -1)
        # An episode continues with an empty mask in Snake, MMST and FlatPack. Their rules then
        # ignore the action or end the episode, so any action can stand for it.
        mask |= ~mask.any(axis=-1, keepdims=True)
        # MultiCVRP's action spec has one value more than its mask.
        sizes = [math.prod(self.sizes)] if self.numbered else self.sizes
        mask = jnp.pad(mask, [(0, 0), (0, max(0, max(sizes) - mask.shape[-1]))])
        return jnp.concatenate([row[:size] for row, size in zip(mask, sizes, strict=True)])

    def _get_raw_mask(self, state: State) -> Array | None:
        return getattr(state[1], "action_mask", None)
