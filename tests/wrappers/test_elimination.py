import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from ecoc_envs.algorithms import BRCPI, ERCPI, evaluate, load, simulator
from ecoc_envs.wrappers import (
    ActionEliminationWrapper,
    BinarySubMDPWrapper,
    Bound,
    Eliminator,
)
from tests.support.fakes import (
    ActionRecordingEnv,
    CombinationLockEnv,
    RandomMaskEnv,
    RejectInvalidWrapper,
    ThresholdValidityEnv,
    get_valid_room_actions,
    make_rooms,
)

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


def get_admissible_actions(wrapper):
    return wrapper.eliminator.admissible(np.arange(1, 36))


@pytest.fixture(scope="module")
def trained_env():
    env = ActionEliminationWrapper(make_rooms())
    env.explore(12_000)
    env.freeze()
    return env


def test_learns_valid_actions_of_each_cell(trained_env):
    np.testing.assert_array_equal(
        get_admissible_actions(trained_env), get_valid_room_actions(trained_env)
    )
    cell, info = trained_env.reset()
    np.testing.assert_array_equal(
        info["action_mask"], get_valid_room_actions(trained_env)[cell - 1]
    )
    np.testing.assert_array_equal(trained_env.action_masks(), info["action_mask"])


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_frozen_wrapper_passes_env_checker_and_spec_rebuilds_it(trained_env):
    check_env(trained_env, skip_render_check=True)
    assert isinstance(gym.make(trained_env.spec), ActionEliminationWrapper)


def test_features_generalize_to_unvisited_cells():
    env = make_rooms(size=30)
    categories = np.eye(3)[env.unwrapped.categories.ravel()]
    wrapper = ActionEliminationWrapper(env, features=lambda cell: categories[cell])
    wrapper.explore(600)
    np.testing.assert_array_equal(
        wrapper.eliminator.admissible(categories[1:]), get_valid_room_actions(env)
    )


def test_box_observations_are_rescaled():
    env = ActionEliminationWrapper(ThresholdValidityEnv())
    env.explore(3000)
    assert env.reset(options={"position": 1000.1})[1]["action_mask"].tolist() == [1, 0, 1]
    assert env.reset(options={"position": 1000.9})[1]["action_mask"].tolist() == [0, 1, 1]


def test_text_quest_stays_solvable():
    env = ActionEliminationWrapper(gym.make("EcocTextQuest-v0", num_distractors=20))
    env.explore(4000)
    env.freeze()
    rng = np.random.default_rng(0)
    result = evaluate(lambda _, action_masks: rng.choice(np.flatnonzero(action_masks)), env, 30)
    assert result.terminated > 20
    assert env.reset()[1]["action_mask"].sum() == 3


def test_signal_function_receives_complete_transition():
    calls = []
    env = ActionEliminationWrapper(
        CombinationLockEnv(), lambda *step: calls.append(step) or step[2] > 0
    )
    env.reset(), env.step(3), env.step(2)
    assert calls == [(0, 3, -1.0, 1, {}), (1, 2, 1.0, 1, {})]


@pytest.mark.parametrize("mask_source", ["info", "observation", "method"])
def test_mask_is_nonempty_subset_of_env_mask(mask_source):
    inner = RandomMaskEnv(spaces.Discrete(6), mask_source)
    env = ActionEliminationWrapper(inner, signal=lambda _, action, *rest: action != 5)
    env.explore(600)
    for seed in range(20):
        observation, info = env.reset(seed=seed)
        expected = np.arange(6) == 5 if inner.mask[5] else inner.mask
        np.testing.assert_array_equal(info["action_mask"], expected)
        if mask_source == "observation":
            np.testing.assert_array_equal(observation["action_mask"], expected)


def test_frozen_eliminator_does_not_learn_or_need_signal():
    env = ActionEliminationWrapper(CombinationLockEnv())
    env.freeze()
    env.reset(), env.step(0)
    assert not env.eliminator.state.fit.play_counts.any()
    env.freeze(False)
    env.reset()
    with pytest.raises(ValueError, match="no elimination signal"):
        env.step(0)


@pytest.mark.parametrize("signal", [-0.1, 2, np.nan, None, "1", [0, 1]])
def test_rejects_invalid_signal_at_first_step(signal):
    env = ActionEliminationWrapper(CombinationLockEnv(), lambda *_: signal)
    env.reset()
    with pytest.raises(ValueError, match="from 0 to 1"):
        env.step(0)
    assert not env.eliminator.state.fit.play_counts.any()


def test_constructor_rejects_unsupported_envs(trained_env):
    with pytest.raises(ValueError, match=r"3,486,784,401 actions and 101 features needs .* GiB"):
        ActionEliminationWrapper(gym.make("EcocMaze-v0", sequence_length=20))
    with pytest.raises(ValueError, match="needs a Discrete"):
        ActionEliminationWrapper(ActionRecordingEnv(spaces.MultiBinary(2)))
    with pytest.raises(ValueError, match=r"has 12 actions and 36 states, .* 12 actions and 49"):
        ActionEliminationWrapper(make_rooms(size=7), eliminator=trained_env.eliminator)
    with pytest.raises(ValueError, match="use VectorActionEliminationWrapper"):
        ActionEliminationWrapper(gym.make_vec("EcocRooms-v0"))


@pytest.mark.parametrize("make_env", [make_rooms, ThresholdValidityEnv])
@pytest.mark.parametrize("beta", [None, 0.3, Bound(0.1, 2, 0.05)])
def test_loaded_eliminator_continues_like_original(make_env, beta, tmp_path):
    first = ActionEliminationWrapper(make_env(), eliminator=Eliminator(beta=beta, ridge=0.1))
    first.explore(200)
    first.eliminator.save(tmp_path / "e")
    second = ActionEliminationWrapper(make_env(), eliminator=Eliminator.load(tmp_path / "e"))
    first.explore(200, seed=1), second.explore(200, seed=1)
    np.testing.assert_equal(second.eliminator.state, first.eliminator.state)
    with pytest.raises(ValueError, match="is an ecoc-envs eliminator, but not an ecoc-envs policy"):
        load(tmp_path / "e")


def test_loads_format_version_1():
    """These files are never rewritten: every later release must open them."""
    env = ActionEliminationWrapper(
        make_rooms(), eliminator=Eliminator.load(DATA_DIRECTORY / "e1-rooms.safetensors")
    )
    np.testing.assert_array_equal(get_admissible_actions(env), get_valid_room_actions(env))
    assert env.eliminator.frozen
    env = ActionEliminationWrapper(
        ThresholdValidityEnv(), eliminator=Eliminator.load(DATA_DIRECTORY / "e1-gate.safetensors")
    )
    assert env.reset(options={"position": 1000.1})[1]["action_mask"].tolist() == [1, 0, 1]
    quest = gym.make("EcocTextQuest-v0", num_distractors=0)
    env = ActionEliminationWrapper(
        quest, eliminator=Eliminator.load(DATA_DIRECTORY / "e1-quest.safetensors")
    )
    assert env.reset()[1]["action_mask"].sum() == 3


def test_envs_in_one_process_share_eliminator():
    shared = Eliminator()
    envs = gym.vector.SyncVectorEnv(
        [lambda: ActionEliminationWrapper(make_rooms(), eliminator=shared)] * 3
    )
    envs.reset(seed=0), envs.step(np.arange(3))
    assert shared.state.fit.play_counts[21].tolist() == [1, 1, 1] + [0] * 9


def test_rejects_eliminator_from_another_process(monkeypatch):
    unpickled = pickle.loads(pickle.dumps(Eliminator()))
    monkeypatch.setattr("os.getpid", lambda: -1)
    with pytest.raises(ValueError, match="another process"):
        ActionEliminationWrapper(make_rooms(), eliminator=unpickled)
    assert ActionEliminationWrapper(make_rooms(), eliminator=unpickled.copy()).reset()


def test_sub_mdp_samples_no_eliminated_action(trained_env):
    env = BinarySubMDPWrapper(trained_env)
    env.reset(seed=0)
    for t in range(100):
        *_, terminated, truncated, info = env.step(t % 2)
        assert info["eliminate"] == 0
        if terminated or truncated:
            env.reset()


def test_simulator_masks_match_wrapper_masks():
    maze = gym.make("EcocMaze-v0", size=4, sequence_length=2)
    env = ActionEliminationWrapper(maze, lambda observation, action, reward, *_: reward < -5)
    env.explore(500)
    wrapper_masks = {s: env.reset(options={"state": s})[1]["action_mask"] for s in np.ndindex(4, 3)}
    assert not np.all(list(wrapper_masks.values()))
    sim = simulator(env)
    for state, expected in wrapper_masks.items():
        np.testing.assert_array_equal(sim.action_mask(state), expected)


@pytest.mark.parametrize(
    ("solver_type", "backend"), [(ERCPI, "compiled"), (BRCPI, "compiled"), (ERCPI, "plain")]
)
def test_solvers_skip_eliminated_actions_without_updating_eliminator(
    solver_type, backend, trained_env
):
    inner = RejectInvalidWrapper(make_rooms()) if backend == "plain" else make_rooms()
    env = ActionEliminationWrapper(inner, eliminator=trained_env.eliminator.copy())
    env.freeze(False)
    workers = {"workers": 1} if backend == "plain" else {}
    solver = solver_type(env, states=32, rollouts=1, backend=backend, **workers)
    policy = solver.learn(iterations=4)
    if (solver_type, backend) == (ERCPI, "compiled"):
        assert solver.history[2].steps - solver.history[1].steps == 32 * 4  # no validation
    np.testing.assert_equal(env.eliminator.state, trained_env.eliminator.state)
    actions = policy.predict(np.arange(1, 36), action_masks=get_admissible_actions(env))[0]
    assert policy.masked and get_valid_room_actions(env)[np.arange(35), actions].all()
