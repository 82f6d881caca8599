"""The four solvers, each a choice of parts for `Solver`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from ecoc_envs.algorithms.config import SolverConfig
from ecoc_envs.algorithms.policy_iteration.listed_proposers import BitValueProposer, ListedProposer
from ecoc_envs.algorithms.policy_iteration.parts import (
    Parts,
    create_sampled_parts,
    get_default_candidate_count,
)
from ecoc_envs.algorithms.policy_iteration.solver import Solver
from ecoc_envs.algorithms.seeding import Stream, derive_key
from ecoc_envs.codes import Code, one_vs_all_code
from ecoc_envs.codes.bit_partition import BitPartition
from ecoc_envs.simulator import Simulator
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.env_copy import Env, EnvSource


class ERCPI(Solver):
    """Tries all A actions in each state, and learns the C bits of the best one's codeword.

    It is the paper's Algorithm 1. `Solver` describes the options.
    """

    max_actions = 20_000


class RCPI(Solver):
    """Tries all A actions in each state, and learns one output for each action.

    It is ERCPI with the one-vs-all code. `Solver` describes the options.
    """

    max_actions = ERCPI.max_actions

    @staticmethod
    def _create_default_code(env: Env | Simulator) -> Code:
        return one_vs_all_code(ActionSet.from_space(env.action_space).count)

    @staticmethod
    def _create_paper_code(num_actions: int, seed: int) -> Code:
        return one_vs_all_code(num_actions)


class BRCPI(Solver):
    """Solves the C two-action sub-MDPs, in one batch, and decodes their answers together.

    It is the paper's Algorithm 2. `Solver` describes the options.
    """

    def _create_partition(self) -> BitPartition:
        bits = range(self.code.bits)
        return BitPartition.from_code(self.code, bits, self._backend.actions, self._backend.masked)

    def _create_listed_proposer(self) -> ListedProposer:
        return BitValueProposer.from_code(self.code)

    def _create_parts(self, config: SolverConfig, is_exact: bool) -> Parts:
        # Each bit is a classifier of its own, so distances between codewords do not matter.
        return super()._create_parts(config, is_exact)._replace(output_lr_scale=1.0)


class SampledRCPI(Solver):
    """Tries a few dozen mutations of the policy's action in each state, and learns the C bits.

    With a product code it never lists the actions.

    Args:
        env: As for `Solver`.
        seed: As for `Solver`.
        candidates: N, the actions tried in each state. None is 32, or up to 256 for a code with a
            very long table. With no more than N actions it tries them all, as ERCPI does.
        options: Those of `Solver`.
    """

    def __init__(
        self, env: EnvSource, seed: int = 0, *, candidates: int | None = None, **options: Any
    ):
        config = options.pop("config", None) or SolverConfig()
        if not isinstance(config, SolverConfig):
            raise TypeError(f"config must be a SolverConfig, not {config!r:.60}")
        config = config if candidates is None else replace(config, candidates=candidates)
        super().__init__(env, seed, config=config, **options)

    @classmethod
    def paper(cls, *_: Any, **__: Any) -> Self:
        raise ValueError("SampledRCPI has no published form; RCPI, ERCPI and BRCPI have")

    def _create_parts(self, config: SolverConfig, is_exact: bool) -> Parts:
        count = config.candidates or get_default_candidate_count(self.code)
        if self.code.num_actions <= count:
            return super()._create_parts(config, is_exact)
        actions, masked = self._backend.actions, self._backend.masked
        rng = np.random.default_rng(derive_key(self.seed, Stream.CANDIDATES))
        return create_sampled_parts(self.code, actions, masked, count, config, is_exact, rng)
