import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs.algorithms import Policy
from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.algorithms.policies.features import OneHotFeatures, ScaledFeatures
from ecoc_envs.codes import one_vs_all_code

IDENTITY = ((np.eye(3, dtype=np.float32), np.zeros(3, np.float32)),)


def make_identity_policy(space, features):
    classifier = Classifier(features, IDENTITY, one_vs_all_code(3), hamming=False)
    return Policy(space, spaces.Discrete(3, start=10), classifier, "identity", None)


BOX_POLICY = make_identity_policy(
    spaces.Box(-9, 9, (3,)), ScaledFeatures(np.float32([0, 0, 5]), np.float32([1, 2, 1]))
)
DISCRETE_POLICY = make_identity_policy(spaces.Discrete(3, start=1), OneHotFeatures(1, 3))


def test_predict_accepts_one_observation_or_batch():
    assert BOX_POLICY.predict([2, 3, 6]) == (10, None)
    assert BOX_POLICY.predict([[2, 5, 6], [0, 0, 6]])[0].tolist() == [11, 12]
    assert BOX_POLICY.predict(np.zeros((0, 3)))[0].shape == (0,)
    assert DISCRETE_POLICY.predict(3) == (12, None)
    assert DISCRETE_POLICY.predict([2])[0].tolist() == [11]


def test_predict_accepts_stable_baselines3_keywords():
    actions, state = BOX_POLICY.predict(
        np.float32([[2, 3, 6]]), state=None, episode_start=np.ones(1, bool), deterministic=True
    )
    assert actions.tolist() == [10] and state is None


def test_sampled_actions_follow_softmax_of_scores():
    actions, _ = DISCRETE_POLICY.predict(np.full(20_000, 2), deterministic=False)
    assert (actions == 11).mean() == pytest.approx(np.e**2 / (np.e**2 + 2), abs=0.03)


@pytest.mark.parametrize(
    ("policy", "observation", "message"),
    [
        (BOX_POLICY, [1, 2], r"shape \(3,\)"),
        (BOX_POLICY, [1, 2, np.nan], "holds nan"),
        (DISCRETE_POLICY, 0, "holds 0"),
        (DISCRETE_POLICY, [1, 4], "holds 4"),
        (DISCRETE_POLICY, 1.5, "holds 1.5"),
    ],
)
def test_predict_rejects_invalid_observation(policy, observation, message):
    with pytest.raises(ValueError, match=message):
        policy.predict(observation)
