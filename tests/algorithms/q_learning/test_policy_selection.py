import numpy as np

from ecoc_envs.algorithms import DQNConfig
from ecoc_envs.algorithms.q_learning.policy_selection import PolicySelector


def run_selector(means, noise, seed=0):
    """Return the best policy's index and the trials' fraction, where policy n earns `means[n]`."""
    selector, rng, trial_count = PolicySelector(DQNConfig()), np.random.default_rng(seed), 0
    for index in range(len(means)):
        trial_count += selector.candidate is not None
        total_reward = means[(selector.candidate or [index])[0]] + noise * rng.normal()
        selector.record_episode(total_reward, index + 1, [index])
    return selector.best[0], trial_count / len(means)


def test_best_policy_survives_a_collapse_and_trials_respect_their_fraction():
    best_index, fraction = run_selector([0] * 300 + [5] * 100 + [-9] * 600, noise=0)
    assert 300 <= best_index < 400 and fraction < 0.11


def test_an_overestimated_early_policy_is_replaced():
    assert all(run_selector([0] * 500 + [1] * 1500, 1, seed)[0] >= 500 for seed in range(20))
