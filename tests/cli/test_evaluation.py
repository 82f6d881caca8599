import json
import os
from dataclasses import replace

import pytest

from ecoc_envs.algorithms import load


def test_standard_error_of_one_episode_is_null(run_ecoc, policy_path):
    report = json.loads(run_ecoc(f"evaluate {policy_path} --episodes 1 --json").stdout)
    assert report["stderr"] is None


def test_policy_file_cannot_import_module(run_ecoc, policy_path, tmp_path, monkeypatch):
    (tmp_path / "untrusted.py").write_text("open('imported', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    replace(load(policy_path), environment={"id": "untrusted:EcocMaze-v0"}).save("p")
    status, _, stderr = run_ecoc("evaluate p")
    assert status == 1 and "no registered environment" in stderr
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize("commands", ["secret", "../secret", ["a", {"b": "/etc/secret"}]])
def test_policy_file_cannot_read_other_files(commands, run_ecoc, policy_path, tmp_path):
    (tmp_path / "secret").write_text("save")
    make_kwargs = {"id": "EcocStory-v0", "story": "game", "commands": commands}
    replace(load(policy_path), environment=make_kwargs).save("p")
    for line in "evaluate p", "show p", "evaluate p --env ecoc_envs:EcocStory-v0":
        assert "may name a file" in run_ecoc(line).stderr
    with pytest.raises(ValueError, match="may name a file"):
        load("p").make_env()
    assert "no story file at game" in run_ecoc("evaluate p -o \"commands=['north']\"").stderr


@pytest.mark.slow
def test_show_creates_output_directory(run_ecoc, policy_path):
    status, stdout, _ = run_ecoc(f"show {policy_path} --out new/directory")
    paths = stdout.split()[1:]
    assert status == 0 and len(paths) == 4 and all(map(os.path.exists, paths))
