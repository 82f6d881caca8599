import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ecoc_envs.algorithms import ExplorationConfig
from ecoc_envs.algorithms.exploration import compute_state_weights, sample_indices

CONFIG = ExplorationConfig()
STOCKS, AGES = np.arange(1000, dtype=np.float32)[:, None], np.arange(1000)


def test_training_excludes_only_states_that_drift_to_low_rewards():
    weights = compute_state_weights(STOCKS, -abs(STOCKS[:, 0] - 10), AGES, CONFIG)
    assert weights.training[:15].all() and not weights.training[100:].any() and weights.origin.all()
    for rewards in np.zeros(1000), STOCKS[:, 0], np.arange(1000) % 7:
        assert compute_state_weights(STOCKS, rewards, AGES, CONFIG).training.all()


def test_rare_observation_has_higher_weight():
    weights = compute_state_weights(np.array([4, 4, 4, 9]), np.zeros(4), np.arange(4), CONFIG)
    assert weights.training[0] == weights.training[1] == weights.training[2] < weights.training[3]


@pytest.mark.parametrize("name", ["labels", "drifting", "repeated", "projected"])
def test_state_weights_agree_on_numpy_and_jax(name):
    rng = np.random.default_rng(0)
    observations = {
        "labels": rng.geometric(0.2, 1000).astype(np.int32),
        "drifting": STOCKS,
        "repeated": rng.geometric(0.5, (1000, 2)).astype(np.float32),
        "projected": rng.normal(size=(1000, 3, 4)).astype(np.float32),
    }[name]
    rewards = -abs(observations.reshape(1000, -1)[:, 0] - 10).astype(np.float32)
    expected = compute_state_weights(observations, rewards, AGES, CONFIG)
    actual = jax.jit(lambda *pool: compute_state_weights(*pool, CONFIG, jnp, jax.lax.while_loop))(
        observations, rewards, AGES
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-5)
    np.testing.assert_allclose(np.sum(expected, axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("xp", [np, jnp])
def test_sample_indices_inverts_cumulative_weights(xp):
    uniform = xp.array([0, 0.24, 0.25, 0.999])
    assert sample_indices(xp.array([0.0, 1, 0, 3, 0]), uniform, xp).tolist() == [1, 1, 3, 3]
