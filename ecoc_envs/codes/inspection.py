"""Metrics of how well a code suits an environment."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ecoc_envs.codes.code import Code, DigitGroup
from ecoc_envs.codes.defaults import resolve_code
from ecoc_envs.codes.effects import make_private_env, measure_effects, sample_action_digits
from ecoc_envs.spaces.actions import ActionSet, convert_digits
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.env_copy import Env
from ecoc_envs.utils.memory import get_chunk_size
from ecoc_envs.utils.validation import validate_integer

ACTIONS_PER_STATE = 256
_MAX_PAIRS = 2**29


@dataclass(frozen=True, eq=False)
class CodeReport:
    """The result of `inspect_code`. Printing it gives a summary."""

    code: Code
    min_distance: int
    """The minimum Hamming distance between two codewords."""
    exact: bool
    """False if there were too many pairs to compare, so that `min_distance` is an upper bound."""
    mean_distance: float
    """The mean Hamming distance between two different codewords."""
    balance: HostArray
    """The fraction of actions for which each bit is +1, shape [bit]."""
    importance: HostArray
    """The fraction of the variance in action effects that each bit explains, shape [bit]."""

    @property
    def correctable(self) -> int:
        """The number of bit errors that decoding always corrects."""
        return (self.min_distance - 1) // 2

    def __str__(self) -> str:
        top = np.argsort(-self.importance, kind="stable")[:5]
        bound = "" if self.exact else "at most "
        return "\n".join(
            [
                repr(self.code)[1:-1],
                f"distance    least {bound}{self.min_distance}, mean {self.mean_distance:.1f}; "
                f"wrong bits always corrected: {bound}{self.correctable}",
                f"balance     {self.balance.min():.0%} to {self.balance.max():.0%} "
                "of the actions are +1",
                f"importance  mean {self.importance.mean():.3f}; highest: "
                + ", ".join(f"bit {bit} {self.importance[bit]:.3f}" for bit in top),
            ]
        )


def inspect_code(
    env: Env | Callable[[], Env], code: Code | None = None, seed: int = 0, *, states: int = 32
) -> CodeReport:
    """Measure a code's distances and balance, and the importance of each bit in `env`.

    A bit's importance is its adjusted R² for the rewards and next observations of random actions.
    Near 0, the two sides of the bit have similar effects.

    Args:
        env: An environment, which is copied, or a function that creates one.
        code: The code to inspect. None is `default_code(env)`.
        seed: The random seed.
        states: The number of states to sample.

    Examples:
        >>> import gymnasium as gym
        >>> report = inspect_code(gym.make("EcocMountainCar-v0", num_actions=2), states=4)
        >>> report.min_distance, report.balance.tolist(), report.importance.round(2).tolist()
        (1, [0.5], [1.0])
    """
    env = make_private_env(env)
    code = resolve_code(env, code)
    rng = np.random.default_rng(validate_integer("seed", seed, 0))
    importance = _estimate_importance(env, code, states, rng)
    balance = np.concatenate(
        [np.tile(_compute_balance(group), group.digits) for group in code.runs]
    )
    distances, exact = zip(
        *(_compute_min_distance(group, rng) for group in code.runs if group.size > 1), strict=True
    )
    count = code.num_actions
    mean = float((2 * balance * (1 - balance)).sum()) * (count / (count - 1))
    return CodeReport(code, min(distances), all(exact), mean, balance, importance)


def _compute_balance(group: DigitGroup) -> HostArray:
    return (
        np.full(group.size, 1 / group.size)
        if group.table is None
        else (group.table > 0).mean(axis=0)
    )


def _compute_min_distance(group: DigitGroup, rng: np.random.Generator) -> tuple[int, bool]:
    if group.table is None:
        return 2, True
    rows = rng.permutation(group.size)[: max(1, _MAX_PAIRS // group.size)]
    chunk_count = math.ceil(len(rows) / get_chunk_size(group.size))
    max_product = -np.inf
    for chunk in np.array_split(rows, chunk_count):
        products = group.table[chunk] @ group.table.T
        products[np.arange(len(chunk)), chunk] = -np.inf
        max_product = max(max_product, products.max())
    return int(group.bits - max_product) // 2, len(rows) == group.size


def _estimate_importance(env: Env, code: Code, states: int, rng: np.random.Generator) -> HostArray:
    space = ActionSet.from_space(env.action_space)
    explained, total = np.zeros(code.bits), 0

    def select_actions(mask: HostArray | None) -> HostArray:
        return sample_action_digits(mask, space, ACTIONS_PER_STATE, rng)

    for digits, *parts in measure_effects(env, select_actions, states, rng):
        codewords = code.encode_digits(convert_digits(list(digits.T), space.sizes, code.sizes))
        (varying,) = np.nonzero(np.ptp(codewords, axis=0))
        bits = codewords[:, varying]
        bits = (bits - bits.mean(axis=0)) / bits.std(axis=0)
        for part in (part for part in parts if part.size):
            r_squared = ((bits.T @ part / len(part)) ** 2).sum(axis=1)
            explained[varying] += 1 - (1 - r_squared) * (len(part) - 1) / (len(part) - 2)
            total += 1
    return np.maximum(explained / max(total, 1), 0)
