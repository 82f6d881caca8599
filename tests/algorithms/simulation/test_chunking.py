import jax.numpy as jnp
import numpy as np
import pytest

from ecoc_envs.algorithms.simulation.chunking import map_chunks, map_rows
from ecoc_envs.algorithms.simulation.devices import get_batch_limits


@pytest.mark.parametrize(("max_rows", "expected_size"), [(16, 10), (8, 5), (4, 4), (0.5, 1)])
def test_map_chunks_respects_memory_budget_and_row_order(max_rows, expected_size):
    rows, chunk_sizes = np.arange(20).reshape(10, 2), set()

    def map_chunk(indices, batch):
        chunk_sizes.add(len(indices))
        return {"indices": indices, "sums": batch["rows"].sum(axis=1), "absent": batch["absent"]}

    width = int(get_batch_limits().max_elements / max_rows)
    batch = {"rows": jnp.asarray(rows), "absent": None}
    results = map_chunks(map_chunk, 10, width, batch)
    assert chunk_sizes == {expected_size} and results["absent"] is None
    np.testing.assert_array_equal(results["indices"], np.arange(10))
    np.testing.assert_array_equal(results["sums"], rows.sum(axis=1))


def test_map_rows_applies_function_to_each_row():
    width = get_batch_limits().max_elements // 2
    products = map_rows(jnp.dot, width, jnp.arange(10).reshape(5, 2), jnp.ones((5, 2), int))
    assert products.tolist() == [1, 5, 9, 13, 17]
