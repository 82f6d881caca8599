"""The task that a solver learns is the task that it was given."""

import subprocess
import sys
import threading

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs import Simulator
from ecoc_envs.algorithms import ERCPI, QLearning, SampledRCPI, evaluate, load, rollout_returns
from ecoc_envs.wrappers import BinaryActionSearchWrapper, BinarySubMDPWrapper, sub_mdps
from tests.support import fake_user_envs as fakes

pytestmark = pytest.mark.slow


class HiddenSideSimulator(Simulator):
    """Action 0 gives 1 in three of four states and −7 in the fourth. The others give 0."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, action_count):
        self.action_space = spaces.Discrete(action_count)

    def reset(self, key):
        return jax.random.uniform(key, (2,))

    sample_state = reset

    def step(self, state, action, key):
        return state, (action == 0) * jnp.where(state[1] < 0.25, -7.0, 1.0), True

    def observe(self, state):
        return jax.jit(lambda state: state[:1])(state)


@pytest.mark.parametrize(("solver_type", "action_count"), [(ERCPI, 2), (SampledRCPI, 40)])
def test_hidden_state_in_an_observed_array_gets_the_best_mean(solver_type, action_count):
    solver = solver_type(HiddenSideSimulator(action_count))
    solver.learn(iterations=100)
    assert solver.history[-1].validation == 0


class AccumulatorSimulator(Simulator):
    """It adds 0.4 to its state at each step, and terminates at 2."""

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Discrete(2)
    max_steps = 20

    def __init__(self, first_state):
        self.first_state = first_state

    def reset(self, key):
        return {"total": self.first_state, "previous": 0, "flag": False}

    def step(self, state, action, key):
        total = state["total"] + 0.4
        return {"total": total, "previous": state["total"], "flag": True}, -1, total > 1.99

    def observe(self, state):
        return [state["previous"]]


@pytest.mark.parametrize("first_state", [0, np.int32(0)])
def test_integer_states_are_promoted_to_the_dtype_of_a_step(first_state):
    sim = AccumulatorSimulator(first_state)
    assert evaluate(ERCPI(sim, states=8).learn(iterations=1), sim).mean == -5
    states = {"total": [0.9], "previous": [0.5], "flag": [False]}
    returns = rollout_returns(sim, states, [0], lambda *_: 0, horizon=2, value=lambda x: x[0])
    assert returns.item() == pytest.approx(-2 + 1.3)


def test_rollout_states_with_lossy_dtypes_are_rejected():
    with pytest.raises(ValueError, match=r"float64 .* int32"):
        rollout_returns(gym.make("EcocRooms-v0"), ([1.5],), [0], lambda *_: 0)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda state: (state, None, False), "scalar reward"),
        (lambda state: (state, 0.0, jnp.zeros(2)), "scalar terminated"),
        (lambda state: (state, 0.0, False, False), r"\(state, reward, terminated\)"),
        (lambda state: (state["total"], 0.0, False), "same structure"),
    ],
)
def test_invalid_simulator_step_is_named(result, message):
    sim = AccumulatorSimulator(0)
    sim.step = lambda state, action, key: result(state)
    with pytest.raises(ValueError, match=message):
        ERCPI(sim)


def test_normalized_observation_policy_works_on_a_new_environment(tmp_path):
    def make_env():
        return gym.wrappers.NormalizeObservation(fakes.OffsetContextEnv())

    env = make_env()
    solver = ERCPI(env, workers=1)
    policy = solver.learn(iterations=20)
    observation, _ = env.reset(seed=0)
    assert policy.predict(observation)[0] == env.unwrapped.context
    assert not env.update_running_mean and solver.history[-1].best == 3
    policy.save(tmp_path / "policy")
    assert evaluate(load(tmp_path / "policy"), make_env()).mean == 3


def test_unfreezable_statistics_are_learned_from_streams():
    env = fakes.MovingAverageWrapper(fakes.OffsetContextEnv())
    solver = ERCPI(env, workers=1)
    policy = solver.learn(iterations=40)
    assert env.sample_count == 0
    assert evaluate(policy, env, 200).mean > 2.95 and solver.history[-1].best > 2.95


@pytest.mark.parametrize("options", [{}, {"advances_in": "step"}, {"wraps": False}])
def test_sorted_data_set_is_fully_covered(options):
    solver = ERCPI(fakes.SortedDatasetEnv(3000, **options), workers=1)
    policy = solver.learn(iterations=32)
    assert evaluate(policy, fakes.SortedDatasetEnv(3000, **options), 3000).mean == 2
    assert solver.history[-1].best == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("has_handle", [False, True])
def test_copies_keep_the_settings_of_a_nested_ezpickle(has_handle):
    inner = fakes.EzPickleBanditEnv(has_handle)
    inner.settings |= {"best_action": 3, "lock": threading.RLock()}
    env = fakes.DelegatingEnv(inner)
    assert ERCPI(env, workers=1).learn(iterations=8).predict(0)[0] == 3
    assert sub_mdps(env)[0].unwrapped.step(3)[1] == 1


@pytest.mark.parametrize("env_type", [fakes.BanditEnv, fakes.EzPickleBanditEnv])
def test_uncopyable_attribute_is_named(env_type):
    env = env_type()
    env.source = (number for number in range(3))
    with pytest.raises(ValueError, match="the attribute 'source'"):
        sub_mdps(env)


def test_workers_get_changed_class_attributes_and_module_constants(monkeypatch):
    monkeypatch.setattr(fakes.SharedSettingsEnv, "best_action", 2)
    monkeypatch.setattr(fakes, "BONUS_ACTION", 1)
    assert ERCPI(fakes.SharedSettingsEnv(), workers=1).learn(iterations=8).predict(0)[0] == 3


@pytest.mark.parametrize("env", [fakes.AttributeMaskEnv(), fakes.PropertyMaskEnv(np.array)])
def test_mask_attribute_is_respected(env):
    agent = QLearning(env, epsilon=1)
    agent.learn(steps=100)
    assert evaluate(agent, env).mean == agent.history[-1].best == 2
    assert evaluate(lambda _: 1, BinaryActionSearchWrapper(env)).mean == 2
    for side in 0, 1:
        assert evaluate(lambda _, side=side: side, BinarySubMDPWrapper(env)).mean <= 2


def test_solver_respects_a_mask_property():
    env = fakes.PropertyMaskEnv()
    assert evaluate(ERCPI(env, workers=1).learn(iterations=8), env).mean == 2


def test_integer_box_actions_and_array_rewards_are_learned_and_saved(tmp_path):
    env = fakes.IntegerBoxEnv()
    ERCPI(env, workers=1).learn(iterations=20).save(tmp_path / "policy")
    assert evaluate(load(tmp_path / "policy"), env).mean == 2
    env.action_space = spaces.Box(0, np.inf, (1,), np.int64)
    with pytest.raises(ValueError, match="finite bounds"):
        ERCPI(env)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((0, None, True, False, {}), "reward, not None"),
        ((0, [1, 2], True, False, {}), r"reward, not \[1, 2\]"),
        ((0, "1", True, False, {}), "reward, not '1'"),
        ((0, 1, None, False, {}), "terminated, not None"),
        ((0, 1, True, False, None), "info, not None"),
        ((0, 1, True, {}), "the 5 values"),
    ],
)
def test_invalid_step_result_is_named(result, message):
    with pytest.raises(ValueError, match=message):
        evaluate(lambda _: 0, fakes.ScriptedEnv(result))
    with pytest.raises(ValueError, match=message):
        QLearning(fakes.ScriptedEnv(result)).learn(steps=1)


LAZY_IMPORT_SCRIPT = """
lazy import fractions
lazy from operator import eq
from ecoc_envs.algorithms import ERCPI
from tests.support.fake_user_envs import BanditEnv

class ScriptEnv(BanditEnv):
    def compute_reward(self, action):
        return eq(action, fractions.Fraction(4, 2))

print(ERCPI(ScriptEnv(), workers=1).learn(iterations=8).predict(0)[0])
"""


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_script_with_lazy_imports_trains():
    assert subprocess.check_output([sys.executable, "-c", LAZY_IMPORT_SCRIPT], text=True) == "2\n"


def test_64_bit_mode_solves_a_maze_and_rooms():
    grid = [[2, 0, 0, 0, 2, 2], [0, 0, 2, 0, 2, 0], [2, 2, 2, 0, 0, 0]]
    maze = gym.make("EcocMaze-v0", grid=grid, sequence_length=4)
    rooms = gym.make("EcocRooms-v0", size=4, num_categories=2)
    jax.config.update("jax_enable_x64", True)
    try:
        policy = SampledRCPI(maze, states=64).learn(iterations=300)
        agent = QLearning(rooms)
        agent.learn(iterations=5)
    finally:
        jax.config.update("jax_enable_x64", False)
    assert evaluate(policy, maze, starts=[(1, 0)]).mean == -8
    assert evaluate(agent, rooms).terminated == 100
