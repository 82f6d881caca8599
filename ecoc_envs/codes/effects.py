"""Measurement of each action's effects, and a code learned from them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ecoc_envs.codes.code import Code
from ecoc_envs.codes.embedding import embedding_code
from ecoc_envs.spaces import masks, observations
from ecoc_envs.spaces.actions import ActionSet, index_to_digits
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.env_copy import Env, clone_env
from ecoc_envs.utils.validation import InvalidTypeError, validate_finite_array, validate_integer

MAX_ACTIONS, MAX_STATES = 20_000, 4096
_MAX_PREFIX_STEPS = 4
"""Each state is reached by fewer than this many random steps after a reset."""
_PROJECTION_WIDTH = 64
"""The dimension of the random projection of effects, which roughly preserves distances."""


class Effects(NamedTuple):
    """Action effects in one state, under one seed. Rewards and outcomes have variance 1 or 0."""

    digits: HostArray
    """The selected actions that are legal, shape [action, digit]."""
    rewards: HostArray
    """Shape [action, 1]."""
    outcomes: HostArray
    """The next observation and the terminated flag, shape [action, feature]."""


def learned_code(
    env: Env | Callable[[], Env], bits: int | None = None, seed: int = 0, *, states: int = 32
) -> Code:
    """Build a code in which actions with similar observed effects have similar codewords.

    Every action is played in each state, and `embedding_code` encodes the rewards and observations.

    Args:
        env: An environment, which is copied, or a function that creates one.
        bits: As for `embedding_code`.
        seed: The random seed.
        states: The number of states to sample.
    """
    env = make_private_env(env)
    space = ActionSet.from_space(env.action_space)
    if space.count > MAX_ACTIONS:
        raise ValueError(
            f"learned_code plays every action, and {space.count:,} exceeds its limit of "
            f"{MAX_ACTIONS:,}; use product_code or embedding_code"
        )
    rng = np.random.default_rng(validate_integer("seed", seed, 0))
    all_actions = np.stack(index_to_digits(np.arange(space.count), space.sizes), axis=-1)
    features = np.zeros((space.count, _PROJECTION_WIDTH))
    for digits, *parts in measure_effects(env, lambda _: all_actions, states, rng):
        effects = np.hstack(parts)
        rows = np.ravel_multi_index(digits.T, space.sizes)
        features[rows] += effects @ rng.normal(size=(effects.shape[1], _PROJECTION_WIDTH))
    code = embedding_code(features, bits, seed)
    return Code("learned", code.sizes, code.tables)


def make_private_env(env: Env | Callable[[], Env]) -> Env:
    """Return a copy of `env`, or the result of calling it if it is a factory."""
    result = clone_env(env) if isinstance(env, gym.Env) else env() if callable(env) else env
    if not isinstance(result, gym.Env):
        raise InvalidTypeError(
            f"expected a Gymnasium environment or a function that makes one, not {env!r}"
        )
    return result


def measure_effects(
    env: Env,
    select_actions: Callable[[HostArray | None], HostArray],
    states: int,
    rng: np.random.Generator,
) -> Iterator[Effects]:
    """Yield the effects of `select_actions(mask)` [action, digit] in each of `states` states.

    A state is restored by replaying its seed and actions, so `env` needs no snapshot support.
    """
    read_mask = masks.MaskReader(env)
    space = read_mask.actions

    def step(digits: HostArray) -> Any:
        return env.step(space.to_native(space.from_stacked_digits(digits, space.sizes)))

    def replay(seed: int, prefix: list[HostArray]) -> tuple[Any, dict[str, Any]]:
        observation, info = env.reset(seed=seed)
        for digits in prefix:
            observation, *_, info = step(digits)
        return observation, info

    for state_index in range(validate_integer("states", states, 1, MAX_STATES)):
        seed, prefix = int(rng.integers(2**32)), []
        mask = read_mask(*replay(seed, []))
        for _ in range(state_index % _MAX_PREFIX_STEPS):
            digits = sample_action_digits(mask, space, 1, rng)[0]
            observation, _, terminated, truncated, info = step(digits)
            if terminated or truncated:
                break
            prefix.append(digits)
            mask = read_mask(observation, info)
        actions = select_actions(mask)
        if mask is not None:
            actions = actions[masks.is_legal(mask, space.sizes, list(actions.T))]
        first, second = (_embed_observation(env, replay(seed, prefix)[0]) for _ in range(2))
        if not np.array_equal(first, second, equal_nan=True):
            raise ValueError(
                "one seed and the same actions led to two different observations; "
                "draw the environment's randomness from env.np_random"
            )
        rewards, outcomes = [], []
        for digits in actions:
            replay(seed, prefix)
            observation, reward, terminated, *_ = step(digits)
            rewards.append([reward])
            outcomes.append(np.append(_embed_observation(env, observation), terminated))
        yield Effects(
            actions, _standardize("rewards", rewards), _standardize("observations", outcomes)
        )


def sample_action_digits(
    mask: HostArray | None, space: ActionSet, count: int, rng: np.random.Generator
) -> HostArray:
    """Sample uniform legal actions, shape [count, digit]."""
    noise = rng.integers(2**63, size=(count, len(space.sizes)))
    return np.stack(masks.sample_legal_digits(mask, space.sizes, noise), axis=-1)


def _embed_observation(env: Env, observation: Any) -> HostArray:
    space = env.observation_space
    if isinstance(space, spaces.Discrete):  # its values are unordered
        return np.random.default_rng(int(observation - space.start)).normal(size=_PROJECTION_WIDTH)
    return observations.to_array(space, observation).ravel()


def _standardize(name: str, rows: list[Any]) -> HostArray:
    """Drop constant columns, and standardize the others to a total variance of 1."""
    values = validate_finite_array(f"the environment's {name}", rows, ("actions", "numbers"))
    values = values[:, np.ptp(values, axis=0) > 0]
    return (values - values.mean(axis=0)) / (values.std(axis=0) * np.sqrt(values.shape[1]))
