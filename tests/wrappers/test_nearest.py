import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from ecoc_envs.wrappers import NearestActionWrapper
from tests.support.fakes import ActionRecordingEnv, RandomMaskEnv


@given(st.integers(0, 1000), st.sampled_from([1, 3, 20]), st.sampled_from(["info", "method"]))
def test_plays_nearest_legal_action(seed, dimensions, mask_source):
    rng = np.random.default_rng(seed)
    features = 1e6 + rng.normal(size=(30, dimensions))
    env = NearestActionWrapper(inner := RandomMaskEnv(spaces.Discrete(30), mask_source), features)
    assert "action_mask" not in env.reset(seed=seed)[1]
    for point in 1e6 + 2 * rng.normal(size=(4, dimensions)):
        (legal,) = inner.legal_values()
        expected = min(legal, key=lambda action: np.linalg.norm(features[action] - point))
        assert env.step(point)[-1]["base_action"] == expected


def test_feature_rows_follow_action_indices_and_ties_go_to_first():
    env = NearestActionWrapper(
        ActionRecordingEnv(spaces.MultiDiscrete([2, 2], start=[5, 0])), [3, 1, 2, 1]
    )
    assert [env.nearest(x).tolist() for x in (9, 2.2, 0)] == [[5, 0], [6, 0], [5, 1]]


@pytest.mark.filterwarnings("ignore:.*(different from the unwrapped|symmetric)")
def test_action_space_bounds_features_with_nonzero_width():
    car = gym.make("EcocMountainCar-v0", num_actions=3)
    env = NearestActionWrapper(car, [[-1, 0], [0, 0], [4, 0]])
    assert env.action_space == spaces.Box(np.float32([-1, -1]), np.float32([4, 1]))
    check_env(env, skip_render_check=True)


@pytest.mark.parametrize("features", [[1, 2], [[1], [2], [np.nan]], None, "abc", np.zeros((3, 0))])
def test_rejects_invalid_features(features):
    with pytest.raises(ValueError, match="features must be"):
        NearestActionWrapper(ActionRecordingEnv(spaces.Discrete(3)), features)


@pytest.mark.parametrize("action", [[1, 2], [np.nan], "1"])
def test_rejects_invalid_action(action):
    env = NearestActionWrapper(ActionRecordingEnv(spaces.Discrete(3)), [0, 1, 2])
    with pytest.raises(ValueError, match="an action must be"):
        env.step(action)
