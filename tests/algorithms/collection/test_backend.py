"""The solvers on plain Gymnasium environments, in worker processes."""

import multiprocessing
import pickle
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from ecoc_envs.algorithms import BRCPI, ERCPI, RCPI, CollectionConfig, SolverConfig, evaluate, load
from ecoc_envs.wrappers import combine, sub_mdps
from tests.support.fakes import (
    NESTED_ACTION_SPACE,
    ActionRecordingEnv,
    CombinationLockEnv,
    FaultInjectionWrapper,
    HiddenRiskEnv,
    LateHiddenStateEnv,
    NestedSpacesEnv,
    RandomMaskEnv,
)

pytestmark = pytest.mark.slow

CONFIG = SolverConfig(collection=CollectionConfig(rollouts=1024))


@pytest.fixture(autouse=True)
def check_workers_closed():
    yield
    assert not multiprocessing.active_children()


def predict_lock_actions(policy):
    return policy.predict(np.arange(4))[0].tolist()


def test_delayed_reward_is_learned_without_modifying_the_environment():
    env = CombinationLockEnv()
    env.reset(seed=1)
    before = pickle.dumps((env, np.random.get_state()))
    solver = ERCPI(env, config=CONFIG)
    assert predict_lock_actions(solver.learn(iterations=200)) == [3, 0, 4, 1]
    assert "plain" in solver.backend and "deep copy" in solver.backend
    assert pickle.dumps((env, np.random.get_state())) == before


def test_unpicklable_registered_environment_uses_its_factory(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Locked-v0", "tests.support.fakes:make_unpicklable_env")
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert ERCPI(lambda: gym.make(spec)).learn(iterations=1).environment == {"id": spec.id}


def test_paper_method_solves_the_lock():
    solver = RCPI.paper(CombinationLockEnv, states=300, rollouts=2, horizon=4)
    assert predict_lock_actions(solver.learn(iterations=10)) == [3, 0, 4, 1]


def test_worker_count_changes_no_result():
    def train_weights(workers):
        policy = ERCPI(gym.make("FrozenLake-v1"), config=CONFIG, workers=workers).learn(
            iterations=20
        )
        return policy.classifier.layers[0][0].tolist()

    assert train_weights(1) == train_weights(3)


def test_uncompilable_wrapper_is_learned_as_given():
    maze = gym.make("EcocMaze-v0", grid=[[0] * 3], sequence_length=1, max_moves=6)
    negated = gym.wrappers.TransformReward(maze, lambda reward: -reward)
    solver = ERCPI(negated, config=CONFIG, states=64, hidden=[32])
    assert evaluate(solver.learn(iterations=60), negated).mean == 6
    assert "plain" in solver.backend and ERCPI(maze).backend == "compiled rollouts"
    assert solver.policy.environment is None


def test_hidden_state_gets_the_best_mean_action():
    solver = ERCPI(HiddenRiskEnv(), config=CONFIG)
    solver.learn(iterations=60)
    assert solver.history[-1].validation == 0  # the last policy, not only the best


def test_environment_without_time_limit_is_solved():
    env = gym.make("CliffWalking-v1")
    assert evaluate(ERCPI(env, config=CONFIG).learn(iterations=600), env, 1).mean == -13


@pytest.mark.parametrize(
    ("solver_type", "space", "mask_source"),
    [
        (ERCPI, spaces.Discrete(6), "info"),
        (RCPI, spaces.MultiDiscrete([3, 4]), "observation"),
        (BRCPI, spaces.MultiDiscrete([2, 2]), "method"),
    ],
)
def test_best_legal_action_is_learned(solver_type, space, mask_source, tmp_path):
    env = RandomMaskEnv(space, mask_source)
    solver_type(env, config=CONFIG).learn(iterations=100).save(tmp_path / "p")
    policy = load(tmp_path / "p")
    best = evaluate(lambda _: np.reshape([v[-1] for v in env.legal_values()], space.shape), env)
    assert evaluate(policy, env).mean >= 0.99 * best.mean
    if mask_source != "observation":
        with pytest.raises(ValueError, match="trained with action masks"):
            policy.predict(env.reset()[0])


@pytest.mark.parametrize("solver_type", [ERCPI, BRCPI])
def test_multi_step_rollouts_respect_masks(solver_type):
    env = RandomMaskEnv(spaces.Discrete(4))
    policy = solver_type.paper(env, states=20, rollouts=1, horizon=3).learn(iterations=2)
    assert evaluate(policy, env, 5).terminated == 5


def test_nested_actions_and_observations_are_learned_and_saved(tmp_path):
    ERCPI(NestedSpacesEnv(), config=CONFIG).learn(iterations=60).save(tmp_path / "p")
    policy = load(tmp_path / "p")
    assert (policy.observation_space, policy.action_space) == (
        NestedSpacesEnv.observation_space,
        NESTED_ACTION_SPACE,
    )
    assert evaluate(policy, NestedSpacesEnv()).mean == 2
    observations = batch_space(NestedSpacesEnv.observation_space, 3).sample()
    assert policy.predict(observations)[0] in batch_space(NESTED_ACTION_SPACE, 3)


def test_action_count_beyond_int64_is_learned():
    class AlternatingBitsEnv(ActionRecordingEnv):
        def step(self, action):
            return np.zeros(1), float(action[::2].sum() - action[1::2].sum()), True, False, {}

    policy = BRCPI(
        AlternatingBitsEnv(spaces.MultiDiscrete([2] * 64)), config=CONFIG, states=32
    ).learn(iterations=20)
    assert policy.predict([0.5])[0].tolist() == [1, 0] * 32


def test_combined_policy_is_saved(tmp_path):
    sub_envs = sub_mdps(lambda: RandomMaskEnv(spaces.Discrete(2), "observation"))
    combine(
        sub_envs, [ERCPI(sub_env, config=CONFIG).learn(iterations=20) for sub_env in sub_envs]
    ).save(tmp_path / "p")
    env = RandomMaskEnv(spaces.Discrete(2), "observation")
    best = evaluate(lambda _: env.legal_values()[0][-1], env)
    assert evaluate(load(tmp_path / "p"), env).mean == best.mean


def test_make_kwargs_are_recorded_only_for_an_equivalent_environment():
    env = gym.make("CartPole-v1", max_episode_steps=30)
    make_kwargs = ERCPI(env, config=CONFIG).learn(iterations=1).environment
    assert make_kwargs == {"id": "CartPole-v1", "max_episode_steps": 30}
    env.unwrapped.gravity = 1.6
    assert ERCPI(env, config=CONFIG).learn(iterations=1).environment is None


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("reward", ValueError, "the reward nan"),
        ("observation", ValueError, "observation with NaN"),
        ("mask", ValueError, "must have 5 entries"),
        ("raise", KeyError, "the user's own"),
        ("interrupt", KeyboardInterrupt, None),
    ],
)
def test_fault_stops_training_and_keeps_the_best_policy(fault, error, message, tmp_path):
    def enable_fault(record):
        if record.iteration == 2:
            (tmp_path / "switch").touch()
            if fault == "interrupt":
                raise KeyboardInterrupt

    solver = ERCPI(FaultInjectionWrapper(tmp_path / "switch", fault), config=CONFIG)
    with pytest.raises(error, match=message):
        solver.learn(iterations=50, callback=enable_fault)
    assert solver.policy.predict([0], action_masks=[0, 0, 1, 0, 0])[0] == 2


def test_time_budget_error_reports_the_step_duration():
    slow = gym.wrappers.TransformReward(
        CombinationLockEnv(), lambda reward: time.sleep(0.005) or reward
    )
    with pytest.raises(ValueError, match=r"seconds=0.01 is too short .* takes [\d,.]+ µs"):
        ERCPI(slow).learn(seconds=0.01)


def test_late_restore_mismatch_is_detected_in_training():
    solver = ERCPI(
        LateHiddenStateEnv(), snapshot=(lambda env: env.t, lambda env, t: setattr(env, "t", t))
    )
    with pytest.raises(ValueError, match=r"state at step \d+ gave a different trajectory"):
        solver.learn(iterations=1000)


class UnflattenableEnv(CombinationLockEnv):
    observation_space = spaces.Sequence(spaces.Discrete(2))


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (UnflattenableEnv(), {}, "cannot flatten"),
        (CombinationLockEnv(), {"snapshot": print}, r"\(save, restore\)"),
        (CombinationLockEnv(), {"workers": 0}, "workers .* not 0"),
        (CombinationLockEnv(), {"backend": "compiled"}, "no compiled form"),
        (CombinationLockEnv(), {"state_sampler": print}, "compiled backend"),
        (CombinationLockEnv(), {"snapshot": (id, lambda env, state: None)}, "cannot restore"),
    ],
)
def test_invalid_input_is_named(env, options, message):
    with pytest.raises(ValueError, match=message):
        ERCPI(env, **options)
