"""Tabular Q-learning on a simulator, as pure functions that step several episodes together."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from ecoc_envs.algorithms.policies.features import JointFeatures, OneHotFeatures
from ecoc_envs.algorithms.q_learning.action_selection import select_epsilon_greedy
from ecoc_envs.algorithms.q_learning.config import QLearningConfig
from ecoc_envs.algorithms.q_learning.tables import Tables, Transition
from ecoc_envs.algorithms.simulation.noise import Noise, fold_in, to_key, to_uniform
from ecoc_envs.algorithms.simulation.standardization import StandardSimulator
from ecoc_envs.algorithms.simulation.step_loop import select_tree
from ecoc_envs.algorithms.simulation.wrapped import get_action_mask
from ecoc_envs.algorithms.types import MAX_EPISODE_STEPS
from ecoc_envs.simulator import State
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.stored_names import declare_stored_names


@declare_stored_names("states", "lengths", "returns")
class Lanes(NamedTuple):
    """The running episodes, with a leading axis of `QLearningConfig.lane_count`."""

    states: State
    lengths: Array
    returns: Array


class StepLog(NamedTuple):
    """What one step did in each lane."""

    lengths: Array
    """The episode's length if it ended, and else 0."""
    returns: Array
    terminated: Array
    signals: Array


type LearnerState = tuple[Tables, Lanes]


class CompiledQLearning(eqx.Module):
    """Each step plays an ε-greedy action in every lane, and updates the tables with the batch."""

    sim: StandardSimulator
    features: OneHotFeatures | JointFeatures
    config: QLearningConfig = eqx.field(static=True)

    @eqx.filter_jit
    def init(self, key: Array) -> Lanes:
        """Start an episode in each lane. The initial tables are zeros."""
        return self._reset_lanes(fold_in(key, jnp.arange(self.config.lane_count)))

    def step(self, state: LearnerState, noise: Noise) -> tuple[LearnerState, StepLog]:
        """Take one step in each lane, given `noise` [lane], and restart the episodes that end."""
        (tables, lanes), sim = state, self.sim
        actions = ActionSet.from_space(sim.action_space)

        def step_lane(state: State, action: Array, noise: Noise) -> tuple[Array, ...]:
            inputs = state, action + actions.starts[0], to_key(noise)
            return *sim.step(*inputs), 0.0 if tables.eliminator is None else sim.signal(*inputs)  # type: ignore[return-value]

        words = fold_in((noise[0][:, None], noise[1][:, None]), 3 + jnp.arange(actions.count))[0]
        explores = to_uniform(fold_in(noise, 0)[0]) < self.config.epsilon
        rows, masks = jax.vmap(self._observe_state)(lanes.states)
        allowed = tables.get_allowed_actions(rows, masks, jnp)
        action_noise = (words >> 1).astype(jnp.int32)
        action = select_epsilon_greedy(tables.values[rows], allowed, explores, action_noise, jnp)

        results = jax.vmap(step_lane)(lanes.states, action, fold_in(noise, 1))
        states, reward, terminated, signal = results
        reward, signal = reward.astype(jnp.float32), jnp.asarray(signal, jnp.float32)
        next_rows, masks = jax.vmap(self._observe_state)(states)
        transition = Transition(rows, action, reward, next_rows, masks, terminated, signal)
        weight = 1 / ((rows == rows[:, None]) & (action == action[:, None])).sum(axis=-1)
        tables = tables.apply_transition(transition, self.config, jnp, weight)

        lanes = Lanes(states, lanes.lengths + 1, lanes.returns + reward)
        has_ended = terminated | (lanes.lengths >= (sim.max_steps or MAX_EPISODE_STEPS))
        log = StepLog(lanes.lengths * has_ended, lanes.returns, terminated, signal)
        lanes = jax.vmap(select_tree)(has_ended, self._reset_lanes(fold_in(noise, 2)), lanes)
        return (tables, lanes), log

    def _observe_state(self, state: State) -> tuple[Array, Array | None]:
        return self.features.get_index(self.sim.observe(state)), get_action_mask(self.sim, state)

    def _reset_lanes(self, noise: Noise) -> Lanes:
        states = jax.vmap(lambda pair: self.sim.reset(to_key(pair)))(noise)
        return Lanes(states, *(jnp.zeros(len(noise[0]), t) for t in (jnp.int32, jnp.float32)))


# This is not a `training.blocks.Block`, which keeps its input so that it can run again. That would
# copy the tables, up to 2 GiB, at each dispatch. Donated tables are updated in place.
@eqx.filter_jit(donate="all-except-first")
def run_iteration(
    inputs: tuple[CompiledQLearning, Array], state: LearnerState
) -> tuple[LearnerState, StepLog]:
    """Run `lane_steps` steps, and return the new state and a log of shape [step, lane].

    Args:
        inputs: The learner and a random key.
        state: Its arrays are donated, and must not be used again.
    """
    (learner, key), (arrays, constants) = inputs, eqx.partition(state, eqx.is_array)
    lane_count, lane_steps = learner.config.lane_count, learner.config.lane_steps

    def run_step(arrays: LearnerState, index: Array) -> tuple[LearnerState, StepLog]:
        noise = fold_in(key, index * lane_count + jnp.arange(lane_count))
        state, log = learner.step(eqx.combine(arrays, constants), noise)
        return eqx.filter(state, eqx.is_array), log

    arrays, log = jax.lax.scan(run_step, arrays, jnp.arange(lane_steps))
    return eqx.combine(arrays, constants), log


def has_signal(sim: StandardSimulator) -> bool:
    """Return whether `sim` defines an elimination signal."""
    inputs = sim.state_spec, jnp.int32(0), jax.random.key(0)
    return jax.eval_shape(lambda *arguments: sim.signal(*arguments), *inputs) is not None
