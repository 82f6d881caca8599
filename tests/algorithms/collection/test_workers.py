"""The lifetime of the plain backend's processes."""

import subprocess
import sys
import time

import joblib
import psutil
import pytest

from ecoc_envs.algorithms import ERCPI
from tests.support.fake_user_envs import BanditEnv, CrashingEnv, ScriptedEnv

pytestmark = pytest.mark.slow

IDLE_SOLVER_SCRIPT = """
from ecoc_envs.algorithms import ERCPI
from tests.support.fake_user_envs import BanditEnv
solver = ERCPI(BanditEnv(), workers=2)
print("ready", flush=True)
input()
"""


def test_user_joblib_pool_is_unaffected():
    parallel = joblib.Parallel(2, return_as="generator", timeout=60)
    results = parallel(joblib.delayed(lambda n: time.sleep(0.3) or -n)(n) for n in range(10))
    try:
        first = next(results)
        ERCPI(BanditEnv(), workers=2).learn(iterations=1)
        assert [first, *results] == [-n for n in range(10)]
    finally:
        joblib.externals.loky.get_reusable_executor().shutdown()


def test_workers_exit_with_a_killed_parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", IDLE_SOLVER_SCRIPT], **pipes) as parent:
        assert parent.stdout.readline() == b"ready\n"
        children = psutil.Process(parent.pid).children()
        parent.kill()
    _, alive = psutil.wait_procs(children, timeout=10)
    assert len(children) >= 2 and all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


def test_worker_exit_raises_an_error():
    with pytest.raises(RuntimeError, match=r"SystemExit\(0\)"):
        ERCPI(ScriptedEnv(0), workers=1)
    with pytest.raises(RuntimeError, match="terminated"):
        ERCPI(CrashingEnv(), workers=1)
