"""The agents' hyperparameters."""

from dataclasses import dataclass

from ecoc_envs.algorithms.config_fields import (
    BaseConfig,
    fraction_field,
    integer_field,
    layer_sizes_field,
    non_negative_field,
    positive_field,
)

MAX_BATCH_SIZE = 2**16


@dataclass(frozen=True, kw_only=True)
class AgentConfig(BaseConfig):
    """The fields that every agent has."""

    gamma: float = positive_field(0.99, 1)
    """The discount."""
    epsilon: float = fraction_field(0.05)
    """The probability of a random action, once exploration is over."""
    iteration_steps: int = integer_field(256)
    """An iteration on a Gymnasium environment plays whole episodes until it has this many steps."""
    return_window: int = integer_field(100)
    """The latest training episodes whose mean return `Iteration.validation` reports."""
    validation_fraction: float = fraction_field(0.05)
    """The validation that ends a call of `learn` takes this fraction of its steps or its time."""
    max_validation_steps: int = integer_field(2**15)
    """The step count after which that validation starts no more episodes."""
    first_round_steps: int | None = integer_field(None)
    """`learn()` without limits runs rounds that double from this length. None suits the agent."""
    max_rounds: int = integer_field(6, high=64)
    """The most such rounds."""
    min_round_gain: float = non_negative_field(0.01)
    """It stops after a round that raises the return by no more than this fraction."""


@dataclass(frozen=True, kw_only=True)
class QLearningConfig(AgentConfig):
    """The hyperparameters of `QLearning` and `AEQLearning`."""

    halving: float = positive_field(100.0)
    """A value's learning rate is halving / (halving + its earlier updates)."""
    lane_count: int = integer_field(32, high=2**12)
    """The compiled episodes that step together. With one, a CPU mostly waits between kernels."""
    lane_steps: int = integer_field(256, high=2**16)
    """The steps of each lane in a compiled iteration."""
    validation_episodes: int = integer_field(256, high=2**20)
    """The episodes in a compiled validation. Each other count would compile anew."""


@dataclass(frozen=True, kw_only=True)
class DQNConfig(AgentConfig):
    """The hyperparameters of `DQN`."""

    exploration: int | None = integer_field(None)
    """The steps over which ε falls from 1. None is 20 for each action, and at least 4,000."""
    rate: float = positive_field(1e-3)
    """Adam's learning rate."""
    hidden: tuple[int, ...] | None = layer_sizes_field(None)
    """The units in each hidden layer. None is 128 filters for `Text`, and else (128, 128)."""
    batch: int = integer_field(64, high=MAX_BATCH_SIZE)
    """The transitions in a minibatch."""
    memory: int = integer_field(100_000)
    """The transitions in the replay buffer, as far as they fit in 1 GiB."""
    target_interval: int = integer_field(200)
    """The steps between copies to the target network."""
    train_interval: int = integer_field(4)
    """The steps between minibatches. Each includes those steps, so a rare one counts at once."""
    warm_up_steps: int = integer_field(256)
    """The random steps before training, whose observations set the scale of the inputs."""
    input_gain: float = positive_field(2.0)
    """The standard deviation of the first layer's initial weighted sums."""
    input_bias: float = non_negative_field(0.5)
    """That of its initial biases."""
    filter_scale: float = positive_field(0.5)
    """For `Text`, the standard deviation of the filters' initial weights."""
    trial_episodes: int = integer_field(8)
    """A greedy policy replaces the best one if it leads after each of this many episodes."""
    trial_fraction: float = fraction_field(0.1)
    """The fraction of the steps that goes to such trials."""
    promising_trial_fraction: float = fraction_field(0.25)
    """That fraction after a training episode whose return exceeds the best policy's mean."""
    retrial_interval: int = integer_field(4, 2)
    """One trial in this many is another episode of the best policy, whose lead may be noise."""


@dataclass(frozen=True, kw_only=True)
class AEDQNConfig(DQNConfig):
    """The hyperparameters of `AEDQN`, apart from the eliminator's β, λ and ℓ."""

    elimination_hidden: tuple[int, ...] | None = layer_sizes_field(None)
    """The signal network's hidden layers. None is 32 filters for `Text`, and else (64, 32)."""
    elimination_rate: float = positive_field(1e-4)
    """Its learning rate."""
    elimination_interval: int = integer_field(4)
    """It is trained on one in this many of the Q-network's minibatches."""
    refit_interval: int = integer_field(200)
    """The fewest steps between two refits of the eliminator."""
    refit_fraction: float = fraction_field(0.05)
    """That interval is also at least this fraction of the replay buffer's length."""
