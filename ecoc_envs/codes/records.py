"""A code as plain JSON data, for environment specs and saved policies."""

import base64
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from ecoc_envs.codes.code import MAX_ENTRIES, Code, validate_table_size
from ecoc_envs.codes.constructors import to_sign_table, validate_codewords
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.validation import validate_integer

MAX_DIGITS = 2**16


def to_record(code: Code) -> dict[str, Any]:
    """Convert `code` to JSON data. Each table is row-major, bit-packed (1 for +1) and base64."""
    digits = zip(code.sizes, code.digit_bits, _pack_tables(code), strict=True)
    return {
        "name": code.name,
        "digits": [{"size": size, "bits": bits, "table": table} for size, bits, table in digits],
    }


def from_record(record: dict[str, Any]) -> Code:
    """Validate the output of `to_record`, and rebuild its code."""
    digits = record["digits"]
    validate_integer("the number of a code's digits", len(digits), 1, MAX_DIGITS)
    sizes = [validate_integer("a digit's size", digit["size"], 1, MAX_ENTRIES) for digit in digits]
    tables = [None if digit["table"] is None else _unpack_table(**digit) for digit in digits]
    for left, right in pairwise(digits):
        if left["size"] == right["size"] and left != right:
            raise ValueError(f"two digits of size {left['size']} have different codewords")
    return Code(str(record["name"]), tuple(sizes), tuple(tables))


@lru_cache(maxsize=1)  # the C sub-MDPs of one environment each record the same code
def _pack_tables(code: Code) -> tuple[str | None, ...]:
    return tuple(
        None if table is None else base64.b64encode(np.packbits(table > 0).tobytes()).decode()
        for table in code.tables
    )


def _unpack_table(size: int, bits: int, table: str) -> HostArray:
    validate_table_size(size, validate_integer("a digit's bits", bits, 0))
    packed = np.frombuffer(base64.b64decode(table, validate=True), np.uint8)
    is_positive = np.unpackbits(packed)[: size * bits].reshape(size, bits).astype(bool)
    validate_codewords(is_positive)
    return to_sign_table(is_positive)
