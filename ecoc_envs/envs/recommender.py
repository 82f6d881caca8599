"""`EcocRecommender-v0`: offer a user one item after another from a large catalogue."""

from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium import spaces

from ecoc_envs.codes import Code, embedding_code
from ecoc_envs.envs import drawing
from ecoc_envs.envs.rules import RulesEnv, RulesState
from ecoc_envs.envs.vector import RulesVectorEnv
from ecoc_envs.utils.arrays import Array, HostArray, Namespace
from ecoc_envs.utils.validation import (
    reject_unknown_options,
    validate_finite_array,
    validate_integer,
)

DEFAULT_ITEMS, DIMENSIONS = 1639, 23
REWARD_LEVELS, LEVEL_FRACTIONS = (1, 10, 30), (0.6, 0.3, 0.1)
ACCEPTANCE_SHARPNESS = 5.0
END_PROBABILITY_ACCEPTED, END_PROBABILITY_REJECTED = 0.1, 0.2
MAX_ITEMS = 500_000


class RecommenderRules(NamedTuple):
    """The state is (current item, number of items not yet shown, bitset of the shown items)."""

    features: Array
    directions: Array
    """The features at unit length."""
    rewards: Array
    bound: float
    draws: int = 2
    max_steps: None = None
    grid_shape: None = None
    signal: None = None

    @property
    def observation_space(self) -> spaces.Box:
        return spaces.Box(-self.bound, self.bound, self.features.shape[1:], np.float32)

    @property
    def digit_sizes(self) -> tuple[int, ...]:
        return (len(self.rewards),)

    def start(self, xp: Namespace, uniform: Array) -> RulesState:
        return self._make_start_state(xp, xp.astype(uniform[0] * len(self.rewards), int))

    def anywhere(self, xp: Namespace, uniform: Array) -> RulesState:
        return self.start(xp, uniform)

    def step(
        self, xp: Namespace, state: RulesState, digits: list[Array], uniform: Array
    ) -> tuple[RulesState, Array, Array]:
        (current, remaining, shown), offer = state, xp.asarray(digits[0])
        byte = xp.take_along_axis(shown, offer[..., None] // 8, axis=-1)[..., 0]
        is_new = (byte >> offer % 8) & 1 == 0
        cosine = (self.directions[current] * self.directions[offer]).sum(axis=-1)
        accepted = is_new & (uniform[0] < 1 / (1 + xp.exp(-ACCEPTANCE_SHARPNESS * cosine)))
        ends = uniform[1] < xp.where(accepted, END_PROBABILITY_ACCEPTED, END_PROBABILITY_REJECTED)
        state = (
            xp.where(accepted, offer, current),
            remaining - is_new,
            shown | self._make_item_bitset(xp, offer),
        )
        return state, self.rewards[offer] * accepted, ends | (state[1] == 0)

    def observe(self, xp: Namespace, state: RulesState) -> Array:
        return xp.take(self.features, state[0], axis=0)

    def mask(self, xp: Namespace, state: RulesState) -> Any:
        return xp.unpackbits(state[2], axis=-1, count=len(self.rewards), bitorder="little") == 0

    def checked_state(self, state: Any) -> RulesState:
        item = validate_integer("the state", state, 0, len(self.rewards) - 1)
        return self._make_start_state(np, cast(Array, np.int64(item)))

    def _make_start_state(self, xp: Namespace, item: Array) -> RulesState:
        return item, xp.full_like(item, len(self.rewards) - 1), self._make_item_bitset(xp, item)

    def _make_item_bitset(self, xp: Namespace, item: Array) -> Array:
        item = item[..., None]
        bit = (1 << item % 8).astype(np.uint8)
        return bit * (xp.arange((len(self.rewards) + 7) // 8) == item // 8)


class RecommenderEnv(RulesEnv):
    """A simulated user and a catalogue, after Dulac-Arnold and others (2015).

    Observation: the current item's vector, float32.
    Action: the item to recommend. Items already shown are masked, and always rejected.
    Reward: the item's entry in `pay`, 1, 10 or 30, if it is accepted.
    End: terminates with probability 0.1 after an acceptance and 0.2 after a rejection.
    Options: see docs/environments.md.

    >>> env = RecommenderEnv(features=[[1, 0], [1, 0.1], [-1, 0]])
    >>> _ = env.reset(seed=0, options={"state": 0})
    >>> env.step(1)[4]["action_mask"].tolist()
    [0, 0, 1]
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012
    namespace = np
    rules: RecommenderRules

    def __init__(
        self,
        *,
        num_items: int | None = None,
        features: Any = None,
        catalogue_seed: int = 0,
        render_mode: str | None = None,
        **unknown: Any,
    ):
        reject_unknown_options(unknown, RecommenderEnv)
        rng = np.random.default_rng(validate_integer("catalogue_seed", catalogue_seed, 0))
        if num_items is not None:
            num_items = validate_integer("num_items", num_items, 2, MAX_ITEMS)
        if features is None:
            features = _normalize_rows(rng.normal(size=(num_items or DEFAULT_ITEMS, DIMENSIONS)))
        features = validate_finite_array("features", features, (num_items or "items", "dimensions"))
        count = validate_integer("the number of rows in features", len(features), 2, MAX_ITEMS)
        levels = np.searchsorted(np.cumsum(LEVEL_FRACTIONS), (rng.permutation(count) + 0.5) / count)
        arrays = features, _normalize_rows(features), np.take(REWARD_LEVELS, levels)
        features, directions, rewards = (array.astype(np.float32) for array in arrays)
        features.flags.writeable = rewards.flags.writeable = False
        rules = RecommenderRules(
            features, directions, rewards, max(1.0, float(abs(features).max()))
        )
        super().__init__(rules, spaces.Discrete(count), render_mode)

    @property
    def features(self) -> HostArray:
        """The item vectors, shape [item, dimension], read-only."""
        return np.asarray(self.rules.features)

    @property
    def pay(self) -> HostArray:
        """The reward of each item, shape [item], read-only."""
        return np.asarray(self.rules.rewards)

    @cached_property
    def action_code(self) -> Code:
        return embedding_code(self.rules.directions)

    def action_masks(self) -> HostArray:
        """Return booleans [item]: which items have not been shown."""
        return self.rules.mask(np, self.current_state("action_masks"))

    def draw(self, state: RulesState) -> Any:
        cosines = np.dot(self.rules.directions, self.rules.directions[state[0]])
        bands = np.searchsorted(REWARD_LEVELS, self.pay)
        return drawing.render_recommender_image(
            cosines, bands, ~self.rules.mask(np, state), state[0]
        )


class RecommenderVectorEnv(RulesVectorEnv):
    single_class = RecommenderEnv


def _normalize_rows(features: HostArray) -> HostArray:
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    if not lengths.all():
        raise ValueError(
            f"row {lengths.argmin()} of features is all zeros, so it has no cosine with the others"
        )
    return features / lengths
