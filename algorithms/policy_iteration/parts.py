"""Which proposer, head and losses the default algorithm gets for each kind of candidates."""

import math
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import numpy as np

from ecoc_envs.algorithms.config import SolverConfig
from ecoc_envs.algorithms.networks.heads import CodeHead
from ecoc_envs.algorithms.policy_iteration import losses
from ecoc_envs.algorithms.policy_iteration.mutation_proposer import MutationProposer
from ecoc_envs.algorithms.types import ActionHead, CandidateProposer, PolicyLoss, ValueLoss
from ecoc_envs.codes import Code
from ecoc_envs.spaces.actions import ActionSet


class Parts(NamedTuple):
    """The replaceable parts of `PolicyIteration`, and the settings that depend on them."""

    proposer: CandidateProposer
    create_head: Callable[[int], ActionHead]
    """Its argument is the embedding's size."""
    policy_loss: PolicyLoss
    value_loss: ValueLoss
    output_lr_scale: float
    value_scale: float
    gap_update_rate: float
    normalizes_critic: bool
    on_policy_fraction: float = 0.0
    max_hidden_units: int = 256


def create_listed_parts(
    proposer: CandidateProposer, code: Code, config: SolverConfig, is_exact: bool
) -> Parts:
    """Return the parts for candidates that are the same in every state.

    Args:
        proposer: Lists the candidates.
        code: The actions' codewords.
        config: The hyperparameters.
        is_exact: See `EnvProfile.is_exact`.
    """
    margin = config.logit_clip_margin
    parts = Parts(
        proposer=proposer,
        create_head=eqx.Partial(_create_code_head, code, code, False),
        policy_loss=losses.ArgmaxCrossEntropyLoss(
            config.tie_tolerance, config.tie_break_weight, margin
        ),
        value_loss=losses.MaxValueLoss(),
        # One rate cannot suit both one-vs-all and a random code.
        output_lr_scale=config.output_lr_scale / max(_compute_mean_distance(code), 2),
        value_scale=config.value_scale,
        gap_update_rate=1.0,
        normalizes_critic=False,
    )
    if is_exact:
        return parts
    return parts._replace(
        policy_loss=losses.AdvantageRegressionLoss(
            config.advantage_temperature, config.regression_weight_exponent, margin
        ),
        value_loss=losses.EpsilonGreedyValueLoss(
            config.value_target_epsilon, config.value_target_anneal_fraction
        ),
        gap_update_rate=config.gap_update_rate,
        normalizes_critic=True,
    )


def create_sampled_parts(
    code: Code,
    actions: ActionSet,
    masked: bool,
    candidate_count: int,
    config: SolverConfig,
    is_exact: bool,
    rng: np.random.Generator,
) -> Parts:
    """Return the parts for `candidate_count` mutations of each state's greedy action."""
    digit_code = code.for_masks(actions.sizes) if masked else code
    proposer = MutationProposer.from_config(
        digit_code.sizes, actions, candidate_count, config, is_exact, rng
    )
    has_action_biases = len(code.sizes) == 1 and code.tables[0] is not None
    parts = create_listed_parts(proposer, code, config, is_exact)._replace(
        create_head=eqx.Partial(_create_code_head, code, digit_code, has_action_biases),
        on_policy_fraction=config.on_policy_fraction,
        max_hidden_units=128,  # its rollouts are few, so the networks take most of the time
    )
    if is_exact:
        return parts._replace(policy_loss=losses.BestActionLikelihoodLoss(config.switch_margin))
    return parts._replace(
        policy_loss=losses.PairwiseLogisticLoss(),
        value_loss=losses.EpsilonGreedyValueLoss(0.0, 1.0),
        value_scale=config.pairwise_value_scale,
    )


def get_default_candidate_count(code: Code) -> int:
    """Return N. Where decoding costs far more than the rollouts, more candidates are free."""
    return min(max(2 ** int(math.log2(max(code.sizes)) / 2), 32), 256)


def _create_code_head(code: Code, digit_code: Code, has_action_biases: bool, size: int) -> CodeHead:
    return CodeHead.from_code(code, digit_code, has_action_biases, size)


def _compute_mean_distance(code: Code) -> float:
    """Return the mean Hamming distance between two random codewords."""
    return sum(
        2.0 if table is None else float((1 - np.asarray(table).mean(axis=0) ** 2).sum()) / 2
        for table in code.tables
    )
