import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ecoc_envs.algorithms.policies.features import OneHotFeatures, TextFeatures
from ecoc_envs.algorithms.q_learning.networks import (
    ActionNetwork,
    Minibatch,
    NetworkLearner,
    SparseTextFeatures,
    compute_squared_error_loss,
)
from ecoc_envs.utils import tokenizer

# Its outputs are [1, 2.5] for observation 0, and [3, 4.5] for observation 1.
NETWORK = ActionNetwork(
    OneHotFeatures(0, 2), ((np.float32([[1, 2], [3, 4]]), np.float32([0, 0.5])),)
)
BATCH = Minibatch(
    observations=np.array([1, 0]),
    rows=np.array([0, 0, 1]),
    actions=np.array([0, 1, 1]),
    targets=np.float32([5, 3.5, 2.5]),
)


def test_loss_matches_a_hand_worked_value():
    """The errors are 3 − 5, 4.5 − 3.5 and 2.5 − 2.5."""
    assert compute_squared_error_loss(NETWORK, BATCH) == pytest.approx((4 + 1 + 0) / 2 / 3)


def test_first_adam_step_moves_each_weight_with_a_gradient_by_the_learning_rate():
    learner = NetworkLearner(NETWORK, 0.25)
    learner.fit_batch(BATCH)
    ((weights, biases),) = learner.layers
    np.testing.assert_allclose(weights, [[1, 2], [3.25, 3.75]], atol=1e-4)
    np.testing.assert_allclose(biases, [0.25, 0.25], atol=1e-4)


@given(st.lists(st.text(max_size=30), min_size=1, max_size=3))
def test_convolution_is_the_maximum_over_windows_for_any_padding(texts):
    weights = np.random.default_rng(0).normal(size=(3, 7, 4)).astype(np.float32)
    rows = tokenizer.pad_tokens([tokenizer.tokenize_text(text, 7) for text in texts], 40)
    outputs = TextFeatures(7).project(rows, weights.reshape(21, 4), np)
    for text, actual in zip(texts, outputs, strict=True):
        tokens = [*tokenizer.tokenize_text(text, 7), 0, 0]
        windows = [weights[range(3), tokens[t : t + 3]].sum(0) for t in range(len(tokens) - 2)]
        np.testing.assert_allclose(actual, np.max(windows, axis=0), atol=1e-5)


def test_sparse_convolution_has_the_dense_gradient():
    weights = jnp.asarray(np.random.default_rng(0).normal(size=(3 * 99, 4)), jnp.float32)
    tokens = [tokenizer.tokenize_text(text, 99) for text in ("a b c d e", "", "f")]
    rows = jnp.asarray(tokenizer.pad_tokens(tokens, 8))

    def compute_gradient(features):
        return jax.jit(jax.grad(lambda w: (features.project(rows, w, jnp) ** 2).sum()))(weights)

    expected = compute_gradient(TextFeatures(99))
    np.testing.assert_allclose(compute_gradient(SparseTextFeatures(99)), expected, atol=1e-5)
