"""Run a block of an algorithm's steps in one dispatch, with no host transfer inside it."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.simulation.devices import copy_to_device
from ecoc_envs.algorithms.types import PyTree, StepInputs
from ecoc_envs.codes import Code
from ecoc_envs.utils.arrays import Array

_LOW_BITS = 20
"""A count of environment steps overflows int32, so the device holds it as two words."""


class Block(NamedTuple):
    """Consecutive steps of `algorithm` from `state`. Running it again gives the same result."""

    algorithm: Any
    """Anything with `Algorithm.step`, whose metrics have a `step_count`."""
    state: PyTree
    inputs: StepInputs
    """With a row for each step. Their number fixes the compiled shapes."""
    steps_spent: int = 0
    max_steps: float = np.inf
    """The step budget. A step's `progress` is at least the fraction of it that is spent."""

    def run_steps(self, length: int) -> tuple[PyTree, PyTree]:
        """Return the state after `length` steps, and their stacked metrics as host arrays.

        The length is traced, so blocks of every length share one compilation.
        """
        counter = np.array(divmod(self.steps_spent, 2**_LOW_BITS), np.int32)
        scalars = np.array(length, np.int32), counter, np.array(1 / self.max_steps, np.float32)
        carry, metrics = _run_block(
            self.algorithm, self.state, *copy_to_device((self.inputs, scalars))
        )
        state = eqx.combine(carry, self.state, is_leaf=_is_code)
        return state, jax.tree.map(lambda rows: rows[:length], jax.device_get(metrics))


@eqx.filter_jit
def _run_block(
    algorithm: Any, state: PyTree, inputs: StepInputs, scalars: tuple[Array, Array, Array]
) -> tuple[PyTree, PyTree]:
    length, counter, step_fraction = scalars
    carry, constants = _split_carry(state)

    @jax.jit  # so that finding the metrics' shapes does not trace it a second time
    def run_step(carry: PyTree, inputs: StepInputs) -> tuple[PyTree, PyTree]:
        state, metrics = algorithm.step(eqx.combine(carry, constants, is_leaf=_is_code), inputs)
        return jax.tree.map(_match_dtype, _split_carry(state)[0], carry), metrics

    def get_inputs(index: Any, counter: Array) -> StepInputs:
        row: StepInputs = jax.tree.map(lambda rows: rows[index], inputs)
        spent = counter[0].astype(np.float32) * 2**_LOW_BITS + counter[1].astype(np.float32)
        return row._replace(progress=jnp.clip(spent * step_fraction, row.progress, 1))

    def run_iteration(index: Array, loop: tuple[PyTree, Array, PyTree]) -> Any:
        carry, counter, log = loop
        carry, metrics = run_step(carry, get_inputs(index, counter))
        low = counter[1] + metrics.step_count.astype(np.int32)
        counter = jnp.stack([counter[0] + (low >> _LOW_BITS), low % 2**_LOW_BITS])
        return carry, counter, jax.tree.map(lambda a, b: a.at[index].set(b), log, metrics)

    _, shapes = run_step.eval_shape(carry, get_inputs(0, counter))
    log = jax.tree.map(lambda a: jnp.zeros((len(inputs.progress), *a.shape), a.dtype), shapes)
    carry, _, log = jax.lax.fori_loop(np.int32(0), length, run_iteration, (carry, counter, log))
    return carry, log


def _split_carry(state: PyTree) -> tuple[PyTree, PyTree]:
    """Keep codes out of the carry, since returning them would copy their tables."""
    return eqx.partition(state, eqx.is_array, is_leaf=_is_code)


def _is_code(node: Any) -> bool:
    return isinstance(node, Code)


def _match_dtype(new: Array, old: Array) -> Array:
    """In 64-bit mode arithmetic may promote a leaf, and a loop's carry must keep its type."""
    return new if new.dtype == old.dtype else new.astype(old.dtype)
