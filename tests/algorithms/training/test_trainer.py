"""The limits of `learn`, and its history."""

import itertools
import time

import gymnasium as gym
import numpy as np
import pytest

from ecoc_envs.algorithms import ERCPI, QLearning, SolverConfig, evaluate
from tests.support.fake_simulators import make_lock_simulator, make_random_mdp
from tests.support.fake_user_envs import StepLoggingWrapper
from tests.support.fakes import CombinationLockEnv, Drifting

pytestmark = pytest.mark.slow


def test_counted_run_depends_only_on_seed():
    def train_weights(seed, **limit):
        policy = ERCPI(make_random_mdp(0, max_steps=40), seed, gamma=0.9).learn(**limit)
        return np.concatenate([weights.ravel() for weights, _ in policy.classifier.layers]).tolist()

    expected = train_weights(0, iterations=9)
    assert train_weights(0, iterations=9) == expected != train_weights(1, iterations=9)
    assert train_weights(0, steps=10**5) == train_weights(0, steps=10**5)


def test_second_call_continues_history():
    sim, records = make_lock_simulator(), []
    solver = ERCPI(sim, states=16, hidden=[4])
    solver.learn(iterations=3)
    earlier_steps = solver.history[-1].steps
    policy = solver.learn(steps=5000, callback=records.append)
    assert [record.iteration for record in solver.history] == [*range(1, len(records) + 4)]
    assert records[-2].steps < earlier_steps + 5000 <= records[-1].steps
    assert evaluate(policy, sim).mean == solver.history[-1].best


def test_learn_respects_time_budget(monkeypatch):
    """Only the iterations advance the clock."""
    solver = ERCPI(make_lock_simulator())
    monkeypatch.setattr(time, "perf_counter", lambda: 0.25 * len(solver.history))
    solver.learn(seconds=5)
    assert 4 <= solver.history[-1].seconds <= 5 and solver.history[-1].validation is not None


@pytest.mark.parametrize("learner_type", [ERCPI, QLearning])
def test_learn_rejects_time_budget_that_compilation_exhausts(learner_type, tmp_path, monkeypatch):
    learner = learner_type(make_lock_simulator())
    clock = itertools.chain([0.0], itertools.count(7, 1e-6))
    monkeypatch.setattr(time, "perf_counter", lambda: next(clock))
    with pytest.raises(ValueError, match=r"seconds=2 is too short.* took 7.0 s.* at least 15 s"):
        learner.learn(seconds=2, checkpoint=tmp_path / "checkpoint")
    assert not learner.history and not list(tmp_path.iterdir())


def test_learn_without_limits_stops_after_round_without_gain():
    solver = ERCPI(make_lock_simulator(), config=SolverConfig(first_round_iterations=100))
    assert solver.learn().predict(np.arange(4))[0].tolist() == [3, 0, 4, 1]
    assert len(solver.history) == 100 + 200


@pytest.mark.parametrize(
    ("make_learner", "env"),
    [
        (lambda env: ERCPI(env, states=16, workers=2), gym.wrappers.TimeLimit(Drifting(), 5)),
        (QLearning, CombinationLockEnv()),
    ],
    ids=["solver", "agent"],
)
def test_history_counts_every_environment_step(make_learner, env, tmp_path):
    learner = make_learner(StepLoggingWrapper(env, tmp_path / "steps"))
    learner.learn(iterations=2)
    assert learner.history[-1].steps == (tmp_path / "steps").stat().st_size


@pytest.mark.parametrize(
    ("limits", "message"),
    [({"seconds": -1}, "seconds .* not -1"), ({"iterations": 0.5}, "iterations .* not 0.5")],
)
def test_learn_rejects_invalid_limit(limits, message):
    with pytest.raises(ValueError, match=message):
        ERCPI(make_lock_simulator()).learn(**limits)
