"""The published algorithm."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ecoc_envs.algorithms import BRCPI, ERCPI, RCPI, PaperConfig, evaluate, simulator
from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.algorithms.policies.features import OneHotFeatures, TileFeatures
from ecoc_envs.algorithms.policy_iteration.listed_proposers import AllActionsProposer
from ecoc_envs.algorithms.policy_iteration.paper import MixturePolicy, compute_hinge_loss
from ecoc_envs.algorithms.simulation.noise import fold_in
from ecoc_envs.codes import one_vs_all_code, random_code
from ecoc_envs.spaces.actions import ActionSet
from tests.support.fake_simulators import SampledTabular, add_state_sampler, make_lock_simulator

SMALL = {"states": 200, "horizon": 6}


@pytest.mark.slow
@pytest.mark.parametrize("solver_type", [RCPI, ERCPI])
def test_solver_finds_delayed_reward(solver_type):
    solver = solver_type.paper(add_state_sampler(make_lock_simulator()), **SMALL)
    assert solver.learn(iterations=12).predict(np.arange(4))[0].tolist() == [3, 0, 4, 1]


@pytest.mark.slow
@pytest.mark.parametrize("solver_type", [RCPI, ERCPI, BRCPI])
def test_solver_stops_once_policy_is_unchanged(solver_type):
    sim = SampledTabular.from_tables(np.full((4, 4), -1), np.eye(4)[[2, 0, 3, 1]])
    solver = solver_type.paper(sim, **SMALL)
    assert solver.learn().predict(np.arange(4))[0].tolist() == [2, 0, 3, 1]
    assert solver.converged and [record.changed for record in solver.history] == [1, 0]


@pytest.mark.slow
def test_tied_best_actions_give_no_training_example():
    sim = SampledTabular.from_tables(np.full((4, 4), -1), [[0, 1, 1, 0]] * 4)
    ((weights, biases),) = ERCPI.paper(sim, **SMALL).learn(iterations=1).classifier.layers
    assert not weights.any() and not biases.any()


@pytest.mark.slow
def test_published_settings_learn_mountain_car():
    env = gym.make("EcocMountainCar-v0", num_actions=10)
    solver = ERCPI.paper(env, seed=3)
    policy = solver.learn(iterations=5)
    classifier = policy.classifier
    assert policy.code == random_code(10, seed=3) and classifier.hamming
    assert isinstance(classifier.features, TileFeatures) and len(classifier.layers) == 1
    assert 0.3 < solver.history[0].steps / (1000 * 10 * 10 * 100) < 1
    assert all(record.best == record.validation for record in solver.history)  # the last policy
    assert evaluate(policy, simulator(env), 2000).mean > -65  # random play gets -83


@pytest.mark.parametrize("trained_count", [0, 2, 20])
def test_mixture_halves_weight_of_each_older_policy(trained_count):
    code, config = one_vs_all_code(2), PaperConfig()
    proposer = AllActionsProposer.from_code(code, ActionSet.from_space(gym.spaces.Discrete(2)))
    layers = ((np.zeros((config.mixture_size, 1, 2)), np.zeros((config.mixture_size, 2))),)
    classifiers = Classifier(OneHotFeatures(0, 1), layers, code, hamming=False)
    mixture = MixturePolicy(classifiers, trained_count, proposer, config.alpha)
    noise = fold_in(np.uint32([1, 2]), jnp.arange(100_000))
    # The classifier of each age plays 2 + age, and the random policy plays 0 or 1.
    actions = mixture.sample_action(lambda age: 2 + age, 0, noise, None, jnp)
    weights = np.array([1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 64, 1 / 128, 1 / 128])
    weights[trained_count:] = 0
    expected = [*[(1 - weights.sum()) / 2] * 2, *weights]
    np.testing.assert_allclose(np.bincount(actions, minlength=10) / 1e5, expected, atol=0.005)


def test_hinge_loss_averages_each_bit_over_its_labeled_examples():
    outputs = np.float32([[0.5, 7], [2, -0.25], [1, 3], [-9, 0]])
    labels = np.float32([[1, 0], [1, -1], [-1, 0], [0, 0]])
    loss, gradient = jax.value_and_grad(compute_hinge_loss)(outputs, labels, np.float32([3, 1]) / 4)
    assert loss == pytest.approx((0.5 + 0 + 2) / 3 + 0.75 / 1)
    np.testing.assert_allclose(gradient, [[-1 / 3, 0], [0, 1], [1 / 3, 0], [0, 0]], atol=1e-6)
