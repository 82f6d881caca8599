import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from ecoc_envs.cli import main


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def run_ecoc(capsys, tmp_path, monkeypatch):
    """A function that runs an `ecoc` command line in this process, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    return lambda line: CommandResult(main(shlex.split(line)), *capsys.readouterr())


@pytest.fixture
def policy_path():
    """A saved policy for a small Maze."""
    return Path(__file__).parents[1] / "data" / "v1-maze.safetensors"
