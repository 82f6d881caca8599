"""One policy for the original environment, from a policy for each of its sub-MDPs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from ecoc_envs.codes import Code
from ecoc_envs.codes.bit_partition import BitPartition
from ecoc_envs.codes.decoding import decode_actions
from ecoc_envs.spaces import masks, observations
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.validation import InvalidTypeError
from ecoc_envs.wrappers.binary_action import SUB_ACTIONS
from ecoc_envs.wrappers.sub_mdp import BinarySubMDPWrapper

type Predictor = Callable[[Any, Array | None, Any, Any], tuple[Any, Any]]
"""`(observation, mask, state, episode_start) -> (action, state)`."""


def build_predictor(policy: Any) -> Predictor:
    """Adapt `policy`, a function or an object with `predict`, to the `Predictor` signature.

    The mask and the recurrent state are passed only to a policy that has parameters for them.
    """
    if not (hasattr(policy, "predict") or callable(policy)):
        raise InvalidTypeError(f"a policy must be a function or have predict(), not {policy!r}")
    names = masks.get_parameter_names(policy)

    def predict(observation: Any, mask: Array | None, state: Any, episode_start: Any) -> Any:
        options = {"action_masks": mask} if "action_masks" in names and mask is not None else {}
        if not hasattr(policy, "predict"):
            return policy(observation, **options), None
        recurrent = {"state": state, "episode_start": episode_start}
        options |= {name: value for name, value in recurrent.items() if name in names}
        return policy.predict(observation, deterministic=True, **options)

    return predict


@dataclass(frozen=True, eq=False)
class CombinedPolicy:
    """Plays the legal action whose codeword is nearest to the sub-policies' bits (equation 2)."""

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    code: Code
    sub_policies: Sequence[Any] = field(repr=False)
    """One policy per bit, in bit order."""
    masked: bool
    """Whether the sub-MDPs have produced action masks."""
    solver: str = field(default="combine", repr=False)
    environment: None = field(default=None, repr=False)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Return `(action, state)` for one observation or a batch. It is always deterministic.

        `state` holds the states of recurrent sub-policies, and is None if there are none.
        """
        batch = observations.get_batch_shape(self.observation_space, observation)
        mask = masks.resolve_prediction_mask(self, observation, action_masks, self._actions, batch)
        side_masks = None if mask is None else self._partition.compute_side_mask(mask)
        sub_actions, states = [], list(state or [None] * self.code.bits)
        for bit in range(self.code.bits):
            side_mask = None if side_masks is None else side_masks[..., 2 * bit :][..., :2]
            recurrent = states[bit], episode_start
            sub_action, states[bit] = self._predict_bit(
                bit, observation, side_mask, recurrent, batch
            )
            sub_actions.append(sub_action)
        scores = 2.0 * SUB_ACTIONS.validate_actions(sub_actions, (self.code.bits, *batch)).T - 1
        action = self._actions.to_native(decode_actions(self.code, self._actions, scores, mask))
        return action, None if all(sub_state is None for sub_state in states) else tuple(states)

    def freeze_statistics(self, env: gym.Env[Any, Any]) -> None:
        """Call the first sub-policy's `freeze_statistics`, if it is one of this library's."""
        if hasattr(self.sub_policies[0], "freeze_statistics"):
            self.sub_policies[0].freeze_statistics(env)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file, if every sub-policy came from a solver of this library."""
        for bit, policy in enumerate(self.sub_policies):
            if not hasattr(policy, "_save_combination"):
                raise ValueError(
                    f"cannot save this combination: the policy of bit {bit} is a "
                    f"{type(policy).__name__}, not an ecoc_envs Policy. Save each model with its "
                    "own library, and call combine() on them after loading"
                )
        self.sub_policies[0]._save_combination(path, self)

    @cached_property
    def _actions(self) -> ActionSet:
        return ActionSet.from_space(self.action_space)

    @cached_property
    def _partition(self) -> BitPartition:
        return BitPartition.from_code(self.code, range(self.code.bits), self._actions, masked=True)

    @cached_property
    def _predictors(self) -> list[Predictor]:
        return [build_predictor(policy) for policy in self.sub_policies]

    @cached_property
    def _sub_space(self) -> gym.Space[Any]:
        return masks.make_binary_mask_space(self.observation_space)

    def _predict_bit(
        self,
        bit: int,
        observation: Any,
        mask: Array | None,
        recurrent: tuple[Any, Any],
        batch: tuple[int, ...],
    ) -> tuple[Any, Any]:
        predict = self._predictors[bit]
        if mask is not None and masks.has_mask_entry(self.observation_space):
            observation = masks.replace_mask(self._sub_space, observation, mask)
        if not batch or hasattr(self.sub_policies[bit], "predict"):
            return predict(observation, mask, *recurrent)
        # A function takes one observation at a time.
        rows = observations.split_batch(self._sub_space, observation)
        pairs = zip(rows, [None] * len(rows) if mask is None else mask, strict=True)
        return [predict(*pair, *recurrent)[0] for pair in pairs], None


def combine(sub_envs: Sequence[gym.Env[Any, Any]], sub_policies: Sequence[Any]) -> CombinedPolicy:
    """Combine one policy per sub-MDP into a policy for the original environment.

    Args:
        sub_envs: The sub-MDPs from `sub_mdps`, in any order.
        sub_policies: For each, a function from one observation to 0 or 1, or an object with
            Stable-Baselines3's `predict`, which is called with `deterministic=True`.

    Examples:
        >>> from ecoc_envs.wrappers import sub_mdps
        >>> sub_envs = sub_mdps(lambda: gym.make("EcocMaze-v0", sequence_length=1))
        >>> policy = combine(sub_envs, [lambda _: 0, lambda _: 1, lambda _: 0])
        >>> int(policy.predict(sub_envs[0].reset()[0])[0])
        1
    """
    sub_envs, sub_policies = list(sub_envs), list(sub_policies)
    wrappers = [_find_sub_mdp(env) for env in sub_envs]
    if not wrappers or len(wrappers) != len(sub_policies):
        raise ValueError(
            "combine needs one policy for each sub-MDP, "
            f"not {len(sub_policies)} for {len(wrappers)}"
        )
    code, inner = wrappers[0].code, wrappers[0].env
    if any(wrapper.code != code for wrapper in wrappers):
        raise ValueError("the sub-MDPs have different codes; make them in one sub_mdps() call")
    bits = [wrapper.bit for wrapper in wrappers]
    if sorted(bits) != list(range(code.bits)):
        raise ValueError(f"combine needs each of the bits 0 to {code.bits - 1} once, not {bits}")
    for policy in sub_policies:
        build_predictor(policy)
    # A wrapper outside the sub-MDP may have changed what the sub-policies observe.
    outer = sub_envs[0].observation_space
    return CombinedPolicy(
        inner.observation_space if masks.has_mask_entry(outer) else outer,
        inner.action_space,
        code,
        [sub_policies[index] for index in np.argsort(bits)],
        any(wrapper.has_masks for wrapper in wrappers),
    )


def _find_sub_mdp(env: Any) -> BinarySubMDPWrapper:
    layer = env
    while not isinstance(layer, BinarySubMDPWrapper):
        if not isinstance(layer, gym.Wrapper):
            raise ValueError(f"{env} is not a sub-MDP; pass the environments from sub_mdps()")
        layer = layer.env
    return layer
