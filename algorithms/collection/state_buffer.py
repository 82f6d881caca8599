"""The plain backend's training states, with the outcomes of their rollouts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ecoc_envs.algorithms.collection.episodes import TimeStep
from ecoc_envs.algorithms.collection.replay_buffer import ReplayBuffer
from ecoc_envs.algorithms.collection.tasks import Outcomes, Snapshot
from ecoc_envs.algorithms.config import ExplorationConfig
from ecoc_envs.algorithms.exploration import StateWeights, compute_state_weights
from ecoc_envs.algorithms.saved_state import SavedState
from ecoc_envs.utils.arrays import HostArray

MAX_STATES, MAX_BYTES = 2**16, 2**29
_ROLLOUT_TENSORS = {
    "digits": "tried",
    "rewards": "outcomes.rewards",
    "discounts": "outcomes.discounts",
    "observations": "outcomes.observations",
    "legal": "outcomes.legal",
}
"""The stored name of each column of `StateBuffer.stack_rollouts`."""


@dataclass(slots=True, eq=False)
class PathNode:
    """How a state was reached. A checkpoint stores this tree, since a snapshot is a pickle."""

    parent: "PathNode | None"
    moves: HostArray
    """Those since `parent` or the reset, as `tasks.replay_paths` takes them."""

    def get_full_path(self) -> HostArray:
        parts, node = [self.moves], self
        while node.parent is not None:
            node = node.parent
            parts.append(node.moves)
        return np.concatenate(parts[::-1])


@dataclass(slots=True, eq=False)
class StoredState:
    snapshot: Snapshot
    """After a resume its `state` is empty, until `path` is replayed."""
    path: PathNode
    snapshot_bytes: int
    rollouts: bytes = b""
    """One row of a structured array. Joining rows is much faster than stacking small arrays."""

    @property
    def nbytes(self) -> int:
        arrays = self.snapshot.timestep[:2]
        array_bytes = sum(array.nbytes for array in arrays if array is not None)
        return self.snapshot_bytes + len(self.rollouts) + array_bytes


def stack_observations(states: Sequence[StoredState]) -> HostArray:
    """Return the observations of `states`, shape [state, ...]."""
    return np.array([state.snapshot.timestep.observation for state in states])


def stack_masks(states: Sequence[StoredState]) -> HostArray | None:
    """Return the masks of `states`, shape [state, value], or None if they have none."""
    if states[0].snapshot.timestep.mask is None:
        return None
    return np.array([state.snapshot.timestep.mask for state in states])


def compute_weights(
    states: Sequence[StoredState], observations: HostArray, config: ExplorationConfig
) -> StateWeights:
    """Return the sampling probabilities of `states`, whose `observations` are [state, ...]."""
    rewards = np.array([state.snapshot.timestep.reward for state in states])
    ages = np.array([state.snapshot.age for state in states])
    return compute_state_weights(observations, rewards, ages, config)


class StateBuffer:
    """A `ReplayBuffer` of states, which are sampled by the weights that `config` defines."""

    def __init__(self, config: ExplorationConfig) -> None:
        self.states = ReplayBuffer[StoredState](MAX_STATES, MAX_BYTES)
        self.origin_weights: HostArray | None = None
        """Each state's probability of being the origin of an exploration segment."""
        self._config = config
        self._observations = self._cumulative_weights = np.zeros(0)
        self._row_dtype: np.dtype[np.void] | None = None

    def add_states(self, new: Sequence[StoredState]) -> None:
        """Add the states `new`, evict the oldest beyond the limits, and update the weights."""
        old, observations = list(self.states), stack_observations(new)
        item_bytes = np.mean([state.nbytes for state in [*old[-64:], new[0]]])
        self.states.set_item_size(float(item_bytes), len(new))
        for state in new:
            self.states.add_item(state)
        if old:
            observations = np.concatenate([self._observations, observations])
        self._observations = observations[-len(self.states) :]
        weights = compute_weights(list(self.states), self._observations, self._config)
        self.origin_weights = np.asarray(weights.origin)
        self._cumulative_weights = np.cumsum(weights.training)

    def sample_states(
        self, count: int, rng: np.random.Generator
    ) -> tuple[list[StoredState], HostArray]:
        """Return `count` training states, and their observations [state, ...]."""
        indices = self.states.sample_indices(count, rng, self._cumulative_weights)
        return self.states.get_items(indices), self._observations[indices]

    def store_rollouts(
        self, state: StoredState, digits: HostArray | None, outcomes: Outcomes
    ) -> None:
        """Pack the candidates' `digits` [candidate, digit] and their `outcomes` into `state`."""
        row = outcomes._asdict() | ({} if digits is None else {"digits": digits})
        if self._row_dtype is None:
            if outcomes.observations.dtype.kind != "f":  # other states may use a wider integer
                row["observations"] = outcomes.observations.astype(np.int64)
            self._row_dtype = np.dtype([(name, a.dtype, a.shape) for name, a in row.items()])
        state.rollouts = np.array(tuple(row.values()), self._row_dtype).tobytes()

    def stack_rollouts(self, states: Sequence[StoredState]) -> dict[str, HostArray]:
        """Return each field of `Outcomes`, and any "digits", with a leading axis for `states`."""
        rows = np.frombuffer(b"".join([state.rollouts for state in states]), self._row_dtype)
        return {name: rows[name] for name in rows.dtype.names or ()}

    def get_state(self) -> dict[str, Any] | None:
        """Return the tensors for a checkpoint, or None if the buffer is empty."""
        if not (states := list(self.states)):
            return None
        indices: dict[PathNode | None, int] = {None: -1}
        for state in states:  # each node is numbered after its parent
            ancestors: list[PathNode] = []
            node: PathNode | None = state.path
            while node is not None and node not in indices:
                ancestors.append(node)
                node = node.parent
            for node in reversed(ancestors):
                indices[node] = len(indices) - 1
        nodes = [node for node in indices if node is not None]
        rollouts = self.stack_rollouts(states) if all(s.rollouts for s in states) else {}
        return {_ROLLOUT_TENSORS[name]: column.copy() for name, column in rollouts.items()} | {
            "moves": np.concatenate([node.moves for node in nodes]),
            "trail_lengths": np.array([len(node.moves) for node in nodes]),
            "trails_before": np.array([indices[node.parent] for node in nodes]),
            "trails": np.array([indices[state.path] for state in states]),
            "observations": self._observations,
            "masks": stack_masks(states),
            "ages": np.array([state.snapshot.age for state in states]),
            "rewards": np.array([state.snapshot.timestep.reward for state in states]),
            "state_bytes": np.array([state.snapshot_bytes for state in states]),
        }

    def restore_state(self, saved: SavedState) -> None:
        """Replace its contents with those that `get_state` gave."""
        self.states.replace_items([])
        self.origin_weights = None
        if "trails" not in saved:
            return
        nodes: list[PathNode] = []
        segments = np.split(saved["moves"], saved["trail_lengths"].cumsum()[:-1])
        for parent, moves in zip(saved["trails_before"].tolist(), segments, strict=True):
            nodes.append(PathNode(None if parent < 0 else nodes[parent], moves))
        columns = {name: saved[key] for name, key in _ROLLOUT_TENSORS.items() if key in saved}
        digits, has_masks, states = columns.pop("digits", None), "masks" in saved, []
        for index, node_index in enumerate(saved["trails"].tolist()):
            observation, reward = saved["observations"][index, ...], float(saved["rewards"][index])
            timestep = TimeStep(observation, saved["masks"][index] if has_masks else None, reward)
            snapshot = Snapshot(b"", timestep, int(saved["ages"][index]))
            states.append(
                StoredState(snapshot, nodes[node_index], int(saved["state_bytes"][index]))
            )
            if columns:
                outcomes = Outcomes(**{name: column[index] for name, column in columns.items()})
                self.store_rollouts(states[-1], None if digits is None else digits[index], outcomes)
        self.add_states(states)
