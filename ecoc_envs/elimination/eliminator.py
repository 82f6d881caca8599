"""The public `Eliminator`, which wrappers share and which can be frozen and saved."""

import copy
import os
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from ecoc_envs.elimination import records
from ecoc_envs.elimination.ridge import Beta, RidgeSettings, RidgeState, TabularFit
from ecoc_envs.elimination.valid_regions import ValidBoxes, ValidTable
from ecoc_envs.storage.container import FileFormat
from ecoc_envs.utils.arrays import Array, HostArray
from ecoc_envs.utils.memory import get_chunk_size
from ecoc_envs.utils.validation import InvalidTypeError, validate_choice

FORMAT = FileFormat("eliminator", 2)


class Eliminator:
    """Learns which actions are invalid in which states. Its first wrapper sets its dimensions.

    Args:
        beta: β, the confidence parameter: a constant, or the paper's `Bound`. None adapts to the
            observed noise, so a clean signal needs one sample and a noisy one several.
        ridge: λ, the regularization strength.
        threshold: ℓ, the predicted signal above which an action is eliminated.
        keep_valid: Whether an action stays admissible wherever its signal has once been at most
            `threshold`. False is the published rule.
    """

    def __init__(
        self,
        *,
        beta: Beta = None,
        ridge: float = RidgeSettings().ridge,
        threshold: float = RidgeSettings().threshold,
        keep_valid: bool = True,
    ):
        self.settings = RidgeSettings.from_arguments(beta, ridge, threshold)
        self.keep_valid = validate_choice("keep_valid", keep_valid, [True, False])
        self.frozen = False
        """While this is set, it learns nothing and needs no signal."""
        self.state: RidgeState | None = None
        self._process = os.getpid()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Load the file that `save` wrote to `path`, including its `frozen` flag."""

        def build(header: dict[str, Any], tensors: dict[str, Any]) -> Any:
            state = records.deserialize_state(header, "", tensors)
            loaded = cls(**state.settings._asdict(), keep_valid=state.valid is not None)
            loaded.state, loaded.frozen = state, bool(header["frozen"])
            return loaded

        return FORMAT.read(path, build)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file to `path`, atomically."""
        tensors: dict[str, Any] = {}
        header = records.serialize_state(self._initialized_state, "", tensors) | {
            "frozen": self.frozen
        }
        FORMAT.write(path, header, tensors)

    def copy(self) -> Self:
        """Return a copy that learns independently of this one."""
        other = copy.deepcopy(self)
        other._process = os.getpid()
        return other

    def check_shared(self) -> None:
        """Raise `ValueError` for an unfrozen copy that was pickled from another process."""
        if self._process != os.getpid() and not self.frozen:
            raise ValueError(
                "this Eliminator comes from another process, which would not see what it learns "
                "here. Wrap the whole vector environment in VectorActionEliminationWrapper, or "
                "freeze it, or pass eliminator.copy()"
            )

    def attach(self, actions: int, size: int, one_hot: bool) -> None:
        """Allocate the state for these dimensions, or raise `ValueError` if it has others."""
        if self.state is None:
            self.state = RidgeState.create_empty(actions, size, one_hot, self.settings)
            if self.keep_valid:
                table = ValidTable(np.zeros((size, actions), bool)) if one_hot else None
                self.state = self.state._replace(valid=table or ValidBoxes.create_empty(size))
        if (current := self.state.sizes) != (actions, size, one_hot):
            raise ValueError(
                f"the eliminator has {_format_sizes(*current)}, "
                f"and the environment has {_format_sizes(actions, size, one_hot)}"
            )

    def update(self, x: Array, action: Array | int, signal: Array | float) -> None:
        """Learn from one signal or a batch of signals, unless frozen.

        Args:
            x: Features [..., feature], or state indices [...] for one-hot features.
            action: Zero-based action indices, shape [...].
            signal: Values from 0 to 1, shape [...].
        """
        state = self._initialized_state
        if self.frozen:
            return
        if isinstance(state.fit, TabularFit) or np.ndim(action) == 0:
            self.state = state.add_signal(x, action, signal)
            return
        for sample in zip(x, np.asarray(action), np.asarray(signal), strict=True):
            self.update(*sample)

    def admissible(self, x: Array, legal: Array | None = None) -> HostArray:
        """Return booleans [..., action]: the `legal` actions not eliminated at the features `x`."""
        state = self._initialized_state
        if isinstance(state.fit, TabularFit) or np.ndim(x) == 1:
            return np.asarray(state.admissible(x, legal))
        width = state.fit.thetas.size + (0 if state.valid is None else state.valid[0].size)
        chunk_size = get_chunk_size(width)
        chunks = [slice(start, start + chunk_size) for start in range(0, len(x), chunk_size)]
        return np.concatenate(
            [
                state.admissible(x[chunk], None if legal is None else legal[chunk])
                for chunk in chunks
            ]
        )

    def seal(self) -> None:
        """Freeze permanently and make the arrays read-only, so that snapshots can skip them."""
        self.frozen = True
        if self.state is not None:
            fit, log_dets, signal_counts, _, valid = self.state
            for array in *fit[:2], log_dets, signal_counts, *(valid or ()):
                np.asarray(array).flags.writeable = False

    @property
    def _initialized_state(self) -> RidgeState:
        if self.state is None:
            raise ValueError("this Eliminator has seen no observation yet; reset its wrapper first")
        return self.state


def count_discrete_actions(space: spaces.Space[Any], owner: str) -> int:
    """Return the size of `space`, which must be `Discrete`. The error names `owner`."""
    if not isinstance(space, spaces.Discrete):
        raise InvalidTypeError(
            f"{owner} stores values for each action, so it needs a Discrete action space, not "
            f"{space}; enumerate the actions with gymnasium.wrappers.TransformAction"
        )
    return int(space.n)


def _format_sizes(action_count: int, size: int, one_hot: bool) -> str:
    return f"{action_count:,} actions and {size:,} {'states' if one_hot else 'features'}"
