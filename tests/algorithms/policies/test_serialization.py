import json
import subprocess
import sys
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from ecoc_envs.algorithms import BRCPI, ERCPI, RCPI, evaluate, load
from tests.support.fake_simulators import make_lock_simulator
from tests.support.fake_user_envs import OffsetContextEnv
from tests.support.fakes import RandomMaskEnv
from tests.support.saved_files import EXAMPLE, SAVED, read_raw_file

HUGE = 10**12
LOCK_BITS = load(SAVED / "v1-lock.safetensors").code.bits


@pytest.mark.slow
@pytest.mark.parametrize(
    "make_solver",
    [
        lambda: ERCPI(make_lock_simulator()),
        lambda: BRCPI(gym.make("EcocMaze-v0", size=5, sequence_length=2, factored=True), states=16),
        lambda: RCPI.paper(gym.make("EcocMountainCar-v0", num_actions=4), states=50, rollouts=1),
    ],
)
def test_loaded_policy_equals_saved_policy(make_solver, tmp_path):
    policy = make_solver().learn(iterations=2)
    policy.save(tmp_path / "p")
    loaded = load(tmp_path / "p")
    for name in ("observation_space", "action_space", "code", "solver", "environment"):
        assert getattr(loaded, name) == getattr(policy, name)
    observations = batch_space(policy.observation_space, 200).sample()
    np.testing.assert_array_equal(loaded.predict(observations)[0], policy.predict(observations)[0])
    assert [path.name for path in tmp_path.iterdir()] == ["p"]


def test_load_reads_format_version_1():
    maze = load(EXAMPLE)
    assert evaluate(maze, gym.make(**maze.environment), starts=[(1, 0)]).mean == -8
    assert load(SAVED / "v1-lock.safetensors").predict(np.arange(4))[0].tolist() == [3, 0, 4, 1]
    combined = load(SAVED / "v1-combined.safetensors")
    env = RandomMaskEnv(spaces.Discrete(3), "observation")
    with_stored_keys = gym.wrappers.TransformObservation(
        env,
        lambda parts: {"clock": parts["progress"], "action_mask": parts["action_mask"]},
        spaces.Dict(clock=spaces.Box(0, 1, (1,)), action_mask=spaces.MultiBinary(3)),
    )
    optimum = evaluate(lambda _: env.legal_values()[0][-1], env).mean
    assert evaluate(combined, with_stored_keys).mean == optimum
    car = load(SAVED / "v1-paper-car.safetensors")
    assert evaluate(car, gym.make(**car.environment), 300).mean > -60


def test_load_reads_format_version_2():
    policy = load(SAVED / "v2-biased-lock.safetensors")
    assert policy.predict(np.arange(4))[0].tolist() == [31, 0, 39, 7]
    assert policy.classifier.biases.shape == (40,) and policy.classifier.biases.any()


def test_load_reads_format_version_4():
    env = gym.wrappers.NormalizeObservation(gym.wrappers.NormalizeReward(OffsetContextEnv()))
    load(SAVED / "v4-normalized.safetensors").freeze_statistics(env)
    assert env.env.update_running_mean and 515 < env.obs_rms.mean < 525
    env = gym.wrappers.NormalizeObservation(OffsetContextEnv())
    assert evaluate(load(SAVED / "v4-normalized.safetensors"), env).mean == 3


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on a file's size")
def test_failed_save_preserves_earlier_file(tmp_path):
    program = (
        "import resource, sys; from ecoc_envs.algorithms import load; policy = load(sys.argv[1]); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)); policy.save(sys.argv[2])"
    )
    (tmp_path / "p").write_text("earlier")
    command = [sys.executable, "-c", program, EXAMPLE, tmp_path / "p"]
    assert "File too large" in subprocess.run(command, capture_output=True, text=True).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda tensors, metadata: metadata.pop("format"), "not an ecoc-envs policy"),
        (lambda tensors, metadata: metadata.update(format_version="99"), "version 99.* upgrade"),
        (lambda tensors, metadata: metadata.update(policy=json.dumps({})), "damaged"),
        (lambda tensors, metadata: tensors.pop("layers.0.biases"), "damaged"),
        (lambda tensors, metadata: tensors.update({"layers.0.weights": np.eye(2)}), "damaged"),
        (lambda tensors, metadata: tensors.update(action_biases=np.ones(2)), "damaged"),
    ],
)
def test_load_rejects_unknown_newer_or_damaged_file(edit, message, tmp_path):
    tensors, metadata = read_raw_file(EXAMPLE)
    edit(tensors, metadata)
    safetensors.numpy.save_file(tensors, tmp_path / "p", metadata)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "p")


def test_load_rejects_missing_or_truncated_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="no policy file"):
        load(tmp_path / "p")
    (tmp_path / "p").write_bytes(EXAMPLE.read_bytes()[:-9])
    with pytest.raises(ValueError, match="not a whole safetensors file"):
        load(tmp_path / "p")


@pytest.mark.parametrize(
    ("name", "header", "edit"),
    [
        ("v1-lock", {"action_space": "MultiBinary"}, {"action_space.n": HUGE}),
        ("v1-lock", {"observation_space": "MultiBinary"}, {"observation_space.n": HUGE}),
        ("v1-lock", {"layers": HUGE}, {}),
        ("v1-lock", {"code": {"name": "", "digits": [{"size": 2, "table": None}] * 70_000}}, {}),
        ("v1-maze", {"code": {"name": "", "digits": [{"size": 9, "bits": HUGE, "table": ""}]}}, {}),
        ("v1-paper-car", {}, {"features.tilings": HUGE}),
        ("v3-quest", {}, {"features.span": -3, "features.vocabulary": -1024}),
        ("v3-blackjack", {}, {"observation_space.0.n": HUGE}),
        (
            "v1-lock",
            {"layers": 2},
            {
                "observation_space.n": HUGE,
                "features.size": HUGE,
                "layers.0.weights": np.zeros((HUGE, 0)),
                "layers.0.biases": np.zeros(0),
                "layers.1.weights": np.zeros((0, LOCK_BITS)),
                "layers.1.biases": np.zeros(LOCK_BITS),
            },
        ),
    ],
)
def test_load_rejects_excessive_sizes_before_allocation(name, header, edit, tmp_path):
    tensors, metadata = read_raw_file(SAVED / f"{name}.safetensors")
    metadata["policy"] = json.dumps(json.loads(metadata["policy"]) | header)
    tensors |= {key: np.asarray(value) for key, value in edit.items()}
    safetensors.numpy.save_file(tensors, tmp_path / "p", metadata)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="damaged"):
            load(tmp_path / "p")
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


def test_load_rejects_header_longer_than_file(tmp_path):
    (tmp_path / "p").write_bytes((2**60).to_bytes(8, "little") + b"{}")
    with pytest.raises(ValueError, match="not a whole safetensors file"):
        load(tmp_path / "p")
