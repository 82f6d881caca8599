"""Compare DQN and AEDQN on a story file: `python -m benchmarks.story STORY COMMAND...`.

The actions are six directions, the given commands, and "take" for each noun in the dictionary.
"""

import time
import warnings
from pathlib import Path

import gymnasium as gym
import typer

from ecoc_envs import algorithms
from ecoc_envs.studies.runner import Metrics, run_jobs
from ecoc_envs.studies.tables import print_results


def measure_agent(seed: int, name: str, story: Path, commands: list[str], steps: int) -> Metrics:
    """Train the agent `name` on `story` for `steps`, and evaluate it."""
    env = gym.make("EcocStory-v0", story=story, commands=commands)
    start_time = time.perf_counter()
    agent = getattr(algorithms, name)(env, seed, gamma=0.9, exploration=steps // 2)
    policy = agent.learn(steps=steps)
    elapsed, episodes = time.perf_counter() - start_time, agent.episodes
    return {
        "score": algorithms.evaluate(policy, env, 20).mean,
        "mean while training": episodes.returns.mean(),
        "seconds": elapsed,
    }


def main(story: Path, commands: list[str], steps: int = 100_000, seeds: int = 3) -> None:
    import jericho

    with warnings.catch_warnings(action="ignore"):
        words = jericho.FrotzEnv(str(story)).get_dictionary()
    take_commands = [f"take {word.word}" for word in words if word.is_noun and word.word.isalpha()]
    commands = ["north", "south", "east", "west", "up", "down", *commands, *take_commands]
    print(f"{story.name}, {len(commands)} commands, {steps:,} steps")
    jobs = {name: (measure_agent, (name, story, commands, steps)) for name in ("AEDQN", "DQN")}
    print_results(run_jobs(jobs, seeds))


if __name__ == "__main__":
    typer.run(main)
