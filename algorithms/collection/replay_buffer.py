"""The one replay buffer, which holds a DQN's transitions and a solver's training states."""

from collections.abc import Iterator

import numpy as np

from ecoc_envs.utils.arrays import HostArray


class ReplayBuffer[Item]:
    """A ring buffer that evicts its oldest item when full. Index 0 is the oldest item.

    Args:
        max_items: The largest capacity.
        max_bytes: The limit on the capacity times the size given to `set_item_size`.
    """

    def __init__(self, max_items: int, max_bytes: int):
        self.capacity = self._max_items = max_items
        self._max_bytes = max_bytes
        self._items: list[Item] = []
        self._oldest = 0

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items[self._oldest :] + self._items[: self._oldest])

    def set_item_size(self, item_bytes: float, min_capacity: int = 1) -> None:
        """Set `capacity` for items of about `item_bytes`, and evict those that no longer fit."""
        self.capacity = max(min_capacity, int(min(self._max_items, self._max_bytes / item_bytes)))
        self.replace_items(list(self))

    def replace_items(self, items: list[Item]) -> None:
        """Hold the newest of `items` that fit, which are ordered from the oldest."""
        self._items, self._oldest = items[-self.capacity :], 0

    def add_item(self, item: Item) -> None:
        if len(self._items) < self.capacity:
            self._items.append(item)
        else:
            self._items[self._oldest] = item
            self._oldest = (self._oldest + 1) % self.capacity

    def get_items(self, indices: HostArray) -> list[Item]:
        """Return the items at `indices`, shape [item]. A negative index counts from the newest."""
        items = self._items
        return [items[slot] for slot in ((indices + self._oldest) % len(items)).tolist()]

    def sample_indices(
        self, count: int, rng: np.random.Generator, cumulative: HostArray | None = None
    ) -> HostArray:
        """Sample `count` indices, uniformly or from the `cumulative` probabilities [item]."""
        if cumulative is None:
            return rng.integers(len(self), size=count)
        return np.searchsorted(cumulative[:-1], rng.random(count))
