"""Running statistics of the returns, which scale the losses and bound the values."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.types import Experience
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.stored_names import declare_stored_names


@declare_stored_names("scale", "gap", "max_reward", "is_anchored")
class ValueStatistics(NamedTuple):
    scale: Array
    """The value that a network output of 1 stands for; 0 until a reward has been seen."""
    gap: Array
    """The moving average of the difference between a state's best and mean return; 0 at first."""
    max_reward: Array
    """The largest sum of rewards in one rollout so far."""
    is_anchored: Array
    """Whether a discount or a termination determines the values' level."""
    lifetime: Array
    """The most rollouts whose rewards one value can sum."""

    @classmethod
    def from_lifetime(cls, lifetime: float, is_discounted: bool) -> "ValueStatistics":
        zero, low, length = (np.array(value, np.float32) for value in (0, -np.inf, lifetime))
        return cls(zero, zero, low, np.array(is_discounted), length)

    def add_experience(
        self, experience: Experience, value_scale: float, gap_update_rate: float
    ) -> "ValueStatistics":
        """Return the statistics with one more iteration. `gap` is not finite if a return is not."""
        best = experience.returns.max(axis=-1)
        gap = (best - experience.returns.mean(axis=-1)).mean()
        gap = jnp.maximum(gap, 1e-6 * jnp.abs(best).mean() + 1e-20)
        # Dividing by a batch's own gap would shrink exactly the batches that hold a rare loss.
        previous_gap = jnp.where(self.gap > 0, self.gap, gap)
        typical_return = jnp.abs(best).sum() / jnp.maximum((best != 0).sum(), 1)
        return self._replace(
            scale=jnp.where(self.scale > 0, self.scale, value_scale * typical_return),
            gap=(1 - gap_update_rate) * previous_gap + gap_update_rate * gap,
            max_reward=jnp.maximum(self.max_reward, experience.max_reward),
            is_anchored=self.is_anchored | experience.has_terminated,
        )

    def compute_max_value(self) -> Array:
        """Return a bound on the true values, past which a network's errors must not accumulate."""
        bound = jnp.maximum(self.max_reward, self.max_reward * self.lifetime)
        return jnp.where(self.is_anchored & (self.max_reward > -jnp.inf), bound, jnp.inf)

    def compute_offset(self, returns: Array) -> Array:
        """Return what to subtract from each group's value targets, given `returns` [state, G, N].

        In an undiscounted continuing task the values would grow without bound. Subtracting their
        mean keeps their differences.
        """
        best = returns.max(axis=-1)
        excess = jnp.maximum(best.max(axis=0) - self.compute_max_value(), 0)
        return jnp.where(self.is_anchored, excess, best.mean(axis=0))
