"""A hashing tokenizer, which has no vocabulary to learn or save.

Saved policies and eliminators depend on its exact output.
"""

import re
import reprlib
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.validation import InvalidTypeError

MAX_TOKENS = 512
"""Longer texts are truncated."""

_TOKEN_PATTERN = re.compile(r"\w+|[^\w\s]")


@lru_cache(maxsize=4096)  # a game repeats a few observations
def hash_tokens(text: str) -> HostArray:
    """Return the CRC-32 of each lowercased word and punctuation mark, shape [token]."""
    tokens = _TOKEN_PATTERN.findall(text.lower())
    hashes = np.array([zlib.crc32(token.encode()) for token in tokens], np.int64)
    hashes.flags.writeable = False
    return hashes


def tokenize_text(text: str, vocabulary: int) -> HostArray:
    """Return token IDs in [1, `vocabulary`), shape [token]. An empty text gives [0]."""
    token_ids = hash_tokens(text)[:MAX_TOKENS] % (vocabulary - 1) + 1
    return token_ids.astype(np.int32) if len(token_ids) else np.zeros(1, np.int32)


def pad_tokens(sequences: Sequence[HostArray], length: int = 1) -> HostArray:
    """Zero-pad token ID `sequences` to at least `length`. The result has shape [text, token]."""
    rows = np.zeros((len(sequences), max([length, *map(len, sequences)])), np.int32)
    for row, token_ids in zip(rows, sequences, strict=True):
        row[: len(token_ids)] = token_ids
    return rows


def tokenize_observation(observation: Any, vocabulary: int) -> tuple[HostArray, tuple[int, ...]]:
    """Return the token IDs [..., token] of one text or a batch, and the batch shape."""
    if isinstance(observation, str):
        return tokenize_text(observation, vocabulary), ()
    if not (np.iterable(observation) and all(isinstance(text, str) for text in observation)):
        raise InvalidTypeError(
            f"an observation must be a str, or a batch of those, not {reprlib.repr(observation)}"
        )
    rows = pad_tokens([tokenize_text(text, vocabulary) for text in observation])
    return rows, (len(rows),)
