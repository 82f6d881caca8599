"""Small simulators with known solutions. Sample checkpoints store their class names."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from ecoc_envs import Simulator


class Tabular(eqx.Module, Simulator):
    """An MDP from tables [state, action, outcome]. It starts in state 0, and -1 terminates."""

    successors: jax.Array
    rewards: jax.Array
    probabilities: jax.Array
    max_steps: int | None = eqx.field()

    @classmethod
    def from_tables(cls, successors, rewards, probabilities=None, max_steps=None):
        successors, rewards = np.atleast_3d(successors), np.atleast_3d(rewards)
        probabilities = np.ones(successors.shape) if probabilities is None else probabilities
        tables = jnp.int32(successors), jnp.float32(rewards), jnp.float32(probabilities)
        return cls(*tables, max_steps)

    @property
    def observation_space(self):
        return spaces.Discrete(len(self.successors))

    @property
    def action_space(self):
        return spaces.Discrete(self.successors.shape[1])

    def reset(self, key):
        return jnp.int32(0)

    def step(self, state, action, key):
        outcome = 0
        if self.probabilities.shape[-1] > 1:
            cumulative = self.probabilities[state, action, :-1].cumsum()
            outcome = (cumulative < jax.random.uniform(key)).sum()
        successor = self.successors[state, action, outcome]
        return jnp.maximum(successor, 0), self.rewards[state, action, outcome], successor < 0

    def observe(self, state):
        return state

    def compute_q_values(self, step_count, actions=None, gamma=1.0, final_values=0.0):
        """Return Q [state, action] by dynamic programming, under `actions` [state] or optimally."""
        successors, rewards = np.asarray(self.successors), np.asarray(self.rewards)
        values = np.zeros(len(successors)) + final_values
        for _ in range(step_count):
            returns = rewards + gamma * np.append(values, 0)[successors]
            q = (np.asarray(self.probabilities) * returns).sum(axis=-1)
            values = q.max(axis=-1) if actions is None else q[np.arange(len(q)), actions]
        return q


class SampledTabular(Tabular):
    """A `Tabular` whose `sample_state` is uniform. It compiles faster, having no exploration."""

    def sample_state(self, key):
        return jax.random.randint(key, (), 0, len(self.successors), jnp.int32)


def make_random_mdp(seed, states=6, actions=5, outcomes=3, max_steps=None):
    rng = np.random.default_rng(seed)
    shape = states, actions, outcomes
    probabilities = rng.dirichlet(np.ones(outcomes), shape[:2])
    return Tabular.from_tables(
        rng.integers(-1, states, shape), rng.normal(size=shape), probabilities, max_steps
    )


def make_lock_simulator(combination=(3, 0, 4, 1), actions=5, scale=1.0):
    """Return a combination lock, whose optimal return is 7 by default.

    A correct action has the reward −1, or 10 if it is the last. Any other terminates with 1.
    """
    successors = np.full((len(combination), actions), -1)
    rewards = np.ones(successors.shape)
    for state, action in enumerate(combination):
        is_last = state == len(combination) - 1
        successors[state, action], rewards[state, action] = (-1, 10) if is_last else (state + 1, -1)
    return Tabular.from_tables(successors, scale * rewards, max_steps=20)


def add_state_sampler(sim):
    """Return the `Tabular` `sim` as a `SampledTabular`."""
    return SampledTabular(sim.successors, sim.rewards, sim.probabilities, sim.max_steps)


class Keyed(Simulator):
    """Its state holds a random key, as jumanji's do. Sample checkpoints store the state's keys."""

    observation_space, action_space, max_steps = spaces.Box(-9, 9, (1,)), spaces.Discrete(3), 8

    def reset(self, key):
        return {"at": jnp.float32(1), "key": key}

    def step(self, state, action, key):
        position = state["at"] + action - jax.random.uniform(state["key"], maxval=2)
        return {"at": position, "key": key}, -abs(position), False

    def observe(self, state):
        return state["at"][None]


class BanditSimulator(Simulator):
    """A plain object, whose argument is not an array leaf."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3)

    def __init__(self, best_action):
        self.best_action = best_action

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        return state, action == self.best_action, True

    def observe(self, state):
        return state
