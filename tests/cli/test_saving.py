import shutil
import sys
from types import SimpleNamespace

import gymnasium as gym
import pytest

from ecoc_envs.algorithms import load

pytestmark = pytest.mark.slow


class InterruptingWrapper(gym.Wrapper):
    """Raises `KeyboardInterrupt` several training iterations into a run."""

    step_count = 0

    def step(self, action):
        self.step_count += 1
        if self.step_count == 2000:
            raise KeyboardInterrupt
        return self.env.step(action)


def test_interrupted_run_overwrites_no_file(run_ecoc, policy_path, tmp_path, monkeypatch):
    module = SimpleNamespace(make_env=lambda: InterruptingWrapper(gym.make("FrozenLake-v1")))
    monkeypatch.setitem(sys.modules, "interrupting", module)
    monkeypatch.setattr(sys, "path", list(sys.path))
    line = "train --env interrupting:make_env --solver qlearning --save p.safetensors"
    shutil.copy(policy_path, "p.safetensors")
    assert run_ecoc(line).status == 130
    assert load("p.interrupted.safetensors").solver == "QLearning"
    assert (tmp_path / "p.safetensors").read_bytes() == policy_path.read_bytes()
    expected = (tmp_path / "p.interrupted.safetensors").read_bytes()
    assert "p.interrupted-2.safetensors" in run_ecoc(f"{line} --seed 1").stderr
    assert (tmp_path / "p.interrupted.safetensors").read_bytes() == expected


def test_save_replaces_only_policy_files(run_ecoc, tmp_path):
    line = "train FrozenLake-v1 --solver qlearning --iterations 1 --episodes 1"
    (tmp_path / "notes").write_text("text")
    assert run_ecoc(f"{line} --checkpoint c --save p").status == 0
    assert run_ecoc(f"{line} --save p").status == 0
    for name in "c", "notes":
        expected = (tmp_path / name).read_bytes()
        assert "not a policy file" in run_ecoc(f"{line} --save {name}").stderr
        assert (tmp_path / name).read_bytes() == expected
