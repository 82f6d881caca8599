"""Integration with Stable-Baselines3, which `make test-peers` installs."""

import importlib
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs.algorithms import evaluate, load
from ecoc_envs.wrappers import (
    ActionEliminationWrapper,
    BinaryActionSearchWrapper,
    Eliminator,
    NearestActionWrapper,
    combine,
    sub_mdps,
)
from tests.support.fakes import RandomMaskEnv, ThresholdValidityEnv

DATA_DIRECTORY = Path(__file__).parent / "data"


pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]


def test_sb3_evaluate_policy_accepts_policy():
    evaluation = importlib.import_module("stable_baselines3.common.evaluation")
    policy = load(DATA_DIRECTORY / "v1-maze.safetensors")
    env = gym.make(**policy.environment)
    mean, _ = evaluation.evaluate_policy(policy, env, 200)
    assert mean == pytest.approx(evaluate(policy, env, 200).mean, abs=1)


@pytest.mark.parametrize("mask_source", ["info", "observation"])
def test_maskable_ppo_trains_on_each_sub_mdp(mask_source):
    learner = importlib.import_module("sb3_contrib").MaskablePPO
    sub_envs = sub_mdps(lambda: RandomMaskEnv(spaces.Discrete(3), mask_source))
    network = "MultiInputPolicy" if mask_source == "observation" else "MlpPolicy"
    models = [learner(network, sub_env, n_steps=64, seed=0).learn(64) for sub_env in sub_envs]
    env = RandomMaskEnv(spaces.Discrete(3), mask_source)
    assert evaluate(combine(sub_envs, models), env, 20).terminated == 20


def test_maskable_ppo_avoids_actions_eliminated_by_shared_eliminator():
    learner = importlib.import_module("sb3_contrib").MaskablePPO
    vector = importlib.import_module("stable_baselines3.common.vec_env").DummyVecEnv
    shared = Eliminator(beta=0.1)
    envs = vector([lambda: ActionEliminationWrapper(ThresholdValidityEnv(), eliminator=shared)] * 4)
    model = learner("MlpPolicy", envs, n_steps=64, seed=0).learn(512)
    assert model.rollout_buffer.rewards.max() == 1  # an invalid action has reward 5


def test_ppo_trains_on_binary_search_and_sac_on_nearest_actions():
    sb3, car = importlib.import_module("stable_baselines3"), gym.make("EcocMountainCar-v0")
    search, nearest = BinaryActionSearchWrapper(car), NearestActionWrapper(car, np.arange(100))
    ppo = sb3.PPO("MultiInputPolicy", search, n_steps=64).learn(64)
    assert evaluate(ppo, search, 2).cut == 0
    assert evaluate(sb3.SAC("MlpPolicy", nearest).learn(120), nearest, 2).cut == 0


def test_sb3_example_runs(capsys):
    importlib.import_module("stable_baselines3")
    runpy.run_path(Path(__file__).parents[1] / "examples" / "sb3_sub_mdps.py")["main"](steps=1)
    assert "Combined: -" in capsys.readouterr().out
