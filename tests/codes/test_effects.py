import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs.codes import (
    from_matrix,
    inspect_code,
    learned_code,
)
from tests.support.fakes import (
    NESTED_ACTION_SPACE,
    ActionRecordingEnv,
    RandomMaskEnv,
    RewardFunctionEnv,
)


def test_learned_code_recovers_reward_order():
    rewards = np.random.default_rng(0).permutation(40)
    env = RewardFunctionEnv(spaces.Discrete(40, start=5), lambda action: rewards[action - 5])
    env.reset(seed=0)
    before = pickle.dumps(env.np_random)
    codewords = learned_code(env, states=4).matrix[rewards.argsort()]
    assert (
        (codewords[1:] != codewords[:-1]).sum(axis=0)[:15] == 1
    ).all()  # thresholds on the reward
    assert pickle.dumps(env.np_random) == before


@pytest.mark.parametrize(
    "env",
    [
        ActionRecordingEnv(NESTED_ACTION_SPACE),
        RandomMaskEnv(spaces.MultiDiscrete([3, 4])),
        gym.make("Taxi-v4"),
    ],
)
def test_learned_code_supports_nested_masked_and_no_op_actions(env):
    code = learned_code(env, states=8)
    assert from_matrix(code.matrix) == code == learned_code(lambda: env, states=8)
    assert inspect_code(env, code, states=4).importance.shape == (code.bits,)


def test_learned_code_rejects_invalid_environments():
    class UnseededEnv(ActionRecordingEnv):
        def reset(self, **_):
            return np.random.default_rng().random(1), {}

    with pytest.raises(ValueError, match="limit of 20,000"):
        learned_code(gym.make("EcocMaze-v0", sequence_length=20))
    with pytest.raises(ValueError, match="rewards must be finite"):
        learned_code(RewardFunctionEnv(spaces.Discrete(3), lambda _: np.nan))
    with pytest.raises(ValueError, match="two different observations"):
        learned_code(UnseededEnv(spaces.Discrete(3)))
