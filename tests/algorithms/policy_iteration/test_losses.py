"""Each loss against values that are worked by hand, or that Optax computes."""

from math import log

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ecoc_envs.algorithms.policy_iteration import losses
from ecoc_envs.algorithms.types import PolicyOutputs, Targets

ILLEGAL = -np.inf


def make_targets(returns, gap=1.0, progress=0.0, digits=None):
    """Return the targets of one group, for `returns` [state, candidate]."""
    digits = None if digits is None else jnp.int32(digits)
    return Targets(jnp.float32(returns)[:, None], digits, jnp.float32(gap), jnp.float32(progress))


def assert_policy_loss(loss, logits, targets, expected_loss, expected_gradient, normalizers=0.0):
    def compute_loss(logits):
        return loss(PolicyOutputs(logits[:, None], jnp.float32(normalizers)), targets)

    actual_loss, gradient = jax.jit(jax.value_and_grad(compute_loss))(jnp.float32(logits))
    assert actual_loss.shape == ()
    np.testing.assert_allclose(actual_loss, expected_loss, rtol=1e-5)
    np.testing.assert_allclose(gradient, expected_gradient, atol=1e-5)


def compute_value_loss(loss, values, greedy_returns, targets):
    return float(loss(jnp.float32(values)[:, None], jnp.float32(greedy_returns)[:, None], targets))


def test_argmax_cross_entropy_labels_best_legal_candidate():
    """The probabilities are (1/4, 3/4, 0) and (1/2, 0, 1/2), and the labels are 0 and 2."""
    loss = losses.ArgmaxCrossEntropyLoss(
        tie_tolerance=1e-3, tie_break_weight=0.9, logit_clip_margin=4.0
    )
    logits = [[0, log(3), ILLEGAL], [5, ILLEGAL, 5]]
    targets = make_targets([[2, 1, 1.5], [-4, -2, 0]])
    gradient = np.array([[-3 / 4, 3 / 4, 0], [1 / 2, 0, -1 / 2]]) / 2
    assert_policy_loss(loss, logits, targets, (log(4) + log(2)) / 2, gradient)


def test_argmax_cross_entropy_breaks_ties_toward_policy():
    """The probabilities are (0.1, 0.9), and the labels are their normalized square roots."""
    loss = losses.ArgmaxCrossEntropyLoss(
        tie_tolerance=1e-3, tie_break_weight=0.5, logit_clip_margin=4.0
    )
    expected, gradient = -log(0.1) / 4 - 3 * log(0.9) / 4, [[0.1 - 1 / 4, 0.9 - 3 / 4, 0]]
    assert_policy_loss(loss, [[0, log(9), ILLEGAL]], make_targets([[7, 7, 7]]), expected, gradient)


def test_advantage_regression_is_half_weighted_variance_of_errors():
    """The weights are (1/4, 3/4), and the errors are 0 − 0 and log 9 − (−2)."""
    loss = losses.AdvantageRegressionLoss(
        temperature=0.5, weight_exponent=0.5, logit_clip_margin=4.0
    )
    targets, difference = make_targets([[3, 1, 2]], gap=2), log(9) + 2
    gradient = np.array([[-1, 1, 0]]) * 3 / 16 * difference
    assert_policy_loss(loss, [[0, log(9), ILLEGAL]], targets, 3 / 32 * difference**2, gradient)


def test_advantage_regression_keeps_gradient_of_improbable_candidate():
    """The first weight is clipped to half of the second, so they are (1/3, 2/3)."""
    loss = losses.AdvantageRegressionLoss(
        temperature=1.0, weight_exponent=1.0, logit_clip_margin=0.0
    )
    assert_policy_loss(loss, [[0, 90]], make_targets([[1, 1]]), 90**2 / 9, [[-20, 20]])


@pytest.mark.parametrize(
    ("returns", "expected_loss", "expected_gradient"),
    [([5, 5.5, 5.25], 4 - 1, [-1, 0, 0]), ([5, 7, 6], 4 - 2.5, [0, -1, 0])],
)
def test_best_action_likelihood_switches_only_beyond_margin(
    returns, expected_loss, expected_gradient
):
    """A candidate must beat the first by 0.4 × 2 to become the label."""
    loss = losses.BestActionLikelihoodLoss(switch_margin=0.4)
    logits, targets = [[1, 2.5, ILLEGAL]], make_targets([returns], gap=2)
    assert_policy_loss(loss, logits, targets, expected_loss, [expected_gradient], normalizers=[4])


def test_pairwise_logistic_loss_weights_pairs_by_gain_per_digit():
    """Against the greedy candidate 1, candidate 0 gains 8 in two digits and 2 loses 6 in one."""
    logits = [[1 - log(3), 1, 1 - log(4)]]
    targets = make_targets([[10, 2, -4]], gap=2, digits=[[[1, 1], [0, 0], [0, 1]]])
    weights, margins = np.float32([8 / 2, 6 / 1]) / 2, -np.log(np.float32([3, 4]))
    expected = weights @ optax.sigmoid_binary_cross_entropy(margins, np.float32([1, 0]))
    assert expected == pytest.approx(2 * log(4) + 3 * log(5 / 4))
    gradient = [[2 * (1 / 4 - 1), 2 * 3 / 4 - 3 / 5, 3 / 5]]
    assert_policy_loss(losses.PairwiseLogisticLoss(), logits, targets, expected, gradient)


def test_pairwise_logistic_loss_has_no_gradient_for_illegal_candidate():
    """The illegal candidate adds the constant |1 − 2| log 2."""
    logits, targets = [[log(3), 0, ILLEGAL]], make_targets([[2, 0, 1]], digits=[[[0], [1], [2]]])
    expected, gradient = 2 * log(4 / 3) + log(2), [[-2 / 4, 2 / 4, 0]]
    assert_policy_loss(losses.PairwiseLogisticLoss(), logits, targets, expected, gradient)


def test_max_value_loss_is_squared_error_from_best_return():
    """The errors from the best returns are +2 and −3."""
    actual = compute_value_loss(
        losses.MaxValueLoss(), [5, 1], [1, 0], make_targets([[1, 3], [4, 0]])
    )
    assert actual == pytest.approx((2**2 + 3**2) / 4)


@pytest.mark.parametrize(
    ("progress", "expected_values"), [(0, [6, 1]), (0.25, [7, 0]), (0.9, [8, -1])]
)
def test_epsilon_greedy_value_loss_anneals_to_greedy_return(progress, expected_values):
    """The greedy returns are 8 and −1, and the mean returns are 4 and 3."""
    loss = losses.EpsilonGreedyValueLoss(epsilon=0.5, anneal_fraction=0.5)
    targets = make_targets([[8, 0], [7, -1]], progress=progress)
    expected = optax.l2_loss(np.float32([5, 2]), np.float32(expected_values)).mean()
    assert compute_value_loss(loss, [5, 2], [8, -1], targets) == pytest.approx(expected)


def test_greedy_return_averages_tied_candidates():
    logits = jnp.float32([[[1, 3, 3, ILLEGAL], [9, 3, 3, 0]]])
    returns = jnp.float32([[[50, 2, 4, 60], [1, 2, 3, 4]]])
    assert losses.compute_greedy_returns(logits, returns).tolist() == [[3, 1]]
