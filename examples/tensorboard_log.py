"""Log a run to TensorBoard, and stop it when its best return reaches a threshold.

pip install tensorboardX tensorboard
python examples/tensorboard_log.py
tensorboard --logdir runs
"""

import gymnasium as gym
import typer
from tensorboardX import SummaryWriter

from ecoc_envs.algorithms import Iteration, SampledRCPI


def main(folder: str = "runs/maze", iterations: int = 2000, enough: float = -100) -> None:
    with SummaryWriter(folder) as writer:

        def log_iteration(record: Iteration) -> str | None:
            writer.add_scalar("changed", record.changed, record.iteration)
            if record.validation is not None:
                writer.add_scalar("validation", record.validation, record.iteration)
            return "stop" if record.best >= enough else None

        solver = SampledRCPI(gym.make("EcocMaze-v0"))
        solver.learn(iterations=iterations, callback=log_iteration)
    print(f"Best return {solver.history[-1].best:.1f} after {len(solver.history)} iterations")


if __name__ == "__main__":
    typer.run(main)
