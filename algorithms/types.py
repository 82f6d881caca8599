"""The protocols and records through which the parts of a solver communicate.

This module does not import JAX, since worker processes use it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

from ecoc_envs.algorithms.config import RolloutConfig
from ecoc_envs.algorithms.policies.classifier import Classifier, Layers
from ecoc_envs.algorithms.policies.features import Features
from ecoc_envs.codes.bit_partition import BitPartition
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array, Namespace, Numeric

if TYPE_CHECKING:
    from ecoc_envs.algorithms.networks.actor_critic import Actor
    from ecoc_envs.algorithms.saved_state import SavedState

MAX_EPISODE_STEPS = 10_000
"""The step at which an episode with no time limit is truncated."""

type PyTree = Any


class Encoder(Protocol):
    """Maps one observation to an embedding. It is an Equinox module."""

    @property
    def size(self) -> int:
        """The length of an embedding."""

    @property
    def width(self) -> int:
        """The length of its largest intermediate array."""

    def __call__(self, observation: Array) -> Array: ...

    def export_layers(self) -> tuple[Features, Layers]:
        """Return the same function in the form that a `Classifier` stores."""

    def import_layers(self, features: Features, layers: Layers) -> Self:
        """Return an encoder with the weights that `export_layers` gave."""


class ActionHead(Protocol):
    """Maps embeddings [..., feature] to a distribution over actions. It is an Equinox module."""

    def compute_scores(self, embeddings: Array) -> Array:
        """Return a score for each bit of the code, shape [..., bit]."""

    def compute_digit_logits(self, embeddings: Array, masks: Array | None) -> list[Array]:
        """Return logits [..., digit, value] for each group of equally sized digits."""

    def compute_logits(self, embeddings: Array, digits: Array) -> Array:
        """Return the logits [state, N] of the actions with the `digits` [state, N, digit]."""

    def compute_log_normalizer(self, embeddings: Array) -> Array:
        """Return the log-sum-exp of every action's logit, shape [state]."""

    def label_parameters(self) -> PyTree:
        """Return a prefix of its tree with the name of each parameter's optimizer group."""

    def export_classifier(self, features: Features, layers: Layers) -> Classifier:
        """Return the greedy policy, given the encoder's `features` and `layers`."""

    def import_classifier(self, classifier: Classifier) -> Self:
        """Return a head with the output layer of `classifier`."""


class CandidateProposer(Protocol):
    """Chooses the actions to roll out in each state: G groups of N candidates.

    A rollout continues with its own group's policy. BRCPI has a group for each bit.
    """

    @property
    def shape(self) -> tuple[int, int]:
        """G and N."""

    def init_state(self) -> PyTree:
        """Return what it carries from one iteration to the next."""

    def propose_candidates(
        self, state: PyTree, actor: "Actor", observations: Array, masks: Array | None, key: Array
    ) -> Array | None:
        """Return digits [state, N, digit], or None if all states have the same candidates."""

    def get_actions(self, digits: Array | None, xp: Namespace) -> Array:
        """Return those candidates as actions, shape [1 or state, G, N, ...]."""

    def compute_logits(self, head: ActionHead, embeddings: Array, digits: Array | None) -> Array:
        """Return the candidates' logits, shape [state, G, N]."""

    def select_actions(
        self, classifier: Classifier, observations: Array, masks: Array | None, xp: Namespace
    ) -> Array:
        """Return each group's greedy action, shape [..., G, ...]."""

    def update_state(self, state: PyTree, observations: Array, targets: "Targets") -> PyTree:
        """Return `state` after an iteration with the given results."""


class PolicyOutputs(NamedTuple):
    logits: Array
    """The candidates' logits, −inf where illegal, shape [state, G, N]."""
    log_normalizer: Array
    """See `ActionHead.compute_log_normalizer`. XLA drops it if the loss does not use it."""


class Targets(NamedTuple):
    returns: Array
    """The candidates' estimated returns, shape [state, G, N]."""
    digits: Array | None
    """The result of `CandidateProposer.propose_candidates`."""
    gap: Array
    """The typical difference between a state's best and mean return."""
    progress: Array
    """The fraction of the budget that is spent."""


class PolicyLoss(Protocol):
    """A scalar that JAX differentiates with respect to `outputs`."""

    def __call__(self, outputs: PolicyOutputs, targets: Targets) -> Array: ...


class ValueLoss(Protocol):
    """A scalar that JAX differentiates with respect to `values`, shape [state, G]."""

    def __call__(self, values: Array, greedy_returns: Array, targets: Targets) -> Array: ...


class RolloutPolicy(Protocol):
    """A policy and a value estimate for each group of candidates.

    `select_actions` and `estimate_values` are deterministic, so a backend may tabulate them.
    """

    @property
    def features(self) -> Features: ...

    @property
    def width(self) -> int:
        """The length of its largest intermediate array for one observation."""

    def select_actions(self, observations: Array, masks: Array | None, xp: Namespace) -> Array:
        """Return the legal actions [..., option, ...] that it may play."""

    def sample_action(
        self,
        get_option: Callable[[Array], Array],
        group: Array,
        noise: Array | tuple[Array, Array],
        mask: Array | None,
        xp: Namespace,
    ) -> Array:
        """Return one action, given a lookup in those options and two random uint32."""

    def estimate_values(self, observation: Array) -> Array | None:
        """Return the value for each group, shape [G], or None if it has no estimate."""


@dataclass(frozen=True)
class RolloutSettings:
    rollouts: int
    """K, the rollouts for each state and candidate."""
    horizon: int
    """T, the steps in a rollout, including the candidate's own."""
    gamma: float
    shared_noise: bool = True
    """Whether the candidates in a state get common random numbers."""
    chunk_size: int | None = None
    """How many rollouts run at once. None suits the device."""


@dataclass(frozen=True)
class IterationPlan:
    """The experience that an algorithm needs in each iteration."""

    state_count: int
    """S."""
    settings: RolloutSettings
    has_fixed_states: bool = False
    """Whether every iteration uses the initial sample of states."""
    needs_masks: bool = False
    """Whether the algorithm reads `Experience.masks`."""
    on_policy_fraction: float = 0.0


class RolloutRequest(NamedTuple):
    """What an algorithm asks a backend to roll out."""

    greedy_policy: RolloutPolicy
    """It plays the episodes that find training states."""
    rollout_policy: RolloutPolicy
    """It continues and ends each rollout."""
    proposer: CandidateProposer
    proposer_state: PyTree = None
    actor: Any = None

    def propose_candidates(
        self, observations: Array, masks: Array | None, key: Array
    ) -> Array | None:
        state = self.proposer_state
        return self.proposer.propose_candidates(state, self.actor, observations, masks, key)


class InitialSample(NamedTuple):
    """The states that random play finds before the first iteration."""

    observations: Array
    masks: Array | None
    source_state: PyTree


class Experience(NamedTuple):
    """One iteration's training data."""

    observations: Array
    masks: Array | None
    digits: Array | None
    """The result of `CandidateProposer.propose_candidates`."""
    returns: Array
    """Q̃, shape [state, G, N]. It is arbitrary for an illegal candidate."""
    legal: Array | None
    """Which candidates were legal, if there are masks, shape [state, G, N]."""
    has_terminated: Any
    """Whether any rollout terminated."""
    max_reward: Array
    """The largest sum of rewards in one rollout, without the value estimate."""
    step_count: Array
    """The environment steps that were simulated inside the block."""
    noisy_sample_count: Numeric
    """The size of the buffer, if the returns are stored random outcomes, and else infinity."""


class StepInputs(NamedTuple):
    """The arguments of one `Algorithm.step`. A block's have a further leading axis."""

    iteration: Any
    key: Array
    progress: Any
    """The fraction of the budget that is spent."""
    data: PyTree
    """What the `Collector` gathered for this step."""


class StepError(IntEnum):
    NONE = 0
    NO_LEGAL_ACTION = 1
    NON_FINITE_RETURN = 2


class Metrics(NamedTuple):
    step_count: Array
    """The environment steps that were simulated inside the block."""
    changed_fraction: Array
    """The fraction of the states in which the policy had to change."""
    error: Array
    """A `StepError`."""

    @classmethod
    def from_experience(cls, experience: Experience, xp: Namespace) -> "Metrics":
        """Return the metrics of an iteration in which the policy did not change."""
        is_finite, legal = xp.isfinite(experience.returns), experience.legal
        is_finite = is_finite if legal is None else is_finite | ~legal
        error = xp.where(is_finite.all(), StepError.NONE, StepError.NON_FINITE_RETURN)
        if legal is not None:
            error = xp.where(legal.any(axis=-1).all(), error, StepError.NO_LEGAL_ACTION)
        return cls(experience.step_count, xp.float32(0), error)


class Algorithm[State](Protocol):
    """A pure training algorithm. It is an Equinox module, whose arrays stay outside the carry.

    `State` is a named tuple with the field `source_state`, which a `Collector` may replace.
    """

    def init(self, key: Array, sample: InitialSample) -> State:
        """Return the state before the first iteration."""

    def step(self, state: State, inputs: StepInputs) -> tuple[State, Metrics]:
        """Run one iteration."""

    def get_policy(self, state: State) -> Classifier:
        """Return the newest greedy policy."""

    def get_request(self, state: State) -> RolloutRequest:
        """Return what the next step will ask its `ExperienceSource` for."""


class ExperienceSource(Protocol):
    """The part of a backend that runs inside `Algorithm.step`. It is an Equinox module."""

    def generate_experience(
        self, state: PyTree, request: RolloutRequest, inputs: StepInputs
    ) -> tuple[PyTree, Experience]:
        """Return its next `state` and the iteration's experience."""


class Collection(NamedTuple):
    source_state: PyTree
    data: PyTree
    """`StepInputs.data` for a block, with a leading axis of `Collector.max_block_length`."""
    length: int
    """For how many iterations it holds data."""


class Collector(Protocol):
    """The part of a backend that runs on the host, between two blocks."""

    source: ExperienceSource
    max_block_length: int

    def sample_initial_states(self, key: Array, deadline: float) -> InitialSample:
        """Find S states by random play."""

    def collect_data(
        self,
        source_state: PyTree,
        get_request: Callable[[], RolloutRequest],
        inputs: StepInputs,
        length: int,
        deadline: float,
    ) -> Collection:
        """Gather the data of at most `length` iterations, of which the first has `inputs`.

        Raises `DeadlineExceededError` at `deadline`, a reading of `time.perf_counter`.
        """

    def get_state(self) -> dict[str, Any]:
        """Return what it has stored, for a checkpoint."""

    def restore_state(self, saved: "SavedState") -> None: ...


class DeadlineExceededError(Exception):
    """The time budget ended during a collection, in which a step took `step_seconds`."""

    def __init__(self, step_seconds: float):
        self.step_seconds = step_seconds


class EnvProfile(NamedTuple):
    """What a solver may know of an environment."""

    is_exact: bool
    """Whether a step is deterministic and the observation determines the state."""
    has_cheap_noise: bool
    """Whether steps are random and compiled, so that repeating a rollout is worth its cost."""
    num_states: int | None
    max_steps: int | None


class ValidationLimits(NamedTuple):
    max_episodes: int
    max_steps: int
    batch_size: int
    """The fewest episodes to request at once."""
    is_batch_size_fixed: bool
    """Whether any other number would compile anew."""


class Backend(Protocol):
    """Runs an environment: as compiled code, or as Python in worker processes."""

    name: str
    actions: ActionSet
    """The form in which it takes the environment's actions."""
    masked: bool
    step_count: int
    """The environment steps that it has taken outside of blocks."""

    @property
    def description(self) -> str: ...

    def get_profile(self, partition: BitPartition | None) -> EnvProfile:
        """Describe the environment, or the sub-MDPs of `partition`."""

    def create_collector(
        self,
        plan: IterationPlan,
        candidate_shape: tuple[int, int],
        partition: BitPartition | None,
        config: RolloutConfig,
    ) -> Collector:
        """Return a collector. With `partition`, action 2b + s plays side s of bit b."""

    def get_validation_limits(self, policy_width: int, max_steps: float) -> ValidationLimits:
        """Size one validation, which may take about `max_steps` environment steps."""

    def play_episodes(
        self, policy: RolloutPolicy, count: int, max_steps: int, gamma: float, key: Array
    ) -> tuple[Array, Array]:
        """Return the return of each of `count` whole episodes, and whether it terminated."""

    def close(self) -> None:
        """Stop any workers. A later call starts them again."""
