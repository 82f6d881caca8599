"""Solvers against dynamic programming, on random MDPs written in many styles."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ecoc_envs import Simulator
from ecoc_envs.algorithms import ERCPI, RCPI, evaluate
from tests.support.fake_user_envs import LayeredMDPEnv
from tests.support.layered_mdps import LAYER_COUNT, STATE_COUNT, LayeredMDP

pytestmark = pytest.mark.slow

MDPS = st.builds(
    LayeredMDP.generate,
    seed=st.integers(0, 1000),
    has_hidden_state=st.sampled_from([True, False]),
    mask_source=st.sampled_from(["attribute", "info", None]),
    observation_dtype=st.sampled_from(["uint8", None, "float32", "int32"]),
    reward_shape=st.sampled_from([(1,), ()]),
)
WRAPPERS = [
    lambda env: env,
    gym.wrappers.RecordEpisodeStatistics,
    lambda env: gym.wrappers.NormalizeObservation(gym.wrappers.FlattenObservation(env)),
    gym.wrappers.FlattenObservation,
]
INITIAL_STATES = [0, 0.0, np.int8(0), np.float32(0)]
FEW_EXAMPLES = settings(max_examples=4, phases=[Phase.generate])


class LayeredMDPSimulator(Simulator):
    """Its state is half the index of the observed state, and the hidden bit."""

    def __init__(self, mdp, initial_state, max_steps):
        self.mdp, self.initial_state, self.max_steps = mdp, initial_state, max_steps
        self.observation_space, self.action_space = mdp.get_spaces()

    def reset(self, key):
        return self.initial_state, jax.random.bernoulli(key, self.mdp.hidden_probability)

    def step(self, state, action, key):
        index, hidden = self._get_index(state), state[1].astype(int)
        successor = jnp.asarray(self.mdp.successors)[index, action]
        reward = self.mdp.convert_reward(jnp.asarray(self.mdp.rewards)[index, action, hidden])
        return (jnp.maximum(successor, 0) / 2, self.reset(key)[1]), reward, successor < 0

    def observe(self, state):
        return self.mdp.observe_state(self._get_index(state), jnp)

    def action_mask(self, state):
        return jnp.asarray(self.mdp.legal)[self._get_index(state)] if self.mdp.mask_source else None

    def _get_index(self, state):
        return jnp.asarray(2 * state[0], jnp.int32)


def assert_optimal_and_reported(solver, env, mdp, get_observations, episode_count):
    policy = solver.learn(iterations=64)
    actions = policy.predict(np.array(get_observations()), action_masks=mdp.legal)[0]
    value = mdp.compute_value(LAYER_COUNT, actions)
    assert value >= mdp.compute_value(LAYER_COUNT) - 0.3
    result = evaluate(policy, env, episode_count)
    deviation = result.returns.std()
    assert result.mean == pytest.approx(value, abs=4 * result.stderr + 1e-4)
    assert solver.history[-1].best == pytest.approx(value, abs=4 * deviation / 1024**0.5 + 1e-4)


@FEW_EXAMPLES
@given(MDPS, st.sampled_from(INITIAL_STATES), st.sampled_from([None, LAYER_COUNT, 50]))
def test_compiled_solver_finds_and_reports_optimum(mdp, initial_state, max_steps):
    sim = LayeredMDPSimulator(mdp, initial_state, max_steps)
    observations = [mdp.observe_state(state, np) for state in range(STATE_COUNT)]
    assert_optimal_and_reported(ERCPI(sim), sim, mdp, lambda: observations, 4000)


@FEW_EXAMPLES
@given(MDPS, st.sampled_from(WRAPPERS), st.sampled_from([None, LAYER_COUNT, 50]))
def test_plain_solver_finds_and_reports_optimum(mdp, wrap, max_steps):
    env = wrap(LayeredMDPEnv(mdp))

    def observe_all_states():
        observations = [mdp.observe_state(state, np) for state in range(STATE_COUNT)]
        for layer in gym.wrappers.FlattenObservation, gym.wrappers.NormalizeObservation:
            wrapper = next((w for w in (env, getattr(env, "env", 0)) if type(w) is layer), None)
            observations = list(map(wrapper.observation, observations)) if wrapper else observations
        return observations

    limited = env if max_steps is None else gym.wrappers.TimeLimit(env, max_steps)
    assert_optimal_and_reported(RCPI(limited, workers=1), limited, mdp, observe_all_states, 500)
