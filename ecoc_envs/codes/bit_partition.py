"""The partition of actions by a bit into A⁻ and A⁺ (the paper's equation 3)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ecoc_envs.codes.code import Code, validate_table_size
from ecoc_envs.codes.decoding import align_mask
from ecoc_envs.spaces import masks
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array, Namespace


class BitPartition(NamedTuple):
    """How each of several bits partitions the actions. A bit constrains exactly one digit."""

    actions: ActionSet
    sizes: tuple[int, ...]
    """The sizes of the code's digits."""
    digit_indices: Array
    """The digit that each bit constrains, shape [bit]."""
    is_positive: Array
    """Which values of that digit lie in A⁺, shape [bit, max(sizes)]."""
    members: Array
    """That digit's values, with those of A⁻ first, shape [bit, max(sizes)]."""
    counts: Array
    """The number of those values in A⁻ and in A⁺, shape [bit, 2]."""

    @classmethod
    def from_code(
        cls, code: Code, bits: Sequence[int], actions: ActionSet, masked: bool
    ) -> "BitPartition":
        """Build the partitions for `bits` of `code`. Masks are accepted only if `masked`."""
        code = code.for_masks(actions.sizes) if masked else code
        validate_table_size(max(code.sizes), len(bits))
        digit_indices = np.zeros(len(bits), np.int32)
        is_positive = np.zeros((len(bits), max(code.sizes)), bool)
        members = np.zeros(is_positive.shape, np.int32)
        counts = np.zeros((len(bits), 2), np.int32)
        for row, bit in enumerate(bits):
            digit_indices[row], column = code.column(bit)
            is_positive[row, : len(column)] = column
            members[row, : len(column)] = np.argsort(column, kind="stable")
            counts[row] = np.bincount(column)
        return cls(actions, code.sizes, digit_indices, is_positive, members, counts)

    def sample_action(
        self,
        row: Array | int,
        side: Array | int,
        noise: Array,
        mask: Array | None = None,
        xp: Namespace = np,
    ) -> Array:
        """Sample actions uniformly from one side of a bit.

        Args:
            row: The index of the bit in this partition.
            side: 0 for A⁻ or 1 for A⁺.
            noise: Uniform non-negative integers far above any size, shape [..., digit]. Both sides
                get the same unconstrained digits from it, as common random numbers.
            mask: One action mask. If `side` has no legal action, the other side is used.
            xp: The array namespace.
        """
        digit_index = self.digit_indices[row]
        if mask is None:
            rank = xp.take(noise, digit_index, axis=-1) % self.counts[row, side]
            value = self.members[row, side * self.counts[row, 0] + rank]
            free_digits = masks.sample_legal_digits(None, self.sizes, noise)
            digits = [
                xp.where(digit_index == position, value, digit)
                for position, digit in enumerate(free_digits)
            ]
        else:
            mask = align_mask(mask, self.actions, self.sizes)
            side_mask = self._restrict_to_side(row, side, mask, xp)
            legal = xp.where(masks.has_legal_action(side_mask, self.sizes), side_mask, mask)
            digits = masks.sample_legal_digits(legal, self.sizes, noise, xp)
        return self.actions.from_digits(digits, self.sizes, xp)

    def compute_side_mask(self, mask: Array, xp: Namespace = np) -> Array:
        """Return which sides have a legal action, shape [..., 2 × bit]: A⁻ then A⁺ per bit."""
        rows, sides = np.arange(len(self.digit_indices))[:, None], np.arange(2)
        side_mask = self._restrict_to_side(
            rows, sides, align_mask(mask, self.actions, self.sizes)[..., None, None, :], xp
        )
        return masks.has_legal_action(side_mask, self.sizes).reshape(
            *mask.shape[:-1], 2 * len(rows)
        )

    def _restrict_to_side(
        self, row: Array | int, side: Array | int, mask: Array, xp: Namespace
    ) -> Array:
        digit_indices = np.repeat(np.arange(len(self.sizes)), self.sizes)
        values = np.concatenate([np.arange(size) for size in self.sizes])
        inside = self.is_positive[row][..., values] == xp.asarray(side, bool)[..., None]
        return mask & (inside | (self.digit_indices[row][..., None] != digit_indices))
