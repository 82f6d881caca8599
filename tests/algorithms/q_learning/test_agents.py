import _thread
import time
from pathlib import Path

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

from ecoc_envs.algorithms import (
    AEDQN,
    DQN,
    ERCPI,
    AEQLearning,
    DQNConfig,
    QLearning,
    QLearningConfig,
    evaluate,
    load,
    simulator,
)
from ecoc_envs.algorithms.policies.features import JointFeatures
from ecoc_envs.algorithms.q_learning import compiled
from ecoc_envs.wrappers import ActionEliminationWrapper
from tests.support.fake_simulators import make_lock_simulator
from tests.support.fake_user_envs import BanditEnv, ScriptedEnv
from tests.support.fakes import (
    ActionRecordingEnv,
    CombinationLockEnv,
    RandomMaskEnv,
    ThresholdValidityEnv,
    get_valid_room_actions,
    make_rooms,
)

pytestmark = pytest.mark.slow

DATA_DIRECTORY = Path(__file__).parents[2] / "data"


def compute_optimal_values(env, gamma):
    """Run value iteration over each cell's valid moves, which include the optimal ones."""
    neighbours, values = env.unwrapped.neighbours, np.zeros(env.observation_space.n)
    for _ in range(500):
        values = -1 + gamma * (0.75 * values[neighbours].max(1) + 0.25 * values[neighbours].mean(1))
        values[0] = 0
    return values


@pytest.mark.parametrize(
    ("agent_type", "backend", "steps"),
    [(QLearning, None, 500_000), (AEQLearning, None, 200_000), (AEQLearning, "plain", 15_000)],
)
def test_tables_converge_to_dynamic_programming_values(agent_type, backend, steps):
    env = make_rooms()
    agent = agent_type(env, gamma=0.9, epsilon=0.3, halving=10, backend=backend)
    policy = agent.learn(steps=steps)
    assert agent.backend == ("Gymnasium steps" if backend else "compiled episodes")
    values = policy.classifier.layers[0][0][21]
    valid_values = values.reshape(3, 4)[env.unwrapped.categories[3, 3]]
    assert valid_values.max() == pytest.approx(compute_optimal_values(env, 0.9)[21], abs=0.25)
    result = evaluate(policy, gym.make(**policy.environment), 300)
    assert result.mean == pytest.approx(compute_optimal_values(env, 1)[21], abs=1)
    episodes = agent.episodes
    np.testing.assert_array_equal(episodes.returns, -episodes.lengths)
    assert 0 <= agent.history[-1].steps - episodes.lengths.sum() < 32 * 150


def test_signal_noise_eliminates_few_valid_actions():
    env = make_rooms(size=12, signal_noise=0.1)
    policy = AEQLearning(env).learn(steps=300_000)
    admissible = policy.classifier.action_filter.eliminator.admissible(np.arange(1, 144))
    is_valid = get_valid_room_actions(env)
    assert admissible[is_valid].mean() > 0.99 and admissible[~is_valid].mean() < 0.3


class InvalidRewardEnv(gym.Env):
    """Two steps. Action 1 is invalid, and has the reward 10 on the second."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return 0, {}

    def step(self, action):
        self.t += 1
        terminated = self.t == 2
        return 1, 10.0 * (terminated and action == 6), terminated, False, {"eliminate": action - 5}


@pytest.mark.parametrize(
    ("agent_type", "action", "value"),
    [(QLearning, 6, 10), (AEQLearning, 5, 0), (DQN, 6, 10), (AEDQN, 5, 0)],
)
def test_elimination_masks_action_selection_and_target(agent_type, action, value):
    options = (
        {"exploration": 1, "rate": 0.003, "hidden": [32]} if issubclass(agent_type, DQN) else {}
    )
    agent = agent_type(InvalidRewardEnv(), gamma=1, epsilon=0.3, **options)
    agent.learn(steps=2400)
    assert agent.predict(1)[0] == action
    latest = (
        agent._get_latest_classifier() if issubclass(agent_type, DQN) else agent.policy.classifier
    )
    assert latest.compute_scores(np.array(0), np)[0] == pytest.approx(value, abs=1)


def test_truncation_bootstraps():
    env = gym.wrappers.TimeLimit(CombinationLockEnv(), 1)
    values = QLearning(env, gamma=0.5, epsilon=1).learn(steps=300).classifier.layers[0][0]
    assert values[0].tolist() == [1, 1, 1, -1, 1]
    env = gym.wrappers.TransformObservation(env, lambda _: 0, env.observation_space)
    values = QLearning(env, gamma=0.5, epsilon=1).learn(steps=300).classifier.layers[0][0]
    assert values[0, 3] == pytest.approx(-0.5, abs=0.01)


def test_aedqn_finishes_the_text_quest_in_six_commands(tmp_path):
    env = gym.make("EcocTextQuest-v0", num_distractors=30)
    agent = AEDQN(env, exploration=1500)
    agent.learn(steps=4000)
    agent.save(tmp_path / "p")
    loaded = load(tmp_path / "p")
    assert evaluate(loaded, gym.make(**loaded.environment), 1).mean == 95
    texts = (env.reset()[0], "", "Unheard-of words " * 400)
    assert loaded.predict(texts)[0].tolist() == [agent.predict(text)[0] for text in texts]
    with pytest.raises(ValueError, match="must be a str"):
        loaded.predict([1, 2])
    with pytest.raises(ValueError, match="sees text as characters"):
        ERCPI(env, initial_policy=loaded, workers=1)


def test_joint_features_index_each_observation_once():
    space = spaces.Tuple([spaces.Discrete(3, start=4), spaces.MultiBinary(2)])
    space.seed(0)
    joint = JointFeatures.from_space(space)
    indices = {joint.get_index(spaces.flatten(space, space.sample())) for _ in range(200)}
    assert indices == set(range(joint.size)) and joint.size == 12


@pytest.mark.parametrize("mask_source", ["info", "observation"])
def test_aedqn_plays_only_legal_actions(mask_source):
    env = RandomMaskEnv(spaces.Discrete(5), mask_source)
    policy = AEDQN(env, signal=lambda *_: 0, exploration=300, hidden=[8]).learn(steps=500)
    assert policy.masked and evaluate(policy, env, 10).terminated == 10


@pytest.mark.parametrize(
    "make_agent",
    [
        lambda seed: AEQLearning(make_rooms(), seed),
        lambda seed: AEQLearning(make_rooms(), seed, backend="plain"),
        lambda seed: AEDQN(ThresholdValidityEnv(), seed, exploration=300),
    ],
)
def test_seeded_runs_repeat_across_calls_and_keep_earlier_policies(make_agent):
    one_call, two_calls, other_seed = make_agent(0), make_agent(0), make_agent(1)
    one_call.learn(iterations=3), other_seed.learn(iterations=3)
    early = two_calls.learn(iterations=1)
    before = jax.tree.map(np.array, early.classifier.layers)
    two_calls.learn(iterations=2)
    np.testing.assert_equal(early.classifier.layers, before)
    np.testing.assert_equal(two_calls.policy.classifier.layers, one_call.policy.classifier.layers)
    assert two_calls.episodes.returns.tolist() == one_call.episodes.returns.tolist()
    assert other_seed.episodes.returns.tolist() != one_call.episodes.returns.tolist()


def test_time_budget_cuts_an_endless_episode_and_unlimited_learning_stops(monkeypatch):
    ticks = iter(range(10**6))
    with monkeypatch.context() as patch:
        patch.setattr(time, "perf_counter", lambda: next(ticks))
        agent = DQN(ActionRecordingEnv(spaces.Discrete(2)))
        agent.learn(seconds=50)
    assert 40 < agent.history[-1].steps <= 51 and agent.predict([0.5])[0] in (0, 1)
    agent = QLearning(make_lock_simulator(), epsilon=1)
    assert agent.learn().predict(np.arange(4))[0].tolist() == [3, 0, 4, 1]


def test_ctrl_c_after_a_compiled_iteration_keeps_the_tables(monkeypatch):
    agent, run_iteration = AEQLearning(make_rooms()), compiled.run_iteration
    agent.learn(iterations=1)

    def run_and_interrupt(*arguments):
        result = run_iteration(*arguments)
        _thread.interrupt_main()
        return result

    monkeypatch.setattr(compiled, "run_iteration", run_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        agent.learn(iterations=9)
    assert agent.policy.classifier.action_filter.eliminator.fit.play_counts.sum() == 2 * 8192


def test_unfrozen_wrapper_runs_plain_and_frozen_wrapper_compiles():
    env = ActionEliminationWrapper(make_rooms())
    QLearning(env).learn(steps=300)
    assert env.eliminator.state.fit.play_counts.sum() >= 300
    env.freeze()
    agent = QLearning(env)
    assert agent.backend == "compiled episodes" and agent.learn(iterations=1).masked


def test_agent_policy_eliminates_in_compiled_episodes_and_warm_starts_a_solver():
    policy = load(DATA_DIRECTORY / "v3-rooms.safetensors")
    env = gym.make(**policy.environment)
    optimum = compute_optimal_values(env, 1)[21]
    assert evaluate(policy, simulator(env), 2000).mean == pytest.approx(optimum, abs=0.7)
    warm_started = ERCPI(env, initial_policy=policy, states=32).learn(iterations=1)
    assert evaluate(warm_started, env, 300).mean == pytest.approx(optimum, abs=1)


def test_options_replace_config_fields_and_other_fields_take_effect():
    config = QLearningConfig(gamma=0.5, epsilon=0.5, lane_count=3, lane_steps=5)
    agent = QLearning(make_lock_simulator(), config=config, gamma=0.99)
    agent.learn(iterations=2)
    assert (agent.config.gamma, agent.config.epsilon, agent.history[0].steps) == (0.99, 0.5, 15)


def test_a_checkpoint_requires_the_same_config(tmp_path):
    configs = {"default": None, "custom": QLearningConfig(iteration_steps=8)}
    for name, config in configs.items():
        QLearning(BanditEnv(), config=config).learn(iterations=1, checkpoint=tmp_path / name)
    for name, other_name in ("default", "custom"), ("custom", "default"):
        agent = QLearning(BanditEnv(), config=configs[name])
        agent.check_checkpoint(tmp_path / name, resume=True)
        with pytest.raises(ValueError, match="iteration_steps"):
            agent.check_checkpoint(tmp_path / other_name, resume=True)


def test_files_of_format_version_3_open():
    """These files are never rewritten: every later release must open them."""
    quest = load(DATA_DIRECTORY / "v3-quest.safetensors")
    assert evaluate(quest, gym.make(**quest.environment), 1).mean == 95
    assert load(DATA_DIRECTORY / "v3-gate.safetensors").predict([[1000.1], [1000.9]])[
        0
    ].tolist() == [0, 1]
    blackjack = load(DATA_DIRECTORY / "v3-blackjack.safetensors")
    assert [blackjack.predict(hand)[0] for hand in ((20, 10, 0), (9, 10, 0))] == [0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: AEQLearning(CombinationLockEnv()).learn(steps=1), "no elimination signal"),
        (lambda: AEQLearning(make_lock_simulator()), "no elimination signal"),
        (lambda: AEDQN(CombinationLockEnv()).learn(steps=1), "no elimination signal"),
        (lambda: AEDQN(CombinationLockEnv(), signal=lambda *_: 3).learn(steps=1), "from 0 to 1"),
        (lambda: QLearning(ThresholdValidityEnv()), "finite set of observations"),
        (lambda: QLearning(make_rooms(num_categories=10**6)), "passes the limit"),
        (lambda: DQN(gym.make("EcocMaze-v0", sequence_length=13)), "weights in a layer"),
        (lambda: DQN(make_rooms(size=1024)), "weights in a layer"),
        (lambda: DQN(gym.make("EcocMaze-v0", sequence_length=30)), "never list them"),
        (lambda: AEDQN(ThresholdValidityEnv(), ridge=0), "ridge must be"),
        (lambda: AEDQN(gym.make("EcocMaze-v0"), elimination_hidden=[4096]), "GiB"),
        (lambda: DQN(ActionRecordingEnv(spaces.MultiBinary(2))), "needs a Discrete"),
        (lambda: DQN(make_lock_simulator()), "needs a Gymnasium environment"),
        (lambda: DQN(make_rooms(), config=QLearningConfig()), "instance of DQNConfig"),
        (lambda: AEDQN(make_rooms(), config=DQNConfig()), "instance of AEDQNConfig"),
        (
            lambda: DQN(make_rooms(), config=DQNConfig(train_interval=0)),
            "train_interval .* not 0",
        ),
        (lambda: QLearning(ScriptedEnv((7, 0, False, False, {}))).learn(steps=1), "observation 7"),
        (lambda: DQN(ScriptedEnv((7, 0, False, False, {}))).learn(steps=1), "observation 7"),
    ],
)
def test_invalid_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
