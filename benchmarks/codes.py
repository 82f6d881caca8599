"""Compare codes, and test a warm start: `python -m benchmarks.codes`, about 8 minutes.

The budgets are iteration counts, so the results do not depend on the machine's speed.
"""

import gymnasium as gym

from benchmarks import mazes
from benchmarks.runs import run_cli
from ecoc_envs import algorithms, codes
from ecoc_envs.studies.experiments import FIRST_TEST_SEED
from ecoc_envs.studies.runner import Jobs, Metrics
from ecoc_envs.utils.env_copy import Env


def create_code(code_name: str, env: Env, seed: int) -> tuple[codes.Code, Metrics]:
    """Return the "embedding", "learned" or "random" code for `env`, and its inspection metrics."""
    if code_name == "embedding":
        code = codes.embedding_code(env.unwrapped.features, seed=seed)
    elif code_name == "learned":
        code = codes.learned_code(env, seed=seed)
    else:
        code = codes.random_code(int(env.action_space.n), seed=seed)
    report = codes.inspect_code(env, code)
    metrics = {"importance": report.importance.mean(), "distance": report.min_distance}
    return code, metrics | {"code": code_name}


def measure_maze(seed: int, name: str, code_name: str, iterations: int) -> Metrics:
    """Score the solver `name` on a Maze with shuffled actions."""
    env = mazes.make_test_maze(seed, 6, shuffled=True)
    code, metrics = create_code(code_name, env, seed)
    solver = getattr(algorithms, name)(env, seed, code=code, states=512, hidden=(128, 128))
    return mazes.score_policy(solver.learn(iterations=iterations), env) | metrics


def measure_recommender(seed: int, code_name: str) -> Metrics:
    """Evaluate `SampledRCPI` on the Recommender."""
    env = gym.make("EcocRecommender-v0", catalogue_seed=FIRST_TEST_SEED + seed)
    code, metrics = create_code(code_name, env, seed)
    policy = algorithms.SampledRCPI(env, seed, code=code).learn(iterations=300)
    return {"return": algorithms.evaluate(policy, algorithms.simulator(env), 5000).mean} | metrics


def measure_warm_start(seed: int, brcpi_iterations: int) -> Metrics:
    """Evaluate ERCPI from BRCPI's policy, or from scratch if `brcpi_iterations` is 0."""
    env, initial_policy = gym.make("EcocMountainCar-v0"), None
    sim, metrics = algorithms.simulator(env), {}
    if brcpi_iterations:
        initial_policy = algorithms.BRCPI(env, seed).learn(iterations=brcpi_iterations)
        metrics["BRCPI's return"] = algorithms.evaluate(initial_policy, sim, 20_000).mean
    policy = algorithms.ERCPI(env, seed, initial_policy=initial_policy).learn(iterations=300)
    mean_return = algorithms.evaluate(policy, sim, 20_000).mean
    return {"return": mean_return, "code": policy.code.name} | metrics


JOBS: Jobs = {
    **{
        f"Shuffled Maze 729, {name}, {count} iterations, {code}": (
            measure_maze,
            (name, code, count),
        )
        for name, count in (("SampledRCPI", 400), ("BRCPI", 300))
        for code in ("random", "learned")
    },
    **{
        f"Recommender, SampledRCPI, 300 iterations, {code}": (measure_recommender, (code,))
        for code in ("random", "embedding", "learned")
    },
    "Mountain Car 100, ERCPI, 300 iterations": (measure_warm_start, (0,)),
    "Mountain Car 100, the same after 500 of BRCPI": (measure_warm_start, (500,)),
}

if __name__ == "__main__":
    run_cli(JOBS)
