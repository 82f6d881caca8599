import pytest


@pytest.mark.slow
def test_progress_bar_appears_only_on_terminal(run_ecoc, monkeypatch):
    line = "train FrozenLake-v1 --solver qlearning --iterations 3 --episodes 1"
    stderr = run_ecoc(line).stderr
    assert "iteration 1," in stderr and "100%" not in stderr
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    assert "100%" in run_ecoc(line).stderr
