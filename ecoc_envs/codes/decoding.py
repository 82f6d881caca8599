"""Decoding of per-bit scores to a legal action, on NumPy and JAX."""

import numpy as np

from ecoc_envs.codes.code import Code
from ecoc_envs.spaces import masks
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array, Namespace


def decode_actions(
    code: Code,
    actions: ActionSet,
    scores: Array,
    mask: Array | None = None,
    xp: Namespace = np,
    rng: np.random.Generator | None = None,
    biases: Array | None = None,
) -> Array:
    """Return the legal actions [..., *shape] whose codewords best match `scores`.

    Args:
        code: The code, whose digits may differ from those of `actions`.
        actions: The action space.
        scores: Shape [..., bit]. Ties go to the lowest action.
        mask: Legal digit values, shape [..., sum(actions.sizes)].
        xp: The array namespace.
        rng: If given, actions are sampled with probability ∝ exp(inner product).
        biases: Added to the logits of a single-digit code, shape [action].
    """
    sizes = code.sizes
    if mask is None or sizes == actions.sizes:
        logits = compute_legal_logits(code, scores, mask, xp, biases)
    else:  # the mask and the code have different digits, so compare complete actions
        logits = compute_legal_logits(code, scores, None, xp, biases)
        action_logits = masks.combine_digit_values(
            [group[..., position, :] for group in logits for position in range(group.shape[-2])],
            xp.add,
        )
        sizes = (code.num_actions,)
        logits = [xp.where(align_mask(mask, actions, sizes), action_logits, -np.inf)[..., None, :]]
    if rng is not None:
        logits = [group + rng.gumbel(size=group.shape) for group in logits]
    digits = [argmax(group, xp) for group in logits]
    return actions.from_stacked_digits(
        digits[0] if len(logits) == 1 else xp.concatenate(digits, -1), sizes, xp
    )


def compute_legal_logits(
    code: Code, scores: Array, mask: Array | None, xp: Namespace, biases: Array | None = None
) -> list[Array]:
    """Compute logits [..., digit, size] per digit group, with −inf where `mask` is false."""
    logits = [group.compute_logits(group_scores) for group, group_scores in code.run_scores(scores)]
    if biases is not None:
        logits = [logits[0] + biases]
    if mask is None:
        return logits
    parts = masks.split_by_digit(mask, [group.shape[-2] * group.shape[-1] for group in logits])
    return [
        xp.where(legal.reshape(*legal.shape[:-1], *group.shape[-2:]), group, -np.inf)
        for legal, group in zip(parts, logits, strict=True)
    ]


def argmax(logits: Array, xp: Namespace) -> Array:
    """Return the index of the first maximum of `logits` along the last axis."""
    size = logits.shape[-1]
    if xp is np or not 128 < size <= 2**24:
        return logits.argmax(axis=-1)
    # On a CPU, XLA vectorises a maximum but not an argmax, so two maxima are three times faster.
    countdown = xp.arange(size - 1, -1, -1, dtype=np.float32)
    candidates = xp.where(logits == logits.max(axis=-1, keepdims=True), countdown, 0)
    return size - 1 - candidates.max(axis=-1).astype(np.int32)


def align_mask(mask: Array, actions: ActionSet, sizes: tuple[int, ...]) -> Array:
    """Convert `mask` to the radices `sizes`, which are `actions.sizes` or (action count,)."""
    return mask if sizes == actions.sizes else masks.expand_to_actions(mask, actions.sizes)
