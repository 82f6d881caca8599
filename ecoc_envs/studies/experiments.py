"""The runs for the figures of Dulac-Arnold and others (2012) and Zahavy and others (2018)."""

from statistics import median
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from ecoc_envs import algorithms
from ecoc_envs.studies import learners, timing
from ecoc_envs.studies.runner import Job, Metrics

FIRST_TEST_SEED = 1000
"""Seed n uses the task instance 1000 + n. The defaults were tuned on lower instance seeds."""
CAR, MAZE, ROOMS, QUEST = "Mountain Car", "Maze", "Rooms", "Text quest"
RANDOM = "random"
SOLVERS = "RCPI", "ERCPI", "BRCPI"
AGENTS = {ROOMS: ("AEQLearning", "QLearning"), QUEST: ("AEDQN", "DQN")}
WINDOW_SIZES = {ROOMS: 100, QUEST: 20}
"""The number of training episodes in a learning curve's moving average."""
ROLLOUT_COUNTS = 1, 10, 30, 50
PAPER_ROLLOUT_COUNT, TIMED_ACTION_COUNT = 10, 100
CURVE_POINT_COUNT = 40


class Protocol(NamedTuple):
    """The sizes and budgets of a reproduction."""

    seed_count: int
    action_counts: dict[str, tuple[int, ...]]
    """By task, for Figures 2 and 3."""
    sweep_action_count: int
    """For Figure 4."""
    maze_state_count: int
    """S for `.paper` on the Maze. Mountain Car always uses the paper's 1,000."""
    max_paper_iterations: int
    """After ten iterations, the random policy's weight in the mixture is 0.001."""
    default_iterations: int
    agent_steps: dict[str, int]


FULL = Protocol(
    seed_count=3,
    action_counts={CAR: (3, 10, TIMED_ACTION_COUNT), MAZE: (3, 27, 243, 729)},
    sweep_action_count=243,
    maze_state_count=1000,
    max_paper_iterations=10,
    default_iterations=400,
    agent_steps={ROOMS: 3_000_000, QUEST: 16_000},
)
QUICK = Protocol(
    seed_count=1,
    action_counts={CAR: (TIMED_ACTION_COUNT,), MAZE: (9, 729)},
    sweep_action_count=9,
    maze_state_count=100,
    max_paper_iterations=4,
    default_iterations=300,
    agent_steps={ROOMS: 1_000_000, QUEST: 6000},
)


class Run(NamedTuple):
    """One configuration, which is repeated for each seed."""

    task: str
    learner: str
    action_count: int | None = None
    rollout_count: int | None = None
    """K, or None for the learner's default."""

    @property
    def title(self) -> str:
        size = "" if self.action_count is None else f", {self.action_count} actions"
        rollouts = "" if self.rollout_count is None else f", K={self.rollout_count}"
        return f"{self.task}{size}, {self.learner}{rollouts}"

    def create_job(self, protocol: Protocol) -> Job:
        return run_agent if self.task in AGENTS else run_solver, (self, protocol)


def list_sweep_runs(protocol: Protocol, learner: str) -> list[Run]:
    """List the runs of `learner` in Figure 4. The one with the paper's K is also in Figure 3."""
    default_count = PAPER_ROLLOUT_COUNT if learner.endswith(".paper") else None
    counts = [None if count == default_count else count for count in ROLLOUT_COUNTS]
    return [Run(MAZE, learner, protocol.sweep_action_count, count) for count in counts]


def list_run_groups(protocol: Protocol) -> list[list[Run]]:
    """List every run of `protocol` in groups that share compiled programs, Table 3's first."""
    names = [*(f"{solver}.paper" for solver in SOLVERS), *SOLVERS, RANDOM]
    sizes = [(task, count) for task, counts in protocol.action_counts.items() for count in counts]
    sizes.sort(key=lambda size: size != (CAR, TIMED_ACTION_COUNT))
    return [
        *([Run(task, name, count) for name in names] for task, count in sizes),
        *(list_sweep_runs(protocol, learner) for learner in ("BRCPI.paper", "BRCPI")),
        *([Run(task, agent) for agent in agents] for task, agents in AGENTS.items()),
    ]


def get_curve_steps(protocol: Protocol, task: str) -> NDArray[np.int64]:
    """Return the step count at each point of a learning curve on `task`, shape [point]."""
    return np.linspace(0, protocol.agent_steps[task], CURVE_POINT_COUNT + 1, dtype=int)[1:]


def run_solver(seed: int, run: Run, protocol: Protocol) -> Metrics:
    """Train and evaluate the solver of `run`, or evaluate the random policy.

    Only `.paper` reports simulation and learning times separately. The default method compiles
    its rollouts and its fitting into one program, so it reports their sum.
    """
    assert run.action_count is not None
    if run.task == CAR:
        env = gym.make("EcocMountainCar-v0", num_actions=run.action_count)
    else:
        length, maze_seed = round(np.log(run.action_count) / np.log(3)), FIRST_TEST_SEED + seed
        env = gym.make("EcocMaze-v0", sequence_length=length, maze_seed=maze_seed, start="anywhere")
    if run.learner == RANDOM:
        env.action_space.seed(seed)
        return {"return": algorithms.evaluate(lambda _: env.action_space.sample(), env, 256).mean}

    is_paper = run.learner.endswith(".paper")
    states = protocol.maze_state_count if is_paper and run.task == MAZE else None
    constructor = learners.get_constructor(run.learner)
    solver = constructor(env, seed, states=states, rollouts=run.rollout_count)
    policy = solver.learn(
        iterations=protocol.max_paper_iterations if is_paper else protocol.default_iterations,
        callback=lambda record: "stop" if is_paper and solver.converged else None,
    )
    metrics = {
        "return": algorithms.evaluate(policy, algorithms.simulator(env), 1024).mean,
        "iterations": len(solver.history),
        "changed": solver.history[-1].changed,
        "code": solver.code.name,
    }
    if not is_paper:
        return metrics | {"total s": timing.compute_iteration_seconds(solver.history)}
    records = solver.history[1:]  # the first iteration includes compilation
    return metrics | {
        "simulation s": median(record.rollout_seconds for record in records),
        "learning s": median(record.fit_seconds for record in records),
    }


def run_agent(seed: int, run: Run, protocol: Protocol) -> Metrics:
    """Train the agent of `run`, and return the moving average of its training returns."""
    if run.task == ROOMS:
        env = gym.make("EcocRooms-v0", rooms_seed=FIRST_TEST_SEED + seed)
    else:
        env = gym.make("EcocTextQuest-v0", quest_seed=FIRST_TEST_SEED + seed)
    agent = learners.get_constructor(run.learner)(env, seed)
    agent.learn(steps=protocol.agent_steps[run.task])
    end_steps, _, returns, _ = agent.episodes
    return {
        f"return at {steps} steps": returns[end_steps <= steps][-WINDOW_SIZES[run.task] :].mean()
        for steps in get_curve_steps(protocol, run.task)
    }
