from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from ecoc_envs.wrappers import (
    VectorActionEliminationWrapper,
)
from tests.support.fake_user_envs import AttributeMaskEnv, PropertyMaskEnv
from tests.support.fakes import (
    RandomMaskEnv,
    get_valid_room_actions,
    make_rooms,
)


@pytest.mark.parametrize("env_type", [AttributeMaskEnv, PropertyMaskEnv])
def test_respects_action_masks_attribute(env_type):
    envs = VectorActionEliminationWrapper(gym.vector.SyncVectorEnv([env_type] * 2))
    assert envs.reset()[1]["action_mask"].tolist() == [[1, 1, 1, 0]] * 2
    assert envs.step(np.array([0, 1]))[-1]["action_mask"].tolist() == [[1, 1, 1, 0]] * 2


def test_reads_list_masks():
    class ListMaskEnv(RandomMaskEnv):
        def _sample_mask_and_observe(self):
            observation, info = super()._sample_mask_and_observe()
            return observation, {"action_mask": info["action_mask"].tolist()}

    inner = gym.vector.SyncVectorEnv([lambda: ListMaskEnv(spaces.Discrete(6))] * 3)
    masks = VectorActionEliminationWrapper(inner).reset(seed=0)[1]["action_mask"]
    np.testing.assert_array_equal(masks, [env.mask for env in inner.envs])


@pytest.mark.parametrize("signal", [None, lambda cell, action, *_: cell % 2])
def test_reused_observation_buffer_gives_same_state(signal):
    states = []
    for copy in True, False:
        options = {"vectorization_mode": "sync", "vector_kwargs": {"copy": copy}}
        inner = gym.make_vec("EcocRooms-v0", 4, size=4, num_categories=2, **options)
        envs = VectorActionEliminationWrapper(inner, signal)
        envs.reset(seed=0), envs.action_space.seed(0)
        for _ in range(50):
            envs.step(envs.action_space.sample())
        states.append(envs.eliminator.state)
    np.testing.assert_equal(*states)


@pytest.mark.parametrize("uses_signal_function", [False, True])
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_learns_from_all_sub_envs_and_skips_reset_steps(mode, uses_signal_function):
    options = (
        {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}} if mode else {}
    )
    inner = gym.make_vec(
        "EcocRooms-v0", 8, size=6, num_categories=3, max_episode_steps=9, **options
    )
    categories = make_rooms().unwrapped.categories.ravel()

    def signal(cell, action, reward, next_cell, info):
        assert reward == -1 and abs(next_cell - cell) in (0, 1, 6)
        assert info["eliminate"] == (categories[cell] != action // 4)
        return info["eliminate"]

    envs = VectorActionEliminationWrapper(inner, signal if uses_signal_function else None)
    envs.reset(seed=0), envs.action_space.seed(0)
    real_steps = 0
    for _ in range(150):
        cells, rewards, terminated, truncated, infos = envs.step(envs.action_space.sample())
        real_steps += (rewards == -1).sum()
        if mode is AutoresetMode.DISABLED and (terminated | truncated).any():
            cells, infos = envs.reset(options={"reset_mask": terminated | truncated})
        np.testing.assert_array_equal(infos["action_mask"], envs.eliminator.admissible(cells))
    play_counts, sums, _ = envs.eliminator.state.fit
    assert play_counts.sum() == real_steps
    np.testing.assert_array_equal(sums[1:], play_counts[1:] * ~get_valid_room_actions(make_rooms()))


def test_reads_box_observations_and_masks_and_requires_signal():
    envs = gym.vector.SyncVectorEnv([partial(RandomMaskEnv, spaces.Discrete(6))] * 4)
    wrapper = VectorActionEliminationWrapper(envs, lambda _, action, *rest: action != 5)
    wrapper.reset(seed=0)
    for _ in range(200):
        wrapper.step(wrapper.action_masks().argmax(axis=1))
    wrapper.reset(seed=1)
    for sub_env, mask in zip(envs.envs, wrapper.action_masks(), strict=True):
        np.testing.assert_array_equal(mask, np.arange(6) == 5 if sub_env.mask[5] else sub_env.mask)
    without_signal = VectorActionEliminationWrapper(envs)
    without_signal.reset()
    with pytest.raises(ValueError, match="no elimination signal"):
        without_signal.step(without_signal.action_masks().argmax(axis=1))
