"""A solver's options, and the parts that a subclass replaces."""

import equinox as eqx
import gymnasium as gym
import jax
import numpy as np
import optax
import pytest

from ecoc_envs.algorithms import (
    ERCPI,
    RCPI,
    CollectionConfig,
    PaperConfig,
    SampledRCPI,
    SolverConfig,
)
from ecoc_envs.codes import random_code
from tests.support.fake_simulators import (
    SampledTabular,
    add_state_sampler,
    make_lock_simulator,
)
from tests.support.sample_runs import SAMPLE_RUNS, SMALL
from tests.support.training import get_newest_policy, get_state_tensors

LOCK = add_state_sampler(make_lock_simulator())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected"),
    [({"learning_rate": 0.25}, 0.25), ({"config": SolverConfig(learning_rate=0.01)}, 0.01)],
)
def test_learning_rate_is_size_of_first_adam_step(options, expected):
    sim = SampledTabular.from_tables([[-1, -1]], [[1, 2]])
    solver = ERCPI(sim, batch_size=16, **SMALL, **options)
    solver.learn(iterations=1)
    assert get_state_tensors(solver)["critic.layer.1"] == pytest.approx([expected], rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("batch_size", "minibatch_count"), [(16, 1), (3, 6)])
def test_batch_size_sets_number_of_adam_steps(batch_size, minibatch_count):
    sim = SampledTabular.from_tables([[-1, -1]], [[1, 2]])
    solver = ERCPI(sim, batch_size=batch_size, **SMALL)
    assert solver.learn(iterations=5).predict(0)[0] == 1
    assert get_state_tensors(solver)["optimizer.count"] == 5 * minibatch_count


def test_options_replace_fields_of_config():
    config = SolverConfig(learning_rate=0.5, batch_size=8, hidden=[3, 2], candidates=9)
    actual = SampledRCPI(LOCK, config=config, batch_size=np.int64(4), candidates=7).config
    assert actual == SolverConfig(learning_rate=0.5, batch_size=4, hidden=(3, 2), candidates=7)
    actual = RCPI.paper(LOCK, config=PaperConfig(states=5), learning_rate=1).config
    assert actual == PaperConfig(states=5, learning_rate=1.0)


def test_get_overrides_names_nested_fields():
    config = SolverConfig(batch_size=8, collection=CollectionConfig(interval=3))
    assert config.get_overrides() == {"batch_size": 8, "collection.interval": 3}
    assert SolverConfig().validate_fields().get_overrides() == {}


@pytest.mark.slow
def test_subclass_trains_with_its_own_loss():
    class WorstActionLoss(eqx.Module):
        def __call__(self, outputs, targets):
            labels = targets.returns.argmin(axis=-1)
            return optax.softmax_cross_entropy_with_integer_labels(outputs.logits, labels).mean()

    class WorstActionSolver(RCPI):
        def _create_parts(self, config, is_exact):
            return super()._create_parts(config, is_exact)._replace(policy_loss=WorstActionLoss())

    sim = SampledTabular.from_tables(np.full((3, 3), -1), [[1, 0, 2], [5, 4, 3], [0, 2, 1]])
    solver = WorstActionSolver(sim, states=16, hidden=[16])
    solver.learn(iterations=50)
    assert get_newest_policy(solver).predict(np.arange(3))[0].tolist() == [1, 2, 0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sampled", "explored", "paper", "plain"])
def test_solver_trains_in_64_bit_mode(name):
    with jax.enable_x64():
        solver = SAMPLE_RUNS[name]()
        policy = solver.learn(iterations=4)
    assert len(solver.history) == 4 and np.isfinite(solver.history[-1].best)
    weights = policy.classifier.layers[-1][0]
    assert weights.dtype == np.float32 and np.isfinite(weights).all() and weights.any()


@pytest.mark.slow
def test_solver_does_not_modify_environment():
    env = gym.make("EcocMaze-v0", size=6, sequence_length=2, max_moves=20)
    env.reset(seed=0)
    expected = env.unwrapped.state, env.np_random.bit_generator.state
    ERCPI(env, states=32).learn(iterations=2)
    assert (env.unwrapped.state, env.np_random.bit_generator.state) == expected


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"code": random_code(6)}, ValueError, "6 actions and the environment 5"),
        ({"seed": -1}, ValueError, "seed .* not -1"),
        ({"gamma": 0}, ValueError, "gamma .* not 0"),
        ({"states": 10**9}, ValueError, "states .* not 1000000000"),
        ({"rollouts": 10**9}, ValueError, "use at most"),
        ({"hidden": 64}, ValueError, r"such as \(128, 128\)"),
        ({"state_sampler": "uniform"}, ValueError, "'episodes', not 'uniform'"),
        ({"learning_rate": 0}, ValueError, "learning_rate .* not 0"),
        ({"learning_rate": np.nan}, ValueError, "learning_rate .* not nan"),
        ({"learning_rate": np.inf}, ValueError, "learning_rate .* not inf"),
        ({"batch_size": 0}, ValueError, "batch_size .* not 0"),
        ({"batch_size": 1.5}, ValueError, "batch_size .* not 1.5"),
        ({"config": {"gamma": 0.5}}, TypeError, "config must be a SolverConfig, not {'gamma'"),
        ({"config": SolverConfig(learning_rate=-1)}, ValueError, "learning_rate .* not -1"),
        ({"config": SolverConfig(learning_rate=None)}, ValueError, "learning_rate .* not None"),
        ({"config": SolverConfig(collection={})}, TypeError, "collection .* CollectionConfig"),
        (
            {"config": SolverConfig(collection=CollectionConfig(interval=0))},
            ValueError,
            "interval .* not 0",
        ),
    ],
)
def test_constructor_rejects_invalid_option(options, error_type, message):
    with pytest.raises(error_type, match=message):
        ERCPI(LOCK, **options)


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        (lambda: ERCPI.paper(LOCK, config=SolverConfig()), TypeError, "must be a PaperConfig"),
        (lambda: ERCPI.paper(LOCK, hidden=[4]), ValueError, "takes no hidden"),
        (lambda: SampledRCPI(LOCK, config=PaperConfig()), TypeError, "must be a SolverConfig"),
    ],
)
def test_constructor_rejects_options_of_other_algorithm(call, error_type, message):
    with pytest.raises(error_type, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: RCPI(gym.make("EcocMaze-v0", sequence_length=20)),
            "3,486,784,401 .* use SampledRCPI",
        ),
        (lambda: ERCPI.paper(gym.make("EcocMaze-v0", sequence_length=10)), "limit of 20,000"),
        (lambda: ERCPI(gym.make("Pendulum-v1")), "DiscretizeAction"),
        (lambda: ERCPI("EcocMaze-v0"), "gymnasium.make"),
    ],
)
def test_constructor_rejects_unsupported_environment(call, message):
    with pytest.raises(ValueError, match=message):
        call()
