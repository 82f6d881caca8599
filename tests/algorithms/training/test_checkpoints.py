import errno
import json
import logging
import os

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy

from ecoc_envs.algorithms import ERCPI, QLearning, SampledRCPI, SolverConfig, evaluate, load
from tests.support.fake_simulators import BanditSimulator, make_lock_simulator
from tests.support.fake_user_envs import (
    BanditEnv,
    MovingAverageWrapper,
    OffsetContextEnv,
    SortedDatasetEnv,
)
from tests.support.sample_runs import SAMPLE_RUNS, SMALL, make_maze, make_rooms
from tests.support.saved_files import SAVED, read_raw_file
from tests.support.training import crash_after, get_counted_history, get_policy_arrays

pytestmark = pytest.mark.slow

RUNS = SAMPLE_RUNS | {
    "data set": lambda: ERCPI(SortedDatasetEnv(50), horizon=2, workers=2, **SMALL),
    "statistics": lambda: ERCPI(
        MovingAverageWrapper(OffsetContextEnv()), horizon=2, workers=2, **SMALL
    ),
}
ITERATION_COUNTS = {"taught": 24, "plain": 18, "plain-long": 18, "data set": 4, "statistics": 4}
"""Where the default of 6 would miss the end of the warm-up or a collection, or is slow."""


@pytest.mark.parametrize("name", [name for name in RUNS if name != "default-sizes"])
def test_resumed_run_equals_uninterrupted_run(name, tmp_path):
    make_learner, count = RUNS[name], ITERATION_COUNTS.get(name, 6)
    uninterrupted, resumed, records = make_learner(), make_learner(), []
    expected = uninterrupted.learn(iterations=count)
    saved_iteration = 3 if name == "dqn" else 2
    crash_after(make_learner(), tmp_path / "c", saved_iteration, iterations=count)
    policy = resumed.learn(
        iterations=count, checkpoint=tmp_path / "c", resume=True, callback=records.append
    )
    assert records[0].iteration == saved_iteration + 1
    assert get_counted_history(resumed) == get_counted_history(uninterrupted)
    np.testing.assert_equal(get_policy_arrays(policy), get_policy_arrays(expected))


@pytest.mark.parametrize("iteration", [2, 3, 5])
def test_run_without_limits_resumes_in_its_round(iteration, tmp_path):
    config = SolverConfig(first_round_iterations=3, min_round_gain=1e9)
    uninterrupted, crashed, resumed = (
        ERCPI(make_lock_simulator(), config=config, **SMALL) for _ in range(3)
    )
    uninterrupted.learn()
    crash_after(crashed, tmp_path / "c", iteration)
    resumed.learn(checkpoint=tmp_path / "c", resume=True)
    assert get_counted_history(resumed) == get_counted_history(uninterrupted)


def test_program_with_two_calls_resumes_in_second_call(tmp_path):
    uninterrupted, crashed, resumed = (ERCPI(make_lock_simulator(), **SMALL) for _ in range(3))
    uninterrupted.learn(iterations=3)
    uninterrupted.learn(iterations=5)
    crashed.learn(iterations=3, checkpoint=tmp_path / "c")
    crash_after(crashed, tmp_path / "c", 5, iterations=5)
    for count in (3, 5):
        resumed.learn(iterations=count, checkpoint=tmp_path / "c", resume=True)
    assert get_counted_history(resumed) == get_counted_history(uninterrupted)


def test_crash_in_first_iteration_resumes_from_start(tmp_path):
    crash_after(QLearning(make_rooms()), tmp_path / "c", 0, iterations=2)
    (agent := QLearning(make_rooms())).learn(iterations=2, checkpoint=tmp_path / "c", resume=True)
    assert len(agent.history) == 2


def test_resumed_run_counts_earlier_seconds(tmp_path):
    (first := QLearning(make_rooms())).learn(iterations=3, checkpoint=tmp_path / "c")
    agent, seconds = QLearning(make_rooms()), first.history[-1].seconds
    agent.learn(seconds=seconds / 2, checkpoint=tmp_path / "c", resume=True)
    assert agent.history == first.history


@pytest.mark.parametrize("make_learner", [QLearning, lambda env: ERCPI(env, **SMALL)])
def test_callback_stops_training_only_by_returning_stop(make_learner, tmp_path):
    learner, results = make_learner(make_rooms()), iter([True, False, np.ones(2), "stop"])
    learner.learn(iterations=6, callback=lambda _: next(results), checkpoint=tmp_path / "c")
    assert len(learner.history) == 4
    learner.learn(iterations=6, checkpoint=tmp_path / "c", resume=True)
    assert len(learner.history) == 6


@pytest.fixture(scope="module")
def checkpoint_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoints") / "c"
    SampledRCPI(make_maze(), **SMALL).learn(iterations=1, checkpoint=path)
    return path


@pytest.mark.parametrize(
    ("make_learner", "message"),
    [
        (lambda: ERCPI(make_maze(), **SMALL), "another solver: it has 'SampledRCPI'"),
        (lambda: SampledRCPI(make_rooms(), **SMALL), "another environment: it has 'EcocMaze-v0'"),
        (lambda: SampledRCPI(make_maze(maze_seed=1), **SMALL), "another set of options"),
        (
            lambda: SampledRCPI(make_maze(), 1, **SMALL),
            "another seed: it has 0, and this run has 1",
        ),
        (lambda: SampledRCPI(make_maze(), gamma=0.5, **SMALL), "another value of gamma"),
        (lambda: SampledRCPI(make_maze(), learning_rate=0.5, **SMALL), "learning_rate.: 0.5"),
        (lambda: SampledRCPI(make_maze(), batch_size=3, **SMALL), "batch_size.: 3"),
    ],
)
def test_checkpoint_of_another_run_is_rejected_and_unchanged(
    checkpoint_path, make_learner, message
):
    before = checkpoint_path.read_bytes()
    with pytest.raises(ValueError, match=message):
        make_learner().learn(iterations=2, checkpoint=checkpoint_path, resume=True)
    with pytest.raises(FileExistsError, match="resume from it"):
        make_learner().learn(iterations=2, checkpoint=checkpoint_path)
    assert checkpoint_path.read_bytes() == before


@pytest.mark.parametrize(
    "edit",
    [
        {"plan.states": np.array(2**40)},
        {"plan.rollouts": np.array(2**40)},
        {"plan.batch_size": np.array(2**40)},
        {"validation.batch_size": np.array(2**40)},
        {"state.source.ages": np.zeros((2**30, 0))},
        {"state.critic.layer.0": np.zeros((2**40, 0))},
        {"history.steps": np.zeros((2**40, 0))},
    ],
)
def test_checkpoint_with_excessive_size_is_rejected(checkpoint_path, edit, tmp_path):
    tensors, metadata = read_raw_file(checkpoint_path)
    assert edit.keys() <= tensors.keys()
    safetensors.numpy.save_file(tensors | edit, tmp_path / "c", metadata)
    with pytest.raises(ValueError, match="damaged checkpoint"):
        SampledRCPI(make_maze(), **SMALL).learn(
            iterations=2, checkpoint=tmp_path / "c", resume=True
        )


def test_checkpoint_without_fingerprint_key_is_rejected(checkpoint_path, tmp_path):
    tensors, metadata = read_raw_file(checkpoint_path)
    header, solver = json.loads(metadata["checkpoint"]), SampledRCPI(make_maze(), **SMALL)
    assert {"seed", "code", "value of network", "value of config"} <= header.keys()
    for key in header:
        edited = json.dumps({name: value for name, value in header.items() if name != key})
        safetensors.numpy.save_file(tensors, tmp_path / "c", metadata | {"checkpoint": edited})
        message = "damaged" if key == "environment settings" else f"does not record its {key},"
        with pytest.raises(ValueError, match=message):
            solver.check_checkpoint(tmp_path / "c", resume=True)


def test_attribute_missing_from_checkpoint_is_logged(tmp_path, caplog):
    QLearning(BanditEnv()).learn(iterations=1, checkpoint=tmp_path / "c")
    env = BanditEnv()
    env.price = 3
    with caplog.at_level(logging.WARNING, "ecoc_envs"):
        QLearning(env).check_checkpoint(tmp_path / "c", resume=True)
    assert "BanditEnv.price" in caplog.text


def test_resume_rejects_missing_truncated_or_policy_file(checkpoint_path, tmp_path):
    (tmp_path / "truncated").write_bytes(checkpoint_path.read_bytes()[:-9])
    for path, message in {
        tmp_path / "absent": "no checkpoint file",
        tmp_path / "truncated": "not a whole",
        SAVED / "v1-lock.safetensors": "is an ecoc-envs policy, but not an ecoc-envs checkpoint",
        None: "nothing to resume from",
    }.items():
        with pytest.raises((FileNotFoundError, ValueError), match=message):
            QLearning(make_rooms()).learn(iterations=1, checkpoint=path, resume=True)
    with pytest.raises(ValueError, match="is an ecoc-envs checkpoint, but not"):
        load(checkpoint_path)


def test_full_disk_preserves_last_checkpoint_and_policy(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_disk(record):
        if record.iteration == 3:
            monkeypatch.setattr(os, "fsync", raise_disk_full)

    agent, resumed = QLearning(make_rooms()), QLearning(make_rooms())
    with pytest.raises(OSError, match="No space left"):
        agent.learn(
            iterations=4, checkpoint=tmp_path / "c", checkpoint_seconds=0, callback=fill_disk
        )
    assert agent.policy.predict(1)[0] in agent.env.action_space
    resumed.learn(iterations=2, checkpoint=tmp_path / "c", resume=True)
    assert len(resumed.history) == 2 and os.listdir(tmp_path) == ["c"]


@pytest.mark.parametrize("make_learner", [QLearning, lambda env: ERCPI(env, workers=1, **SMALL)])
def test_resume_rejects_environment_with_other_arguments(make_learner, tmp_path):
    env, options = BanditEnv(best_action=1), {"iterations": 1, "checkpoint": tmp_path / "c"}
    make_learner(env).learn(**options)
    evaluate(lambda _: 1, env)  # neither its counter nor its creation time is an argument
    for equivalent in env, BanditEnv(best_action=1):
        make_learner(equivalent).check_checkpoint(tmp_path / "c", resume=True)
    with pytest.raises(ValueError, match=r"other arguments: BanditEnv\.settings\.best_action"):
        make_learner(BanditEnv(best_action=2)).learn(**options, resume=True)


def test_resume_rejects_other_wrapper_array_or_simulator_argument(tmp_path):
    def scale_rewards(scale):
        return gym.wrappers.TransformReward(BanditEnv(), lambda reward: scale * reward)

    def add_prices(price):
        env = BanditEnv()
        env.prices = np.full(100, price)
        return env

    factories = {"wrapper": scale_rewards, "array": add_prices, "simulator": BanditSimulator}
    for name, make_env in factories.items():
        QLearning(make_env(1)).learn(iterations=1, checkpoint=tmp_path / name)
        QLearning(make_env(1)).check_checkpoint(tmp_path / name, resume=True)
        with pytest.raises(ValueError, match="other arguments"):
            QLearning(make_env(2)).check_checkpoint(tmp_path / name, resume=True)


def test_checkpoint_is_locked_and_never_overwritten_by_stale_run(tmp_path):
    first, second, path = QLearning(BanditEnv()), QLearning(BanditEnv()), tmp_path / "c"

    def resume_concurrently(record):
        with pytest.raises(OSError, match="another run is using it"):
            second.learn(iterations=5, checkpoint=path, resume=True)

    first.learn(iterations=2, checkpoint=path, callback=resume_concurrently)
    second.learn(iterations=5, checkpoint=path, resume=True)
    with pytest.raises(FileExistsError):
        first.learn(iterations=1, checkpoint=path)


def test_unwritable_path_is_rejected_before_training(tmp_path):
    agent = QLearning(BanditEnv())
    for path in tmp_path / "absent" / "c", tmp_path / ("c" * 300), tmp_path:
        with pytest.raises(ValueError, match="cannot write"):
            agent.learn(iterations=1, checkpoint=path)
    assert not agent.history and not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_save_preserves_file_mode(mode, tmp_path):
    agent, path = QLearning(BanditEnv()), tmp_path / "policy"
    agent.learn(iterations=1).save(path)
    path.chmod(mode)
    agent.save(path)
    assert path.stat().st_mode & 0o777 == mode
