import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs.spaces.observations import has_valid_values, validate_observation

DISCRETE, BOX = spaces.Discrete(3, start=5), spaces.Box(0, 1, (2,))


@pytest.mark.parametrize(
    ("space", "values", "expected"),
    [
        (DISCRETE, 7, True),
        (DISCRETE, 8, False),
        (DISCRETE, np.array([5, 4]), False),
        (BOX, np.array([[0.5, 9.0]]), True),
        (BOX, np.array([np.inf, -np.inf]), False),
    ],
)
def test_has_valid_values(space, values, expected):
    assert has_valid_values(space, values) is expected


def test_only_final_observation_may_be_out_of_range_or_none():
    assert validate_observation(DISCRETE, (), 8, is_final=True) == 8
    assert validate_observation(BOX, (2,), None, is_final=True).tolist() == [0, 0]
    with pytest.raises(ValueError, match="observation 8, which is not in Discrete"):
        validate_observation(DISCRETE, (), 8)


def test_axes_of_length_one_are_ignored():
    assert validate_observation(BOX, (2,), [[0], [1]]).shape == (2,)
    with pytest.raises(ValueError, match="not in Box"):
        validate_observation(BOX, (2,), [0, 1, 1])
