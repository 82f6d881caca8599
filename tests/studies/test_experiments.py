import pytest

from ecoc_envs.studies.experiments import (
    CAR,
    FULL,
    MAZE,
    QUICK,
    ROOMS,
    Run,
    list_run_groups,
    run_agent,
    run_solver,
)


def test_full_protocol_extends_papers_runs():
    runs = {run for group in list_run_groups(FULL) for run in group}
    assert FULL.seed_count == 3 and FULL.maze_state_count == 1000
    assert {Run(MAZE, name, 729) for name in ("RCPI.paper", "ERCPI.paper", "random")} <= runs
    rollout_counts = {run.rollout_count or 10 for run in runs if run.learner == "BRCPI.paper"}
    assert rollout_counts == {1, 10, 30, 50}


@pytest.mark.slow
def test_solver_runs_match_known_returns():
    assert -86 < run_solver(0, Run(CAR, "random", 100), QUICK)["return"] < -79
    metrics = run_solver(0, Run(CAR, "ERCPI.paper", 3), QUICK)
    assert -62 < metrics["return"] < -47  # the optimum is about −49
    assert metrics["simulation s"] > 0 and metrics["learning s"] > 0


@pytest.mark.slow
def test_default_solver_reports_only_total_time():
    metrics = run_solver(0, Run(CAR, "ERCPI", 3), QUICK._replace(default_iterations=3))
    assert metrics["total s"] > 0 and not metrics.keys() & {"simulation s", "learning s"}


@pytest.mark.slow
def test_agent_curve_improves():
    first, *_, last = run_agent(0, Run(ROOMS, "AEQLearning"), QUICK).values()
    assert first < -140 and last > -50
