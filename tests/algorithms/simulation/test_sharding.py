"""Results do not depend on which devices and hosts run the rollouts."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ecoc_envs.algorithms.simulation.devices import resolve_device
from ecoc_envs.algorithms.simulation.experience import InBlockCollector, ShardedCollector
from ecoc_envs.codes import random_code
from ecoc_envs.codes.decoding import compute_legal_logits
from tests.support.shared_work import (
    SHARDED_HORIZON,
    get_lock_scores,
    run_workload,
    train_lock_solver,
)
from tests.support.training import get_counted_history

pytestmark = pytest.mark.slow


def start_workload(*arguments, device_count):
    flags = f"{os.environ['XLA_FLAGS']} --xla_force_host_platform_device_count={device_count}"
    return subprocess.Popen(
        [sys.executable, "-m", "tests.support.shared_work", *map(str, arguments)],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"},
        stdout=subprocess.PIPE,
    )


def read_results(process):
    try:
        return json.loads(process.communicate(timeout=400)[0].splitlines()[-1])
    finally:
        process.kill()


def assert_results_close(actual, expected, tolerance=1e-4):
    assert actual["step counts"] == expected["step counts"]
    for name in "returns", "default scores", "paper scores", "large scores":
        np.testing.assert_allclose(actual[name], expected[name], rtol=tolerance, atol=tolerance)


@pytest.fixture(scope="module")
def single_device_results():
    with jax.default_device(resolve_device("cpu")):
        return run_workload()


def test_sharded_iteration_equals_iteration_inside_block():
    unsharded, sharded = map(train_lock_solver, (4, SHARDED_HORIZON))
    assert type(unsharded._get_loop().collector) is InBlockCollector
    assert type(sharded._get_loop().collector) is ShardedCollector
    assert get_counted_history(sharded) == get_counted_history(unsharded)
    np.testing.assert_allclose(get_lock_scores(sharded), get_lock_scores(unsharded), atol=1e-5)


def test_three_devices_give_single_device_results(single_device_results):
    results = read_results(start_workload(device_count=3))
    assert results["device count"] == 3
    assert_results_close(results, single_device_results)


def test_two_hosts_give_single_device_results(single_device_results):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    hosts = [start_workload(address, index, device_count=2) for index in range(2)]
    try:
        for results in map(read_results, hosts):
            assert_results_close(results, single_device_results)
            assert results["device count"] == 2 and results["state fraction"] == 0.5
            time_budget_error, seed_error = results["errors"]
            assert "in place of seconds" in time_budget_error and "same seed" in seed_error
    finally:
        for host in hosts:
            host.kill()


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")
def test_gpu_gives_cpu_results(single_device_results):
    code = random_code(729)
    scores = np.random.default_rng(0).normal(size=(4096, code.bits)).astype(np.float32)
    with jax.default_device(resolve_device("gpu")):
        assert_results_close(run_workload(), single_device_results, tolerance=0.02)
        (logits,) = compute_legal_logits(code, jnp.asarray(scores), None, jnp)
    np.testing.assert_allclose(logits, compute_legal_logits(code, scores, None, np)[0], atol=1e-4)
