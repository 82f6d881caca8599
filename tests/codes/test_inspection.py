import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs.codes import (
    inspect_code,
    one_vs_all_code,
    product_code,
    random_code,
)
from tests.support.fakes import ActionRecordingEnv, RewardFunctionEnv


@pytest.mark.parametrize(
    "code", [random_code(36), one_vs_all_code(36), product_code([2, 1, 2, 9]), product_code([6, 6])]
)
def test_distances_and_balance_match_enumeration(code):
    report = inspect_code(ActionRecordingEnv(spaces.Discrete(36)), code, states=1)
    codewords = code.matrix
    distances = (codewords[:, None] != codewords).sum(axis=-1)[np.triu_indices(36, 1)]
    assert (report.min_distance, report.exact) == (distances.min(), True)
    assert report.mean_distance == pytest.approx(distances.mean())
    np.testing.assert_allclose(report.balance, (codewords > 0).mean(axis=0))
    assert not report.importance.any()


def test_min_distance_is_upper_bound_for_large_table():
    code = random_code(24_000, bits=15)
    report = inspect_code(ActionRecordingEnv(spaces.Discrete(24_000)), code, states=1)
    assert not report.exact and "least at most" in str(report)


def test_importance_is_explained_variance_beyond_int64():
    env = RewardFunctionEnv(spaces.MultiBinary(70), lambda action: 2 * action[3] + action[60])
    expected = np.zeros(70)
    expected[[3, 60]] = 0.8, 0.2
    report = inspect_code(env)
    np.testing.assert_allclose(report.importance, expected, atol=0.02)
    assert "highest: bit 3 " in str(report)


def test_inspect_code_rejects_invalid_arguments():
    with pytest.raises(ValueError, match="6 actions and the environment 3"):
        inspect_code(ActionRecordingEnv(spaces.Discrete(3)), random_code(6))
    with pytest.raises(TypeError, match="expected a Gymnasium environment"):
        inspect_code("EcocMaze-v0")
