import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ecoc_envs.spaces import masks
from ecoc_envs.spaces.actions import ActionSet
from tests.support.fakes import NESTED_ACTION_SPACE


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.randoms())
def test_count_legal_below_matches_enumeration(sizes, random):
    mask = np.array([random.random() < 0.6 for _ in range(sum(sizes))])
    legal = masks.expand_to_actions(mask, sizes)
    actual = [masks.count_legal_below(mask, sizes, index) for index in range(len(legal) + 1)]
    assert actual == [0, *legal.cumsum()]


def test_flattens_gymnasium_nested_mask():
    ones = np.ones(2, np.int8)
    mask = {"move": (np.int8([0, 1, 1]), ((ones, ones),)), "aim": ((np.int8([1, 0]),), (ones,))}
    flat = masks.validate_mask(mask, ActionSet.from_space(NESTED_ACTION_SPACE))
    assert flat.tolist() == [1, 0, 1, 1, 0, 1, 1, 1, 1, 1, 1]
