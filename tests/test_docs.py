import dataclasses
import importlib
import pkgutil
import re
import runpy
import shlex
import sys
import tomllib
from operator import attrgetter
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import typer

from ecoc_envs import algorithms, studies
from ecoc_envs.algorithms.training.trainer import Trainer
from ecoc_envs.cli import app
from ecoc_envs.wrappers import ActionEliminationWrapper

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(page, language):
    """Return the page's code blocks in `language`, except those marked as not run."""
    matches = re.findall(rf"(<!-- not run.*-->\n)?```{language}\n((?s:.*?))```", page.read_text())
    return [code for skip_marker, code in matches if not skip_marker]


def find_anchors(page):
    """Return the anchors of the page's headings and API entries."""
    text = page.read_text()
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    slugs = [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
    return slugs + re.findall(r"^::: (.*)", text, re.MULTILINE)


def read_api_entries():
    """Return each API entry's listed members by dotted path, or None if it has no list."""
    entries = {}
    for entry in (ROOT / "docs" / "api.md").read_text().split("\n::: ")[1:]:
        match = re.search(r"\smembers: \[([^]]*)\]", entry)
        entries[entry.split()[0]] = match and re.findall(r"\w+", match[1])
    return entries


@pytest.mark.parametrize("page", PAGES, ids=attrgetter("name"))
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in find_anchors(target)


def test_documented_commands_parse():
    blocks = [code for page in PAGES for code in find_code_blocks(page, "sh")]
    lines = [line for code in blocks for line in code.splitlines() if line.startswith("ecoc ")]
    assert len(lines) > 10
    for line in lines:
        _, subcommand, *arguments = shlex.split(line, comments=True)
        typer.main.get_command(app).commands[subcommand].make_context(subcommand, arguments)


@pytest.mark.parametrize("package", ["algorithms", "codes", "envs", "studies", "wrappers"])
def test_api_page_lists_every_exported_name(package):
    module = importlib.import_module(f"ecoc_envs.{package}")
    assert {f"{module.__name__}.{name}" for name in module.__all__} <= read_api_entries().keys()


def test_api_page_lists_class_members_and_every_config_field():
    for path, members in read_api_entries().items():
        target = pkgutil.resolve_name(path)
        assert callable(target), f"{path} is not a class or a function"
        assert (members is not None) == isinstance(target, type), path
        if path.endswith("Config"):
            assert set(members) == {field.name for field in dataclasses.fields(target)}, path


@pytest.fixture
def short_runs(monkeypatch, tmp_path):
    """Run in an empty directory, with shortened training, evaluation and pictures."""
    learn, explore = Trainer.learn, ActionEliminationWrapper.explore
    evaluate, compare, show = algorithms.evaluate, studies.compare, studies.show

    def learn_one_iteration(self, **options):
        return learn(self, **options | {"seconds": None, "steps": None, "iterations": 1})

    def evaluate_one_episode(policy, env, *_, **options):
        return evaluate(policy, env, 1, **options)

    def compare_one_solver(env, solvers, **_):
        return compare(env, solvers[1:2], seeds=1, seconds=1, episodes=1)

    def show_small_maze(policy, **options):
        return show(policy, policy.make_env(size=4), **options)

    monkeypatch.setattr(Trainer, "learn", learn_one_iteration)
    monkeypatch.setattr(algorithms, "evaluate", evaluate_one_episode)
    monkeypatch.setattr(studies, "compare", compare_one_solver)
    monkeypatch.setattr(studies, "show", show_small_maze)
    monkeypatch.setattr(ActionEliminationWrapper, "explore", lambda self, _: explore(self, 100))
    monkeypatch.chdir(tmp_path)
    yield
    gym.registry.pop("Putting-v0", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page, "python")], ids=attrgetter("name")
)
def test_examples_run(page, short_runs):
    namespace = {"__name__": "example"}
    for code in find_code_blocks(page, "python"):
        source = re.sub(r'--8<-- "(.*)"', lambda match: (ROOT / match[1]).read_text(), code)
        exec(compile(source, page.name, "exec"), namespace)
    assert namespace.keys() - {"__name__", "__builtins__"}


def test_tensorboard_example_logs_and_stops(tmp_path, capsys):
    example = runpy.run_path(str(ROOT / "examples" / "tensorboard_log.py"))
    example["main"](str(tmp_path), 9, -np.inf)  # 9 iterations, and any return stops the run
    (event_file,) = tmp_path.iterdir()
    assert b"validation" in event_file.read_bytes()
    assert "after 1 iterations" in capsys.readouterr().out


def test_new_environment_example_is_short_and_its_three_forms_agree(monkeypatch):
    path = ROOT / "examples" / "new_environment.py"
    assert len(path.read_text().splitlines()) < 100
    monkeypatch.syspath_prepend(path.parent)
    env, envs = gym.make("new_environment:Putting-v0"), gym.make_vec("Putting-v0", 4000)
    del gym.registry["Putting-v0"], sys.modules["new_environment"]
    # From 5, action 500 rolls a uniform 4.5 to 5.5, so a fifth of the putts end within 0.1.
    evaluation = algorithms.evaluate(lambda _: 500, env, starts=[5.0] * 4000, max_steps=1)
    envs.reset(seed=0, options={"state": 5.0})
    vector_terminated = envs.step(np.full(4000, 500))[2]
    two_step_return = algorithms.rollout_returns(
        env, ([5.0],), [500], lambda *_: 0, rollouts=4000, horizon=2
    )
    fractions = evaluation.terminated / 4000, vector_terminated.mean(), 2 + two_step_return.item()
    np.testing.assert_allclose(fractions, 0.2, atol=0.02)


def test_citation_and_changelog_match_package_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
