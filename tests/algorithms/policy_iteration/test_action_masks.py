"""Action masks on the compiled backend."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs import Simulator
from ecoc_envs.algorithms import BRCPI, ERCPI, evaluate, rollout_returns
from ecoc_envs.spaces.masks import NO_LEGAL_ACTION_MESSAGE

pytestmark = pytest.mark.slow


class RandomMaskSimulator(Simulator):
    """In each of three steps, two digits have random legal values. The reward is their sum.

    An illegal action has the reward NaN, which would stop a solver.
    """

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.MultiDiscrete([2, 2])

    def reset(self, key):
        return jnp.int32(0), jax.random.randint(key, (2,), 1, 4)  # two bits for each digit

    def action_mask(self, state):
        return (state[1][:, None] >> jnp.arange(2) & 1).ravel()

    def step(self, state, action, key):
        is_legal = (state[1] >> action & 1).all()
        return (
            (state[0] + 1, self.reset(key)[1]),
            jnp.where(is_legal, action.sum(), jnp.nan),
            state[0] >= 2,
        )

    def observe(self, state):
        return jnp.float32(state[0])[None]


@pytest.mark.parametrize(
    "make_solver",
    [
        lambda: ERCPI(RandomMaskSimulator(), horizon=2),
        lambda: BRCPI(RandomMaskSimulator()),
        lambda: ERCPI.paper(RandomMaskSimulator(), states=1000, rollouts=10, horizon=3),
    ],
)
def test_solver_learns_best_legal_action(make_solver):
    """Random legal actions have the mean return 3, and the best have 4."""
    solver = make_solver()
    policy = solver.learn(iterations=3 if "paper" in solver.name else 40)
    assert evaluate(policy, RandomMaskSimulator(), 4000).mean > (
        3.1 if "paper" in solver.name else 3.93
    )
    assert policy.predict([0], action_masks=[1, 0, 1, 1])[0][0] == 0


def test_illegal_action_has_return_of_negative_infinity():
    states, actions = (np.array([2]), np.array([[1, 3]])), [[0, 0], [0, 1], [1, 0]]
    returns = rollout_returns(RandomMaskSimulator(), states, actions, lambda *_: jnp.zeros(2, int))
    assert returns.tolist() == [[0, 1, -np.inf]]


@pytest.mark.parametrize(
    ("mask", "message"), [([1, 1, 1], "have 4 entries"), ([0] * 4, NO_LEGAL_ACTION_MESSAGE[:30])]
)
def test_solver_rejects_invalid_mask(mask, message):
    class ConstantMaskSimulator(RandomMaskSimulator):
        def action_mask(self, state):
            return jnp.array(mask)

    with pytest.raises(ValueError, match=message):
        ERCPI(ConstantMaskSimulator()).learn(iterations=1)
