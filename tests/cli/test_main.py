from dataclasses import replace

import pytest

from ecoc_envs.algorithms import load

TRAIN = "train EcocMaze-v0 -o size=5 -o sequence_length=2"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train EcocMaz-v0", "EcocMaze"),
        ("train absent:Thing-v0", "absent"),
        ("train", "not neither"),
        ("train --env os:getcwd", "expected one environment"),
        ("train Pendulum-v1", "DiscretizeAction"),
        ("train EcocMaze-v0 -o sequence_length=12 --solver rcpi", "use SampledRCPI"),
        (f"{TRAIN} -o start", "NAME=VALUE"),
        (f"{TRAIN} -o size=6", "both 5 and 6"),
        (f"{TRAIN} -o colour=red", "unknown option 'colour'"),
        (f"{TRAIN} -o max_moves=many", "not 'many'"),
        (f"{TRAIN} -o max_episode_steps=0", "max_episode_steps"),
        (f"{TRAIN} --solver ppo", "'ercpi'"),
        (f"{TRAIN} --solver erpci", "did you mean 'ercpi'?"),
        (f"{TRAIN} -o maze_sead=1", "did you mean 'maze_seed'?"),
        (f"{TRAIN} -o start=lfet", "did you mean 'left'?"),
        ("train FrozenLake-v1 -o is_slipery=false", "did you mean 'is_slippery'?"),
        ("train FrozenLake-v1 -o is_slippery=never", "must be true or false"),
        ("list EcocRoom-v0", "EcocRooms"),
        (f"{TRAIN} --resume", "--checkpoint FILE"),
        (f"{TRAIN} --checkpoint p --save ./p", "both name"),
        (f"{TRAIN} --checkpoint c --resume", "no checkpoint file"),
        (f"{TRAIN} --checkpoint POLICY", "exists already"),
        ("show POLICY --out POLICY", "cannot write in the directory"),
        ("compare EcocMaze-v0 --solver sampled,rcip", "did you mean 'rcpi'?"),
        (f"{TRAIN} --seconds nan", "not nan"),
        (f"{TRAIN} --save nowhere/p", "cannot write nowhere/p"),
        (f"{TRAIN} --save .", "not a file"),
        (f"{TRAIN} --second 5", "--second"),
        ("evaluate absent", "no policy file at absent"),
        ("evaluate POLICY -o sequence_length=3", "Discrete(27)"),
        ("train EcocMaze-v0 --env Taxi-v4", "not both 'EcocMaze-v0' and 'Taxi-v4'"),
        (f"{TRAIN} --solver aedqn --paper", "require a rollout solver, not aedqn"),
        ("bench --only nothing", "title contains 'nothing'"),
        ("bench --device tpu", "JAX finds no TPU"),
    ],
)
def test_invalid_input_gives_one_error_line_before_training(line, message, run_ecoc, policy_path):
    status, stdout, stderr = run_ecoc(line.replace("POLICY", str(policy_path)))
    assert status != 0 and stdout == ""
    assert stderr.startswith("ecoc: error: ") and stderr.count("\n") == 1 and message in stderr


def test_error_line_has_no_control_characters(run_ecoc, policy_path):
    replace(load(policy_path), environment={"id": "EcocMaze-v0", "\x1b[2J": "/"}).save("p")
    stderr = run_ecoc("evaluate p").stderr
    assert "[2J" in stderr and "\x1b" not in stderr
