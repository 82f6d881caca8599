"""A DQN's stored transitions. Equal observations are one object, which a network evaluates once."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from gymnasium import spaces

from ecoc_envs.algorithms.collection.replay_buffer import ReplayBuffer
from ecoc_envs.algorithms.policies.features import Features, TextFeatures, create_scaled_features
from ecoc_envs.algorithms.q_learning.config import MAX_BATCH_SIZE
from ecoc_envs.algorithms.q_learning.networks import Minibatch
from ecoc_envs.algorithms.q_learning.tables import Transition
from ecoc_envs.algorithms.saved_state import SavedState
from ecoc_envs.spaces.observations import get_array_space, validate_observation
from ecoc_envs.utils import tokenizer
from ecoc_envs.utils.arrays import Array, HostArray
from ecoc_envs.utils.memory import get_chunk_size

MAX_BYTES, MAX_CACHE_BYTES = 2**30, 2**27
_MIN_BATCH_ROWS = 16


@dataclass(eq=False, slots=True, weakref_slot=True)
class InternedObservation:
    """A distinct observation, as a network's input."""

    array: HostArray


class TransitionBuffer(ReplayBuffer[Transition]):
    """At most `max_items` transitions, with observations in `space` and `action_count` actions."""

    def __init__(self, space: spaces.Space[Any], action_count: int, max_items: int):
        super().__init__(max_items, MAX_BYTES)
        self._space, self._action_count = space, action_count
        self.is_text = isinstance(space, spaces.Text)
        self._shape = (-1,) if self.is_text else get_array_space(space).shape or ()
        self._size = tokenizer.MAX_TOKENS if self.is_text else math.prod(self._shape)
        self.set_item_size(4 * self._size + action_count)
        self._interned: WeakValueDictionary[bytes, InternedObservation] = WeakValueDictionary()
        self._batch_rows = _MIN_BATCH_ROWS

    def intern_observation(self, observation: Any) -> InternedObservation:
        """Validate one of the environment's observations, and return its unique object."""
        if self.is_text:
            return self._intern(tokenizer.tokenize_text(observation, TextFeatures().vocabulary))
        return self._intern(validate_observation(self._space, self._shape, observation))

    def sample_transitions(
        self, count: int, newest_count: int, rng: np.random.Generator
    ) -> list[Transition]:
        """Return `count` transitions: the `newest_count` latest, and then uniform samples."""
        indices = self.sample_indices(count, rng)
        indices[:newest_count] = -1 - np.arange(min(newest_count, count))
        return self.get_items(indices)

    def create_features(self, sample: HostArray) -> Features:
        """Return features that are scaled to the observations `sample` [observation, ...]."""
        if self.is_text:
            return TextFeatures()
        return create_scaled_features(get_array_space(self._space), sample)

    def stack_observations(
        self, observations: Sequence[InternedObservation], min_tokens: int = 1
    ) -> HostArray:
        """Return an array [observation, ...]. Texts are padded to at least `min_tokens`."""
        arrays = [observation.array for observation in observations]
        return tokenizer.pad_tokens(arrays, min_tokens) if self.is_text else np.array(arrays)

    def create_minibatch(self, steps: Sequence[Transition], targets: Any) -> Minibatch:
        """Pair `steps` with `targets` [step]. It pads to one of two shapes, as each is compiled."""
        unique, rows = find_unique([step.observation for step in steps])
        if len(unique) > self._batch_rows:
            self._batch_rows = len(steps)
        unique += unique[:1] * (self._batch_rows - len(unique))
        actions = np.array([step.action for step in steps], np.int32)
        observations = self.stack_observations(unique, tokenizer.MAX_TOKENS)
        return Minibatch(observations, rows, actions, np.asarray(targets, np.float32))

    def apply_in_chunks(
        self,
        function: Callable[[HostArray], Array],
        width: int,
        observations: Sequence[InternedObservation],
    ) -> HostArray:
        """Map `observations` to rows by a `function` whose largest array has `width` per row."""
        size = get_chunk_size(max(width, self._size))
        chunks = (observations[start : start + size] for start in range(0, len(observations), size))
        return np.concatenate([function(self.stack_observations(chunk)) for chunk in chunks])

    def get_state(self) -> dict[str, Any]:
        """Return the tensors for a checkpoint, by stored name."""
        before, actions, rewards, after, optional_masks, terminated, signals = zip(
            *self, strict=True
        )
        unique, indices = find_unique(before + after)
        masks = np.array([mask for mask in optional_masks if mask is not None], bool)
        return {
            "sights": np.concatenate([observation.array.ravel() for observation in unique]),
            "sight_sizes": np.array([observation.array.size for observation in unique]),
            "places": indices.reshape(2, -1),
            "actions": np.array(actions),
            "rewards": np.array(rewards),
            "terminated": np.array(terminated),
            "signals": np.array(signals, float),
            "masked": np.array([mask is not None for mask in optional_masks]),
            "masks": np.packbits(masks.reshape(-1, self._action_count), axis=-1),
            "added": len(self),  # modulo the length, the row of the oldest transition
            "rows": self._batch_rows,
        }

    def restore_state(self, saved: SavedState) -> None:
        """Replace its contents with those that `get_state` gave."""
        parts = np.split(saved["sights"], saved["sight_sizes"].cumsum()[:-1])
        unique = [self._intern(part.reshape(self._shape)) for part in parts]
        before, after = ([unique[index] for index in row] for row in saved["places"].tolist())
        rows = iter(np.unpackbits(saved["masks"], axis=-1)[:, : self._action_count].astype(bool))
        masks = [next(rows, None) if is_masked else None for is_masked in saved["masked"]]
        names = "actions", "rewards", "terminated", "signals"
        actions, rewards, terminated, signals = (saved[name].tolist() for name in names)
        columns = before, actions, rewards, after, masks, terminated, signals
        steps = [Transition(*row) for row in zip(*columns, strict=True)]
        oldest = saved.get_integer("added") % max(len(steps), 1)
        self.replace_items(steps[oldest:] + steps[:oldest])
        self._batch_rows = saved.get_integer("rows", 1, MAX_BATCH_SIZE)

    def _intern(self, array: HostArray) -> InternedObservation:
        key = array.tobytes()
        if (observation := self._interned.get(key)) is None:
            view = np.frombuffer(key, array.dtype).reshape(array.shape)
            observation = self._interned[key] = InternedObservation(view)
        return observation


class InferenceCache:
    """Memoizes a fixed `function` of observations; see `TransitionBuffer.apply_in_chunks`."""

    def __init__(
        self, buffer: TransitionBuffer, function: Callable[[HostArray], Array], width: int
    ):
        self._buffer, self._function, self._width = buffer, function, width
        self._rows: dict[InternedObservation, HostArray] = {}

    def __call__(self, observations: Sequence[InternedObservation]) -> HostArray:
        """Return the function's outputs, shape [observation, action]."""
        rows = self._rows
        if missing := [key for key in dict.fromkeys(observations) if key not in rows]:
            outputs = self._buffer.apply_in_chunks(self._function, self._width, missing)
            if len(rows) * outputs[0].nbytes > MAX_CACHE_BYTES:
                rows = self._rows = {key: rows[key] for key in observations if key in rows}
            rows.update(zip(missing, outputs, strict=True))
        return np.array([rows[key] for key in observations])


def find_unique[Item: Hashable](items: Iterable[Item]) -> tuple[list[Item], HostArray]:
    """Return the distinct `items` in order of first occurrence, and each item's index there."""
    indices: dict[Item, int] = {}
    inverse = [indices.setdefault(item, len(indices)) for item in items]
    return list(indices), np.array(inverse, np.int32)
