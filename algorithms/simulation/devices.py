"""Which of JAX's devices does the work, and the batch sizes that suit it."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from ecoc_envs.algorithms import config
from ecoc_envs.codes import Code
from ecoc_envs.utils.memory import MAX_CHUNK_ELEMENTS

# The modules that define these do not import JAX.
jax.tree_util.register_dataclass(Code, data_fields=["tables"], meta_fields=["name", "sizes"])
for _record in config.SolverConfig, config.ExplorationConfig, config.MutationConfig:
    jax.tree_util.register_dataclass(_record)

PLATFORMS = "cpu", "gpu", "tpu"


class BatchLimits(NamedTuple):
    """How much work a device gets at once."""

    batch_size: int = 128
    """The states in a minibatch."""
    iteration_steps: int = 2**15
    """The rollout steps that a default iteration aims at."""
    shard_steps: int = 2**22
    """The rollout steps in one dispatch, which a deadline or Ctrl-C cannot interrupt."""
    max_elements: int = MAX_CHUNK_ELEMENTS
    """The memory budget: the elements in one intermediate array."""
    cache_elements: int = 2**17
    """The same for a chunk of rollouts, which should fit a CPU's cache."""
    chunk_rollouts: int = 2**10
    lane_count: int = 2**9
    """The rollouts that step together. Fewer waste less work on those that have terminated."""
    unroll: int = 1
    """The rollout steps that are fused into one kernel. Unrolling slows a CPU down."""


def get_batch_limits() -> BatchLimits:
    """Return the limits of JAX's default device."""
    device = resolve_device(None)
    if device.platform == "cpu":
        return BatchLimits()
    memory_bytes = (device.memory_stats() or {}).get("bytes_limit", 2**33)
    elements = 2 ** ((memory_bytes // 256).bit_length() - 1)  # a 64th of the memory, in float32
    return BatchLimits(
        batch_size=1024,
        iteration_steps=2**19,
        shard_steps=2**30,
        max_elements=elements,
        cache_elements=elements,
        chunk_rollouts=min(2**20, elements // 64),
        lane_count=2**17,
        unroll=11,
    )


def resolve_device(platform: str | None) -> Any:
    """Return this process's first device of `platform`, or for None, JAX's default device."""
    if platform is None:
        default = jax.default_device.value
        if isinstance(default, jax.Device):
            return default
        return jax.local_devices(backend=default)[0]
    if platform not in PLATFORMS:
        raise ValueError(f"device must be None, 'cpu', 'gpu' or 'tpu', not {platform!r}")
    try:
        return jax.local_devices(backend=platform)[0]
    except RuntimeError:
        raise ValueError(
            f"JAX finds no {platform.upper()}, only {describe_device(resolve_device(None))}. For "
            'an NVIDIA GPU, run pip install ".[cuda]" in a clone of ecoc-envs, and check the '
            "driver with nvidia-smi"
        ) from None


def describe_device(device: Any) -> str:
    """Return a name such as "cpu:0"."""
    model = "" if device.device_kind == device.platform else f" ({device.device_kind})"
    return f"{device.platform}:{device.id}{model}"


def get_local_devices() -> tuple[Any, ...]:
    """Return this process's devices of the default device's platform."""
    return tuple(jax.local_devices(backend=resolve_device(None).platform))


def copy_to_host[Tree](tree: Tree) -> Tree:
    """Return `tree` with its arrays in NumPy."""
    return jax.tree.map(lambda leaf: np.array(leaf) if eqx.is_array(leaf) else leaf, tree)


def copy_to_device[Tree](tree: Tree) -> Tree:
    """Return `tree` with its arrays on JAX's default device, each distinct array copied once."""
    arrays = {id(leaf): leaf for leaf in jax.tree.leaves(tree) if eqx.is_array(leaf)}
    copies = jax.device_put(arrays)
    return jax.tree.map(lambda leaf: copies.get(id(leaf), leaf), tree)


def trace_floats[Tree](tree: Tree) -> Tree:
    """Return `tree` with its floats as arrays, so that other values need no new compilation."""
    return jax.tree.map(lambda leaf: np.float32(leaf) if isinstance(leaf, float) else leaf, tree)
