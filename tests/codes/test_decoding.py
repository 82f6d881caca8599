import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from ecoc_envs.codes import one_vs_all_code, product_code, random_code
from ecoc_envs.codes.decoding import decode_actions
from ecoc_envs.spaces.actions import ActionSet


@pytest.mark.parametrize("code", [random_code(50), product_code([2, 4, 11]), one_vs_all_code(9)])
@given(seed=st.integers(0, 2**32))
def test_decode_actions_on_jax_matches_decode(code, seed):
    scores = np.random.default_rng(seed).integers(-9, 9, (8, code.bits)).astype(np.float32)
    actions = ActionSet.from_space(spaces.Discrete(code.num_actions))
    actual = decode_actions(code, actions, jnp.array(scores), xp=jnp)
    np.testing.assert_array_equal(actual, code.decode(scores))


def test_sampling_matches_softmax_of_inner_products():
    code, rng = product_code([2, 3]), np.random.default_rng(0)
    scores = rng.normal(0, 0.5, code.bits)
    mask, actions = np.array([1, 1, 0, 1, 1, 1], bool), ActionSet.from_space(spaces.Discrete(6))
    sampled = decode_actions(code, actions, np.tile(scores, (100_000, 1)), mask, rng=rng)
    weights = mask * np.exp(code.matrix @ scores)
    frequencies = np.bincount(sampled) / 100_000
    np.testing.assert_allclose(frequencies, weights / weights.sum(), atol=0.006)


def test_masked_decoding_returns_legal_action():
    code, rng = random_code(5000), np.random.default_rng(0)
    scores, mask = np.float32(1e4 * rng.normal(size=(50, code.bits))), np.arange(5000) % 999 == 7
    actions = ActionSet.from_space(spaces.Discrete(5000))
    for sampling_rng in (None, rng):
        assert mask[decode_actions(code, actions, scores, mask, rng=sampling_rng)].all()
