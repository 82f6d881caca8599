"""Minibatch Adam over the actor and the critic."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np
import optax

from ecoc_envs.algorithms.networks.actor_critic import Actor, Critic
from ecoc_envs.algorithms.policies.features import FIXED_FEATURES
from ecoc_envs.algorithms.types import PyTree
from ecoc_envs.codes import Code
from ecoc_envs.utils.arrays import Array

type Networks = tuple[Actor, Critic]

_ADAM = optax.scale_by_adam()


def init_optimizer_state(networks: Networks) -> optax.OptState:
    """Return Adam's initial moments, as host arrays, which need no compilation."""
    shapes = jax.eval_shape(_ADAM.init, _split_parameters(networks)[0])
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def run_sgd_epoch(
    compute_loss: Callable[[Networks, PyTree], tuple[Array, Any]],
    networks: Networks,
    optimizer_state: optax.OptState,
    examples: PyTree,
    batch_size: int,
    learning_rates: Mapping[str, Array],
    weight_decay: Array,
) -> tuple[Networks, optax.OptState, Any]:
    """Take one step of Adam on each minibatch of `examples`.

    Args:
        compute_loss: Maps the networks and a minibatch to a scalar and an auxiliary result.
        networks: The actor and the critic.
        optimizer_state: Adam's moments.
        examples: Arrays with one leading axis. The last minibatch wraps around to the first rows.
        batch_size: The most examples in a minibatch.
        learning_rates: For "encoder", "critic", and each group in `ActionHead.label_parameters`.
        weight_decay: The fraction by which the weight matrices shrink over the epoch.

    Returns:
        The networks, the moments, and the minibatches' stacked auxiliary results.
    """
    example_count = len(jax.tree.leaves(examples)[0])
    batch_count = math.ceil(example_count / batch_size)
    indices = np.arange(batch_count * math.ceil(example_count / batch_count)) % example_count
    parameters, constants = _split_parameters(networks)
    labels = Actor("encoder", parameters[0].head.label_parameters()), "critic"  # type: ignore[arg-type]
    scales = {group: optax.scale(-rate) for group, rate in learning_rates.items()}
    scaling = optax.chain(
        optax.partition(scales, lambda _: labels),
        optax.add_decayed_weights(-weight_decay / batch_count, _is_matrix),
    )
    scaling_state = scaling.init(parameters)  # it has no arrays
    optimizer = optax.chain(_ADAM, scaling)

    def compute_batch_loss(parameters: Networks, batch: PyTree) -> tuple[Array, Any]:
        return compute_loss(eqx.combine(parameters, constants, is_leaf=_is_constant), batch)

    def run_sgd_step(carry: tuple[Networks, Any], batch: PyTree) -> Any:
        parameters, moments = carry
        gradients, auxiliary = jax.grad(compute_batch_loss, has_aux=True)(parameters, batch)
        updates, (moments, _) = optimizer.update(gradients, (moments, scaling_state), parameters)
        return (optax.apply_updates(parameters, updates), moments), auxiliary

    def split_rows(rows: Array) -> Array:
        rows = rows if len(indices) == example_count else rows[indices]
        return rows.reshape(batch_count, -1, *rows.shape[1:])

    (parameters, optimizer_state), auxiliary = jax.lax.scan(
        run_sgd_step, (parameters, optimizer_state), jax.tree.map(split_rows, examples)
    )
    return eqx.combine(parameters, constants, is_leaf=_is_constant), optimizer_state, auxiliary


def update_target_network(critic: Critic, target: Critic, polyak_rate: float) -> Critic:
    """Move the parameters of `target` toward those of `critic`."""
    (parameters, _), (old, constants) = _split_parameters(critic), _split_parameters(target)
    parameters = optax.incremental_update(parameters, old, polyak_rate)
    return eqx.combine(parameters, constants, is_leaf=_is_constant)


def _split_parameters(networks: PyTree) -> tuple[PyTree, PyTree]:
    return eqx.partition(networks, eqx.is_inexact_array, is_leaf=_is_constant)


def _is_constant(node: Any) -> bool:
    return isinstance(node, (Code, *FIXED_FEATURES.values()))


def _is_matrix(parameters: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, parameters)
