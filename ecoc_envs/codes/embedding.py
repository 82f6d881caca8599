"""A code built from action features."""

from typing import Any

import numpy as np

from ecoc_envs.codes.code import Code, validate_table_size
from ecoc_envs.codes.constructors import (
    MAX_BITS,
    deduplicate_columns,
    get_default_bit_count,
    to_sign_table,
)
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.validation import validate_finite_array, validate_integer

_MIN_SIDE_FRACTION = 0.1
"""Each side of a hyperplane has about this fraction of the actions, or more."""


def embedding_code(features: Any, bits: int | None = None, seed: int = 0) -> Code:
    """Build a code in which actions with similar features have similar codewords.

    Each bit is a side of a hyperplane. Extra bits distinguish actions that no hyperplane separates.

    Args:
        features: Shape [action, dimension]. Hamming distance follows Euclidean distance, so scale
            each dimension by its importance.
        bits: The number of hyperplanes, round(10 ln A) by default. Duplicates are dropped.
        seed: The random seed.

    Examples:
        >>> code = embedding_code([[0.0], [0.1], [5.0], [5.0]])
        >>> len(set(map(tuple, code.matrix))), int((code.matrix[2] != code.matrix[3]).sum())
        (4, 1)
    """
    points = validate_finite_array("features", features, ("actions", "dimensions"))
    count = validate_integer("the number of rows in features", len(points), 2)
    bits = (
        get_default_bit_count(count)
        if bits is None
        else validate_integer("bits", bits, 1, MAX_BITS)
    )
    validate_table_size(count, bits)
    rng = np.random.default_rng(validate_integer("seed", seed, 0))

    # Orthogonal hyperplanes are the least correlated. Each has its own quantile, so that they
    # differ even for collinear features.
    quantiles = rng.permutation(
        np.linspace(_MIN_SIDE_FRACTION, 1 - _MIN_SIDE_FRACTION, 2 * bits + 1)[1::2]
    )
    dimensions, columns = points.shape[1], dict[bytes, HostArray]()
    for start in range(0, bits, dimensions):
        block = quantiles[start : start + dimensions]
        normals = np.linalg.qr(rng.normal(size=(dimensions, len(block))))[0]
        columns |= deduplicate_columns(map(_split_at_quantile, normals.T @ points.T, block))
    is_positive = np.array(list(columns.values()), bool).reshape(-1, count).T
    return Code(
        "embedding",
        (count,),
        (to_sign_table(np.hstack([is_positive, _encode_duplicate_ranks(is_positive)])),),
    )


def _split_at_quantile(projections: HostArray, quantile: float) -> HostArray:
    threshold = np.quantile(projections, quantile)
    return (
        projections > threshold if threshold < projections.max() else projections >= threshold
    )  # ties at the maximum


def _encode_duplicate_ranks(is_positive: HostArray) -> HostArray:
    """Encode each row's rank among the rows equal to it, as booleans [action, bit]."""
    last_ranks: dict[bytes, int] = {}
    ranks = np.zeros(len(is_positive), int)
    for action, codeword in enumerate(map(bytes, np.packbits(is_positive, axis=1))):
        ranks[action] = last_ranks[codeword] = last_ranks.get(codeword, -1) + 1
    return (ranks[:, None] >> np.arange(int(ranks.max()).bit_length()) & 1).astype(bool)
