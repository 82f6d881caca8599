"""Runs cellar.inf in Jericho. Requires the `text` extra and the Inform 6 compiler."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

from ecoc_envs.algorithms import AEDQN, evaluate

pytestmark = pytest.mark.skipif(
    not (shutil.which("inform6") and importlib.util.find_spec("jericho")),
    reason="needs inform6 and jericho",
)
COMMANDS = ["take coin", "down", "drop coin", "east", "jump", "take moon", "up"]
TAKE, DOWN, DROP, EAST, JUMP, MOON, UP = range(7)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    path = tmp_path_factory.mktemp("game") / "cellar.z5"
    source = Path(__file__).with_name("cellar.inf")
    subprocess.run(["inform6", "-v5", source, path], check=True, capture_output=True)
    return path


def make_env(story):
    return gym.make("EcocStory-v0", story=story, commands=COMMANDS)


def test_reward_signal_and_both_endings(story):
    env = make_env(story)
    assert env.reset(seed=0)[0].endswith("You can see a coin here.\nYou're carrying nothing.")
    steps = [env.step(action) for action in (MOON, UP, TAKE, TAKE, DOWN, DROP)]
    assert [step[1] for step in steps] == [0, 0, 5, 0, 0, 10]
    assert [step[4]["eliminate"] for step in steps] == [1, 1, 0, 1, 0, 0]
    assert [step[2] for step in steps] == [False] * 5 + [True]
    assert steps[0][4]["reply"] == "You can't see any such thing."
    assert steps[4][0] == "Cellar\nIt is damp.\nYou're carrying:\na coin"
    assert "in 5 turns" in steps[5][0]  # the `describe` commands take no turn
    env.reset()
    assert env.step(EAST)[1:3] == (0, True)
    check_env(env.unwrapped)


def test_seed_determines_game_randomness(story):
    env = make_env(story)
    replies = [(env.reset(seed=seed), env.step(JUMP))[1][4]["reply"] for seed in (0, 1, 0)]
    assert replies[0] == replies[2] != replies[1]


def test_aedqn_reaches_maximum_score(story):
    policy = AEDQN(make_env(story), gamma=0.8, exploration=500, target_interval=50).learn(
        steps=1200
    )
    assert evaluate(policy, make_env(story), 1).mean == 15


def test_blorb_archive_matches_story_file(story, tmp_path):
    chunks = (b"AUTH", b"odd"), (b"ZCOD", story.read_bytes())
    body = b"IFRS" + b"".join(k + len(d).to_bytes(4) + d + bytes(len(d) % 2) for k, d in chunks)
    (tmp_path / "g.zblorb").write_bytes(b"FORM" + len(body).to_bytes(4) + body)
    assert make_env(tmp_path / "g.zblorb").reset(seed=0) == make_env(story).reset(seed=0)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a Z-machine story"),
        (lambda data: b"<html>" * 99, "not a Z-machine story"),
        (lambda data: data[:5000], "has 5,000 of"),
        (lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:], "checksum"),
        (lambda data: data[:6] + bytes(2) + data[8:], "cannot run it"),
    ],
)
def test_damaged_story_raises_without_exiting_process(damage, message, story, tmp_path):
    (tmp_path / "g.z5").write_bytes(damage(story.read_bytes()))
    with pytest.raises(ValueError, match=message):
        make_env(tmp_path / "g.z5")


def test_missing_story_or_jericho_raises(story, monkeypatch):
    with pytest.raises(FileNotFoundError, match="no story file"):
        make_env("zork1.z3")
    monkeypatch.setitem(sys.modules, "jericho", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[text\]"'):
        make_env(story)
