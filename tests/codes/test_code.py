import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ecoc_envs.codes import from_matrix, one_vs_all_code, ordered_code, product_code, random_code
from ecoc_envs.codes.records import from_record, to_record

counts, seeds = st.integers(2, 150), st.integers(0, 2**32)
codes = st.one_of(
    st.builds(random_code, counts, seed=seeds),
    st.builds(one_vs_all_code, counts),
    st.builds(ordered_code, counts),
    st.lists(st.integers(1, 10), max_size=2).map(lambda sizes: product_code([*sizes, 3])),
    counts.map(lambda count: from_matrix(random_code(count).matrix[::-1])),
)


@given(codes)
def test_rows_are_distinct_and_no_column_is_constant(code):
    matrix = code.matrix
    assert matrix.shape == (code.num_actions, code.bits)
    assert len(np.unique(matrix, axis=0)) == code.num_actions
    assert (matrix.min(axis=0) == -1).all() and (matrix.max(axis=0) == 1).all()


@given(codes)
def test_decode_inverts_encode(code):
    actions = np.arange(code.num_actions)
    assert code.decode(code.encode(actions)).tolist() == actions.tolist()


@given(codes, seeds)
def test_decode_corrects_errors_below_half_min_distance(code, seed):
    codewords = code.matrix.astype(int)
    distances = (code.bits - codewords @ codewords.T) // 2
    errors = (distances[np.triu_indices(len(codewords), 1)].min() - 1) // 2
    signs = np.tile(np.where(np.arange(code.bits) < errors, -1, 1), (len(codewords), 1))
    corrupted = codewords * np.random.default_rng(seed).permuted(signs, axis=1)
    assert code.decode(corrupted).tolist() == list(range(len(codewords)))


@given(codes, seeds)
def test_decode_maximizes_inner_product_and_breaks_ties_low(code, seed):
    scores = np.random.default_rng(seed).integers(-2, 3, (4, 5, code.bits))
    assert (code.decode(scores) == (scores @ code.matrix.T).argmax(axis=-1)).all()


@given(codes)
def test_record_round_trip(code):
    np.testing.assert_array_equal(from_record(to_record(code)).matrix, code.matrix)


@pytest.mark.parametrize("digits", [20, 60])
def test_product_code_does_not_enumerate_actions(digits):
    code = product_code([3] * digits)
    actions = [0, 3**digits // 7, 3**digits - 1]
    assert code.decode(code.encode(actions)).tolist() == actions
    with pytest.raises(ValueError, match="passes the limit"):
        _ = code.matrix


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda code: code.encode(5), "from 0 to 4, not 5"),
        (lambda code: code.encode([0, -1]), "not -1"),
        (lambda code: code.encode(1.5), "not 1.5"),
        (lambda code: code.decode([1, 1]), r"\(..., 5\), not \(2,\)"),
        (lambda code: code.decode([np.nan] * 5), "finite, not nan"),
    ],
)
def test_rejects_invalid_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(one_vs_all_code(5))
