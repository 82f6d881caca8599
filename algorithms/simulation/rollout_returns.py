"""The compiled rollouts, for users who write their own solver."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.config import MAX_HORIZON
from ecoc_envs.algorithms.policies.greedy import GreedyPolicy
from ecoc_envs.algorithms.policies.policy import Policy
from ecoc_envs.algorithms.seeding import MAX_SEED, derive_key
from ecoc_envs.algorithms.simulation.devices import copy_to_device, get_batch_limits
from ecoc_envs.algorithms.simulation.noise import Noise, to_key
from ecoc_envs.algorithms.simulation.rollouts import RolloutJob, run_shards, validate_rollout_count
from ecoc_envs.algorithms.simulation.simulators import simulator
from ecoc_envs.algorithms.simulation.standardization import StandardSimulator, standardize_simulator
from ecoc_envs.algorithms.simulation.state_policies import StatePolicy, bind_policy
from ecoc_envs.algorithms.types import RolloutSettings
from ecoc_envs.simulator import Simulator, State
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.validation import validate_integer, validate_positive


class UserPolicy(NamedTuple):
    """A user's policy and value function as a `StatePolicy`."""

    policy: Callable[[Array, Array], Array] | StatePolicy
    value: Callable[[Array], Array] | None = None
    width: int = 1

    def sample_action(self, sim: Simulator, state: State, group: Any, noise: Noise) -> Array:
        if callable(self.policy):
            return self.policy(sim.observe(state), to_key(noise))
        return self.policy.sample_action(sim, state, group, noise)

    def estimate_value(self, sim: Simulator, state: State, group: Any) -> Any:
        return 0.0 if self.value is None else self.value(sim.observe(state))


def rollout_returns(
    sim: Simulator | gym.Env[Any, Any],
    states: State,
    actions: Any,
    policy: Policy | Callable[[Array, Array], Array],
    *,
    rollouts: int = 1,
    horizon: int = 100,
    gamma: float = 1.0,
    value: Callable[[Array], Array] | None = None,
    seed: int = 0,
    chunk_size: int | None = None,
) -> Array:
    """Estimate Q̃(s, a), shape [S, N]: the return of each action in each state, then `policy`.

    An action that the simulator's mask forbids is not played, and gets −inf.

    Args:
        sim: A simulator, or an environment to compile.
        states: S of its states, stacked along a first axis.
        actions: N actions for every state, [N, ...], or N for each, [S, N, ...].
        policy: A `Policy`, or a JAX function `(observation, key) -> action`.
        rollouts: K, the repeats. In each, a state's actions get the same random numbers.
        horizon: T, the most steps in a rollout, the first action included.
        gamma: The discount.
        value: A JAX function of the observation, added where the horizon or the time limit
            cuts a rollout short. Termination is worth 0.
        seed: With the state's and the repeat's number, it fixes a rollout's random numbers.
        chunk_size: How many rollouts run at once. It bounds memory and changes no result.

    Examples:
        >>> env = gym.make("EcocMaze-v0", sequence_length=1, grid=[[0, 1, 0], [0, 2, 0]])
        >>> rows, columns = np.array([0, 1]), np.array([0, 0])
        >>> rollout_returns(env, (rows, columns), [0, 1, 2], lambda observation, key: 2).tolist()
        [[-12.0, -102.0, -11.0], [-12.0, -102.0, -101.0]]
    """
    sim = standardize_simulator(sim if isinstance(sim, Simulator) else simulator(sim))
    settings = RolloutSettings(
        validate_integer("rollouts", rollouts, 1),
        validate_integer("horizon", horizon, 1, MAX_HORIZON),
        validate_positive("gamma", gamma, 1),
        chunk_size=None if chunk_size is None else validate_integer("chunk_size", chunk_size, 1),
    )
    key = derive_key(validate_integer("seed", seed, 0, MAX_SEED))
    states, count = _validate_states(sim, states)
    space = ActionSet.from_space(sim.action_space)
    batch = np.shape(actions)[: np.ndim(actions) - len(space.shape)]
    if not batch or batch[:-1] not in ((), (count,)) or not batch[-1]:
        raise ValueError(
            f"actions must be [N, ...] or [{count}, N, ...] in {sim.action_space}, "
            f"not the shape {np.shape(actions)}"
        )
    validate_rollout_count(count, batch[-1], rollouts)
    candidates = space.validate_actions(actions, batch).astype(np.int32)
    candidates = candidates.reshape(-1, 1, batch[-1], *space.shape)
    if isinstance(policy, Policy):
        action_count = count * batch[-1] * rollouts * (horizon - 1)
        greedy = copy_to_device(GreedyPolicy.from_policy(policy, sim))
        bound = bind_policy(sim, greedy, action_count, 0)
        state_policy = UserPolicy(bound, value, bound.width)
    else:
        state_policy = UserPolicy(policy, value)
    states, candidates = copy_to_device((states, candidates))
    job = RolloutJob(sim, state_policy, states, candidates, key, settings, get_batch_limits())
    results = run_shards(job)
    if results.legal is None:
        return np.array(results.returns)[:, 0]
    return np.where(results.legal, results.returns, -np.inf)[:, 0]


def _validate_states(sim: StandardSimulator, states: State) -> tuple[State, int]:
    leaves, structure = sim.state_leaves, sim.state_structure
    try:
        parts = structure.flatten_up_to(states)
        given = [part if isinstance(part, jax.Array) else np.asarray(part) for part in parts]
        count = len(given[0])
        fits = count and [part.shape for part in given] == [(count, *x.shape) for x in leaves]
    except (TypeError, ValueError):
        fits = False
    if not fits:
        expected = structure.unflatten(
            [f"{x.dtype}{['S', *x.shape]}".replace("'", "") for x in leaves]
        )
        actual = jax.tree.map(np.shape, states, is_leaf=lambda part: isinstance(part, list))
        raise ValueError(f"states must be S states stacked as {expected}, not the shapes {actual}")
    return structure.unflatten(map(_cast_state_leaf, given, leaves)), count


def _cast_state_leaf(leaf: Array, expected: jax.ShapeDtypeStruct) -> Array:
    """Convert `leaf` to the simulator's dtype, unless that would change an integer value."""
    if leaf.dtype == expected.dtype:
        return leaf
    converted = leaf.astype(expected.dtype)
    if not jnp.issubdtype(expected.dtype, jnp.inexact) and (converted != leaf).any():
        raise ValueError(
            f"states has {leaf.dtype} values that the simulator's state dtype {expected.dtype} "
            "cannot represent"
        )
    return converted
