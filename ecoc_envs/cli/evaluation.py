"""`ecoc evaluate` and `ecoc show`, which run a saved policy."""

import json
import math
from pathlib import Path
from typing import Any

from ecoc_envs import algorithms, studies
from ecoc_envs.algorithms.policies import named_environments
from ecoc_envs.cli import env_arguments
from ecoc_envs.cli.options import (
    AsJson,
    EnvName,
    EnvOptions,
    Episodes,
    OutputDirectory,
    PolicyPath,
    Seed,
)
from ecoc_envs.utils.env_copy import Env


def evaluate_policy(
    path: PolicyPath,
    env_name: EnvName = None,
    env_options: EnvOptions = None,
    episodes: Episodes = 100,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Evaluate a saved policy on --env, or on the environment that its file records."""
    policy, env = _load_policy_and_env(path, env_name, env_options)
    print_evaluation(policy, env, episodes, seed, {} if as_json else None)


def show_policy(
    path: PolicyPath,
    env_name: EnvName = None,
    env_options: EnvOptions = None,
    output_directory: OutputDirectory = Path(),
    seed: Seed = 0,
) -> None:
    """Draw a saved policy's paths, its map, its code and a GIF of an episode, where supported."""
    policy, env = _load_policy_and_env(path, env_name, env_options)
    print("Wrote", *studies.show(policy, env, output_directory, name=path.stem, seed=seed))


def print_evaluation(
    policy: Any, env: Env, episodes: int, seed: int, json_fields: dict[str, Any] | None
) -> None:
    """Evaluate `policy`, and print JSON with `json_fields`, or a sentence if that is None."""
    result = algorithms.evaluate(policy, env, episodes, seed)
    stderr = None if math.isnan(result.stderr) else result.stderr
    if json_fields is None:
        stderr_text = "" if stderr is None else f" ± {stderr:.2f}"
        cut_text = f", {result.cut:,} cut short" if result.cut else ""
        print(
            f"Mean return {result.mean:.2f}{stderr_text} "
            f"(episodes: {episodes:,} played, {result.terminated:,} terminated{cut_text})"
        )
        return
    fields = {
        "environment": getattr(getattr(env, "spec", None), "id", None),
        "solver": policy.solver,
        "code": policy.code.name,
        "episodes": episodes,
        "mean": result.mean,
        "stderr": stderr,
        "terminated": result.terminated,
        "cut": result.cut,
    }
    print(json.dumps(fields | json_fields))


def _load_policy_and_env(path: Path, name: str | None, pairs: list[str] | None) -> tuple[Any, Any]:
    options = env_arguments.parse_options(pairs or ())
    policy = algorithms.load(path.expanduser())
    make_kwargs = policy.environment
    if name is None:
        advice = "pass --env module:Id or --env module:factory"
        name = named_environments.get_registered_id(make_kwargs, str(path), advice)
    if make_kwargs is not None and name.rpartition(":")[2] == make_kwargs.get("id"):
        options = named_environments.merge_safe_options(make_kwargs, options)
    return policy, env_arguments.create_env_factory(name, options)()
