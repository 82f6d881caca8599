import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from ecoc_envs.codes import default_code
from ecoc_envs.spaces.actions import ActionSet
from tests.support.fakes import NESTED_ACTION_SPACE, ActionRecordingEnv


def test_nested_action_digit_order():
    action = ActionSet.from_space(NESTED_ACTION_SPACE).to_native(np.array([6, 0, -1, 1, 0]))
    expected = {"aim": np.int16([[6], [0]]), "move": (np.int64(-1), np.int8([[1, 0]]))}
    assert data_equivalence(action, expected)
    assert default_code(ActionRecordingEnv(spaces.MultiDiscrete([2] * 64))).num_actions == 2**64
