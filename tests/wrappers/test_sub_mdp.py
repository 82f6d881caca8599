import itertools
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector.utils import batch_space
from hypothesis import given, settings
from hypothesis import strategies as st

from ecoc_envs.codes import (
    from_matrix,
    one_vs_all_code,
    ordered_code,
    product_code,
    random_code,
)
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.wrappers import BinarySubMDPWrapper, combine, sub_mdps
from tests.support.fakes import NESTED_ACTION_SPACE, ActionRecordingEnv, RandomMaskEnv


def sample_base_actions(env, seed, sides):
    env.reset(seed=seed)
    return [env.step(side)[4]["base_action"] for side in sides]


@given(
    st.sampled_from([random_code(12), ordered_code(12), one_vs_all_code(12), product_code([3, 4])]),
    st.integers(0, 99),
    st.integers(0, 1),
    st.integers(-5, 5),
)
def test_base_action_is_uniform_on_chosen_side(code, seed, side, start):
    bit, inner = seed % code.bits, ActionRecordingEnv(spaces.Discrete(12, start=start))
    actions = sample_base_actions(BinarySubMDPWrapper(inner, code, bit), seed, [side] * 1500)
    members = np.flatnonzero(code.matrix[:, bit] == 2 * side - 1) + start
    assert actions == inner.received_actions
    assert set(actions) == set(members)
    expected = 1500 / len(members)
    assert all(abs(n - expected) < 5 * expected**0.5 for n in Counter(actions).values())


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(0, 8), st.integers(0, 1))
def test_transitions_average_over_chosen_side(seed, bit, side):
    inner = gym.make("EcocMaze-v0", size=6, maze_seed=seed, sequence_length=3)
    sub_env = BinarySubMDPWrapper(inner, bit=bit)
    sub_env.reset(seed=seed)

    def get_outcome(env, action):
        env.reset(options={"state": (2, 3)})
        return *env.step(action)[1:3], env.unwrapped.state

    members = np.flatnonzero(sub_env.code.matrix[:, bit] == 2 * side - 1)
    exact = Counter(get_outcome(inner, action) for action in members)
    observed = Counter(get_outcome(sub_env, side) for _ in range(2000))
    assert observed.keys() == exact.keys()
    assert all(abs(observed[key] / 2000 - exact[key] / len(members)) < 0.045 for key in exact)


def test_seed_determines_base_actions():
    env, sides = BinarySubMDPWrapper(ActionRecordingEnv(spaces.Discrete(100))), [0, 1, 1] * 30
    assert (
        sample_base_actions(env, 1, sides)
        == sample_base_actions(env, 1, sides)
        != sample_base_actions(env, 2, sides)
    )


def test_sampling_preserves_inner_random_stream_and_info():
    wrapped = BinarySubMDPWrapper(ActionRecordingEnv(spaces.Discrete(9)))
    bare = ActionRecordingEnv(spaces.Discrete(9))
    assert wrapped.reset(seed=3)[0] == bare.reset(seed=3)[0]
    for _ in range(50):
        observation, *_, info = wrapped.step(1)
        assert observation == bare.step(0)[0] and info["inner"]


def test_bit_constrains_only_one_digit():
    env = BinarySubMDPWrapper(
        ActionRecordingEnv(spaces.MultiDiscrete([2, 3, 2], start=[0, 5, 0])), bit=2
    )
    actions = {tuple(action) for action in sample_base_actions(env, 0, [1] * 100)}
    assert actions == set(itertools.product([0, 1], [6], [0, 1]))


def test_large_action_space_is_not_enumerated():
    env = BinarySubMDPWrapper(gym.make("EcocMaze-v0", sequence_length=30), bit=2)
    assert all(action // 3**29 == 2 for action in sample_base_actions(env, 0, [1, 1]))


@pytest.mark.parametrize("source", ["Taxi-v4", lambda: gym.make("Taxi-v4"), gym.make("Taxi-v4")])
def test_each_sub_mdp_has_distinct_bit_and_inner_env(source):
    sub_envs = sub_mdps(source)
    assert [sub_env.bit for sub_env in sub_envs] == list(range(18))
    assert len({id(sub_env.unwrapped) for sub_env in sub_envs}) == 18
    assert all(sub_env.action_space == spaces.Discrete(2) for sub_env in sub_envs)


def test_spec_with_custom_code_round_trips_through_json():
    env = BinarySubMDPWrapper(gym.make("EcocMountainCar-v0"), random_code(100, seed=4), 7)
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert sample_base_actions(rebuilt, 0, [0, 1] * 3) == sample_base_actions(env, 0, [0, 1] * 3)


def test_rejects_invalid_arguments():
    inner = ActionRecordingEnv(spaces.Discrete(4))
    with pytest.raises(ValueError, match=r"bit must be .* from 0 to 6, not 7"):
        BinarySubMDPWrapper(inner, bit=7)
    with pytest.raises(ValueError, match="not -1"):
        BinarySubMDPWrapper(inner, bit=-1)
    with pytest.raises(ValueError, match="5 actions and the environment 4"):
        BinarySubMDPWrapper(inner, random_code(5))
    with pytest.raises(ValueError, match="from_matrix"):
        BinarySubMDPWrapper(inner, np.eye(4))
    with pytest.raises(ValueError, match=r"action 2 .* from 0 to 1"):
        sample_base_actions(BinarySubMDPWrapper(inner), 0, [2])
    with pytest.raises(ValueError, match="DiscretizeAction"):
        sub_mdps("Pendulum-v1")
    with pytest.raises(ValueError, match="a new environment each time"):
        sub_mdps(lambda: inner)


@pytest.mark.parametrize("action", [2, -1, 1.0, "1", None, np.array([1])])
def test_rejects_invalid_action_with_presampled_block(action):
    env = BinarySubMDPWrapper(gym.make("EcocMaze-v0"))
    env.reset(seed=0)
    env.step(0), env.step(1)
    with pytest.raises(ValueError, match="from 0 to 1"):
        env.step(action)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(7, start=-3),
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, -1], [0, 9]], dtype=np.int8),
        spaces.MultiBinary((2, 3)),
        spaces.MultiDiscrete([2] * 64),
        spaces.Tuple([spaces.Discrete(5)] * 30),
        NESTED_ACTION_SPACE,
    ],
)
def test_actions_keep_shape_dtype_and_keys_of_space(space):
    sub_envs = sub_mdps(lambda: ActionRecordingEnv(space))
    assert sub_envs[0].code.num_actions == ActionSet.from_space(space).count > 1
    for sub_env in sub_envs[:5]:
        sub_env.reset(seed=0)
        assert all(sub_env.step(side)[4]["base_action"] in space for side in (0, 1))
    last = sub_envs[0].code.encode(sub_envs[0].code.num_actions - 1)
    policy = combine(sub_envs, [lambda _, bit=bit: int(bit > 0) for bit in last])
    action = policy.predict(np.zeros(1))[0]
    assert action in space
    np.testing.assert_array_equal(spaces.flatten(space, action)[-1], 1)
    assert type(action) is type(space.sample())
    assert policy.predict(np.zeros((3, 1)))[0] in batch_space(space, 3)


@pytest.mark.parametrize("mask_source", ["info", "method", "observation"])
@pytest.mark.parametrize(
    ("space", "code"),
    [
        (spaces.Discrete(6), None),
        (spaces.Discrete(6), product_code([2, 3])),
        (spaces.MultiDiscrete([3, 4]), None),
        (spaces.MultiDiscrete([3, 4]), random_code(12)),
    ],
)
def test_base_actions_are_legal_and_outer_mask_has_two_entries(mask_source, space, code):
    env = BinarySubMDPWrapper(RandomMaskEnv(space, mask_source), code, bit=1)
    inner, is_positive = env.unwrapped, env.code.matrix[:, 1] > 0
    fallbacks = 0
    for seed in range(40):
        observation, info = env.reset(seed=seed)
        for t in range(4):
            legal = np.ravel_multi_index(np.ix_(*inner.legal_values()), inner.sizes).ravel()
            expected = [(~is_positive[legal]).any(), is_positive[legal].any()]
            assert observation in env.observation_space
            assert info["action_mask"].tolist() == env.action_masks().tolist() == expected
            assert mask_source != "observation" or observation["action_mask"].tolist() == expected
            observation, _, _, _, info = env.step(t % 2)
            action_index = np.ravel_multi_index(np.ravel(info["base_action"]), inner.sizes)
            assert is_positive[action_index] == (t % 2 if expected[t % 2] else 1 - t % 2)
            fallbacks += not expected[t % 2]
        assert info["action_mask"].tolist() == [0, 0]  # allowed on a final step
    assert fallbacks


class FixedMaskWrapper(gym.Wrapper):
    def __init__(self, env, mask):
        super().__init__(env)
        self.action_masks = lambda: mask


def test_masked_sampling_is_uniform():
    code = from_matrix([[1, 1, 1], [1, 1, -1], [1, -1, 1], [1, -1, -1], [-1, 1, 1]])
    env = BinarySubMDPWrapper(
        FixedMaskWrapper(ActionRecordingEnv(spaces.Discrete(5)), [1, 0, 1, 1, 1]), code
    )
    env.reset(seed=0)
    counts = Counter(env.step(1)[4]["base_action"] for _ in range(3000))
    assert counts.keys() == {0, 2, 3} and min(counts.values()) > 900


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([1, 1], r"must have 3 entries, not the shape \(2,\)"),
        ([0, 0, 0], "nothing legal"),
        ([0, -np.inf, 0], "1 for legal and 0 for illegal, not -inf"),
    ],
)
def test_rejects_invalid_masks(mask, message):
    with pytest.raises(ValueError, match=message):
        BinarySubMDPWrapper(FixedMaskWrapper(ActionRecordingEnv(spaces.Discrete(3)), mask)).reset()


def test_sub_mdps_preserve_edits_and_rebind_closures():
    class EzPickleEnv(ActionRecordingEnv, gym.utils.EzPickle):
        def __init__(self):
            gym.utils.EzPickle.__init__(self)
            ActionRecordingEnv.__init__(self, spaces.Discrete(2))

    inner = EzPickleEnv()
    inner.received_actions = [0, 0, 0]
    (sub_env,) = sub_mdps(
        gym.wrappers.TransformReward(inner, lambda _: len(inner.received_actions))
    )
    sub_env.reset()
    assert (
        sub_env.step(0)[1] == 4
        and len(inner.received_actions) == 3
        and type(sub_env.unwrapped) is EzPickleEnv
    )


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_passes_env_checker_and_spec_round_trips():
    env = sub_mdps("Taxi-v4")[3]
    check_env(env, skip_render_check=True)
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert (rebuilt.bit, rebuilt.code) == (3, env.code)


def test_sync_and_async_vector_envs_agree():
    def collect_steps(mode, **options):
        wrappers = [lambda env: BinarySubMDPWrapper(env, bit=2)]
        envs = gym.make_vec("Taxi-v4", 2, mode, options, wrappers)
        envs.reset(seed=0)
        steps = [envs.step(np.array([t % 2, 1])) for t in range(20)]
        envs.close()
        assert steps[0][4]["action_mask"].shape == (2, 2)
        return [(step[0].tolist(), step[4]["base_action"].tolist()) for step in steps]

    assert collect_steps("sync") == collect_steps("async", context="spawn")
