from itertools import product

import gymnasium as gym
import numpy as np
import pytest

from ecoc_envs.utils.arrays import scalar_namespace

NO_SLIP = [0.5] * 8


def make_rules(count=4):
    return gym.make("EcocActuatorMaze-v0", num_actuators=count).unwrapped.rules


@pytest.mark.parametrize("count", [2, 3, 7, 12])
def test_longest_step_is_four_full_moves(count):
    digits = list(np.array(list(product((0, 1), repeat=count))).T)
    (x, y), *_ = make_rules(count).step(np, (0.78, 0.5), digits, np.array(NO_SLIP))
    assert np.hypot(x - 0.78, y - 0.5).max() == pytest.approx(0.18, abs=1e-6)


@pytest.mark.parametrize(
    ("start", "action", "end", "reward"),
    [
        # The edge stops the move.
        ((0.25, 0.1), [1, 0, 0, 1], (0.25 + 0.135 / 2**0.5, 0.1 - 0.135 / 2**0.5), -0.05),
        ((0.25, 0.1), [1, 0, 1, 0], (0.25, 0.1), -0.05),
        ((0.25, 0.2), [0, 1, 0, 0], (0.25, 0.2 + 0.045 / 2**0.5), -0.05),  # stopped by a wall
        ((0.6, 0.5), [0, 0, 1, 0], (0.6 - 0.045 / 2**0.5, 0.5), -0.05),
        ((0.6, 0.85), [0, 0, 1, 0], (0.6 - 0.18 / 2**0.5, 0.85), -0.05),
        ((0.27, 0.52), [0, 0, 0, 1], (0.27, 0.52 - 0.045 / 2**0.5), 99.95),  # at the goal
    ],
)
def test_step_matches_hand_computed_values(start, action, end, reward):
    state, actual_reward, terminated = make_rules().step(scalar_namespace, start, action, NO_SLIP)
    assert state == pytest.approx(end, abs=1e-6)
    assert (actual_reward, terminated) == (reward, reward > 0)


def test_slip_probability_and_length():
    envs = gym.make_vec("EcocActuatorMaze-v0", 50_000)
    before, _ = envs.reset(seed=0, options={"state": (0.78, 0.5)})
    displacements = envs.step(np.zeros((50_000, 12), np.int8))[0] - before
    assert displacements.any(axis=1).mean() == pytest.approx(1 - 0.9**4, abs=0.01)
    assert np.abs(displacements.mean(axis=0)).max() < 5e-4
    assert (displacements**2).sum(axis=1).mean() == pytest.approx(0.4 * 0.045**2 / 2, rel=0.03)


def test_initial_state_and_time_limit():
    env = gym.make("EcocActuatorMaze-v0")
    assert env.action_space == gym.spaces.MultiBinary(12)
    np.testing.assert_allclose(env.reset(seed=0)[0], [0.25, 0.1])
    assert [env.step([0] * 12)[3] for _ in range(150)] == [False] * 149 + [True]


@pytest.mark.parametrize("state", [(0.2, 0.27), (0.27, 0.47), (1.2, 0.5), (np.nan, 0), (0.5,)])
def test_rejects_invalid_start_state(state):
    with pytest.raises(ValueError, match="the state must be"):
        gym.make("EcocActuatorMaze-v0").reset(options={"state": state})
