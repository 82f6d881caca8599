"""Constructors for random, one-vs-all, ordered, product and custom codes."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ecoc_envs.codes.code import MAX_ENTRIES, Code, validate_table_size
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.validation import InvalidTypeError, validate_integer

_MAX_ONE_VS_ALL_SIZE = 8
MAX_BITS = 4096


def random_code(num_actions: int, bits: int | None = None, seed: int = 0) -> Code:
    """Build a code for actions with no known structure. No two columns are equal or opposite.

    Args:
        num_actions: A, at least 2.
        bits: The length. None is the paper's round(10 ln A), or every bipartition of a tiny set.
        seed: The random seed.

    Examples:
        >>> random_code(729)
        <random code: 729 actions, 66 bits>
    """
    count = validate_integer("num_actions", num_actions, 2)
    rng = np.random.default_rng(validate_integer("seed", seed, 0))
    min_bits = (count - 1).bit_length()
    max_bits = min(2 ** (min(count, 64) - 1) - 1, MAX_BITS)  # the number of distinct bipartitions
    if bits is None:
        bits = min(get_default_bit_count(count), max_bits)
    bits = validate_integer(f"bits for {count:,} actions", bits, min_bits, max_bits)
    validate_table_size(count, bits)

    # The first `unique_bits` columns encode distinct integers, since resampling a short code until
    # its rows differ would not terminate. Those columns are always distinct at the minimum length,
    # where more than half of the integers are used, and almost always at greater lengths.
    unique_bits = min(bits, 2 * min_bits, 62)
    columns: dict[bytes, HostArray] = {}
    while len(columns) < unique_bits:
        numbers = rng.choice(2**unique_bits, count, replace=False)
        columns = deduplicate_columns(
            (numbers >> shift & 1).astype(bool) for shift in range(unique_bits)
        )
    while len(columns) < bits:
        columns |= deduplicate_columns([rng.integers(2, size=count, dtype=bool)])
    return Code("random", (count,), (to_sign_table(np.array(list(columns.values())).T),))


def one_vs_all_code(num_actions: int) -> Code:
    """Build RCPI's one-vs-all code for `num_actions` actions: bit a is +1 only for action a."""
    return Code(
        "one-vs-all", (validate_integer("num_actions", num_actions, 2, MAX_ENTRIES),), (None,)
    )


def ordered_code(num_actions: int) -> Code:
    """Build a code for `num_actions` ordered actions, in which neighbors have similar codewords.

    It has 2⌈log₂ A⌉ evenly spaced thresholds, then Gray-code bits that distinguish the actions
    between two thresholds.

    Examples:
        >>> ordered_code(4).matrix.tolist()
        [[-1, -1, -1], [1, -1, -1], [1, 1, -1], [1, 1, 1]]
    """
    count = validate_integer("num_actions", num_actions, 2)
    band_count = min(count, 2 * (count - 1).bit_length() + 1)
    gray_bits = ((count - 1) // band_count).bit_length()
    validate_table_size(count, band_count - 1 + gray_bits)
    actions = np.arange(count)
    band = actions * band_count // count
    cycle = actions % 2**gray_bits
    gray = cycle ^ (cycle >> 1)
    columns = [band >= threshold for threshold in range(1, band_count)]
    columns += [(gray >> shift & 1).astype(bool) for shift in range(gray_bits)]
    return Code("ordered", (count,), (to_sign_table(np.array(columns).T),))


def product_code(sizes: Iterable[int]) -> Code:
    """Build a code for a factored action space, without enumerating its actions.

    Args:
        sizes: The size of each digit, most significant first. A digit of size 2 has one bit, one
            of size 3 to 8 is one-vs-all, and a larger one is ordered.

    Examples:
        >>> product_code([3] * 20)
        <product code: 3,486,784,401 actions, 60 bits>
    """
    if not isinstance(sizes, Iterable):
        raise InvalidTypeError(f"sizes must list each digit's size, such as [3, 3], not {sizes!r}")
    sizes = tuple(validate_integer("a digit's size", size, 1) for size in sizes)
    if math.prod(sizes) < 2:
        raise ValueError(f"sizes must give at least 2 actions, not {list(sizes)}")
    tables = {size: _build_digit_table(size) for size in set(sizes)}
    return Code("product", sizes, tuple(tables[size] for size in sizes))


def from_matrix(matrix: Any) -> Code:
    """Build a code from `matrix` [action, bit] of ±1, with distinct rows and no constant column."""
    shape = np.shape(matrix)
    if len(shape) != 2 or shape[0] < 2 or shape[1] < 1:
        raise ValueError(
            f"a code needs a matrix of 2 or more actions × bits, not the shape {shape}"
        )
    validate_table_size(*shape)
    values = np.asarray(matrix)
    is_positive = values == 1
    invalid = ~is_positive & (values != -1)
    if invalid.any():
        raise ValueError(
            f"a code's entries must be +1 or -1, not {values[invalid].tolist()[0]!r}; "
            "for a matrix of 0 and 1, pass 2 * matrix - 1"
        )
    validate_codewords(is_positive)
    return Code("custom", (shape[0],), (to_sign_table(is_positive),))


def validate_codewords(is_positive: HostArray) -> None:
    """Reject booleans [action, bit] that have a constant column or two equal rows."""
    constant = np.flatnonzero(is_positive.all(axis=0) | ~is_positive.any(axis=0))
    if constant.size:
        raise ValueError(
            f"column {constant[0]} of the code is constant; each bit needs both a +1 and a -1"
        )
    first_actions: dict[bytes, int] = {}
    for action, codeword in enumerate(np.packbits(is_positive, axis=1)):
        if (first := first_actions.setdefault(codeword.tobytes(), action)) != action:
            raise ValueError(
                f"rows {first} and {action} of the code are duplicates; "
                "each action needs a distinct codeword"
            )


def get_default_bit_count(num_actions: int) -> int:
    """Return the paper's code length, round(10 ln A)."""
    return round(10 * math.log(num_actions))


def to_sign_table(is_positive: HostArray) -> HostArray:
    """Convert booleans to a read-only float32 table of ±1."""
    table = np.where(np.ascontiguousarray(is_positive), np.float32(1), np.float32(-1))
    table.flags.writeable = False
    return table


def _build_digit_table(size: int) -> HostArray | None:
    if size == 1:
        return to_sign_table(np.zeros((1, 0), bool))
    return None if 2 < size <= _MAX_ONE_VS_ALL_SIZE else ordered_code(size).tables[0]


def deduplicate_columns(columns: Iterable[HostArray]) -> dict[bytes, HostArray]:
    """Return the non-constant `columns`, under a key that a column shares with its negation."""
    return {
        np.packbits(column ^ column[0]).tobytes(): column
        for column in columns
        if column.any() and not column.all()
    }
