import math

import gymnasium as gym
import numpy as np
import pytest

import ecoc_envs  # noqa: F401


@pytest.mark.parametrize(
    ("stock", "action", "next_stock", "cost"),
    [
        ([25, 25], [0, 0], [5, 15], 20),
        ([25, 25], [25, 3], [5, 15], 20),  # no level is above its stock
        ([25, 25], [26, 0], [6, 15], 75 + 10 + 21),
        ([-4, 2], [0, 0], [-24, -8], 19 * 32),
        ([-4, 2], [1, 66], [-19, 56], 75 + 20 + 19 * 19 + 56),
    ],
)
def test_step_matches_hand_computed_values(stock, action, next_stock, cost):
    rules = gym.make("EcocInventory-v0").unwrapped.rules
    medians = np.array([0.5, 0.5])  # demands of 20 and 10
    (state,), reward, terminated = rules.step(np, (np.array(stock),), action, medians)
    assert (state.tolist(), reward, terminated) == (next_stock, -cost, False)


def test_demand_is_poisson():
    envs = gym.make_vec("EcocInventory-v0", 40_000, num_items=3)
    before, _ = envs.reset(seed=0)
    assert (before == 25).all()
    demands = (before - envs.step(np.zeros((40_000, 3), int))[0]).astype(int)
    for demand, mean in zip(demands.T, (20, 10, 20), strict=True):
        probabilities = [math.exp(-mean) * mean**k / math.factorial(k) for k in range(64)]
        np.testing.assert_allclose(
            np.bincount(demand, minlength=64) / 40_000, probabilities, atol=0.006
        )
    assert abs(np.corrcoef(demands.T)[0, 2]) < 0.02


def test_constant_action_cost_matches_newsvendor_formula():
    def compute_expected_cost(level, mean):
        probabilities = [math.exp(-mean) * mean**k / math.factorial(k) for k in range(80)]
        return sum(p * max(level - k, 19 * (k - level)) for k, p in enumerate(probabilities))

    envs = gym.make_vec("EcocInventory-v0", 200)
    envs.reset(seed=0)
    cost = -np.mean([envs.step(np.tile([28, 15], (200, 1)))[1] for _ in range(100)])
    expected = 75 + 20 + compute_expected_cost(28, 20) + compute_expected_cost(15, 10)
    assert cost == pytest.approx(expected, abs=0.5)


def test_observation_does_not_alias_state():
    env = gym.make("EcocInventory-v0")
    env.reset(seed=0)[0][:] = 0
    assert env.unwrapped.state[0].tolist() == [25, 25]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_items": 0}, "num_items .* not 0"),
        ({"joint_order_cost": -1}, "at least 0, not -1"),
        ({"joint_order_cost": np.nan}, "finite"),
        ({"items": 3}, "the options are num_items"),
    ],
)
def test_rejects_invalid_options(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make("EcocInventory-v0", **options)


@pytest.mark.parametrize("state", [[1], [1.5, 2], [67, 0], "ab"])
def test_rejects_invalid_start_state(state):
    with pytest.raises(ValueError, match="the state must be"):
        gym.make("EcocInventory-v0").reset(options={"state": state})
