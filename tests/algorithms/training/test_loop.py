"""Training runs in compiled blocks, whose boundaries change no result."""

import itertools
import time
from contextlib import ExitStack, contextmanager

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs import Simulator
from ecoc_envs.algorithms import ERCPI
from ecoc_envs.algorithms.training.blocks import Block
from ecoc_envs.spaces.masks import NO_LEGAL_ACTION_MESSAGE
from tests.support.sample_runs import SAMPLE_RUNS, SMALL
from tests.support.training import (
    get_counted_history,
    get_policy_arrays,
    get_state_tensors,
    record_compilations,
)

pytestmark = pytest.mark.slow

RUNS = {
    "sample_state": SAMPLE_RUNS["sampled"],
    "exploration": SAMPLE_RUNS["explored"],
    "plain": SAMPLE_RUNS["plain"],
}


@pytest.fixture(autouse=True)
def blocks(monkeypatch):
    """Return a list that receives each block that runs, with its length.

    The clock almost stops, so a block ends only at a validation or a collection: after iterations
    1, 2, 4, 8, 16 and so on.
    """
    clock, blocks, run_steps = itertools.count(0.0, 1e-7), [], Block.run_steps

    def record_block(block, length):
        blocks.append((block, length))
        return run_steps(block, length)

    monkeypatch.setattr(time, "perf_counter", lambda: next(clock))
    monkeypatch.setattr(Block, "run_steps", record_block)
    return blocks


@contextmanager
def record_dispatches(output_directory):
    """Yield a list that receives, on exit, a profiler event for each execution of XLA code."""
    events, options = [], jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(output_directory, profiler_options=options):
        yield events
    (path,) = output_directory.rglob("*.xplane.pb")
    for plane in jax.profiler.ProfileData.from_file(str(path)).planes:
        names = (event.name for line in plane.lines for event in line.events)
        events += [name for name in names if name.endswith("Executable::ExecutePrepare")]


def assert_runs_equal(actual, expected):
    assert get_counted_history(actual) == get_counted_history(expected)
    np.testing.assert_equal(get_state_tensors(actual), get_state_tensors(expected))
    np.testing.assert_equal(get_policy_arrays(actual.policy), get_policy_arrays(expected.policy))


def stop_at(iteration):
    return lambda record: "stop" if record.iteration == iteration else None


def run_single_steps(solver, path, **options):
    """Train `solver` in blocks of one iteration."""
    solver.learn(**options, checkpoint=path, checkpoint_seconds=0)
    return solver


def test_profiler_counts_every_dispatch(tmp_path):
    negate, array = jax.jit(lambda array: -array), jnp.ones(3)
    negate(array)
    with record_dispatches(tmp_path) as dispatches:
        negate(negate(negate(array))).block_until_ready()
    assert len(dispatches) == 3


@pytest.mark.parametrize("name", RUNS)
def test_block_is_one_dispatch_without_host_transfer(name, blocks, tmp_path):
    solver, recordings = RUNS[name](), {}

    def observe_block(record):
        """Observe the block of iterations 9 to 16, up to the validation that follows it."""
        if record.iteration == 1:
            recordings["compilations"] = outer.enter_context(record_compilations())
        if record.iteration == 8:
            recordings["dispatches"] = inner.enter_context(record_dispatches(tmp_path))
            inner.enter_context(jax.transfer_guard("disallow"))
        if record.iteration == 15:
            inner.close()

    with ExitStack() as outer, ExitStack() as inner:
        solver.learn(iterations=16, callback=observe_block)
    assert [length for _, length in blocks] == [1, 1, 2, 4, 8]
    assert len(recordings["dispatches"]) == 1 and not recordings["compilations"]

    block = blocks[-1][0]
    inputs = jax.tree.map(lambda rows: np.asarray(rows[0]), block.inputs)
    jaxpr, _, _ = eqx.filter_make_jaxpr(type(block.algorithm).step)(
        block.algorithm, block.state, inputs
    )
    assert not jaxpr.effects and "callback" not in str(jaxpr)


@pytest.mark.parametrize("limit", [{"iterations": 37}, {"steps": 25_000}], ids=str)
@pytest.mark.parametrize("name", RUNS)
def test_counted_run_is_independent_of_block_boundaries(name, limit, blocks, tmp_path):
    expected = run_single_steps(RUNS[name](), tmp_path / "c", **limit)
    assert {length for _, length in blocks} == {1}
    (actual := RUNS[name]()).learn(**limit)
    assert max(length for _, length in blocks) >= 8
    assert_runs_equal(actual, expected)
    assert [r.progress for r in actual.history] == [r.progress for r in expected.history]
    assert actual.history[-1].progress == 1 and actual.history[-1].validation is not None


@pytest.mark.parametrize("name", RUNS)
def test_stop_inside_block_leaves_state_and_checkpoint_at_that_record(name, blocks, tmp_path):
    stopped, resumed, uninterrupted, records = RUNS[name](), RUNS[name](), RUNS[name](), []
    stopped.learn(iterations=20, callback=stop_at(11), checkpoint=tmp_path / "c")
    assert [length for _, length in blocks] == [1, 1, 2, 4, 8, 3]
    options = {"iterations": 20, "callback": stop_at(11)}
    assert_runs_equal(stopped, run_single_steps(RUNS[name](), tmp_path / "single", **options))

    resumed.learn(iterations=20, callback=records.append, checkpoint=tmp_path / "c", resume=True)
    uninterrupted.learn(iterations=20)
    assert records[0].iteration == 12
    assert_runs_equal(resumed, uninterrupted)


def test_exception_inside_block_leaves_state_at_that_record(tmp_path):
    def interrupt(record):
        if record.iteration == 11:
            raise KeyboardInterrupt

    interrupted, expected, resumed, uninterrupted = (RUNS["sample_state"]() for _ in range(4))
    with pytest.raises(KeyboardInterrupt):
        interrupted.learn(iterations=20, callback=interrupt, checkpoint=tmp_path / "c")
    run_single_steps(expected, tmp_path / "single", iterations=20, callback=stop_at(11))
    for solver in interrupted, expected:
        solver.learn(iterations=3)
    assert len(interrupted.history) == 14
    assert_runs_equal(interrupted, expected)

    resumed.learn(iterations=20, checkpoint=tmp_path / "c", resume=True)  # from the last write
    uninterrupted.learn(iterations=20)
    assert_runs_equal(resumed, uninterrupted)


class RareFaultSimulator(eqx.Module, Simulator):
    """State 1, which only `sample_state` reaches, has the given reward and mask."""

    rare_reward: jax.Array
    rare_mask: jax.Array
    observation_space = action_space = spaces.Discrete(2)

    def reset(self, key):
        return jnp.int32(0)

    def sample_state(self, key):
        return jax.random.bernoulli(key, 1 / 256).astype(jnp.int32)

    def action_mask(self, state):
        return (state == 0) | self.rare_mask

    def step(self, state, action, key):
        return 0 * state, jnp.where(state == 0, action, self.rare_reward), True

    def observe(self, state):
        return state


@pytest.mark.parametrize(
    ("reward", "mask", "message"),
    [
        (np.nan, [True, True], "iteration {} met a return of NaN or infinity"),
        (np.inf, [False, True], "iteration {} met a return of NaN or infinity"),
        (0, [False, False], NO_LEGAL_ACTION_MESSAGE),
    ],
)
def test_error_inside_block_leaves_state_before_that_iteration(
    reward, mask, message, blocks, tmp_path
):
    sim = RareFaultSimulator(jnp.float32(reward), jnp.array(mask))
    for seed in range(20):  # until the error is in neither the first nor the last step of a block
        solver = ERCPI(sim, seed, **SMALL)
        with pytest.raises(ValueError) as error:
            solver.learn(iterations=256)
        block, length = blocks[-1]
        if 0 < len(solver.history) - block.inputs.iteration[0] < length - 1:
            break
    else:
        pytest.fail("no seed met the error inside a block")
    assert message.format(len(solver.history) + 1) in str(error.value)

    options = {"iterations": 256, "callback": stop_at(len(solver.history))}
    assert_runs_equal(
        solver, run_single_steps(ERCPI(sim, seed, **SMALL), tmp_path / "c", **options)
    )
    assert solver.policy.predict(0, action_masks=[1, 1])[0] == 1
