import gymnasium as gym
import jax
import jax.numpy as jnp
import pytest

from ecoc_envs.algorithms import ERCPI, QLearning, SampledRCPI
from ecoc_envs.codes import random_code
from ecoc_envs.codes.decoding import compute_legal_logits
from tests.support.training import record_compilations


def test_decoding_requests_highest_precision():
    code = random_code(9)
    decode = jax.jit(lambda scores: compute_legal_logits(code, scores, None, jnp))
    assert "HIGHEST" in decode.lower(jnp.zeros((2, code.bits))).as_text()


@pytest.mark.parametrize("learner_type", [ERCPI, QLearning])
def test_constructor_rejects_missing_device(learner_type):
    env = gym.make("EcocRooms-v0")
    assert learner_type(env, device="cpu").device == "cpu:0"
    with pytest.raises(ValueError, match="device must be"):
        learner_type(env, device="cuda:0")
    missing = "tpu" if jax.default_backend() == "gpu" else "gpu"
    with pytest.raises(ValueError, match=f"JAX finds no {missing.upper()}"):
        learner_type(env, device=missing)


@pytest.mark.slow
@pytest.mark.parametrize("solver_type", [SampledRCPI, ERCPI])
def test_second_call_or_equally_sized_maze_compiles_nothing(solver_type):
    def make_maze(seed):
        return gym.make("EcocMaze-v0", size=11, sequence_length=4, maze_seed=seed)

    with record_compilations() as first:
        solver = solver_type(make_maze(0))
        solver.learn(iterations=2)
    with record_compilations() as later:
        solver.learn(iterations=2)
        solver_type(make_maze(1), seed=1, learning_rate=1e-3).learn(iterations=2)
    assert first and not later
