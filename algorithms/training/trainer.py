"""`learn`, which is the same for every solver and agent."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax

from ecoc_envs.algorithms.policies.policy import Policy
from ecoc_envs.algorithms.saved_state import SavedState
from ecoc_envs.algorithms.seeding import MAX_SEED
from ecoc_envs.algorithms.simulation.devices import describe_device, resolve_device
from ecoc_envs.algorithms.training.budget import Budget, BudgetUsage, Limits, TimeBudgetError
from ecoc_envs.algorithms.training.checkpoints import FORMAT, Checkpoint
from ecoc_envs.algorithms.training.env_settings import EnvSettings
from ecoc_envs.algorithms.training.fingerprint import compute_json_checksum
from ecoc_envs.algorithms.training.history import Iteration, deserialize_history, serialize_history
from ecoc_envs.codes import Code
from ecoc_envs.codes.records import to_record
from ecoc_envs.utils.processes import raise_on_sigterm
from ecoc_envs.utils.validation import validate_integer

type Callback = Callable[[Iteration], Any]
STOP = "stop"
"""What a callback returns to end training. A progress bar's `update` may return True or False."""


class _Position(NamedTuple):
    """How far a run has come."""

    call_index: int
    """How many calls of `learn` had run to their end before this one."""
    round_index: int
    """0 for a call with limits. A call with none has rounds from 1."""
    previous_best: float
    """The best return as the round began."""
    usage: BudgetUsage


class Trainer(ABC):
    """The base class of the solvers and the agents."""

    code: Code
    _env_settings: EnvSettings

    def __init__(self, seed: int, device: str | None):
        self._device = resolve_device(device)
        self.seed = validate_integer("seed", seed, 0, MAX_SEED)
        self.name = type(self).__name__
        self.history: list[Iteration] = []
        """A record of each iteration."""
        self._completed_calls = 0
        self._owned_versions: dict[Path, Any] = {}

    def learn(
        self,
        *,
        seconds: float | None = None,
        iterations: int | None = None,
        steps: int | None = None,
        callback: Callback | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
        checkpoint_seconds: float = 1.0,
    ) -> Policy:
        """Train until the first limit is reached, or with none until the policy stops improving.

        A second call continues from the first.

        Args:
            seconds: Wall time, including compilation. It is an error if compilation uses it up.
            iterations: A count of iterations. The run repeats exactly for one seed.
            steps: A count of environment steps, rounded up to whole iterations. It repeats too.
            callback: It is called with each iteration's record, and may return "stop".
            checkpoint: A file in which to keep the whole state of the run.
            resume: Whether to continue from that file. The limits then count what it has spent.
            checkpoint_seconds: The least time between two writes; 0 writes every iteration.

        Returns:
            The best policy so far.
        """
        limits = Limits(seconds, iterations, steps)
        budget = Budget(limits)
        if checkpoint is not None and checkpoint_seconds == 0:
            budget.max_block_length = 1
        if resume and checkpoint is None:
            raise ValueError("there is nothing to resume from; pass checkpoint= too")
        with raise_on_sigterm(), jax.default_device(self._device), ExitStack() as stack:
            stack.enter_context(self._open_session(budget))
            file, position = None, None
            if checkpoint is not None:
                file = self._create_checkpoint(checkpoint, checkpoint_seconds)
                stack.enter_context(file.hold_lock())
                position = self._open_checkpoint(file, resume, budget)
            try:
                self._record_iterations(self._run_rounds(position, limits, budget), callback, file)
            except TimeBudgetError:
                if file is not None and not resume and not self.history:
                    file.path.unlink(missing_ok=True)  # it is empty, and would block a second try
                raise
        return self.policy

    def check_checkpoint(self, path: str | os.PathLike[str], resume: bool) -> None:
        """Raise the error that `learn(checkpoint=path, resume=resume)` would, without training."""
        file = self._create_checkpoint(path, 0)
        with file.hold_lock():
            if resume:
                file.read_state()
            elif not file.is_owned:
                file.check_absent()

    @property
    @abstractmethod
    def policy(self) -> Policy:
        """The best policy so far."""

    @property
    def device(self) -> str:
        """JAX's device: where the networks learn, and compiled steps run."""
        return describe_device(self._device)

    @property
    @abstractmethod
    def backend(self) -> str:
        """What plays the rollouts or the episodes, and how."""

    @abstractmethod
    def _run_iterations(self, budget: Budget) -> Iterator[Iteration]:
        """Iterate until the budget is spent. Each record is in `history` before the next."""

    @abstractmethod
    def _get_rounds(self) -> Sequence[Limits]:
        """Return the rounds of a call with no limit."""

    @abstractmethod
    def _has_converged(self, round_index: int, previous_best: float) -> bool:
        """Return whether such a call ends after this round, given the best return before it."""

    @abstractmethod
    def _get_fingerprint(self) -> dict[str, Any]:
        """Return what a checkpoint's run must share with this one; see `fingerprint`."""

    @abstractmethod
    def _get_state(self) -> dict[str, Any]:
        """Return everything that training has changed, up to the last record."""

    @abstractmethod
    def _restore_state(self, saved: SavedState, budget: Budget) -> None: ...

    def _prepare_training(self, budget: Budget) -> None:  # noqa: B027
        """Build what the first iteration needs, unless it exists."""

    def _open_session(self, budget: Budget) -> AbstractContextManager[None]:
        """Return a context that lasts through one call of `learn`."""
        return nullcontext()

    @property
    def _is_between_blocks(self) -> bool:
        """Whether `_get_state` has nothing to recompute."""
        return True

    def _get_best_return(self) -> float:
        return self.history[-1].best if self.history else -math.inf

    def _create_checkpoint(self, path: str | os.PathLike[str], seconds: float) -> Checkpoint:
        code = self.code.name, self.code.bits, compute_json_checksum(to_record(self.code))
        entries = {"solver": self.name, **self._get_fingerprint(), "seed": self.seed, "code": code}
        settings = self._env_settings.checksums
        return Checkpoint(path, seconds, entries, settings, self._owned_versions)

    def _open_checkpoint(self, file: Checkpoint, resume: bool, budget: Budget) -> _Position | None:
        position = None
        if resume:
            saved = file.read_state()
            if "history" in saved:
                with FORMAT.translate_format_errors(file.path):
                    history = deserialize_history(saved.get_subtree("history"))
                    position = _deserialize_position(saved.get_subtree("position"))
                self._prepare_training(budget)
                with FORMAT.translate_format_errors(file.path):
                    self._restore_state(saved, budget)
                self.history = history
            file.take_ownership()
        elif not file.is_owned:
            file.check_absent()
            file.write_state(dict)  # at once, so that a run killed while compiling can resume
        return position

    def _record_iterations(
        self,
        iterations: Iterator[tuple[Iteration, _Position]],
        callback: Callback | None,
        file: Checkpoint | None,
    ) -> None:
        for record, position in iterations:
            self.history.append(record)
            result = None if callback is None else callback(record)
            is_stopped = isinstance(result, str) and result == STOP
            if file is not None and (
                is_stopped or record.progress == 1 or (file.is_due and self._is_between_blocks)
            ):
                file.write_state(partial(self._get_checkpoint_state, position))
            if is_stopped:
                return
        self._completed_calls += 1

    def _run_rounds(
        self, position: _Position | None, limits: Limits, budget: Budget
    ) -> Iterator[tuple[Iteration, _Position]]:
        has_limits, call_index = any(limit is not None for limit in limits), self._completed_calls
        if position is not None and position.call_index > call_index:
            return  # this call had ended, and the checkpoint is from a later one
        if (
            position is None
            or position.call_index < call_index
            or (position.round_index == 0) != has_limits
        ):
            first_round = 0 if has_limits else 1
            position = _Position(call_index, first_round, self._get_best_return(), BudgetUsage())
        self._prepare_training(budget)
        rounds = [limits, *([] if has_limits else self._get_rounds())]
        while (index := position.round_index) < len(rounds):
            budget = budget if has_limits else Budget(rounds[index], budget.max_block_length)
            budget.restore_usage(position.usage)
            if position.usage.iterations == 0 or budget.get_progress() < 1:
                for record in self._run_iterations(budget):
                    yield record, position._replace(usage=budget.get_usage())
            if has_limits or self._has_converged(index, position.previous_best):
                return
            position = _Position(call_index, index + 1, self._get_best_return(), BudgetUsage())

    def _get_checkpoint_state(self, position: _Position) -> dict[str, Any]:
        history = serialize_history(self.history)
        return self._get_state() | {"history": history, "position": _serialize_position(position)}


def _serialize_position(position: _Position) -> dict[str, float]:
    names = "call", "round", "previous_best", "iterations", "steps", "seconds", "startup_seconds"
    return dict(zip(names, (*position[:3], *position.usage), strict=True))


def _deserialize_position(saved: SavedState) -> _Position:
    call, index, iterations, steps = map(
        saved.get_integer, ("call", "round", "iterations", "steps")
    )
    usage = BudgetUsage(iterations, steps, *map(saved.get_float, ("seconds", "startup_seconds")))
    return _Position(call, index, saved.get_float("previous_best"), usage)
