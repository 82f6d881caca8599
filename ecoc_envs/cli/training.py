"""`ecoc train` and `ecoc demo`. Each validates its arguments before the slow import of JAX."""

import sys
from pathlib import Path
from typing import Annotated

import gymnasium as gym
import typer

from ecoc_envs import algorithms, studies
from ecoc_envs.cli import env_arguments, saving
from ecoc_envs.cli.evaluation import print_evaluation
from ecoc_envs.cli.options import (
    SOLVER_NAMES,
    AsJson,
    Device,
    EnvId,
    EnvName,
    EnvOptions,
    Episodes,
    Seed,
)
from ecoc_envs.storage.atomic_write import validate_output_path
from ecoc_envs.studies import baselines, learners
from ecoc_envs.utils.validation import validate_positive


def train_policy(
    env_id: EnvId = None,
    env_name: EnvName = None,
    solver: Annotated[
        str | None,
        typer.Option(help=f"{SOLVER_NAMES}.", show_default="sampled, or ercpi with --paper"),
    ] = None,
    paper: Annotated[bool, typer.Option("--paper", help="Use the published method.")] = False,
    env_options: EnvOptions = None,
    seconds: Annotated[float | None, typer.Option(help="The wall time limit.")] = None,
    iterations: Annotated[int | None, typer.Option(min=1, help="The iteration limit.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="The environment step limit.")] = None,
    seed: Seed = 0,
    workers: Annotated[
        int | None, typer.Option(min=1, help="The number of processes for plain rollouts.")
    ] = None,
    device: Device = None,
    cluster: Annotated[
        str | None, typer.Option(help="A Dask scheduler's address, for plain rollouts.")
    ] = None,
    save_path: Annotated[Path | None, typer.Option("--save", help="The policy's file.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="The training state's file.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue from --checkpoint.")] = False,
    checkpoint_seconds: Annotated[
        float, typer.Option(min=0, help="The minimum interval between checkpoints.")
    ] = 1,
    episodes: Episodes = 100,
    as_json: AsJson = False,
) -> None:
    """Train a policy and evaluate it. With no limit, train until it stops improving."""
    if seconds is not None:
        validate_positive("--seconds", seconds)
    if save_path is not None:
        save_path = saving.validate_policy_path(save_path)
    if checkpoint is not None:
        checkpoint_path = validate_output_path(checkpoint).resolve()
        if save_path is not None and checkpoint_path == save_path.resolve():
            raise ValueError(f"--save and --checkpoint both name {save_path}; use different files")
    elif resume:
        raise ValueError("--resume requires --checkpoint FILE")
    name = learners.normalize_name(solver or ("ercpi" if paper else "sampled"))
    options = env_arguments.parse_options(env_options or ())
    env_name = env_arguments.select_env_name(env_id, env_name)
    make_env = env_arguments.create_env_factory(env_name, options)
    env = make_env()

    from ecoc_envs.cli.progress import learn_with_progress

    if "RCPI" in name:
        name = f"{name.removesuffix('.paper')}.paper" if paper else name
        constructor = learners.get_constructor(name)
        learner = constructor(make_env, seed, workers=workers, device=device, cluster=cluster)
    elif paper or workers is not None or cluster is not None:
        raise ValueError(f"--paper, --workers and --cluster require a rollout solver, not {solver}")
    else:
        learner = learners.get_constructor(name)(make_env, seed, device=device)
    if checkpoint is not None:
        learner.check_checkpoint(checkpoint, resume)
    try:
        policy = learn_with_progress(
            learner,
            seconds=seconds,
            iterations=iterations,
            steps=steps,
            checkpoint=checkpoint,
            resume=resume,
            checkpoint_seconds=checkpoint_seconds,
        )
    except BaseException:
        if save_path is not None and learner.history:
            save_path = saving.save_interrupted_policy(learner.policy, save_path)
            print(f"Stopped early. The best policy so far is in {save_path}", file=sys.stderr)
        if checkpoint is not None and learner.history:
            print("To continue, run the same command with --resume", file=sys.stderr)
        raise
    if save_path is not None:
        save_path = saving.save_finished_policy(policy, save_path)
    last = learner.history[-1]
    json_fields = {
        "device": learner.device,
        "backend": learner.backend,
        "seconds": last.seconds,
        "iterations": last.iteration,
        "steps": last.steps,
        "saved": None if save_path is None else str(save_path),
    }
    if not as_json:
        print(f"{last.iteration:,} iterations and {last.steps:,} steps in {last.seconds:.1f} s")
    print_evaluation(policy, env, episodes, seed, json_fields if as_json else None)
    if save_path is not None and not as_json:
        print(f"Saved {save_path}")


def run_demo(
    seconds: Annotated[float, typer.Option(help="The training time budget.")] = 30,
    image_path: Annotated[Path, typer.Option("--picture", help="The PNG.")] = Path("demo.png"),
    seed: Seed = 0,
) -> None:
    """Train ERCPI on the Maze with 729 actions, and draw the paths that it learns."""
    validate_positive("--seconds", seconds)
    image_path = validate_output_path(image_path)
    env = gym.make("EcocMaze-v0", sequence_length=6)

    from ecoc_envs.cli.progress import learn_with_progress
    from ecoc_envs.studies import plotting

    policy = learn_with_progress(algorithms.ERCPI(env, seed), seconds=seconds)
    starts = baselines.get_left_starts(env)
    mean_return = algorithms.evaluate(policy, env, starts=starts).mean
    env.action_space.seed(seed)
    random_play = algorithms.evaluate(lambda _: env.action_space.sample(), env, starts=starts * 10)
    returns = {
        "random play": random_play.mean,
        "best constant action": baselines.compute_best_constant_return(env),
        f"ERCPI after {seconds:g} s": mean_return,
        "optimum": baselines.compute_optimal_return(env),
    }
    print(f"Mean return from the {len(starts)} left starts of the Maze with 729 actions:")
    for name, value in returns.items():
        print(f"  {name:<22}{value:10.1f}")
    score = baselines.compute_score(env, mean_return)
    print(f"Score {score:.3f} (the best constant action is 0, the optimum 1)")
    title = f"ERCPI on 729 actions: return {mean_return:.1f}, optimum {returns['optimum']:.1f}"
    plotting.save_figure(studies.draw_paths(policy, env, title=title.replace("-", "−")), image_path)
    print(f"Drew the learned paths in {image_path}")
