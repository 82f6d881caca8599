"""Tabular Q-learning's state and its update, on NumPy and JAX."""

from typing import Any, NamedTuple

from ecoc_envs.algorithms.q_learning.action_selection import compute_max_value
from ecoc_envs.algorithms.q_learning.config import QLearningConfig
from ecoc_envs.elimination.ridge import RidgeState
from ecoc_envs.utils.arrays import Array, Namespace, add_at
from ecoc_envs.utils.stored_names import declare_stored_names


class Transition(NamedTuple):
    """One step, or in compiled code a batch. Observations are in the agent's encoding."""

    observation: Any
    action: Any
    """It counts from 0."""
    reward: Any
    next_observation: Any
    next_mask: Array | None
    """The environment's own mask."""
    terminated: Any
    signal: Any


@declare_stored_names("values", "visits", "eliminator")
class Tables(NamedTuple):
    values: Array
    """Q, shape [state, action]."""
    visits: Array
    """The number of updates of each value."""
    eliminator: RidgeState | None

    def get_allowed_actions(self, state: Array, mask: Array | None, xp: Namespace) -> Array | None:
        """Return `mask` [..., action] without the eliminated actions. None allows all."""
        return mask if self.eliminator is None else self.eliminator.admissible(state, mask, xp)

    def apply_transition(
        self, step: Transition, config: QLearningConfig, xp: Namespace, weight: Array | int = 1
    ) -> "Tables":
        """Update the eliminator and then the value. NumPy arrays are modified in place.

        Args:
            step: Its observations are row indices.
            config: The discount and the learning rate's schedule.
            xp: The array namespace.
            weight: 1 / n where n steps of a batch have the same state and action, shape [step].
        """
        index, tables = (step.observation, step.action), self
        if self.eliminator is not None:
            tables = self._replace(eliminator=self.eliminator.add_signal(*index, step.signal, xp))
        allowed = tables.get_allowed_actions(step.next_observation, step.next_mask, xp)
        next_value = compute_max_value(self.values[step.next_observation], allowed, xp)
        target = step.reward + config.gamma * xp.where(step.terminated, 0, next_value)
        visits = add_at(self.visits, index, 1)
        rate = weight * config.halving / (config.halving + visits[index] - 1)
        values = add_at(self.values, index, rate * (target - self.values[index]))
        return Tables(values, visits, tables.eliminator)
