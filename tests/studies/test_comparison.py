import csv
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from ecoc_envs import studies
from ecoc_envs.studies.comparison import measure_curve
from tests.support.fakes import MatchObservationEnv


@pytest.mark.slow
def test_compare_uses_wrapped_env_and_escapes_name(tmp_path):
    env = gym.wrappers.TransformReward(MatchObservationEnv(), lambda reward: 7 * reward)
    comparison = studies.compare(env, ["QLearning", "qlearning"], seeds=2, seconds=2, name="=1+1 $")
    assert list(comparison.returns) == ["QLearning"] and comparison.times[-1] == 2
    assert comparison.returns["QLearning"][-1].tolist() == [7, 7]
    image_path, table_path = comparison.save(tmp_path)
    rows = list(csv.DictReader(table_path.read_text("utf-8-sig").splitlines()))
    assert image_path.exists() and len(rows) == 2 * 20
    expected = {"run": "'=1+1 $, QLearning", "seed": "1", "value": "7.0"}
    assert rows[-1].items() >= (expected | {"gymnasium": gym.__version__}).items()


def test_unsupported_solver_is_rejected_before_any_run():
    with pytest.raises(ValueError, match="did you mean 'ercpi'"):
        studies.compare("EcocMaze-v0", "erpci")
    with pytest.raises(ValueError, match="finite set of observations"):
        studies.compare("EcocMaze-v0", ["ercpi", "qlearning"], announce=pytest.fail)


def test_curve_is_nan_if_time_budget_is_too_short():
    make_env = partial(gym.make, "EcocMountainCar-v0", num_actions=1000)
    metrics = measure_curve(0, "ERCPI.paper", make_env, np.linspace(0.001, 0.02, 20), 1)
    *curve, _ = metrics.values()
    assert len(curve) == 20 and np.isnan(curve).all()
