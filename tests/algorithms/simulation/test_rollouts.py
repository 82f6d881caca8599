import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ecoc_envs.algorithms import ERCPI, rollout_returns, simulator
from ecoc_envs.algorithms.policies.greedy import GreedyPolicy
from ecoc_envs.algorithms.seeding import derive_key
from ecoc_envs.algorithms.simulation.devices import BatchLimits, copy_to_device
from ecoc_envs.algorithms.simulation.rollout_returns import UserPolicy
from ecoc_envs.algorithms.simulation.rollouts import RolloutJob, get_max_shard_size, run_shards
from ecoc_envs.algorithms.simulation.standardization import standardize_simulator
from ecoc_envs.algorithms.simulation.state_policies import BoundPolicy, bind_policy
from ecoc_envs.algorithms.types import DeadlineExceededError, RolloutSettings
from tests.support.fake_simulators import Tabular, make_random_mdp

pytestmark = pytest.mark.slow

STATES, ACTIONS, POLICY_ACTIONS = np.arange(6), np.arange(5), np.array([2, 0, 4, 4, 1, 3])
CPU_LIMITS = BatchLimits()


def select_fixed_action(observation, key):
    return jnp.asarray(POLICY_ACTIONS)[observation]


def sample_random_action(observation, key):
    return jax.random.randint(key, (), 0, 5)


def create_job(env, policy, states, actions, settings, limits=CPU_LIMITS):
    """Return the job for a `StatePolicy`, and `actions` [N] or [state, N]."""
    sim = standardize_simulator(simulator(env))
    candidates = jnp.int32(actions).reshape(-1, 1, np.shape(actions)[-1])
    states = sim.promote_state(states)
    return RolloutJob(sim, policy, states, candidates, derive_key(0), settings, limits)


def compute_returns_with_and_without_table(env, policy, states, actions):
    sim = standardize_simulator(simulator(env))
    greedy = copy_to_device(GreedyPolicy.from_policy(policy, sim))
    tabulated, settings = bind_policy(sim, greedy, 10**6, 0), RolloutSettings(1, 100, 1.0)
    assert tabulated.action_table is not None
    return [
        run_shards(create_job(env, bound, states, actions, settings)).returns[:, 0].tolist()
        for bound in (tabulated, BoundPolicy(greedy))
    ]


@pytest.mark.parametrize(("horizon", "gamma"), [(1, 1.0), (2, 0.5), (12, 1.0), (12, 0.9)])
@pytest.mark.parametrize("outcome_count", [1, 3])
def test_returns_match_dynamic_programming(horizon, gamma, outcome_count):
    sim, final_values = make_random_mdp(0, outcomes=outcome_count), np.linspace(-2, 2, 6)
    actual = rollout_returns(
        sim,
        STATES,
        ACTIONS,
        select_fixed_action,
        rollouts=1 if outcome_count == 1 else 20_000,
        horizon=horizon,
        gamma=gamma,
        value=lambda observation: jnp.asarray(final_values)[observation],
    )
    expected = sim.compute_q_values(horizon, POLICY_ACTIONS, gamma, final_values)
    np.testing.assert_allclose(actual, expected, atol=1e-5 if outcome_count == 1 else 0.08)


def test_policy_noise_is_independent_of_simulator_noise():
    sim = make_random_mdp(1)
    actual = rollout_returns(sim, STATES, ACTIONS, sample_random_action, rollouts=20_000, horizon=2)
    expected = sim.compute_q_values(1, final_values=sim.compute_q_values(1).mean(axis=1))
    np.testing.assert_allclose(actual, expected, atol=0.04)


def test_value_is_added_on_truncation_but_not_on_termination():
    sim = Tabular.from_tables([[0, -1]], [[1, 5]], max_steps=3)
    returns = rollout_returns(sim, [0], [0, 1], lambda *_: 0, horizon=50, value=lambda _: 100.0)
    assert returns.tolist() == [[103, 5]]


def test_noise_is_shared_by_actions_but_not_by_states():
    sim = make_random_mdp(2)
    returns = rollout_returns(sim, [0] * 20, [3, 3], sample_random_action, rollouts=2)
    assert (returns[:, 0] == returns[:, 1]).all() and len(set(returns[:, 0])) > 10


def test_returns_depend_on_seed_but_not_on_chunks_or_shards():
    sim, states = make_random_mdp(3), np.arange(23) % 6
    actions = np.random.default_rng(0).integers(5, size=(23, 7))

    def compute_returns(**options):
        return rollout_returns(sim, states, actions, sample_random_action, rollouts=4, **options)

    expected = compute_returns()
    np.testing.assert_allclose(compute_returns(chunk_size=3), expected, atol=1e-6)
    assert (compute_returns(seed=1) != expected).any()

    settings = RolloutSettings(rollouts=4, horizon=100, gamma=1.0, chunk_size=50)
    limits = BatchLimits(shard_steps=5 * 7 * 4 * 100)
    assert get_max_shard_size(sim, 7, settings, limits) == 5
    job = create_job(sim, UserPolicy(sample_random_action), states, actions, settings, limits)
    np.testing.assert_allclose(run_shards(job).returns[:, 0], expected, atol=1e-6)
    with pytest.raises(DeadlineExceededError):
        run_shards(job, deadline=-np.inf)


def test_shard_threads_inherit_64_bit_mode():
    dtypes = set()

    def select_action(observation, key):
        dtypes.add(jnp.zeros(()).dtype)
        return 0

    with jax.enable_x64():
        settings, limits = RolloutSettings(1, 2, 1.0), BatchLimits(shard_steps=20)
        policy = UserPolicy(select_action)
        run_shards(create_job(make_random_mdp(0), policy, STATES, ACTIONS, settings, limits))
    assert dtypes == {np.dtype(np.float64)}


def test_small_batch_limits_change_no_result():
    env, states = gym.make("EcocMountainCar-v0"), (np.linspace(-1, 0.4, 7), np.zeros(7))
    policy = UserPolicy(lambda observation, key: 99 * (observation[1] > 0))
    job = create_job(env, policy, states, np.arange(100), RolloutSettings(1, 100, 1.0))
    limits = BatchLimits(shard_steps=20_000, chunk_rollouts=64, lane_count=16)
    expected, actual = run_shards(job), run_shards(job._replace(limits=limits))
    np.testing.assert_array_equal(actual.returns, expected.returns)
    assert actual.step_counts.sum() == expected.step_counts.sum() == -expected.returns.sum()


@pytest.mark.parametrize("horizon", [20, 130])
def test_unrolled_loop_gives_same_returns(horizon):
    """With horizon=130, the 129 later steps take two blocks, of which one is padded."""
    env = gym.make("EcocMountainCar-v0", num_actions=3).unwrapped
    states = np.linspace(-1, 0.4, 7), np.linspace(0, 0.04, 7)
    policy = UserPolicy(lambda observation, key: 1 + (observation[0] > 0))
    job = create_job(env, policy, states, [0, 2], RolloutSettings(1, horizon, 1.0))
    expected = run_shards(job).returns
    unrolled = run_shards(job._replace(limits=BatchLimits(unroll=3))).returns
    np.testing.assert_array_equal(unrolled, expected)
    assert expected.min() == -horizon < expected.max()


def test_policy_rollouts_match_episodes_with_and_without_table():
    env = gym.make("EcocMaze-v0", size=6, sequence_length=2, max_moves=20)
    policy = ERCPI(env, states=32).learn(iterations=20)

    def play_episode(state, action):
        env.reset(options={"state": state})
        observation, total_reward, terminated, truncated, _ = env.step(action)
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(policy.predict(observation)[0])
            total_reward += reward
        return total_reward

    states, actions = tuple(np.indices((6, 5)).reshape(2, -1)), np.arange(9)
    expected = [[play_episode(state, a) for a in actions] for state in zip(*states, strict=True)]
    assert rollout_returns(env, states, actions, policy).tolist() == expected
    assert compute_returns_with_and_without_table(env, policy, states, actions) == [expected] * 2


def test_table_of_tile_coded_policy_is_exact():
    env = gym.make("EcocMountainCar-v0", num_actions=3)
    policy = ERCPI.paper(env, states=200, rollouts=2).learn(iterations=1)
    states = tuple(gym.make_vec("EcocMountainCar-v0", 300).reset(seed=0)[0].T)
    tabulated, computed = compute_returns_with_and_without_table(env, policy, states, [0, 1, 2])
    assert tabulated == computed


@pytest.mark.parametrize(
    ("states", "actions", "options", "message"),
    [
        (STATES, [0, 5], {}, "action 5 .* from 0 to 4"),
        (STATES, np.zeros((2, 3), int), {}, r"\[6, N, ...\]"),
        (np.zeros((6, 2), int), ACTIONS, {}, r"int32\[S\]"),
        (STATES, ACTIONS, {"rollouts": 10**9}, "use at most"),
        (STATES, ACTIONS, {"gamma": 1.5}, "at most 1, not 1.5"),
    ],
)
def test_rollout_returns_rejects_invalid_arguments(states, actions, options, message):
    with pytest.raises(ValueError, match=message):
        rollout_returns(make_random_mdp(0), states, actions, select_fixed_action, **options)
