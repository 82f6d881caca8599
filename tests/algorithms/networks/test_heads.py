import equinox as eqx
import numpy as np
import pytest
import scipy.special

import ecoc_envs.algorithms.simulation.devices  # noqa: F401 (registers `Code` with JAX)
from ecoc_envs.algorithms.networks.heads import CodeHead
from ecoc_envs.codes import product_code, random_code
from ecoc_envs.spaces.actions import digits_to_index, unstack_digits


@pytest.mark.parametrize("code", [product_code([3, 3, 2, 20]), random_code(360)])
def test_log_probabilities_are_softmax_of_codeword_inner_products(code):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4, code.bits)).astype(np.float32)
    digits = rng.integers(code.sizes, size=(4, 6, len(code.sizes)))
    biases = rng.normal(size=360).astype(np.float32) if len(code.sizes) == 1 else None
    head = CodeHead((scores, np.zeros(code.bits, np.float32)), biases, code, code)

    @eqx.filter_jit
    def compute_log_probabilities(head, embeddings, digits):
        normalizers = head.compute_log_normalizer(embeddings)
        return head.compute_logits(embeddings, digits) - normalizers[:, None]

    logits = scores @ code.encode(np.arange(360)).T + (0 if biases is None else biases)
    indices = digits_to_index(unstack_digits(digits), code.sizes)
    expected = np.take_along_axis(scipy.special.log_softmax(logits, axis=1), indices, axis=1)
    actual = compute_log_probabilities(head, np.eye(4, dtype=np.float32), digits)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
