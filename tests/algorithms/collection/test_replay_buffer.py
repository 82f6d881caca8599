import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ecoc_envs.algorithms.collection.replay_buffer import ReplayBuffer


@given(st.integers(1, 8), st.integers(1, 30))
def test_buffer_holds_the_newest_items_in_order(capacity, count):
    buffer = ReplayBuffer(capacity, 1000)
    for item in range(count):
        buffer.add_item(item)
    expected = list(range(count))[-capacity:]
    assert list(buffer) == buffer.get_items(np.arange(len(buffer))) == expected
    assert buffer.get_items(np.array([-1])) == [count - 1]


def test_byte_limit_evicts_the_oldest_items_down_to_the_minimum_capacity():
    buffer = ReplayBuffer(5, 100)
    for item in range(7):
        buffer.add_item(item)
    buffer.set_item_size(30)
    assert list(buffer) == [4, 5, 6]
    buffer.set_item_size(1000, min_capacity=2)
    assert list(buffer) == [5, 6]
    buffer.set_item_size(1)
    buffer.add_item(7)
    assert list(buffer) == [5, 6, 7] and buffer.capacity == 5


@pytest.mark.parametrize("probabilities", [None, [0.75, 0, 0.25]])
def test_samples_follow_the_probabilities(probabilities):
    buffer = ReplayBuffer(3, 100)
    buffer.replace_items(list("abc"))
    cumulative = probabilities and np.cumsum(probabilities)
    indices = buffer.sample_indices(10_000, np.random.default_rng(0), cumulative)
    assert np.bincount(indices) / 10_000 == pytest.approx(probabilities or [1 / 3] * 3, abs=0.02)
