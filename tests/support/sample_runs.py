"""The runs from which the sample checkpoints in tests/data come. Their options must not change."""

import lzma

import gymnasium as gym
from gymnasium import spaces

from ecoc_envs.algorithms import (
    AEDQN,
    BRCPI,
    DQN,
    ERCPI,
    RCPI,
    AEQLearning,
    QLearning,
    SampledRCPI,
    load,
)
from ecoc_envs.wrappers import ActionEliminationWrapper
from tests.support.fake_simulators import Keyed, make_lock_simulator
from tests.support.fakes import Drifting, RandomMaskEnv
from tests.support.saved_files import SAVED

SMALL = {"states": 16, "hidden": [4]}


class Menu(RandomMaskEnv):
    """The class name that the sample checkpoints store."""


def make_maze(**options):
    return gym.make("EcocMaze-v0", **{"size": 5, "sequence_length": 4} | options)


def make_rooms():
    return gym.make("EcocRooms-v0", size=4, num_categories=2, max_episode_steps=20)


def make_quest():
    return gym.make("EcocTextQuest-v0", num_distractors=2, max_episode_steps=10)


SAMPLE_RUNS = {
    "sampled": lambda: SampledRCPI(make_maze(), **SMALL),
    "explored": lambda: BRCPI(Keyed(), **SMALL),
    "paper": lambda: RCPI.paper(make_lock_simulator(), states=16, rollouts=2, horizon=4),
    "taught": lambda: ERCPI(
        make_lock_simulator(), initial_policy=load(SAVED / "v1-lock.safetensors"), states=16
    ),
    "default-sizes": lambda: ERCPI(gym.make("EcocMountainCar-v0", num_actions=3)),
    "plain": lambda: SampledRCPI(Menu(spaces.Discrete(40)), candidates=32, workers=1, **SMALL),
    "plain-long": lambda: ERCPI(Drifting(), horizon=2, workers=2, **SMALL),
    "table": lambda: AEQLearning(make_rooms()),
    "wrapped-table": lambda: QLearning(ActionEliminationWrapper(make_rooms())),
    "dqn": lambda: DQN(Menu(spaces.Discrete(9)), hidden=[4], exploration=300, memory=400),
    "aedqn": lambda: AEDQN(make_quest(), hidden=[2], elimination_hidden=[2], exploration=300),
}
"""By the name of a sample, the function that creates its learner."""


def extract_sample(sample, output_directory):
    """Decompress a `sample` such as "c2/plain", and return its checkpoint's and policy's paths."""
    paths = output_directory / "checkpoint", output_directory / "policy"
    for path in paths:
        path.write_bytes(lzma.decompress((SAVED / f"{sample}.{path.name}.xz").read_bytes()))
    return paths
