import jax
import numpy as np
import pytest

from ecoc_envs.algorithms.seeding import derive_key
from ecoc_envs.algorithms.simulation.sampling import sample_weighted


@pytest.mark.parametrize("size", [5, 5000])
def test_weighted_samples_follow_weights(size):
    weights = np.zeros(size, np.float32)
    weights[[1, size - 3, size - 1]] = 1, 2, 5
    samples = jax.jit(sample_weighted, static_argnums=1)(weights, (40_000,), tuple(derive_key(0)))
    frequencies = np.bincount(samples, minlength=size) / 40_000
    np.testing.assert_allclose(frequencies, weights / 8, atol=0.01)
    assert not frequencies[weights == 0].any()
