import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ecoc_envs.codes import (
    default_code,
    from_matrix,
    one_vs_all_code,
    ordered_code,
    product_code,
    random_code,
)


@pytest.mark.parametrize(
    ("count", "bits"), [(2, 1), (3, 3), (4, 7), (100, 46), (243, 55), (729, 66)]
)
def test_random_code_default_length(count, bits):
    assert random_code(count).bits == bits


@given(st.integers(2, 200), st.integers(0, 99), st.booleans())
def test_random_code_has_no_equal_or_opposite_columns(count, seed, shortest):
    codewords = random_code(count, (count - 1).bit_length() if shortest else None, seed).matrix
    overlaps = np.abs(codewords.T.astype(int) @ codewords)
    assert (np.triu(overlaps, 1) < count).all()
    assert len(np.unique(codewords, axis=0)) == count


def test_random_code_is_determined_by_seed():
    assert random_code(50, seed=1) == random_code(50, seed=1) != random_code(50, seed=2)


def test_one_vs_all_matrix():
    np.testing.assert_array_equal(one_vs_all_code(4).matrix, 2 * np.eye(4) - 1)


@pytest.mark.parametrize("count", [100, 1000, 100_000])
def test_ordered_code_is_short_and_neighbors_are_close(count):
    codewords = ordered_code(count).matrix
    assert codewords.shape[1] <= 3 * np.log2(count)
    assert (codewords[1:] != codewords[:-1]).sum(axis=1).max() <= 2


def test_product_codeword_concatenates_digit_codewords():
    expected = [*one_vs_all_code(3).encode(2), *ordered_code(20).encode(7)]
    assert product_code([3, 20]).encode(2 * 20 + 7).tolist() == expected


def test_from_matrix_copies_its_argument():
    matrix = np.array([[1, -1], [-1, 1]])
    code = from_matrix(matrix)
    matrix *= -1
    assert code.matrix.tolist() == [[1, -1], [-1, 1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: random_code(1), "at least 2, not 1"),
        (lambda: random_code(100, bits=6), "from 7 to .* not 6"),
        (lambda: random_code(3, bits=4), "from 2 to 3, not 4"),
        (lambda: random_code(10**12), "product_code"),
        (lambda: ordered_code(10**12), "product_code"),
        (lambda: product_code(3), r"such as \[3, 3\], not 3"),
        (lambda: product_code([3, 0]), "at least 1, not 0"),
        (lambda: from_matrix([1, -1]), r"not the shape \(2,\)"),
        (lambda: from_matrix([[0, 1], [1, 0]]), r"not 0; .* 2 \* matrix - 1"),
        (lambda: from_matrix([[1, -1], [-1, 1], [1, -1]]), "rows 0 and 2 .* duplicates"),
        (lambda: from_matrix([[1, 1], [-1, 1]]), "column 1 .* constant"),
        (lambda: default_code(gym.make("Pendulum-v1")), "DiscretizeAction"),
    ],
)
def test_rejects_invalid_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
