"""`EcocInventory-v0`: restock many items that share the cost of an order."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ecoc_envs.envs import drawing
from ecoc_envs.envs.rules import RulesEnv, RulesState
from ecoc_envs.envs.vector import RulesVectorEnv
from ecoc_envs.utils.arrays import Array, Namespace
from ecoc_envs.utils.validation import (
    reject_unknown_options,
    validate_finite_array,
    validate_integer,
    validate_non_negative,
)

LEVELS, INITIAL_STOCK = 67, 25
MEAN_DEMANDS = 20, 10
ITEM_ORDER_COST, JOINT_COST_PER_ITEM, HOLDING_COST, SHORTAGE_COST = 10, 37.5, 1, 19
MAX_ITEMS = 1000
MIN_STOCK = -(2**20)
"""Bounds the observation space. Reaching it takes 50,000 steps without an order."""
_MAX_DEMAND = 64
"""A higher demand has a probability below 10⁻¹⁴."""


class InventoryRules(NamedTuple):
    """The state is (stock,), integers [..., items]. Unmet demand is negative stock."""

    demand_cdf: Array
    """The cumulative distribution of each item's demand, shape [item, demand]."""
    joint_order_cost: float
    max_steps: None = None
    grid_shape: None = None
    mask: None = None
    signal: None = None

    @property
    def draws(self) -> int:
        return len(self.demand_cdf)

    @property
    def observation_space(self) -> spaces.Box:
        return spaces.Box(MIN_STOCK, LEVELS - 1, (len(self.demand_cdf),), np.float32)

    @property
    def digit_sizes(self) -> tuple[int, ...]:
        return (LEVELS,) * len(self.demand_cdf)

    def start(self, xp: Namespace, uniform: Array) -> RulesState:
        return (xp.full((*uniform[0].shape, len(self.demand_cdf)), INITIAL_STOCK, np.int32),)

    def anywhere(self, xp: Namespace, uniform: Array) -> None:
        return None  # stocks are correlated, so uniform samples would be atypical

    def step(
        self, xp: Namespace, state: RulesState, digits: list[Array], uniform: Array
    ) -> tuple[RulesState, Array, Array]:
        (stock,), levels = state, xp.asarray(digits, np.int32).T
        ordered = levels > xp.maximum(stock, 0)
        demand = (uniform.T[..., None] > self.demand_cdf).sum(axis=-1, dtype=np.int32)
        stock = xp.maximum(xp.where(ordered, levels, stock) - demand, MIN_STOCK)
        costs = ITEM_ORDER_COST * ordered + xp.maximum(HOLDING_COST * stock, -SHORTAGE_COST * stock)
        cost = costs.astype(float).sum(axis=-1) + self.joint_order_cost * ordered.any(axis=-1)
        return (stock,), -cost, xp.zeros_like(cost, bool)

    def observe(self, xp: Namespace, state: RulesState) -> Array:
        return state[0].astype(np.float32)

    def checked_state(self, state: Any) -> RulesState:
        stock = validate_finite_array("the state", state, (len(self.demand_cdf),))
        if ((stock % 1 != 0) | (stock < MIN_STOCK) | (stock >= LEVELS)).any():
            raise ValueError(
                f"the state must be integer stocks from {MIN_STOCK:,} to {LEVELS - 1}, "
                f"not {stock.tolist()}"
            )
        return (stock.astype(np.int32),)


class InventoryEnv(RulesEnv):
    """Joint replenishment with 67^n actions, after Akkerman and others (2024).

    Observation: each item's stock, float32. Unmet demand carries over as negative stock.
    Action: for each item, the level to order up to; 0 is no order.
    Reward: minus the costs of ordering, of holding and of shortage.
    End: never terminates; `gymnasium.make` truncates after 100 steps.
    Options: see docs/environments.md.

    >>> env = InventoryEnv()
    >>> _ = env.reset(seed=0)
    >>> stock, reward, *_ = env.step([60, 40])
    >>> bool(reward == -(75 + 2 * 10 + stock.sum()))
    True
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    namespace = np

    def __init__(
        self,
        *,
        num_items: int = 2,
        joint_order_cost: float | None = None,
        render_mode: str | None = None,
        **unknown: Any,
    ):
        reject_unknown_options(unknown, InventoryEnv)
        count = validate_integer("num_items", num_items, 1, MAX_ITEMS)
        if joint_order_cost is None:
            joint_order_cost = JOINT_COST_PER_ITEM * count
        means = np.resize(MEAN_DEMANDS, count)[:, None]
        ratios = np.hstack([np.exp(-means), means / np.arange(1, _MAX_DEMAND)])
        demand_cdf = ratios.cumprod(axis=1).cumsum(axis=1)  # the Poisson CDF
        rules = InventoryRules(
            demand_cdf, validate_non_negative("joint_order_cost", joint_order_cost)
        )
        super().__init__(rules, spaces.MultiDiscrete([LEVELS] * count), render_mode)

    def draw(self, state: RulesState) -> Any:
        return drawing.render_inventory_image(state[0], LEVELS - 1)


class InventoryVectorEnv(RulesVectorEnv):
    single_class = InventoryEnv
