"""The two-action sub-MDPs of the paper's section 3.3."""

from collections.abc import Callable
from functools import partial
from operator import index
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from ecoc_envs.codes import Code
from ecoc_envs.codes.bit_partition import BitPartition
from ecoc_envs.codes.defaults import resolve_code
from ecoc_envs.codes.records import from_record, to_record
from ecoc_envs.spaces import masks
from ecoc_envs.spaces.actions import INT64_MAX
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.env_copy import clone_env
from ecoc_envs.utils.transitions import validate_reset_result
from ecoc_envs.utils.validation import InvalidTypeError
from ecoc_envs.wrappers.binary_action import SUB_ACTIONS, BinaryActionWrapper

# Actions are sampled in blocks, since sampling one at a time costs more than most steps do.
# Blocks start small because each seeded reset discards one.
_MIN_BLOCK_SIZE, _MAX_BLOCK_SIZE = 32, 1024
# Separates this random stream from the inner environment's, and from any that it spawns.
_RNG_STREAM_KEY = 0xEC0C


class BinarySubMDPWrapper(BinaryActionWrapper, gym.utils.RecordConstructorArgs):
    """The sub-MDP Mᵢ of one bit of a code, with `Discrete(2)` actions.

    Action 1 plays a uniform sample from A⁺, the actions whose codeword is +1 at `bit`, and action 0
    a sample from A⁻. `info["base_action"]` is the action played. `reset(seed=)` seeds the sampler,
    which is independent of the inner environment's random stream.

    With action masks, only legal actions are sampled, from the other side if the chosen side has
    none. The outer mask has two entries: which sides have a legal action.

    Args:
        env: An environment with a finite action space.
        code: A `Code`, or its record from a spec. None is `default_code(env)`.
        bit: i, the index of the bit.

    Examples:
        >>> env = BinarySubMDPWrapper(gym.make("EcocMaze-v0", sequence_length=1), bit=2)
        >>> _ = env.reset(seed=0)
        >>> env.step(1)[-1]  # bit 2 is +1 for "right" alone
        {'base_action': 2}
    """

    def __init__(
        self, env: gym.Env[Any, Any], code: Code | dict[str, Any] | None = None, bit: int = 0
    ):
        BinaryActionWrapper.__init__(self, env)
        # A spec records the code as plain data.
        self.code = resolve_code(env, from_record(code) if isinstance(code, dict) else code)
        self.sides = BitPartition.from_code(self.code, [bit], self.base_actions, masked=False)
        self.bit = int(bit)
        record = None if code is None else to_record(self.code)
        gym.utils.RecordConstructorArgs.__init__(self, code=record, bit=self.bit)
        self._may_have_masks = self._read_mask.observed
        self._mask: HostArray | None = None
        self._masked_sides: BitPartition | None = None
        self._drawn: dict[int, list[Any]] = {}
        self._seed_sampler(None)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = validate_reset_result(self.env.reset(seed=seed, options=options))
        self._may_have_masks |= self.env.has_wrapper_attr("action_masks")
        if seed is not None:
            self._seed_sampler(seed)
        return self._update_mask(observation, {**info}, final=False)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        try:
            base_action = self._drawn[index(action)].pop()
        except (LookupError, TypeError):  # the block is empty, or `action` is not the int 0 or 1
            base_action = self._sample_base_action(*SUB_ACTIONS.validate_action_digits(action))
        observation, reward, terminated, truncated, info = self.env.step(base_action)
        info = {**info, "base_action": base_action}
        if self._may_have_masks or masks.KEY in info:
            observation, info = self._update_mask(observation, info, terminated or truncated)
        return observation, reward, terminated, truncated, info

    def _update_mask(
        self, observation: Any, info: dict[str, Any], final: bool
    ) -> tuple[Any, dict[str, Any]]:
        self._mask, side_mask = self._read_mask(observation, info, final), None
        if self._mask is not None:
            self._drawn, self._may_have_masks = {}, True  # the block may hold illegal actions
            if self._masked_sides is None:
                self._masked_sides = BitPartition.from_code(
                    self.code, [self.bit], self.base_actions, masked=True
                )
            side_mask = np.asarray(self._masked_sides.compute_side_mask(self._mask))
        return self._expose_mask(side_mask, observation, info), info

    def _seed_sampler(self, seed: int | None) -> None:
        self._rng = np.random.default_rng(
            np.random.SeedSequence(seed, spawn_key=(_RNG_STREAM_KEY, self.bit))
        )
        self._drawn.clear()
        self._block = _MIN_BLOCK_SIZE

    def _sample_base_action(self, side: int) -> Any:
        if self._mask is not None and self._masked_sides is not None:
            noise = self._rng.integers(INT64_MAX, size=(1, len(self._masked_sides.sizes)))
            return self.base_actions.to_native_list(
                self._masked_sides.sample_action(0, side, noise, self._mask)
            )[0]
        if not self._drawn.get(side):
            noise = self._rng.integers(INT64_MAX, size=(self._block, len(self.sides.sizes)))
            self._drawn[side] = self.base_actions.to_native_list(
                self.sides.sample_action(0, side, noise)
            )
            self._block = min(2 * self._block, _MAX_BLOCK_SIZE)
        return self._drawn[side].pop()


def sub_mdps(
    env_id_or_factory: str | EnvSpec | gym.Env[Any, Any] | Callable[[], gym.Env[Any, Any]],
    code: Code | None = None,
) -> list[BinarySubMDPWrapper]:
    """Create all C sub-MDPs in bit order, each with its own inner environment.

    Args:
        env_id_or_factory: An ID, a spec, an environment factory, or an environment to copy.
        code: The code. None is the environment's default code.

    Examples:
        >>> len(sub_mdps("EcocMaze-v0"))
        15
    """
    source = env_id_or_factory
    make_env: Callable[[], gym.Env[Any, Any]]
    if isinstance(source, str | EnvSpec):
        make_env = partial(gym.make, source)
    elif isinstance(source, gym.Env):
        make_env = partial(clone_env, source)
    elif callable(source):
        make_env = source
    else:
        raise InvalidTypeError(f"sub_mdps takes an id, a factory or an environment, not {source!r}")
    envs = [make_env()]
    code = resolve_code(envs[0], code)
    envs += [make_env() for _ in range(1, code.bits)]
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise ValueError(
            f"the factory returned {envs[0]} more than once; "
            "it must make a new environment each time"
        )
    return [BinarySubMDPWrapper(env, code, bit) for bit, env in enumerate(envs)]
