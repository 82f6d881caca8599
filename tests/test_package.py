import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

NO_JAX_SCRIPT = """
import sys
import gymnasium as gym
for name in ("EcocMaze-v0", "EcocMountainCar-v0"):
    env = gym.make("ecoc_envs:" + name, render_mode="rgb_array")
    env.reset(), env.step(0), env.render(), gym.make_vec(name, 2).reset()
from ecoc_envs.wrappers import combine, sub_mdps
sub_envs = sub_mdps("EcocMaze-v0")
combine(sub_envs, [lambda _: 1] * len(sub_envs)).predict(sub_envs[0].reset()[0])
from ecoc_envs.wrappers import ActionEliminationWrapper
ActionEliminationWrapper(gym.make("EcocTextQuest-v0")).explore(5)
import ecoc_envs.cli, ecoc_envs.algorithms.collection.tasks
from ecoc_envs.algorithms import evaluate, load
evaluate(policy := load(sys.argv[1]), gym.make(**policy.environment))
print("jax" in sys.modules)
"""


@pytest.mark.parametrize("name", ["v1-maze", "v3-quest"])
def test_inference_and_workers_do_not_import_jax(name):
    path = ROOT / "tests" / "data" / f"{name}.safetensors"
    output = subprocess.check_output([sys.executable, "-c", NO_JAX_SCRIPT, path], text=True)
    assert output == "False\n"


def test_pyproject_lists_every_subpackage():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    actual = {
        ".".join(path.parent.relative_to(ROOT).parts).removeprefix("ecoc_envs").strip(".")
        for directory in ("ecoc_envs", "algorithms", "wrappers")
        for path in (ROOT / directory).rglob("__init__.py")
    }
    assert {name.removeprefix("ecoc_envs").strip(".") for name in listed} == actual
