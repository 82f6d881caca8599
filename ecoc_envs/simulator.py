"""The contract between a problem and the compiled rollouts."""

from abc import ABC, abstractmethod
from typing import Any

from gymnasium import spaces

from ecoc_envs.utils.arrays import Array

type State = Any
"""One state: an array, a Python scalar, or any JAX pytree of those."""


class Simulator(ABC):
    """An MDP as pure JAX functions of one state, which the rollouts `jit`, `vmap` and `scan`.

    `step` reports termination only. The caller counts steps against `max_steps`, so a state
    holds no step counter and every rollout has the full time limit.
    """

    observation_space: spaces.Space[Any]
    """A `Box` or a `Discrete`."""
    action_space: spaces.Space[Any]
    """A finite space. A set too large for int32 is a `MultiDiscrete` of its digits."""
    max_steps: int | None = None
    """The number of steps after which an episode is truncated, if there is one."""
    num_states: int | None = None
    """Optional: the size of a finite state set, with `state_index` and `state_at`. Rollouts then
    evaluate a network once per state and cache the outputs."""
    fully_observed: bool = False
    """Optional: declares that no two states have the same observation. If `step` also ignores its
    key, solvers train on each state's highest-return action, which converges sooner. With hidden
    state that would favor the action that is most often best over the one with the best mean."""

    @abstractmethod
    def reset(self, key: Array) -> State:
        """Sample the first state of an episode."""

    @abstractmethod
    def step(self, state: State, action: Array, key: Array) -> tuple[State, Array, Array]:
        """Return the next state, the reward, and whether the episode terminated."""

    @abstractmethod
    def observe(self, state: State) -> Array:
        """Return the observation of `state`."""

    def sample_state(self, key: Array) -> State | None:
        """Sample a training state. Optional: by default they come from exploration episodes."""
        return None

    def action_mask(self, state: State) -> Array | None:
        """Return the legal values of each digit, as booleans [sum(sizes)]. Optional."""
        return None

    def signal(self, state: State, action: Array, key: Array) -> Array | None:
        """Return the elimination signal, in [0, 1], of `step` with these arguments. Optional."""
        return None

    def state_index(self, state: State) -> Array:
        """Return the index of `state`, below `num_states`."""
        raise NotImplementedError("a Simulator with num_states must define state_index")

    def state_at(self, index: Array) -> State:
        """Return the state with this `index`, inverting `state_index`."""
        raise NotImplementedError("a Simulator with num_states must define state_at")
