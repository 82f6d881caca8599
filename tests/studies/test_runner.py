import subprocess
import sys

SCRIPT = """
import joblib
from ecoc_envs.studies.runner import call_in_subprocess

tasks = [joblib.delayed(abs)(-n) for n in range(3)]
print(call_in_subprocess(lambda: joblib.Parallel(2)(tasks)))
"""


def test_nested_workers_leak_no_resources():
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("[0, 1, 2]\n", "")
