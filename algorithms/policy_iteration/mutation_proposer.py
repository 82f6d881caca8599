"""The proposer of `SampledRCPI`: a few dozen mutations of each state's greedy action."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ecoc_envs.algorithms.config import SolverConfig
from ecoc_envs.algorithms.networks.actor_critic import Actor
from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.algorithms.policies.greedy import GreedyPolicy
from ecoc_envs.algorithms.policy_iteration.best_action_cache import BestActionCache
from ecoc_envs.algorithms.policy_iteration.losses import find_best_candidates
from ecoc_envs.algorithms.policy_iteration.mutations import PoolLayout
from ecoc_envs.algorithms.simulation import sampling
from ecoc_envs.algorithms.simulation.chunking import map_chunks
from ecoc_envs.algorithms.simulation.noise import Noise, fold_in
from ecoc_envs.algorithms.types import ActionHead, Targets
from ecoc_envs.codes.decoding import align_mask, argmax
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array, Namespace

_MIN_RELATIVE_LOGIT = -60
"""Below this, a sampling weight would round to 0."""
_INCREMENTS = np.array([-3, -2, -1, -1, 1, 1, 2, 3], np.int32)


class MutationProposer(eqx.Module):
    """One group of N candidates, of which the first is the greedy action."""

    sizes: tuple[int, ...]
    """The sizes of the candidates' digits."""
    action_set: ActionSet
    depth: int
    """See `PoolLayout`."""
    index_table: Array
    uses_cache: bool
    """Whether mutations start from the best action so far, which needs exact returns."""
    switch_margin: float

    @classmethod
    def from_config(
        cls,
        sizes: tuple[int, ...],
        action_set: ActionSet,
        candidate_count: int,
        config: SolverConfig,
        uses_cache: bool,
        rng: np.random.Generator,
    ) -> Self:
        layout = PoolLayout.from_sizes(len(sizes), candidate_count)
        table = layout.sample_index_table(candidate_count, config.mutations, uses_cache, rng)
        return cls(sizes, action_set, layout.depth, table, uses_cache, config.switch_margin)

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.index_table.shape[1]

    def init_state(self) -> BestActionCache | None:
        return BestActionCache.from_sizes(self.sizes) if self.uses_cache else None

    def update_state(
        self, state: BestActionCache | None, observations: Array, targets: Targets
    ) -> BestActionCache | None:
        if state is None or targets.digits is None:
            return None
        best = find_best_candidates(targets, self.switch_margin)[..., None]
        return state.put_digits(observations, jnp.take_along_axis(targets.digits, best, 1)[:, 0])

    def propose_candidates(
        self,
        state: BestActionCache | None,
        actor: Actor,
        observations: Array,
        masks: Array | None,
        key: Array,
    ) -> Array:
        count, sizes = len(observations), np.array(self.sizes, np.int32)
        masks = None if masks is None else align_mask(masks, self.action_set, self.sizes)
        noise = key[0], key[1]

        def sample_chunk(indices: Array, rows: tuple[Array, Array | None]) -> Array:
            chunk_noise = fold_in(noise[::-1], indices[0])
            return self._sample_pool(state, actor, *rows, chunk_noise)

        width = max(sum(self.sizes), actor.encoder.width)
        pool = map_chunks(sample_chunk, count, width, (observations, masks))
        others = (np.arange(count)[:, None] + 1 + np.arange(self.depth)) % count
        pool = jnp.hstack([pool, pool[:, 1][others]])
        table_rows = sampling.sample_integers(len(self.index_table), (count,), fold_in(noise, 0))
        indices = self.index_table[table_rows].reshape(count, -1)
        digits = jnp.take_along_axis(pool.reshape(count, -1), indices, 1, mode="clip")
        digits = digits.reshape(count, -1, len(sizes))
        # A value from another digit or another state may be illegal here.
        is_legal = digits < sizes
        if masks is not None:
            is_legal &= masks[np.arange(count)[:, None, None], digits + (sizes.cumsum() - sizes)]
        return jnp.where(is_legal, digits, pool[:, :1])

    def get_actions(self, digits: Array | None, xp: Namespace) -> Array:
        assert digits is not None
        return self.action_set.from_stacked_digits(digits[:, None], self.sizes, xp)

    def compute_logits(self, head: ActionHead, embeddings: Array, digits: Array | None) -> Array:
        assert digits is not None
        return head.compute_logits(embeddings, digits)[:, None]

    def select_actions(
        self, classifier: Classifier, observations: Array, masks: Array | None, xp: Namespace
    ) -> Array:
        return GreedyPolicy(classifier, self.action_set).select_actions(observations, masks, xp)

    def _sample_pool(
        self,
        cache: BestActionCache | None,
        actor: Actor,
        observations: Array,
        masks: Array | None,
        noise: Noise,
    ) -> Array:
        """Return the pool without the other states' parents, shape [state, action, digit]."""
        groups = actor.head.compute_digit_logits(jax.vmap(actor.encoder)(observations), masks)
        greedy = jnp.concatenate([argmax(logits, jnp) for logits in groups], axis=-1)
        parents = greedy if cache is None else cache.get_digits(observations, greedy)
        parts = jnp.split(parents, np.cumsum([logits.shape[1] for logits in groups])[:-1], axis=-1)
        samples = [
            _sample_values(logits, part, masks is not None, self.depth, fold_in(noise, index))
            for index, (logits, part) in enumerate(zip(groups, parts, strict=True))
        ]
        return jnp.hstack([greedy[:, None], parents[:, None], jnp.concatenate(samples, axis=-1)])


def _sample_values(logits: Array, parents: Array, masked: bool, depth: int, noise: Noise) -> Array:
    """Return the pool's samples [state, action, digit] from `logits` [state, digit, value]."""
    parents, is_legal, size = parents[..., None], logits > -jnp.inf, logits.shape[-1]
    shape = *logits.shape[:2], depth
    weights = jnp.exp(jnp.maximum(logits - logits.max(-1, keepdims=True), _MIN_RELATIVE_LOGIT))
    other_weights = jnp.where(is_legal & (np.arange(size) != parents), weights, 0)
    resampled = sampling.sample_weighted(other_weights, shape, fold_in(noise, 0))
    if masked:
        uniform = sampling.sample_weighted(is_legal.astype(np.float32), shape, fold_in(noise, 2))
    else:
        uniform = sampling.sample_integers(size, shape, fold_in(noise, 2))
    increment_indices = sampling.sample_integers(len(_INCREMENTS), shape, fold_in(noise, 3))
    near = jnp.clip(parents + jnp.asarray(_INCREMENTS)[increment_indices], 0, size - 1)
    return jnp.concatenate([resampled, uniform, near], axis=-1).swapaxes(1, 2)
