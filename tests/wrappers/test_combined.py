import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs.codes import random_code
from ecoc_envs.wrappers import combine, sub_mdps
from tests.support.fakes import ActionRecordingEnv, RandomMaskEnv

CODE = random_code(30)


class BitModel:
    """Predicts one bit of action ⌊30 × observation⌋, with Stable-Baselines3's interface."""

    def __init__(self, bit):
        self.bit = bit

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic
        return (CODE.encode((30 * observation[..., 0]).astype(int))[..., self.bit] + 1) // 2, None


def make_sub_envs(start=0, code=CODE):
    return sub_mdps(lambda: ActionRecordingEnv(spaces.Discrete(30, start=start)), code)


@pytest.mark.parametrize("start", [0, -4])
def test_decodes_action_despite_two_wrong_sub_policies(start):
    models = [lambda _: 0, lambda _: True, *map(BitModel, range(2, CODE.bits))]
    policy = combine(make_sub_envs(start), models)
    observations = (np.arange(30)[:, None] + 0.5) / 30
    assert policy.predict(observations)[0].tolist() == list(range(start, start + 30))
    assert policy.predict(observations[17]) == (start + 17, None)


def test_result_is_independent_of_sub_env_order():
    policy = combine(make_sub_envs()[::-1], [BitModel(bit) for bit in reversed(range(CODE.bits))])
    assert policy.predict(np.array([0.51]))[0] == 15


def test_rejects_invalid_arguments():
    models = [BitModel(bit) for bit in range(CODE.bits)]
    with pytest.raises(ValueError, match="not 33 for 34"):
        combine(make_sub_envs(), models[1:])
    with pytest.raises(ValueError, match="each of the bits 0 to 33 once"):
        combine(make_sub_envs()[1:], models[1:])
    with pytest.raises(ValueError, match="different codes"):
        combine(make_sub_envs()[:1] + make_sub_envs(code=random_code(30, seed=1))[1:], models)
    with pytest.raises(ValueError, match="not a sub-MDP"):
        combine([ActionRecordingEnv(spaces.Discrete(2))], models[:1])
    with pytest.raises(ValueError, match=r"action -1 .* from 0 to 1"):
        combine(make_sub_envs(), [lambda _: -1, *models[1:]]).predict(np.array([0.5]))


@pytest.mark.parametrize("mask_source", ["info", "method", "observation"])
def test_plays_nearest_legal_action(mask_source):
    sub_envs = sub_mdps(lambda: RandomMaskEnv(spaces.Discrete(6), mask_source))
    sub_envs[0].reset(seed=0)
    codewords = sub_envs[0].code.matrix.astype(int)

    def make_sub_policy(bit):
        def act(observation, action_masks):
            assert action_masks.shape == (2,)
            assert mask_source != "observation" or observation in sub_envs[bit].observation_space
            return int(codewords[2, bit] > 0)

        return act

    policy = combine(sub_envs, [*map(make_sub_policy, range(18))])
    env = RandomMaskEnv(spaces.Discrete(6), mask_source)
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        options = {} if mask_source == "observation" else {"action_masks": env.mask}
        nearest = np.where(env.mask, codewords @ codewords[2], -99).argmax()
        assert policy.predict(observation, **options)[0] == nearest
    if mask_source != "observation":
        with pytest.raises(ValueError, match="trained with action masks"):
            policy.predict(observation)


def test_save_rejects_third_party_sub_policies(tmp_path):
    policy = combine(sub_mdps("CartPole-v1"), [lambda _: 0])
    with pytest.raises(ValueError, match=r"bit 0 is a function.* its own library"):
        policy.save(tmp_path / "p")
    assert not list(tmp_path.iterdir())
