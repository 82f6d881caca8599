"""The policy and value losses. Each is a scalar; docs/architecture.md says when each is used."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.types import PolicyOutputs, Targets
from ecoc_envs.utils.arrays import Array


class ArgmaxCrossEntropyLoss(eqx.Module):
    """For exact returns of listed candidates: cross-entropy to the highest-return candidates.

    Ties go to those that the policy already prefers. Otherwise the bits of tied actions would
    blend into a codeword that is none of them.
    """

    tie_tolerance: float
    tie_break_weight: float
    logit_clip_margin: float

    def __call__(self, outputs: PolicyOutputs, targets: Targets) -> Array:
        logits, returns = outputs.logits, targets.returns
        regrets = returns.max(axis=-1, keepdims=True) - returns
        is_legal, prior = logits > -jnp.inf, _clip_logits(logits, self.logit_clip_margin)
        target_logits = self.tie_break_weight * prior - regrets / (self.tie_tolerance * targets.gap)
        labels = jax.nn.softmax(target_logits, where=is_legal)
        return -(labels * jnp.where(is_legal, jax.nn.log_softmax(logits), 0)).sum(axis=-1).mean()


class AdvantageRegressionLoss(eqx.Module):
    """For noisy returns of listed candidates: weighted least squares from logits to advantages.

    Its gradient is linear in the returns, so noise and hidden state average out over states.
    """

    temperature: float
    weight_exponent: float
    logit_clip_margin: float

    def __call__(self, outputs: PolicyOutputs, targets: Targets) -> Array:
        logits, returns = outputs.logits, targets.returns
        is_legal, prior = logits > -jnp.inf, _clip_logits(logits, self.logit_clip_margin)
        weights = jax.nn.softmax(self.weight_exponent * prior, where=is_legal)
        advantages = returns - returns.max(axis=-1, keepdims=True)
        errors = jnp.where(is_legal, logits, 0) - advantages / (self.temperature * targets.gap)
        errors -= (weights * errors).sum(axis=-1, keepdims=True)
        return 0.5 * (weights * errors**2).sum(axis=-1).mean()


class BestActionLikelihoodLoss(eqx.Module):
    """For exact returns of sampled candidates: the negative log-likelihood of one best action.

    Without the margin the labels would follow the value network's errors, and never settle.
    """

    switch_margin: float

    def __call__(self, outputs: PolicyOutputs, targets: Targets) -> Array:
        best = find_best_candidates(targets, self.switch_margin)
        is_best = np.arange(targets.returns.shape[-1]) == best[..., None]
        return (outputs.log_normalizer - jnp.where(is_best, outputs.logits, 0).sum((1, 2))).mean()


class PairwiseLogisticLoss(eqx.Module):
    """For noisy returns of sampled candidates: a logistic loss of each against the greedy one.

    A pair is weighted by the difference of its returns, so a candidate overtakes the greedy action
    exactly where its mean return is higher. The weight is divided among the digits that differ.
    """

    def __call__(self, outputs: PolicyOutputs, targets: Targets) -> Array:
        logits, returns, digits = outputs.logits, targets.returns, targets.digits
        assert digits is not None
        greedy = logits.argmax(axis=-1, keepdims=True)
        is_greedy = np.arange(logits.shape[-1]) == greedy
        distances = (digits != jnp.take_along_axis(digits, greedy, axis=1)).sum(axis=-1)[:, None]
        gains = returns - jnp.take_along_axis(returns, greedy, axis=-1)
        gains /= targets.gap * jnp.maximum(distances, 1)
        margins = logits - jnp.where(is_greedy, logits, 0).sum(axis=-1, keepdims=True)
        margins = jnp.where(logits > -jnp.inf, margins, 0)
        losses = jnp.abs(gains) * jax.nn.softplus(margins) - jnp.maximum(gains, 0) * margins
        return losses.sum(axis=-1).mean()


class MaxValueLoss(eqx.Module):
    """For exact returns: squared error from the best candidate's return."""

    def __call__(self, values: Array, greedy_returns: Array, targets: Targets) -> Array:
        return 0.5 * ((values - targets.returns.max(axis=-1)) ** 2).mean()


class EpsilonGreedyValueLoss(eqx.Module):
    """Squared error from the return of an ε-greedy policy, whose ε falls linearly to 0.

    A policy that may slip keeps away from states where the networks' errors are costly. The best
    of several noisy returns would be biased upward.
    """

    epsilon: float
    anneal_fraction: float

    def __call__(self, values: Array, greedy_returns: Array, targets: Targets) -> Array:
        epsilon = self.epsilon * jnp.maximum(1 - targets.progress / self.anneal_fraction, 0)
        expected = greedy_returns + epsilon * (targets.returns.mean(axis=-1) - greedy_returns)
        return 0.5 * ((values - expected) ** 2).mean()


def find_best_candidates(targets: Targets, tolerance: float) -> Array:
    """Return the index [state, G] of the first candidate within `tolerance` gaps of the best.

    The first candidate is the greedy action, so it wins ties.
    """
    threshold = targets.returns.max(axis=-1, keepdims=True) - tolerance * targets.gap
    return (targets.returns >= threshold).argmax(axis=-1)


def compute_greedy_returns(logits: Array, returns: Array) -> Array:
    """Return the mean return [state, G] of the candidates with the highest logit."""
    return returns.mean(axis=-1, where=logits == logits.max(axis=-1, keepdims=True))


def _clip_logits(logits: Array, margin: float) -> Array:
    """Return constant logits with a floor, without which a bad candidate gets no gradient again."""
    logits = jax.lax.stop_gradient(logits)
    floor = -margin - np.log(logits.shape[-1])
    return jnp.maximum(logits - logits.max(axis=-1, keepdims=True), floor)
