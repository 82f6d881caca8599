"""The plain backend on a Dask cluster that each test starts on the loopback interface."""

import socket
import subprocess
import sys

import distributed
import joblib
import numpy as np
import pytest

from ecoc_envs.algorithms import BRCPI, ERCPI, QLearning, evaluate
from ecoc_envs.algorithms.collection.workers import Cluster
from ecoc_envs.wrappers import combine, sub_mdps
from tests.support.fake_user_envs import CrashingEnv
from tests.support.fakes import CombinationLockEnv, CrashOnceEnv, MatchObservationEnv

# The warnings are Dask's own, about ports and lost workers.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as running:
        yield running


def test_cluster_result_equals_local_result_despite_a_worker_crash(cluster, tmp_path):
    env = CrashOnceEnv(tmp_path / "fuse")
    options = {"states": 16, "horizon": 2, "hidden": [8]}
    local = BRCPI(env, workers=1, **options)
    expected = local.learn(iterations=3)

    solver = BRCPI(env, cluster=cluster.scheduler_address, workers=4, **options)
    assert "Dask workers: 4" in solver.backend
    policy = solver.learn(iterations=3, callback=lambda r: r.iteration == 2 and env.fuse.touch())
    assert (tmp_path / "blown").exists()
    np.testing.assert_equal(policy.classifier.layers, expected.classifier.layers)
    assert [(r.steps, r.best) for r in solver.history] == [(r.steps, r.best) for r in local.history]


def test_joblib_trains_sub_mdps_and_the_user_client_stays_open(cluster):
    sub_envs = sub_mdps(MatchObservationEnv)
    with distributed.Client(cluster, set_as_default=False) as client:
        with joblib.parallel_config("dask", client=client):
            train = joblib.delayed(lambda sub_env: QLearning(sub_env, epsilon=1).learn(steps=300))
            policies = joblib.Parallel()(train(sub_env) for sub_env in sub_envs)
        pool = Cluster(client, None)
        assert pool.map_items(list, [3, 1, 2]) == [3, 1, 2]
        pool.close()
        assert client.status == "running"
    assert evaluate(combine(sub_envs, policies), MatchObservationEnv()).mean == 1


def test_missing_cluster_or_extra_is_named(monkeypatch):
    with socket.socket() as non_listening:
        non_listening.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{non_listening.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"no Dask worker answers at {address}"):
            ERCPI(CombinationLockEnv(), cluster=address)
    empty = distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None)
    with empty, pytest.raises(ConnectionError, match="no Dask worker answers"):
        Cluster(empty, None, connect_timeout=0.3)
    with pytest.raises(ValueError, match="cluster must be"):
        ERCPI(CombinationLockEnv(), cluster=4)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"\[cluster\]"):
        ERCPI(CombinationLockEnv(), cluster=address)


@pytest.mark.parametrize("allowed_failures", [0, 3])
def test_task_that_kills_its_worker_raises_an_error(allowed_failures):
    """With no failure allowed Dask gives up on the task, and otherwise the last worker is lost."""
    expected = ConnectionError if allowed_failures else RuntimeError
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(
        n_workers=0, scheduler_kwargs={"allowed_failures": allowed_failures}, **options
    ) as empty:
        program = "-m distributed.cli.dask_worker --no-nanny --no-dashboard --host 127.0.0.1"
        command = [sys.executable, *program.split(), "--nthreads=1", empty.scheduler_address]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as worker:
            try:
                empty.wait_for_workers(1, timeout=60)
                pool = Cluster(empty, None, restart_timeout=1)
                with pytest.raises(expected, match="Dask worker"), pool.close_on_error():
                    pool.run_calls([(CrashingEnv().step, 0)])
            finally:
                worker.kill()
