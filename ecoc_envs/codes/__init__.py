"""Error-correcting output codes: a binary codeword for each action."""

from ecoc_envs.codes.code import Code
from ecoc_envs.codes.constructors import (
    from_matrix,
    one_vs_all_code,
    ordered_code,
    product_code,
    random_code,
)
from ecoc_envs.codes.defaults import default_code
from ecoc_envs.codes.effects import learned_code
from ecoc_envs.codes.embedding import embedding_code
from ecoc_envs.codes.inspection import CodeReport, inspect_code

__all__ = [
    "Code",
    "CodeReport",
    "default_code",
    "embedding_code",
    "from_matrix",
    "inspect_code",
    "learned_code",
    "one_vs_all_code",
    "ordered_code",
    "product_code",
    "random_code",
]
