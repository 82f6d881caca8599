"""The jobs of `ecoc bench`, which time each interface at a small size and a large one."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from ecoc_envs import algorithms, wrappers
from ecoc_envs.studies import compilation_cache, learners
from ecoc_envs.studies.runner import Job, Jobs, Metrics
from ecoc_envs.studies.timing import Thunk, create_step_function, time_calls

ENV_SIZES = {
    "Maze": ("sequence_length", 6, 30),
    "MountainCar": ("num_actions", 100, 10_000),
    "ActuatorMaze": ("num_actuators", 12, 200),
    "Inventory": ("num_items", 2, 40),
    "Recommender": ("num_items", 1639, 100_000),
    "Rooms": ("num_categories", 10, 1000),
    "TextQuest": ("num_distractors", 200, 1200),
}
"""The option that sets each environment's size, and its two values."""
LEARNER_TASKS = (
    ("SampledRCPI", "Maze", 6, 20),
    ("ERCPI", "Maze", 3, 8),
    ("RCPI", "Maze", 3, 8),
    ("BRCPI", "Maze", 6, 20),
    ("QLearning", "Rooms", 10, 100),
    ("AEQLearning", "Rooms", 10, 100),
    ("DQN", "TextQuest", 200, 1200),
    ("AEDQN", "TextQuest", 200, 1200),
)
WRAPPER_TASKS = (
    ("BinarySubMDPWrapper", "Maze", 6, 30),
    ("BinaryActionSearchWrapper", "Maze", 6, 30),
    ("NearestActionWrapper", "MountainCar", 100, 100_000),
    ("ActionEliminationWrapper", "Rooms", 10, 1000),
    ("ActionEliminationWrapper", "TextQuest", 200, 1200),
)
BATCH_SIZE, ITERATION_COUNT = 4096, 12


class Task(NamedTuple):
    """A key of `ENV_SIZES`, and the value of that environment's size option."""

    name: str
    size: int

    def __str__(self) -> str:
        return f"{self.name}, {ENV_SIZES[self.name][0]}={self.size:,}"

    def make_env(self, num_envs: int | None = None) -> Any:
        """Create the environment, or a vector environment if `num_envs` is given."""
        env_id = f"Ecoc{self.name}-v0"
        options: dict[str, Any] = {ENV_SIZES[self.name][0]: self.size}
        return (
            gym.make_vec(env_id, num_envs, **options) if num_envs else gym.make(env_id, **options)
        )


def create_jobs(device: str | None, story: Path | None) -> Jobs:
    """Return every job for `device`, and one for `EcocStory-v0` if a `story` file is given."""
    return dict(_generate_jobs(device, story))


def _generate_jobs(device: str | None, story: Path | None) -> Iterator[tuple[str, Job]]:
    for name, (_, *sizes) in ENV_SIZES.items():
        tasks = [Task(name, size) for size in sizes]
        yield from ((f"Step: {task}", (time_env, (task,))) for task in tasks)
        if name != "TextQuest":
            yield from ((f"Simulator: {task}", (time_simulator, (task, device))) for task in tasks)
    if story is not None:
        yield f"Step: Story, {story.name}", (time_story, (story,))
    for wrapper, name, *sizes in WRAPPER_TASKS:
        for task in (Task(name, size) for size in sizes):
            yield f"{wrapper}: {task}", (time_wrapper, (task, wrapper))
    for learner, name, *sizes in LEARNER_TASKS:
        for task in (Task(name, size) for size in sizes):
            yield f"Learner {learner}: {task}", (time_learner, (task, learner, device))
    yield "Command: ecoc train EcocMaze-v0", (time_startup, (device,))


def get_device_name(device: str | None) -> str:
    """Return the description of the JAX device that `device` selects. This imports JAX."""
    from ecoc_envs.algorithms.simulation import devices

    return devices.describe_device(devices.resolve_device(device))


def time_env(seed: int, task: Task) -> Metrics:
    """Time a step of the single environment and of two vector environments."""
    envs = {"µs": task.make_env()}
    if task.name != "TextQuest":
        # The recommender stores a mask over all items for each copy.
        max_envs = min(BATCH_SIZE, 2**24 // task.size) if task.name == "Recommender" else BATCH_SIZE
        envs |= {f"µs for {count:,} copies": task.make_env(count) for count in (8, max_envs)}
    return _time_steps(envs, seed)


def time_story(seed: int, story: Path) -> Metrics:
    """Time a step of the `story` file's game."""
    env = gym.make("EcocStory-v0", story=story, commands=["north", "south", "take all"])
    return _time_steps({"µs": env}, seed)


def time_wrapper(seed: int, task: Task, wrapper: str) -> Metrics:
    """Time a step with and without the class named `wrapper`."""
    arguments = [np.linspace(-1, 1, task.size)] if wrapper == "NearestActionWrapper" else []
    wrapped_env = getattr(wrappers, wrapper)(task.make_env(), *arguments)
    envs = {"µs": wrapped_env, "µs unwrapped": task.make_env()}
    if task.name == "Rooms":
        envs["µs for 256 copies"] = wrappers.VectorActionEliminationWrapper(task.make_env(256))
    return _time_steps(envs, seed)


def time_simulator(seed: int, task: Task, device: str | None) -> Metrics:
    """Time one-step rollouts of 64 random actions in each state of a batch."""
    import jax

    from ecoc_envs.algorithms.simulation import devices

    with jax.default_device(devices.resolve_device(device)):
        sim = algorithms.simulator(task.make_env())
        state_count = 256 if task.size > 10_000 else BATCH_SIZE
        keys = jax.random.split(jax.random.key(seed), state_count)
        states = jax.jit(jax.vmap(lambda key: sim.reset(key)))(keys)
        space = batch_space(sim.action_space, 64)
        space.seed(seed)
        actions = space.sample()

        def run_rollouts() -> Any:
            return algorithms.rollout_returns(
                sim, states, actions, _reject_policy_call, horizon=1, value=_sum_observation
            )

        start_time = time.perf_counter()
        run_rollouts()
        cold_seconds = time.perf_counter() - start_time
        (seconds,) = time_calls(run_rollouts)
    return {"M steps/s": 64 * state_count / seconds / 1e6, "s compiling": cold_seconds - seconds}


def time_learner(seed: int, task: Task, name: str, device: str | None) -> Metrics:
    """Time an iteration and the compilation of the learner `name`, and its policy's `predict`."""
    env = task.make_env()
    learner = learners.get_constructor(name)(env, seed, device=device)
    policy = learner.learn(iterations=ITERATION_COUNT)
    durations = np.diff([0] + [record.seconds for record in learner.history])
    seconds = median(durations[2:])
    metrics = {"ms an iteration": 1e3 * seconds, "s compiling": durations[:2].sum() - 2 * seconds}
    observation = env.reset(seed=seed)[0]
    batch = np.array([observation] * 256)
    functions = {
        "µs to predict": lambda: policy.predict(observation),
        f"µs for {len(batch)}": lambda: policy.predict(batch),
    }
    return metrics | _measure_microseconds(functions) | {"code": learner.code.name}


def time_startup(seed: int, device: str | None) -> Metrics:
    """Time `ecoc train` up to its first progress line, with an empty and then a warm cache."""
    command = [sys.executable, "-c", "from ecoc_envs.cli import main; raise SystemExit(main())"]
    command += f"train EcocMaze-v0 --iterations 2 --episodes 1 --seed {seed}".split()
    command += [] if device is None else ["--device", device]
    pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}

    def time_command(cache_directory: str) -> float:
        variables = os.environ | compilation_cache.get_cache_variables(cache_directory)
        start_time = time.perf_counter()
        with subprocess.Popen(command, env=variables, **pipes) as process:
            lines = [(time.perf_counter() - start_time, line) for line in process.stdout or ()]
        if process.returncode:
            raise ValueError(lines[-1][1])
        return next(seconds for seconds, line in lines if "iteration 1," in line)

    with tempfile.TemporaryDirectory() as directory:
        names = "s to the first iteration", "s in a later run"
        return {name: time_command(directory) for name in names}


def _time_steps(envs: dict[str, Any], seed: int) -> Metrics:
    return _measure_microseconds({name: create_step_function(envs[name], seed) for name in envs})


def _measure_microseconds(functions: dict[str, Thunk]) -> Metrics:
    return dict(zip(functions, 1e6 * np.array(time_calls(*functions.values())), strict=True))


def _reject_policy_call(observation: Any, key: Any) -> Any:
    raise AssertionError("a rollout with horizon=1 must not call the policy")


def _sum_observation(observation: Any) -> Any:
    """Stand in for a value function, so that XLA cannot eliminate the next observation."""
    return observation.sum()
