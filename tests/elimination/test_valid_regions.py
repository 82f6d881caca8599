"""The default eliminator never removes an action where it was observed to be valid."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from ecoc_envs.wrappers import ActionEliminationWrapper, Eliminator

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


class NarrowRegionEnv(gym.Env):
    """Action 0 is always valid, action 1 only within 0.05 of 0.4, and action 2 never."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = options["position"] if options else self.np_random.random()
        return np.float32([self.position]), {}

    def step(self, action):
        is_valid = action == 0 or (action == 1 and abs(self.position - 0.4) < 0.05)
        return np.float32([0]), 0.0, True, False, {"eliminate": not is_valid}


@pytest.mark.parametrize(("keep_valid", "expected"), [(True, [1, 1, 0]), (False, [1, 0, 0])])
def test_narrow_valid_region_is_kept_only_with_keep_valid(keep_valid, expected, tmp_path):
    first = ActionEliminationWrapper(
        NarrowRegionEnv(), eliminator=Eliminator(keep_valid=keep_valid)
    )
    first.explore(2000)
    first.eliminator.save(tmp_path / "file")
    loaded = ActionEliminationWrapper(
        NarrowRegionEnv(), eliminator=Eliminator.load(tmp_path / "file")
    )
    for env in first, loaded:
        assert env.reset(options={"position": 0.4})[1]["action_mask"].tolist() == expected
        assert env.reset(options={"position": 0.9})[1]["action_mask"].tolist() == [1, 0, 0]


def test_loads_format_version_2():
    eliminator = Eliminator.load(DATA_DIRECTORY / "e2-narrow-region.safetensors")
    env = ActionEliminationWrapper(NarrowRegionEnv(), eliminator=eliminator)
    assert env.reset(options={"position": 0.4})[1]["action_mask"].tolist() == [1, 1, 0]


@given(st.integers(0, 1000), st.booleans())
def test_valid_examples_are_never_eliminated(seed, one_hot):
    rng, eliminator = np.random.default_rng(seed), Eliminator(beta=0)
    eliminator.attach(3, 4, one_hot)
    x = rng.integers(4, size=400) if one_hot else rng.normal(3, 1, (400, 4)).astype(np.float32)
    actions, signals = rng.integers(2, size=400), (rng.random(400) < 0.75).astype(np.float32)
    eliminator.update(x, actions, signals)
    assert eliminator.admissible(x)[np.arange(400), actions][signals == 0].all()
