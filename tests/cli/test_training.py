import json
import signal
import subprocess
import sys
import time

import matplotlib.image
import numpy as np
import pytest

from ecoc_envs.algorithms import ERCPI, load

pytestmark = pytest.mark.slow

TRAIN = "train EcocMaze-v0 -o size=5 -o sequence_length=2"
ECOC = [sys.executable, "-c", "from ecoc_envs.cli import main; exit(main())"]


def test_saved_policy_reproduces_training_evaluation(run_ecoc):
    status, stdout, stderr = run_ecoc(f"{TRAIN} --solver ERCPI --iterations 5 --save p --json")
    report = json.loads(stdout)
    assert status == 0 and f"Training ERCPI on {report['device']}" in stderr
    assert (report["iterations"], report["code"]) == (5, "product")
    assert load("p").environment == {"id": "EcocMaze-v0", "size": 5, "sequence_length": 2}
    assert json.loads(run_ecoc("evaluate p --json").stdout).items() <= report.items()
    assert f"Mean return {report['mean']:.2f} ±" in run_ecoc("evaluate p").stdout
    assert json.loads(run_ecoc("evaluate p -o size=9 --json").stdout)["mean"] != report["mean"]


def test_agent_policy_records_its_environment(run_ecoc):
    line = "train EcocTextQuest-v0 -o num_distractors=3 --solver aedqn --steps 300 --episodes 1"
    report = json.loads(run_ecoc(f"{line} --save p --json").stdout)
    assert report["solver"] == "AEDQN" and report["steps"] >= 300
    assert json.loads(run_ecoc("evaluate p --episodes 1 --json").stdout).items() <= report.items()


def test_default_solver_accepts_actions_too_many_to_enumerate(run_ecoc):
    line = "train EcocActuatorMaze-v0 -o num_actuators=15 --iterations 1 --episodes 1"
    assert json.loads(run_ecoc(f"{line} --json").stdout)["solver"] == "SampledRCPI"
    status, _, stderr = run_ecoc(f"{line} --paper")
    assert status == 1 and "32,768 actions" in stderr and "use SampledRCPI" in stderr


@pytest.mark.parametrize(
    ("signal_number", "line", "solver"),
    [
        (signal.SIGINT, f"{TRAIN} --solver ercpi", "ERCPI"),
        (signal.SIGTERM, "train FrozenLake-v1 --solver qlearning", "QLearning"),
    ],
)
def test_signal_saves_best_policy(signal_number, line, solver, tmp_path):
    command = [*ECOC, *f"{line} --seconds 100 --save p".split()]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        next(text for text in process.stderr if "iteration" in text)
        process.send_signal(signal_number)
        assert "Stopped early" in process.stderr.read()
    assert process.returncode == 128 + signal_number and load(tmp_path / "p").solver == solver


def test_killed_process_resumes_to_same_policy(run_ecoc, tmp_path):
    line = "train EcocRooms-v0 -o size=5 --solver qlearning --iterations 150 --episodes 1"
    command, path = (
        [*ECOC, *f"{line} --checkpoint c --checkpoint-seconds 0".split()],
        tmp_path / "c",
    )
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (path.exists() and path.stat().st_size > 50_000):
            time.sleep(0.005)
        process.kill()
    assert process.returncode != 0
    assert run_ecoc(f"{line} --checkpoint c --resume --save resumed").status == 0
    assert run_ecoc(f"{line} --save reference").status == 0
    np.testing.assert_equal(*(load(name).classifier.layers for name in ("resumed", "reference")))


def test_demo_prints_baselines_and_writes_image(run_ecoc, monkeypatch):
    learn = ERCPI.learn
    monkeypatch.setattr(ERCPI, "learn", lambda self, seconds, **k: learn(self, iterations=1, **k))
    status, stdout, _ = run_ecoc("demo --seconds 20")
    assert status == 0 and "random play" in stdout and "optimum" in stdout
    assert matplotlib.image.imread("demo.png").shape[0] > 500
