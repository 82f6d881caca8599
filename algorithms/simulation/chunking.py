"""Split a compiled batch into chunks that fit the device's memory budget."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ecoc_envs.algorithms.simulation.devices import get_batch_limits
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.memory import get_chunk_size


def split_indices(count: int, max_size: int) -> Array:
    """Return the indices below `count` in equal rows of at most `max_size`, the last padded."""
    chunk_count = math.ceil(count / max(1, max_size))
    return jnp.arange(chunk_count * math.ceil(count / chunk_count)).reshape(chunk_count, -1)


def map_chunks(
    function: Callable[[Array, Any], Any], count: int, width: int, batch: Any = None
) -> Any:
    """Concatenate `function(indices, rows of batch)` over chunks of the indices below `count`.

    Args:
        function: Returns arrays with a row for each index.
        count: The number of rows.
        width: The length of the largest intermediate array for one row.
        batch: Arrays with `count` rows.
    """
    chunk_size = get_chunk_size(width, get_batch_limits().max_elements)
    if count <= chunk_size:
        return function(jnp.arange(count), batch)

    def run_chunk(indices: Array) -> Any:
        return function(indices, jax.tree.map(lambda leaf: leaf[indices], batch))

    results = jax.lax.map(run_chunk, jnp.minimum(split_indices(count, chunk_size), count - 1))
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:count], results)


def map_rows(function: Callable[..., Any], width: int, *batches: Any) -> Any:
    """Return `jax.vmap(function)(*batches)`, computed with `map_chunks`."""
    count = len(jax.tree.leaves(batches)[0])
    return map_chunks(lambda _, rows: jax.vmap(function)(*rows), count, width, batches)
