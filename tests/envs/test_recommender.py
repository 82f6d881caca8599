import gymnasium as gym
import numpy as np
import pytest

import ecoc_envs  # noqa: F401


def test_default_catalogue():
    env = gym.make("EcocRecommender-v0").unwrapped
    assert env.features.shape == (1639, 23)
    np.testing.assert_allclose(np.linalg.norm(env.features, axis=1), 1, atol=1e-6)
    assert [(env.pay == level).sum() for level in (1, 10, 30)] == [983, 492, 164]
    other = gym.make("EcocRecommender-v0", catalogue_seed=1).unwrapped
    assert (env.features != other.features).any()


@pytest.mark.parametrize(("item", "cosine"), [(1, 0.6), (2, 0), (3, -1)])
def test_acceptance_and_termination_probabilities(item, cosine):
    features = np.array([[2, 0], [3, 4], [0, 1], [-1, 0]])
    envs = gym.make_vec("EcocRecommender-v0", 100_000, features=features)
    envs.reset(seed=0, options={"state": 0})
    observations, rewards, terminated, _, infos = envs.step(np.full(100_000, item))
    accepted = rewards > 0
    assert accepted.mean() == pytest.approx(1 / (1 + np.exp(-5 * cosine)), abs=0.005)
    assert terminated.mean() == pytest.approx(0.2 - 0.1 * accepted.mean(), abs=0.005)
    assert (rewards[accepted] == envs.single.pay[item]).all()
    assert (observations == features[item * accepted]).all()
    assert (infos["action_mask"] == ~np.isin(np.arange(4), [0, item])).all()


def test_shown_items_stay_masked_with_zero_reward():
    env = gym.make("EcocRecommender-v0", features=np.ones((19, 2))).unwrapped
    state, accept_and_continue = env.rules.checked_state(8), np.array([0, 0.9])
    order = [item for item in np.random.default_rng(0).permutation(19).tolist() if item != 8]
    for count, item in enumerate(order, 1):
        state, reward, terminated = env.rules.step(np, state, [8], accept_and_continue)
        assert (reward, terminated) == (0, False)
        state, reward, terminated = env.rules.step(np, state, [item], accept_and_continue)
        assert (reward, terminated) == (env.pay[item], count == 18)
        assert np.flatnonzero(env.rules.mask(np, state)).tolist() == sorted(order[count:])


def test_info_mask_matches_action_masks():
    env = gym.make("EcocRecommender-v0", num_items=30)
    mask = env.reset(seed=0)[1]["action_mask"]
    np.testing.assert_array_equal(mask, env.unwrapped.action_masks())
    assert mask.sum() == 29 and mask[env.action_space.sample(mask)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": [[1, 0], [np.nan, 1]]}, r"finite .* nan at \[1, 0\]"),
        ({"features": [[1, 0], [1e39, 1]]}, "finite in float32"),
        ({"features": [1, 2, 3]}, r"\[items, dimensions\], not \[3\]"),
        ({"features": [[1, 0], [1]]}, r"shape \[items, dimensions\]"),
        ({"features": [["1"], ["2"]]}, "must be numbers"),
        ({"features": [[1, 0]]}, "rows in features .* not 1"),
        ({"features": [[1, 0], [0, 0]]}, "row 1 .* all zeros"),
        ({"features": np.eye(3), "num_items": 4}, r"\[4, dimensions\], not \[3, 3\]"),
        ({"num_items": 10**9}, "num_items"),
    ],
)
def test_rejects_invalid_options(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make("EcocRecommender-v0", **options)
