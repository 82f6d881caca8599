"""`Block`, on an algorithm whose results are known."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest

from ecoc_envs.algorithms.training.blocks import Block
from ecoc_envs.algorithms.types import StepInputs
from ecoc_envs.utils.arrays import Array
from tests.support.training import record_compilations


class SumMetrics(NamedTuple):
    step_count: Array
    progress: Array


class SumAlgorithm(eqx.Module):
    """Its state is the sum of the steps' data."""

    steps_per_iteration: Array

    def step(self, state, inputs):
        return state + inputs.data, SumMetrics(self.steps_per_iteration, inputs.progress)


def create_block(size=8, steps_per_iteration=1, progress=0.0, **budget):
    keys, progress = np.zeros((size, 2), np.uint32), np.full(size, progress, np.float32)
    indices = np.arange(size, dtype=np.int32)
    algorithm = SumAlgorithm(jnp.int32(steps_per_iteration))
    return Block(algorithm, jnp.int32(0), StepInputs(indices, keys, progress, 2**indices), **budget)


def test_blocks_of_every_length_share_one_compilation():
    block = create_block(size=11)
    with record_compilations() as compilations:
        results = [block.run_steps(length) for length in range(12)]
    assert len(compilations) == 1
    for length, (state, metrics) in enumerate(results):
        assert int(state) == 2**length - 1 and metrics.step_count.tolist() == [1] * length


@pytest.mark.parametrize("steps_spent", [0, 2**31 - 5, 3 * 2**32 + 7])
def test_progress_counts_steps_beyond_int32(steps_spent):
    step_count, max_steps = 2**30 - 3, 2**34
    block = create_block(8, step_count, steps_spent=steps_spent, max_steps=max_steps)
    progress = block.run_steps(8)[1].progress
    expected = np.minimum((steps_spent + step_count * np.arange(8)) / max_steps, 1)
    np.testing.assert_allclose(progress, expected, rtol=1e-6)
    for index in range(8):  # a block that starts there gets the same bits
        later_block = block._replace(steps_spent=steps_spent + index * step_count)
        assert later_block.run_steps(1)[1].progress == progress[index]


def test_progress_is_maximum_over_limits():
    block = create_block(steps_per_iteration=2, progress=0.3, max_steps=8)
    np.testing.assert_allclose(block.run_steps(6)[1].progress, [0.3, 0.3, 0.5, 0.75, 1, 1])
