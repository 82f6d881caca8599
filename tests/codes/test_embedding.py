import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ecoc_envs.codes import embedding_code, from_matrix

shapes = st.tuples(st.integers(2, 40), st.integers(1, 5))


@given(arrays(float, shapes, elements=st.integers(-2, 2)), st.none() | st.integers(1, 30))
def test_code_is_valid_even_for_duplicate_features(features, bits):
    code = embedding_code(features, bits)
    assert from_matrix(code.matrix) == code  # from_matrix rejects equal rows and constant columns
    assert code.num_actions == len(features)


@pytest.mark.parametrize("dimensions", [1, 3, 23])
def test_hamming_distance_correlates_with_feature_distance(dimensions):
    features = np.random.default_rng(0).uniform(size=(300, dimensions)) + 50
    codewords = embedding_code(features).matrix
    pairs = np.triu_indices(300, 1)
    distances = np.linalg.norm(features[:, None] - features, axis=-1)[pairs]
    assert np.corrcoef(distances, (codewords[:, None] != codewords).sum(axis=-1)[pairs])[0, 1] > 0.5


def test_seed_determines_code_and_bits_sets_length():
    features = np.random.default_rng(0).normal(size=(50, 8))
    assert embedding_code(features) == embedding_code(features) != embedding_code(features, seed=1)
    assert (embedding_code(features).bits, embedding_code(features, 60).bits) == (39, 60)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([[0.0], [np.nan]], r"nan at \[1, 0\]"),
        ([[0.0], [np.inf]], "finite"),
        ([1.0, 2.0], r"\[actions, dimensions\], not \[2\]"),
        (np.zeros((4, 0)), r"not \[4, 0\]"),
        ([[1.0]], "at least 2"),
        (None, "must be numbers"),
    ],
)
def test_rejects_invalid_features(features, message):
    with pytest.raises(ValueError, match=message):
        embedding_code(features)
