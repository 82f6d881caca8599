"""`network=`."""

import equinox as eqx
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs import Simulator
from ecoc_envs.algorithms import ERCPI, evaluate, load
from tests.support.fake_simulators import add_state_sampler, make_lock_simulator
from tests.support.fakes import CombinationLockEnv, MatchObservationEnv
from tests.support.saved_files import EXAMPLE, SAVED
from tests.support.training import (
    crash_after,
    get_counted_history,
    get_newest_policy,
    get_policy_arrays,
    get_state_tensors,
)

pytestmark = pytest.mark.slow

LOCK = add_state_sampler(make_lock_simulator())
OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (500, 3)).astype(np.float32)


class ArgmaxSimulator(eqx.Module, Simulator):
    """One step, whose reward is 1 if the action is the index of the largest observation entry."""

    observation_space, action_space = spaces.Box(-1, 1, (3,)), spaces.Discrete(3)

    def reset(self, key):
        return jax.random.uniform(key, (3,), minval=-1)

    sample_state = reset

    def step(self, state, action, key):
        return state, action == state.argmax(), True

    def observe(self, state):
        return state


class ResidualEncoder(eqx.Module):
    """It has a dict with a function in it, and an integer array that training must not change."""

    layers: dict
    order: jax.Array

    def __init__(self, seed=0, size=16, activation=jnp.tanh):
        first, second = jax.random.split(jax.random.key(seed))
        self.layers = {
            "input": eqx.nn.Linear(3, size, key=first),
            "activation": activation,
            "residual": eqx.nn.Linear(size, size, key=second),
        }
        self.order = jnp.array([2, 0, 1])

    def __call__(self, observation):
        embedding = self.layers["input"](observation[self.order])
        return embedding + self.layers["residual"](self.layers["activation"](embedding))


def make_embedding(seed=0):
    return eqx.nn.Embedding(4, 16, key=jax.random.key(seed))


def make_mlp(seed=0):
    return eqx.nn.MLP(3, 16, 16, 1, key=jax.random.key(seed))


def create_solver(network=None, **options):
    return ERCPI(ArgmaxSimulator(), states=64, network=network or ResidualEncoder(), **options)


def compute_scores(policy):
    return policy.classifier.compute_scores(OBSERVATIONS, np)


@pytest.fixture(scope="module")
def policy():
    return create_solver().learn(iterations=100)


@pytest.fixture(scope="module")
def policy_path(policy, tmp_path_factory):
    path = tmp_path_factory.mktemp("policies") / "policy"
    policy.save(path)
    return path


def test_network_is_trained_on_box_observations(policy):
    assert (policy.predict(OBSERVATIONS)[0] == OBSERVATIONS.argmax(axis=1)).mean() > 0.95
    assert evaluate(policy, ArgmaxSimulator(), 1000).mean > 0.95
    trained, initial = policy.classifier.features.network, ResidualEncoder()
    assert (trained.layers["input"].weight != initial.layers["input"].weight).all()
    assert trained.order.tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("env", "make_network", "observations", "expected"),
    [
        (LOCK, make_embedding, np.arange(4), [3, 0, 4, 1]),
        (CombinationLockEnv(), make_embedding, np.arange(4), [3, 0, 4, 1]),
        (gym.wrappers.FlattenObservation(MatchObservationEnv()), make_mlp, np.eye(3), [0, 1, 2]),
    ],
    ids=["compiled Discrete", "plain Discrete", "plain Box"],
)
def test_network_learns_optimal_actions(env, make_network, observations, expected, tmp_path):
    solver = ERCPI(env, states=64, network=make_network(), workers=1)
    solver.learn(iterations=100).save(tmp_path / "policy")
    for policy in solver.policy, load(tmp_path / "policy", network=make_network(seed=1)):
        assert policy.predict(observations)[0].tolist() == expected


def test_loaded_policy_has_weights_of_file(policy, policy_path):
    loaded = load(policy_path, network=ResidualEncoder(seed=1))
    np.testing.assert_array_equal(compute_scores(loaded), compute_scores(policy))
    assert loaded.predict(OBSERVATIONS[0]) == policy.predict(OBSERVATIONS[0])
    assert loaded.predict(OBSERVATIONS[:0])[0].shape == (0,)


def test_file_names_no_import(policy_path):
    content = policy_path.read_bytes()
    assert b"features.network.layers.input.weight" in content
    for name in "ResidualEncoder", "test_user_encoder", "equinox", "Linear", "jax", "tanh":
        assert name.encode() not in content


@pytest.mark.parametrize(
    ("make_network", "message"),
    [
        (lambda: None, r"trained with network=.* load\(path, network=module\)"),
        (
            lambda: ResidualEncoder(size=8),
            r"bias has the shape \(16,\) in the file and \(8,\)",
        ),
        (make_mlp, "network differs from the one that was trained"),
        (lambda: ResidualEncoder(activation=jax.nn.relu), "check its activations"),
    ],
)
def test_load_rejects_missing_or_different_network(policy_path, make_network, message):
    with pytest.raises(ValueError, match=message):
        load(policy_path, network=make_network())


def test_load_rejects_network_for_default_policy():
    with pytest.raises(ValueError, match="trained without network="):
        load(EXAMPLE, network=make_mlp())


@pytest.mark.parametrize(
    ("network", "error_type", "message"),
    [
        (
            eqx.nn.Lambda(jnp.sum),
            ValueError,
            r"float vector of the shape \[feature\] .*shape=\(\)",
        ),
        (eqx.nn.Lambda(jnp.diag), ValueError, r"float vector .*shape=\(3, 3\)"),
        (eqx.nn.Lambda(jnp.argsort), ValueError, "float vector .* dtype=int32"),
        (eqx.nn.Lambda(lambda x: (x, x)), ValueError, "float vector"),
        (eqx.nn.Lambda(lambda x: x @ np.eye(5)), ValueError, r"failed on one .* shape \(3,\)"),
        (jnp.tanh, TypeError, "equinox.Module"),
        (ResidualEncoder, TypeError, "must be an instance"),
    ],
)
def test_constructor_rejects_invalid_network(network, error_type, message):
    with pytest.raises(error_type, match=message):
        create_solver(network)


def test_constructor_rejects_options_that_conflict_with_network():
    with pytest.raises(ValueError, match="only one of network and hidden"):
        create_solver(hidden=[4])
    with pytest.raises(ValueError, match="takes no hidden or network"):
        ERCPI.paper(ArgmaxSimulator(), network=make_mlp())


def test_checkpoint_resumes_only_with_same_network(tmp_path):
    uninterrupted, resumed, path = create_solver(), create_solver(), tmp_path / "c"
    expected = uninterrupted.learn(iterations=6)
    crash_after(create_solver(), path, 3, iterations=6)
    actual = resumed.learn(iterations=6, checkpoint=path, resume=True)
    assert get_counted_history(resumed) == get_counted_history(uninterrupted)
    np.testing.assert_equal(get_state_tensors(resumed), get_state_tensors(uninterrupted))
    np.testing.assert_equal(get_policy_arrays(actual), get_policy_arrays(expected))
    for network in None, make_mlp(), ResidualEncoder(activation=jax.nn.relu):
        other = ERCPI(ArgmaxSimulator(), states=64, network=network)
        with pytest.raises(ValueError, match="another value of network"):
            other.check_checkpoint(path, resume=True)


def test_initial_policy_with_same_structure_provides_weights(policy):
    solver = create_solver(ResidualEncoder(seed=1), initial_policy=policy)
    solver.learn(iterations=1)
    np.testing.assert_array_equal(compute_scores(get_newest_policy(solver)), compute_scores(policy))


def test_network_imitates_initial_policy_with_other_structure():
    solver = ERCPI(
        LOCK, network=make_embedding(), initial_policy=load(SAVED / "v1-lock.safetensors")
    )
    solver.learn(iterations=10**6, callback=lambda record: record.iteration == 20 and "stop")
    assert get_state_tensors(solver)["is_warming_up"]
    assert get_newest_policy(solver).predict(np.arange(4))[0].tolist() == [3, 0, 4, 1]


def test_default_encoder_imitates_initial_policy_with_network(policy):
    solver = ERCPI(ArgmaxSimulator(), initial_policy=policy)
    solver.learn(iterations=10**6, callback=lambda record: record.iteration == 20 and "stop")
    actions = get_newest_policy(solver).predict(OBSERVATIONS)[0]
    assert (actions == policy.predict(OBSERVATIONS)[0]).mean() > 0.9


def test_load_reads_format_version_5():
    policy = load(SAVED / "v5-network-lock.safetensors", network=make_embedding(seed=1))
    assert policy.predict(np.arange(4))[0].tolist() == [3, 0, 4, 1]
