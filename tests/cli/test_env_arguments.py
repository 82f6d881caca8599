import json
import sys

import gymnasium as gym
import pytest

from ecoc_envs.cli.env_arguments import create_env_factory, parse_options

USER_MODULE = """
import gymnasium as gym
from tests.support.fakes import CombinationLockEnv

class UserEnv(CombinationLockEnv):
    def __init__(self, unused=0):
        pass

gym.register("User-v0", UserEnv)

def make_env(scale=1):
    return gym.wrappers.TransformReward(UserEnv(), lambda reward: scale * reward)
"""


@pytest.mark.parametrize(("word", "expected"), [("no", False), ("Off", False), ("yes", True)])
def test_boolean_words_become_booleans(word, expected):
    env = create_env_factory("FrozenLake-v1", parse_options([f"is_slippery={word}"]))()
    assert env.spec.kwargs["is_slippery"] is expected


@pytest.mark.slow
def test_id_and_factory_load_from_working_directory(run_ecoc, tmp_path, monkeypatch):
    (tmp_path / "user.py").write_text(USER_MODULE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    line = "train user:User-v0 -o unused=3 --iterations 200 --save by_id --json"
    status, stdout, stderr = run_ecoc(line)
    assert status == 0 and "plain rollouts" in stderr, stderr
    assert json.loads(stdout)["mean"] == 7
    assert json.loads(run_ecoc("evaluate by_id --env user:User-v0 --json").stdout)["mean"] == 7
    del gym.registry["User-v0"]
    assert "trained on 'User-v0'" in run_ecoc("evaluate by_id").stderr

    line = "train --env user:make_env -o scale=2 --iterations 200 --save by_factory"
    assert run_ecoc(line).status == 0
    assert "--env module:factory" in run_ecoc("evaluate by_factory").stderr
    line = "evaluate by_factory --env user:make_env -o scale=3 --json"
    assert json.loads(run_ecoc(line).stdout)["mean"] == 21
