import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ecoc_envs.algorithms.policy_iteration.best_action_cache import BestActionCache


@pytest.mark.parametrize("is_64_bit", [False, True])
def test_cache_returns_last_digits_of_observation_or_default(is_64_bit):
    @jax.jit
    def put_and_get(cache, stored, queried):
        cache = cache.put_digits(stored, jnp.int32([[1, 2], [299, 4], [5, 6]]))
        return cache.get_digits(queried, np.full((3, 2), -1))

    stored, queried = np.float32([[0, 1], [1, 0], [0, 1]]), np.float32([[1, 0], [1, 1], [0, 1]])
    with jax.enable_x64(is_64_bit):
        digits = put_and_get(BestActionCache.from_sizes((300, 300)), stored, queried)
    assert digits.tolist() == [[299, 4], [-1, -1], [5, 6]]
