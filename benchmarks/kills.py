"""Kill `ecoc train` at random times and resume it: `python -m benchmarks.kills`."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from benchmarks.runs import run_cli
from ecoc_envs.studies.runner import Metrics

KILL_COUNT = 10
SCRIPT = "from ecoc_envs.cli import main, progress; progress.LOG_INTERVAL_SECONDS = 0; exit(main())"


def measure_resumption(seed: int, arguments: str) -> Metrics:
    """Count the killed runs of `ecoc train ARGUMENTS` that resume to the uninterrupted policy."""
    rng, match_count, lost_iterations = np.random.default_rng(seed), 0, []
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)

        def start_run(name: object, flags: str = "") -> subprocess.Popen[str]:
            line = f"train {arguments} --seed {seed} --episodes 1 --checkpoint-seconds 0 {flags}"
            line += f" --save {name}.policy --checkpoint {name}.checkpoint"
            command = [sys.executable, "-c", SCRIPT, *line.split()]
            pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
            return subprocess.Popen(command, cwd=directory, text=True, **pipes)

        def run_until_checkpoint(name: object) -> subprocess.Popen[str]:
            process = start_run(name)
            while not (directory / f"{name}.checkpoint").exists() and process.poll() is None:
                time.sleep(0.01)
            return process

        start_run("warmup").communicate()  # fills the compilation cache
        process, start_time = run_until_checkpoint("reference"), time.perf_counter()
        process.communicate()
        duration = time.perf_counter() - start_time
        expected = load_file(directory / "reference.policy")
        for index in range(KILL_COUNT):
            process = run_until_checkpoint(index)
            time.sleep(rng.uniform(0, 0.85 * duration))
            process.kill()
            logged = re.findall(r"iteration (\d+),", process.communicate()[1])
            saved = load_file(directory / f"{index}.checkpoint").get("history.iteration", ())
            lost_iterations.append(int(logged[-1] if logged else 0) - len(saved))
            start_run(index, "--resume").communicate()
            actual = load_file(directory / f"{index}.policy")
            match_count += all(np.array_equal(actual[key], expected[key]) for key in expected)
    return {
        f"same policy, of {KILL_COUNT}": match_count,
        "max iterations lost": max(lost_iterations),
    }


if __name__ == "__main__":
    tasks = "EcocMaze-v0 --iterations 150", "EcocTextQuest-v0 --solver aedqn --iterations 10"
    run_cli({task: (measure_resumption, (task,)) for task in tasks})
