import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ecoc_envs.algorithms import evaluate
from ecoc_envs.studies import baselines


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([None, 1]))
def test_baselines_match_exhaustive_search(seed, shuffle_seed):
    options = {"size": 4, "sequence_length": 2, "max_moves": 5, "cell_probs": (0.4, 0.3, 0.3)}
    env = gym.make("EcocMaze-v0", maze_seed=seed, shuffle_seed=shuffle_seed, **options)
    starts = baselines.get_left_starts(env)

    def play_plan(plan, start):
        env.reset(options={"state": start})
        return sum(env.step(action)[1] for action in plan)

    plans = list(itertools.product(range(9), repeat=3))
    optimum = np.mean([max(play_plan(plan, start) for plan in plans) for start in starts])
    constant = max(evaluate(lambda _, a=a: a, env, starts=starts).mean for a in range(9))
    assert baselines.compute_optimal_return(env) == pytest.approx(optimum)
    assert baselines.compute_best_constant_return(env) == pytest.approx(constant)
    if optimum > constant:
        assert baselines.compute_score(env, (optimum + 3 * constant) / 4) == pytest.approx(0.25)
