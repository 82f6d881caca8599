import equinox as eqx
import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs.algorithms import SolverConfig
from ecoc_envs.algorithms.networks.actor_critic import Actor
from ecoc_envs.algorithms.networks.encoders import MLPEncoder
from ecoc_envs.algorithms.networks.heads import CodeHead
from ecoc_envs.algorithms.policies.features import OneHotFeatures
from ecoc_envs.algorithms.policy_iteration.parts import create_sampled_parts
from ecoc_envs.algorithms.seeding import derive_key
from ecoc_envs.algorithms.simulation.devices import get_batch_limits
from ecoc_envs.codes import product_code
from ecoc_envs.spaces import masks
from ecoc_envs.spaces.actions import ActionSet


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "is_chunked"), [((3, 3, 1, 2, 40, 40), False), ((700,), False), ((700,), True)]
)
def test_candidates_are_legal_and_varied_and_start_with_greedy_action(sizes, is_chunked):
    count = get_batch_limits().max_elements // sum(sizes) + 2 if is_chunked else 50
    rng, code = np.random.default_rng(0), product_code(sizes)
    actions = ActionSet.from_space(spaces.MultiDiscrete(list(sizes)))

    def sample_layer(*shape):
        return rng.normal(size=shape).astype(np.float32), np.zeros(shape[1], np.float32)

    encoder = MLPEncoder(OneHotFeatures(0, 50), (sample_layer(50, 4),), is_normalized=False)
    actor = Actor(encoder, CodeHead(sample_layer(4, code.bits), None, code, code))
    observations, mask = np.arange(count) % 50, rng.random((count, sum(sizes))) < 0.5
    mask[:, np.cumsum(sizes) - 1] = True
    proposer = create_sampled_parts(code, actions, True, 32, SolverConfig(), True, rng).proposer
    propose = eqx.filter_jit(proposer.propose_candidates)
    digits = np.asarray(propose(proposer.init_state(), actor, observations, mask, derive_key(1)))

    greedy = actor.export_classifier().select_actions(actions, observations, mask, np)
    np.testing.assert_array_equal(digits[:, 0], greedy)
    assert all(masks.is_legal(m, sizes, d.T).all() for m, d in zip(mask, digits, strict=True))
    assert np.mean([len(np.unique(candidates, axis=0)) for candidates in digits[-50:]]) > 14
