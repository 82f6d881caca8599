"""The solvers' hyperparameters. docs/benchmarks.md has the ablations that justify them."""

from dataclasses import dataclass

from ecoc_envs.algorithms.config_fields import (
    BaseConfig,
    fraction_field,
    integer_field,
    layer_sizes_field,
    non_negative_field,
    positive_field,
)

MAX_STATES, MAX_HORIZON, MAX_CANDIDATES = 2**20, 10**6, 4096


@dataclass(frozen=True, kw_only=True)
class ExplorationConfig(BaseConfig):
    """How training states are found where the environment has no `sample_state`."""

    segment_steps: int = integer_field(32)
    """The most steps in one exploration segment."""
    reset_probability: float = fraction_field(0.25)
    """The probability that a segment starts from a reset instead of a stored state."""
    max_hold_steps: float = positive_field(8.0)
    """The most steps for which a segment repeats a random action, which builds up momentum."""
    tie_probability: float = fraction_field(0.5)
    """The probability that a segment's random actions give every digit the same value."""
    rarity_fraction: float = fraction_field(0.5)
    """The fraction of the sampling weight that is uniform over occupied cells, not over states."""
    cell_count: int = integer_field(1024)
    """The approximate number of cells that partition a continuous observation space."""
    region_margin: float = non_negative_field(0.5)
    """The training region's margin around the high-reward states, as a fraction of their range."""
    min_drift_ratio: float = non_negative_field(2.0)
    """An observation component is restricted only if its range is this many times the region's."""
    outside_fraction: float = fraction_field(0.1)
    """The fraction of the stored origins that lies outside the training region."""


@dataclass(frozen=True, kw_only=True)
class CollectionConfig(BaseConfig):
    """When the plain backend adds states to its buffer."""

    seconds: float = positive_field(0.25)
    """With a time budget, the target duration of one collection."""
    time_fraction: float = positive_field(0.5, 1)
    """With a time budget, the fraction of it that goes to collection."""
    noisy_time_fraction: float = positive_field(0.75, 1)
    """The same where rewards are random, since noise averages out only across states."""
    rollouts: int = integer_field(4096)
    """Without a time budget, the rollouts in one collection."""
    interval: int = integer_field(16, high=256)
    """Without a time budget, the iterations between two collections."""


@dataclass(frozen=True, kw_only=True)
class ValidationConfig(BaseConfig):
    """How often, and on how many episodes, the newest policy is compared with the best."""

    interval: int = integer_field(32)
    """The iterations between validations, which also follow each smaller power of two."""
    budget_fraction: float = positive_field(0.12, 1)
    """The largest fraction of a time or step budget for all periodic validations together."""
    sample_fraction: float = positive_field(0.015, 1)
    """The largest fraction of the budget for one policy's episodes in one validation."""
    max_paired_fraction: float = positive_field(0.1, 1)
    """If the smallest sample takes more of a time budget, the best policy is not replayed."""
    final_scale: int = integer_field(8)
    """The factor on the size of the last validation, so that it meets rare losses."""
    decisive_z_score: float = non_negative_field(3.0)
    """A difference of this many standard errors needs no paired comparison."""


@dataclass(frozen=True, kw_only=True)
class MutationConfig(BaseConfig):
    """The relative frequency of each operator that makes a candidate of several digits."""

    replace: float = non_negative_field(4.0)
    """Resample one digit from the policy, excluding its current value."""
    increment: float = non_negative_field(5.0)
    """Add a small integer to one digit."""
    fill_range: float = non_negative_field(2.0)
    """Give a range of digits one random value."""
    fill: float = non_negative_field(2.0)
    """Give every digit one random value."""
    splice: float = non_negative_field(6.0)
    """Replace a range of digits by random ones of another length, shifting the rest."""
    crossover: float = non_negative_field(7.0)
    """Splice in digits from another state's action."""
    copy: float = non_negative_field(1.0)
    """Copy another state's action."""


@dataclass(frozen=True, kw_only=True)
class RolloutConfig(BaseConfig):
    """The fields that `SolverConfig` and `PaperConfig` share."""

    gamma: float = positive_field(1.0, 1)
    """The discount."""
    states: int | None = integer_field(None, high=MAX_STATES)
    """S, the training states in an iteration. None sizes it for the device."""
    rollouts: int | None = integer_field(None)
    """K, the rollouts for each state and candidate. None is 1, or more for random steps."""
    horizon: int | None = integer_field(None, high=MAX_HORIZON)
    """T, the steps in a rollout. None is 1."""
    exploration: ExplorationConfig = ExplorationConfig()
    collection: CollectionConfig = CollectionConfig()
    validation: ValidationConfig = ValidationConfig()


@dataclass(frozen=True, kw_only=True)
class SolverConfig(RolloutConfig):
    """The hyperparameters of the default algorithm."""

    hidden: tuple[int, ...] | None = layer_sizes_field(None)
    """The units in each hidden layer. None sizes two layers from the observation."""
    learning_rate: float = positive_field(4e-3)
    """Adam's initial learning rate, which falls linearly to 0 over the budget."""
    batch_size: int | None = integer_field(None, high=MAX_STATES)
    """The states in a minibatch. None is the device's size, or a quarter of S if that is less."""
    candidates: int | None = integer_field(None, 4, MAX_CANDIDATES)
    """N, for `SampledRCPI`. None is 32, or up to 256 for a code with a very long table."""
    mutations: MutationConfig = MutationConfig()
    output_lr_scale: float = positive_field(12.0)
    """The output layer's learning-rate factor, times the mean distance between two codewords."""
    action_bias_lr_scale: float = non_negative_field(10.0)
    """The factor for the per-action biases, each of which is seldom a candidate."""
    value_scale: float = positive_field(5.0)
    """The value network's output of 1, in typical returns of the first iteration."""
    pairwise_value_scale: float = positive_field(0.5)
    """The same for noisy returns of sampled candidates, whose first returns are far too low."""
    polyak_rate: float = positive_field(0.3, 1)
    """How far the value network that ends rollouts moves toward the trained one per iteration."""
    value_decay: float = fraction_field(0.02)
    """Value targets initially shrink by this fraction: a discount that anneals to none."""
    value_target_epsilon: float = fraction_field(0.8)
    """With noisy returns, values are initially those of a policy that is random this often."""
    value_target_anneal_fraction: float = positive_field(0.6, 1)
    """The fraction of the budget by which `value_target_epsilon` has fallen to 0."""
    gap_update_rate: float = positive_field(0.05, 1)
    """With noisy returns, one iteration's weight in the moving average of the gap."""
    tie_tolerance: float = positive_field(1e-3)
    """Exact returns closer than this fraction of the gap are tied."""
    tie_break_weight: float = non_negative_field(0.9)
    """The weight of the policy's own logits among tied candidates."""
    switch_margin: float = non_negative_field(0.01)
    """A sampled candidate must gain this fraction of the gap to replace the greedy action."""
    logit_clip_margin: float = non_negative_field(4.0)
    """Candidates other than the greedy one keep a total weight of at least exp(−this)."""
    advantage_temperature: float = positive_field(0.1)
    """A noisy advantage of this fraction of the gap is worth one logit."""
    regression_weight_exponent: float = non_negative_field(0.5)
    """The power of the policy's probabilities that weights the advantage regression."""
    weight_decay: float = non_negative_field(0.005)
    """The weights' decay per iteration on a buffer of random outcomes."""
    weight_decay_sample_count: float = positive_field(10_000.0)
    """The buffer size beyond which weight decay falls in inverse proportion."""
    on_policy_fraction: float = fraction_field(0.75)
    """For `SampledRCPI`, the final fraction of the states from the policy's own episodes."""
    input_bias: float = non_negative_field(0.5)
    """The standard deviation of the first layer's initial biases."""
    warm_up_fraction: float = fraction_field(0.1)
    """With `initial_policy`, the fraction of the first budget that only fits that policy."""
    first_round_iterations: int = integer_field(1000)
    """`learn()` without limits runs up to six rounds, which double from this length."""
    min_round_gain: float = non_negative_field(1e-3)
    """It stops after a round that raises the return by no more than this fraction."""


@dataclass(frozen=True, kw_only=True)
class PaperConfig(RolloutConfig):
    """The hyperparameters of the published method."""

    states: int = integer_field(1000, high=MAX_STATES)
    """S, the size of the fixed set of training states."""
    rollouts: int = integer_field(10)
    """K, the rollouts for each state and candidate."""
    horizon: int = integer_field(100, high=MAX_HORIZON)
    """T, the steps in a rollout."""
    learning_rate: float = positive_field(0.1)
    """The step size of stochastic gradient descent."""
    batch_size: int = integer_field(32, high=MAX_STATES)
    """The states in a minibatch."""
    sgd_steps: int = integer_field(1000)
    """The minibatches that fit one classifier."""
    alpha: float = positive_field(0.5, 0.999)
    """α, the probability of acting as the previous policy did."""
    mixture_size: int = integer_field(8, 2, 64)
    """The classifiers in the mixture. The oldest takes the weight of all before it."""
    max_iterations: int = integer_field(30)
    """`learn()` without limits stops after this many iterations, if it has not converged."""
