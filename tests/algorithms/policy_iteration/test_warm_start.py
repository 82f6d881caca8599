"""`initial_policy=`."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs.algorithms import BRCPI, ERCPI, RCPI, Policy, SampledRCPI, evaluate, load
from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.algorithms.policies.features import OneHotFeatures, ScaledFeatures
from ecoc_envs.codes import one_vs_all_code, random_code
from tests.support.fake_simulators import make_lock_simulator
from tests.support.fakes import RandomMaskEnv
from tests.support.saved_files import SAVED
from tests.support.training import get_newest_policy

pytestmark = pytest.mark.slow


def make_table_policy(actions, sim, code):
    layer = code.encode(actions).astype(np.float32), np.zeros(code.bits, np.float32)
    classifier = Classifier(OneHotFeatures(0, len(actions)), (layer,), code, hamming=True)
    return Policy(sim.observation_space, sim.action_space, classifier, "table", None)


def test_compatible_weights_are_copied_and_frozen_during_warm_up():
    initial = load(SAVED / "v1-lock.safetensors")
    solver = ERCPI(make_lock_simulator(), code=initial.code, initial_policy=initial)
    solver.learn(iterations=1)
    np.testing.assert_equal(get_newest_policy(solver).classifier.layers, initial.classifier.layers)


def test_incompatible_policy_is_distilled_and_then_improved():
    sim = make_lock_simulator((31, 0, 299, 7), 300)
    initial = make_table_policy([31, 0, 299, 8], sim, random_code(300, seed=9))
    solver, actions = SampledRCPI(sim, initial_policy=initial), []

    def record_actions(record):
        if record.iteration in (39, 400):
            actions.append(get_newest_policy(solver).predict(np.arange(4))[0].tolist())

    solver.learn(iterations=400, callback=record_actions)
    assert actions == [[31, 0, 299, 8], [31, 0, 299, 7]]


def test_initial_policy_stays_best_until_another_matches_it():
    sim = make_lock_simulator()
    solver = BRCPI(sim, initial_policy=make_table_policy([3, 0, 4, 1], sim, random_code(5)))
    assert evaluate(solver.learn(iterations=2), sim).mean == 7


def test_paper_solver_uses_initial_policy_in_first_rollouts():
    sim = make_lock_simulator()
    initial = make_table_policy([3, 0, 4, 1], sim, random_code(5))
    policy = RCPI.paper(sim, states=500, rollouts=1, initial_policy=initial).learn(iterations=1)
    assert policy.predict(np.arange(4))[0].tolist() == [3, 0, 4, 1]


def test_warm_start_supports_action_masks_on_plain_backend():
    env, code = RandomMaskEnv(spaces.Discrete(3)), one_vs_all_code(3)
    layer = np.zeros((1, 3), np.float32), np.float32([0, 1, 2])  # the highest legal action
    classifier = Classifier(ScaledFeatures(np.zeros(1), np.ones(1)), (layer,), code, hamming=False)
    initial = Policy(env.observation_space, env.action_space, classifier, "linear", None, True)
    policy = ERCPI(env, initial_policy=initial, workers=1).learn(iterations=3)
    assert evaluate(policy, env).mean == evaluate(initial, env).mean


def test_constructor_rejects_invalid_initial_policy():
    with pytest.raises(ValueError, match=r"must be a Policy, .* not 'p.safetensors'"):
        ERCPI(make_lock_simulator(), initial_policy="p.safetensors")
    with pytest.raises(ValueError, match="the policy plays"):
        ERCPI(gym.make("EcocMaze-v0"), initial_policy=load(SAVED / "v1-lock.safetensors"))
