"""The adapters, on the real gymnax and jumanji, which `make test-peers` installs."""

import importlib

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs.algorithms import (
    ERCPI,
    SampledRCPI,
    evaluate,
    from_gymnax,
    from_jumanji,
    rollout_returns,
)

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]
KEY = jax.random.key(0)


@pytest.fixture
def gymnax():
    return importlib.import_module("gymnax")


@pytest.fixture
def jumanji():
    return importlib.import_module("jumanji")


def test_gymnax_step_never_resets_and_compiles_once(gymnax):
    sim = from_gymnax(*gymnax.make("CartPole-v1"))
    step = eqx.filter_jit(eqx.debug.assert_max_traces(lambda s: sim.step(s, 1, KEY), max_traces=1))
    state, terminated = sim.reset(KEY), False
    while not terminated:
        state, _, terminated = step(state)
    assert abs(sim.observe(state)[2]) > 0.2 and sim.max_steps == 500  # the fallen pole's angle


def test_solver_learns_gymnax_task(gymnax):
    sim = from_gymnax(*gymnax.make("Catch-bsuite"))
    assert evaluate(ERCPI(sim, hidden=(64, 64)).learn(iterations=400), sim).mean == 1


def test_from_gymnax_rejects_continuous_actions(gymnax):
    with pytest.raises(ValueError, match="Box actions"):
        from_gymnax(*gymnax.make("Pendulum-v1"))


def test_jumanji_rollouts_use_independent_keys(jumanji):
    sim = from_jumanji(jumanji.make("Game2048-v1"))
    states = jax.vmap(sim.reset)(jnp.stack([KEY] * 20))
    legal_action = int(sim.action_mask(sim.reset(KEY)).argmax())
    returns = rollout_returns(
        sim, states, [legal_action], lambda _, key: jax.random.bits(key) * 0, horizon=6
    )
    assert len(set(returns[:, 0])) > 1


def test_solver_learns_jumanji_task_with_masks(jumanji):
    from jumanji.environments import Knapsack
    from jumanji.environments.packing.knapsack.generator import RandomGenerator

    sim = from_jumanji(Knapsack(RandomGenerator(num_items=5, total_budget=1.0)))
    solver = ERCPI(sim)
    policy = solver.learn(iterations=300)
    assert policy.masked and evaluate(policy, sim, 2000).mean > solver.history[0].best + 0.15


@pytest.mark.parametrize(
    ("name", "space"),
    [("Minesweeper-v0", spaces.Discrete(100)), ("Cleaner-v0", spaces.MultiDiscrete([4, 4, 4]))],
)
def test_from_jumanji_converts_joint_and_per_digit_masks(jumanji, name, space):
    sim = from_jumanji(jumanji.make(name))
    assert sim.action_space == space
    state = sim.reset(KEY)
    if name == "Minesweeper-v0":
        state = sim.step(state, jnp.int32(37), KEY)[0]
        assert np.flatnonzero(~sim.action_mask(state)).tolist() == [37]
    else:
        assert sim.action_mask(state).shape == (12,)


def test_from_gymnax_preserves_wrappers_and_discrete_observations(gymnax):
    from gymnax.wrappers import LogWrapper, StickyActionWrapper

    env, params = gymnax.make("FrozenLake-misc", is_slippery=False)
    params = params.replace(max_steps_in_episode=1)
    for stickiness, expected in (0.0, 1), (1.0, 0):
        sim = from_gymnax(LogWrapper(StickyActionWrapper(env, stickiness)), params)
        state, _, terminated = sim.step(sim.reset(KEY), jnp.int32(2), KEY)  # right, or else left
        assert sim.observation_space == spaces.Discrete(16)
        assert sim.observe(state) == expected and not terminated


@pytest.mark.parametrize("name", ["Snake-v1", "MMST-v0", "FlatPack-v0", "MultiCVRP-v0"])
def test_solver_trains_on_empty_or_short_jumanji_masks(jumanji, name):
    from jumanji.environments.packing.flat_pack.generator import RandomFlatPackGenerator

    options = {
        "Snake-v1": {"num_rows": 3, "num_cols": 3, "time_limit": 30},
        "FlatPack-v0": {"generator": RandomFlatPackGenerator(2, 2)},
    }
    sim = from_jumanji(jumanji.make(name, **options.get(name, {})))
    policy = SampledRCPI(sim, states=64, hidden=[8]).learn(iterations=2)
    assert policy.masked and np.isfinite(evaluate(policy, sim, 16).mean)
