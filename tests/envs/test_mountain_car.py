import gymnasium as gym
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import ecoc_envs  # noqa: F401


@given(st.floats(-1.2, 0.6), st.floats(-0.07, 0.07), st.integers(0, 999))
@example(-1.15, -0.07, 0)  # into the wall
@example(0.45, 0.07, 0)  # past the flag
def test_three_action_dynamics_match_gymnasium(position, velocity, seed):
    env, reference = gym.make("EcocMountainCar-v0", num_actions=3), gym.make("MountainCar-v0")
    env.reset(options={"state": (position, velocity)})
    reference.reset()
    reference.unwrapped.state = (position, velocity)
    for action in np.random.default_rng(seed).integers(3, size=20).repeat(5):
        actual, expected = env.step(action), reference.step(action)
        assert (actual[0].tolist(), *actual[1:3]) == (expected[0].tolist(), *expected[1:3])
        if expected[2]:
            break


def test_valley_start_matches_gymnasium():
    env, reference = gym.make("EcocMountainCar-v0", start="valley"), gym.make("MountainCar-v0")
    for seed in range(5):
        np.testing.assert_array_equal(env.reset(seed=seed)[0], reference.reset(seed=seed)[0])


def test_anywhere_start_is_uniform_left_of_goal():
    starts, _ = gym.make_vec("EcocMountainCar-v0", 20_000).reset(seed=0)
    scaled = (starts - [-1.2, -0.07]) / [1.7, 0.14]
    for quantile in (0, 0.25, 0.5, 1):
        np.testing.assert_allclose(np.quantile(scaled, quantile, axis=0), quantile, atol=0.01)


def test_forces_are_evenly_spaced():
    cars = gym.make_vec("EcocMountainCar-v0", 100)
    cars.reset(options={"state": (-np.pi / 6, 0)})  # the valley's floor
    velocities = cars.step(np.arange(100))[0][:, 1]
    np.testing.assert_allclose(velocities, np.linspace(-0.001, 0.001, 100), atol=1e-9)


@pytest.mark.parametrize(("options", "limit"), [({}, 100), ({"max_episode_steps": 130}, 130)])
def test_time_limit(options, limit):
    env = gym.make("EcocMountainCar-v0", start="valley", **options)
    env.reset(seed=0)
    assert [env.step(50)[3] for _ in range(limit)] == [False] * (limit - 1) + [True]


def test_rejects_invalid_arguments():
    with pytest.raises(ValueError, match="from 2 to 1,000,000, not 1"):
        gym.make("EcocMountainCar-v0", num_actions=1)
    with pytest.raises(ValueError, match="'anywhere', 'valley', not 'left'"):
        gym.make("EcocMountainCar-v0", start="left")
    with pytest.raises(ValueError, match=r"from -1.2 to 0.6 .* not \(2, 0\)"):
        gym.make("EcocMountainCar-v0").reset(options={"state": (2, 0)})
