"""Each sample checkpoint holds three iterations, and is stored beside its policy at that time."""

import logging

import numpy as np
import pytest

from ecoc_envs.algorithms import load
from tests.support.sample_runs import SAMPLE_RUNS, extract_sample
from tests.support.saved_files import SAVED, read_raw_file
from tests.support.training import get_counted_history, get_policy_arrays

pytestmark = pytest.mark.slow

SAMPLES = sorted(
    f"{path.parent.name}/{path.name.removesuffix('.checkpoint.xz')}"
    for path in SAVED.glob("c*/*.checkpoint.xz")
)
AGENT_RUNS = "table", "wrapped-table", "dqn", "aedqn"


def get_stored_history(tensors):
    """Return the columns of `get_counted_history` from a file's tensors."""
    if "history" in tensors:  # one table in formats 1 and 2
        return tensors["history"][:, [0, 2, 3, 4, 5]]
    names = "iteration", "steps", "changed", "validation", "best"
    return np.transpose([tensors[f"history.{name}"] for name in names])


def assert_layers_equal(layers, tensors, prefix):
    actual = {f"{prefix}.{i}.{j}": layer[j] for i, layer in enumerate(layers) for j in range(2)}
    expected = {name: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}
    np.testing.assert_equal({name: np.asarray(a) for name, a in actual.items()}, expected)


def assert_newest_weights_restored(state, tensors):
    """Compare a solver's `state` with the `tensors` of a file in format 1 or 2."""
    if "learner.trained" in tensors:
        assert_layers_equal(state.classifiers.layers, tensors, "learner.classifiers.layers")
        assert state.trained_count == tensors["learner.trained"]
        return

    def assert_actor_equal(actor, prefix):
        assert_layers_equal((*actor.encoder.layers, actor.head.layer), tensors, prefix)

    def assert_critic_equal(critic, prefix):
        assert_layers_equal((*critic.encoder.layers, critic.layer), tensors, prefix)

    assert_actor_equal(state.actor, "learner.agent.classifier.layers")
    assert_critic_equal(state.critic, "learner.critic")
    assert_critic_equal(state.target_critic, "learner.agent.critic")
    biases = state.actor.head.action_biases
    np.testing.assert_array_equal(biases, tensors.get("learner.agent.classifier.biases"))
    for name in "mu", "nu":
        actor, critic = getattr(state.optimizer_state, name)
        assert_actor_equal(actor, f"learner.optimiser.{name}.0")
        assert_critic_equal(critic, f"learner.optimiser.{name}.2")
    assert state.optimizer_state.count == tensors["learner.optimiser.count"]
    assert state.statistics.scale == tensors["learner.agent.unit"]


def test_samples_cover_every_run():
    assert {sample.split("/")[1] for sample in SAMPLES} == SAMPLE_RUNS.keys()


@pytest.mark.parametrize("sample", SAMPLES)
def test_sample_checkpoint_restores_its_run_and_trains_on(sample, tmp_path, caplog):
    directory, name = sample.split("/")
    checkpoint_path, policy_path = extract_sample(sample, tmp_path)
    tensors, _ = read_raw_file(checkpoint_path)
    learner, options = SAMPLE_RUNS[name](), {"checkpoint": checkpoint_path, "resume": True}
    with caplog.at_level(logging.WARNING, "ecoc_envs"):
        policy = learner.learn(iterations=3, **options)
    np.testing.assert_equal(get_policy_arrays(policy), get_policy_arrays(load(policy_path)))
    history = get_counted_history(learner)
    np.testing.assert_array_equal(np.array(history, float), get_stored_history(tensors))
    if directory in ("c1", "c2") and name not in AGENT_RUNS:
        assert_newest_weights_restored(learner._get_loop().get_state(), tensors)
    assert directory == "c1" or not caplog.records  # format 1 has no environment settings

    learner._completed_calls = 0  # as in a new process
    policy = learner.learn(iterations=4, **options)
    assert get_counted_history(learner)[:3] == history and len(learner.history) == 4
    assert np.isfinite(learner.history[-1].best)
    assert all(np.isfinite(weights).all() for weights, _ in policy.classifier.layers)
