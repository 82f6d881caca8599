"""Time rollouts and training on JAX's default device: `python -m benchmarks.gpu --seeds 1`."""

from benchmarks import mazes, peers
from benchmarks.runs import run_cli
from ecoc_envs.studies.runner import Jobs

JOBS: Jobs = {
    **{
        f"{3 * state_count:,} rollouts against gymnax": (peers.compare_gymnax, (state_count,))
        for state_count in (2**16, 2**20, 2**22)
    },
    "Maze 3^6, 20 s": (mazes.train_and_score, ("SampledRCPI", 20, 6)),
    "Maze 3^20, 45 s": (mazes.train_and_score, ("SampledRCPI", 45, 20)),
}

if __name__ == "__main__":
    run_cli(JOBS)
