"""Inspect and interrupt training runs."""

from contextlib import contextmanager
from dataclasses import replace

import equinox as eqx
import jax
import pytest

from ecoc_envs.algorithms.saved_state import flatten_state
from ecoc_envs.algorithms.simulation.devices import copy_to_host


class SimulatedCrash(BaseException):
    """Ends a run as a signal would: no `except Exception` handles it."""


def crash_after(learner, path, iteration, **limits):
    """Leave the checkpoint of `iteration` at `path`, and crash in the next iteration."""

    def raise_crash(record):
        if record.iteration > iteration:
            raise SimulatedCrash

    with pytest.raises(SimulatedCrash):
        learner.learn(**limits, callback=raise_crash, checkpoint=path, checkpoint_seconds=0)


def get_counted_history(learner):
    """Return the fields of each record that do not depend on a clock."""
    return [(r.iteration, r.steps, r.changed, r.validation, r.best) for r in learner.history]


def get_policy_arrays(policy):
    classifier = policy.classifier
    parts = classifier.features, classifier.layers, classifier.biases, classifier.action_filter
    return jax.tree.leaves(eqx.filter(parts, eqx.is_array_like))


def get_newest_policy(solver):
    """Return the policy that is being trained, whereas `solver.policy` is the best so far."""
    loop = solver._get_loop()
    classifier = copy_to_host(loop.algorithm.get_policy(loop.get_state()))
    return replace(solver.policy, classifier=classifier)


def get_state_tensors(solver):
    """Return the algorithm's whole state by stored name."""
    return flatten_state(solver._get_loop().get_state())


@contextmanager
def record_compilations():
    """Yield a list that receives the name of each function that XLA compiles."""
    names = []

    def record_event(event, seconds, **metadata):
        if event.endswith("backend_compile_duration"):
            names.append(metadata.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(record_event)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(record_event)
