import gymnasium as gym
import numpy as np
import pytest

import ecoc_envs  # noqa: F401


def test_error_names_invalid_action():
    vector = gym.make_vec("EcocMountainCar-v0", 3)
    vector.reset(seed=0)
    with pytest.raises(ValueError, match=r"action 100 .* from 0 to 99"):
        vector.step([0, 100, 5])
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        vector.step([0, 1])


def test_reset_mask_resets_only_selected_envs():
    vector = gym.make_vec("EcocMountainCar-v0", 3)
    before, _ = vector.reset(seed=0)
    after, _ = vector.reset(options={"reset_mask": np.array([False, True, False])})
    assert (before != after).any(axis=1).tolist() == [False, True, False]
    np.testing.assert_array_equal(vector.reset(seed=0)[0], before)
