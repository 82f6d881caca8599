"""The two rules that depend on which actions are admissible, on NumPy and JAX."""

import numpy as np

from ecoc_envs.utils.arrays import Array, Namespace, Numeric


def compute_max_value(values: Array, allowed: Array | None, xp: Namespace = np) -> Array:
    """Return the maximum of the `allowed` `values` [..., action]: the AE paper's Targets."""
    return (values if allowed is None else xp.where(allowed, values, -np.inf)).max(axis=-1)


def select_epsilon_greedy(
    values: Array, allowed: Array | None, explores: Numeric, noise: Array, xp: Namespace = np
) -> Array:
    """Return a best allowed action, or a uniform allowed one: the AE paper's Act.

    Args:
        values: Shape [..., action].
        allowed: Booleans [..., action], or None for all actions.
        explores: Where the action is random, shape [...].
        noise: Non-negative random numbers [..., action], which also break ties.
        xp: The array namespace.
    """
    is_best = values == compute_max_value(values, allowed, xp)[..., None]
    eligible = is_best | xp.asarray(explores)[..., None]
    return xp.where(eligible if allowed is None else eligible & allowed, noise, -1).argmax(axis=-1)
