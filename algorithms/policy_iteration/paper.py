"""The algorithm of Dulac-Arnold and others (2012). Comments give the lines of their Algorithm 1.

Their Algorithm 2 has the same steps on lines 10 to 17, once for each sub-MDP.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from ecoc_envs.algorithms.config import PaperConfig
from ecoc_envs.algorithms.policies.classifier import (
    Classifier,
    Layers,
    apply_layers,
    init_output_layer,
)
from ecoc_envs.algorithms.policies.features import Features
from ecoc_envs.algorithms.policies.greedy import GreedyPolicy
from ecoc_envs.algorithms.policy_iteration.listed_proposers import ListedProposer
from ecoc_envs.algorithms.policy_iteration.warm_start import Teacher
from ecoc_envs.algorithms.seeding import Stream
from ecoc_envs.algorithms.simulation.noise import Noise, fold_in, to_key
from ecoc_envs.algorithms.types import (
    ExperienceSource,
    InitialSample,
    Metrics,
    RolloutRequest,
    StepInputs,
)
from ecoc_envs.codes import Code
from ecoc_envs.spaces import masks as mask_utils
from ecoc_envs.spaces.actions import ActionSet, unstack_digits
from ecoc_envs.utils.arrays import Array, Namespace
from ecoc_envs.utils.stored_names import declare_stored_names

_RELATIVE_TOLERANCE = 1e-6
"""Returns that differ only by float32 rounding are tied."""


@declare_stored_names("classifiers", "trained_count")
class PaperState(NamedTuple):
    classifiers: Classifier
    """The mixture's classifiers, with their layers stacked, the newest first."""
    trained_count: Array
    source_state: None = None
    """The paper's training states are fixed."""


class MixturePolicy(NamedTuple):
    """π_k: the newest classifier with probability 1 − α, and else π_k−1. π₀ acts at random."""

    classifiers: Classifier
    trained_count: Array
    proposer: ListedProposer
    alpha: float

    @property
    def size(self) -> int:
        return len(self.classifiers.layers[0][0])

    @property
    def features(self) -> Features:
        return self.classifiers.features

    @property
    def width(self) -> int:
        return self.size * self.classifiers.width

    def decode_actions(
        self, age: int, observations: Array, legal: Array | None, xp: Namespace
    ) -> Array:
        """Lines 21 and 23: return what the classifier of the given `age` plays in each group."""
        layers = tuple((weights[age], biases[age]) for weights, biases in self.classifiers.layers)
        scores = self.classifiers._replace(layers=layers).compute_scores(observations, xp)
        return self.proposer.decode_scores(scores, legal, xp)

    def select_actions(self, observations: Array, masks: Array | None, xp: Namespace) -> Array:
        legal = self.proposer.find_legal(masks)
        options = [self.decode_actions(age, observations, legal, xp) for age in range(self.size)]
        return xp.concatenate(options, axis=2 - self.proposer.actions.ndim)

    def sample_action(
        self,
        get_option: Callable[[Array], Array],
        group: Array,
        noise: Noise,
        mask: Array | None,
        xp: Namespace,
    ) -> Array:
        (group_count, count), legal = self.proposer.shape, self.proposer.find_legal(mask)
        uniform = ((noise[0] >> 8).astype(np.int32) + 1) / 2**24
        age = xp.minimum(xp.log(uniform) / math.log(self.alpha), self.size - 1).astype(np.int32)
        integers = (noise[1] >> 1).astype(np.int32)[..., None]
        (index,) = mask_utils.sample_legal_digits(
            None if legal is None else legal[group], (count,), integers, xp
        )
        random_action = self.proposer.compute_action(group, index, xp)
        is_trained = age < self.trained_count
        return xp.where(is_trained, get_option(age * group_count + group), random_action)

    def estimate_values(self, observation: Array) -> None:
        return None


class PaperPolicyIteration(eqx.Module):
    """Whole rollouts on one set of states, linear hinge classifiers, and an α-mixture."""

    config: PaperConfig
    proposer: ListedProposer
    features: Features
    code: Code
    hamming: bool
    """RCPI plays its largest output (equation 1), and the others decode signs (equation 2)."""
    source: ExperienceSource
    actions: ActionSet
    teacher: Teacher | None

    def init(self, key: Array, sample: InitialSample) -> PaperState:
        layer = init_output_layer(self.features.size, self.code.bits)
        classifier, size = Classifier(self.features, (layer,), self.code, self.hamming), 0
        if self.teacher is not None:  # π₀ is the initial policy, or a linear fit to it
            size = self.config.mixture_size
            if self.teacher.can_initialize(classifier):
                classifier = self.teacher.classifier._replace(code=self.code)
            else:
                digits = eqx.filter_jit(Teacher.select_digits)(self.teacher, *sample[:2])
                labels = self.code.encode_digits(unstack_digits(np.asarray(digits)))
                layers = _fit_classifier(self.features, sample[0], labels, self.config, key)
                classifier = classifier._replace(layers=layers)
        layers = jax.tree.map(
            lambda leaf: np.stack([leaf] * self.config.mixture_size), classifier.layers
        )
        return PaperState(classifier._replace(layers=layers), np.array(size, np.int32))

    def get_policy(self, state: PaperState) -> Classifier:
        newest = jax.tree.map(lambda stack: stack[0], state.classifiers.layers)
        return state.classifiers._replace(layers=newest)

    def get_request(self, state: PaperState) -> RolloutRequest:
        greedy_policy = GreedyPolicy(self.get_policy(state), self.actions)
        return RolloutRequest(greedy_policy, self._get_mixture(state), self.proposer)

    def step(self, state: PaperState, inputs: StepInputs) -> tuple[PaperState, Metrics]:
        _, experience = self.source.generate_experience(None, self.get_request(state), inputs)
        observations, _, _, returns, legal, *_ = experience  # lines 5 to 8
        returns = returns if legal is None else jnp.where(legal, returns, -jnp.inf)
        best, best_return = returns.argmax(axis=-1), returns.max(axis=-1, keepdims=True)  # line 9
        is_tied = returns >= best_return - _RELATIVE_TOLERANCE * jnp.abs(best_return)
        is_unique = is_tied.sum(axis=-1) == 1  # line 10, the "≪" test
        labels = self.proposer.compute_labels(best, is_unique)  # lines 11 and 15 to 19
        features = state.classifiers.features
        layers = _fit_classifier(features, observations, labels, self.config, inputs.key)  # line 20

        layers = jax.tree.map(  # line 24
            lambda new, stack: jnp.concatenate([new[None], stack[:-1]]),
            layers,
            state.classifiers.layers,
        )
        updated = PaperState(state.classifiers._replace(layers=layers), state.trained_count + 1)
        mixture = self._get_mixture(updated)
        new, old = (mixture.decode_actions(age, observations, legal, jnp) for age in (0, 1))
        changed = (new != old).reshape(*best.shape, -1).any(axis=-1).mean()  # for line 26
        changed = jnp.where(state.trained_count > 0, changed, 1)
        return updated, Metrics.from_experience(experience, jnp)._replace(changed_fraction=changed)

    def _get_mixture(self, state: PaperState) -> MixturePolicy:
        classifiers, trained_count, _ = state
        return MixturePolicy(classifiers, trained_count, self.proposer, self.config.alpha)


def compute_hinge_loss(outputs: Array, labels: Array, labeled_fractions: Array) -> Array:
    """Sum each bit's mean hinge loss over its own examples.

    Args:
        outputs: The classifiers' outputs, shape [state, bit].
        labels: ±1, or 0 for an example that does not count, of the same shape.
        labeled_fractions: The fraction of all examples that count, shape [bit].
    """
    losses = jnp.where(labels != 0, optax.hinge_loss(outputs, labels), 0)
    return (losses.mean(axis=0) / labeled_fractions).sum()


@eqx.filter_jit
def _fit_classifier(
    features: Features, observations: Array, labels: Array, config: PaperConfig, key: Array
) -> Layers:
    """Fit a linear classifier for each bit by stochastic gradient descent."""
    labeled_fractions = jnp.maximum(jnp.abs(labels).mean(axis=0), 1 / len(labels))
    optimizer = optax.sgd(config.learning_rate)

    def compute_loss(layers: Layers, batch: Array) -> Array:
        outputs = apply_layers(features, layers, observations[batch], jnp)
        return compute_hinge_loss(outputs, labels[batch], labeled_fractions)

    def run_sgd_step(layers: Layers, batch: Array) -> tuple[Layers, None]:
        updates, _ = optimizer.update(jax.grad(compute_loss)(layers, batch), optimizer.init(layers))
        return optax.apply_updates(layers, updates), None

    shape = config.sgd_steps, config.batch_size
    batches = jax.random.randint(to_key(fold_in(key, Stream.FIT)), shape, 0, len(labels))
    layers: Layers = (init_output_layer(features.size, labels.shape[1]),)
    return jax.lax.scan(run_sgd_step, layers, batches)[0]
