"""Divide shards of rollouts among a CPU's cores, among devices, and among hosts."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ecoc_envs.algorithms.simulation import devices
from ecoc_envs.utils.arrays import Array, Namespace

SHARD_AXIS = "shards"


def get_device_count() -> int:
    """Return how many devices take part, on all hosts."""
    return len(devices.get_local_devices()) * jax.process_count()


def map_shards[Results](
    function: Callable[..., Results],
    shard_count: int,
    inputs: tuple[Any, ...],
    key: Array,
    check_deadline: Callable[[int], None],
) -> Results:
    """Concatenate `function(shard_index, *inputs)` over all shards.

    Args:
        function: A jitted function whose results all have a leading axis.
        shard_count: A multiple of `get_device_count()`.
        inputs: The arguments that all shards share.
        key: Identifies the call, which every host must make.
        check_deadline: It is called with a shard's index before that starts, and may raise.
    """
    local_devices, default_device = devices.get_local_devices(), devices.resolve_device(None)
    device_count, host_shards = len(local_devices), shard_count // jax.process_count()
    first_index = jax.process_index() * host_shards
    indices = range(first_index, first_index + host_shards, device_count)
    if device_count > 1:
        mesh = Mesh(local_devices, SHARD_AXIS)
        arrays, static = eqx.partition(inputs, eqx.is_array)
        inputs = eqx.combine(jax.device_put(arrays, NamedSharding(mesh, PartitionSpec())), static)

    is_x64 = jax.enable_x64.value

    def dispatch_shards(index: int) -> Results:
        check_deadline(index)
        with jax.default_device(default_device), jax.enable_x64(is_x64):  # both are per thread
            if device_count == 1:
                return jax.block_until_ready(function(np.int32(index), *inputs))
            shard_indices = np.arange(index, index + device_count, dtype=np.int32)
            results = _map_over_devices(function, mesh, shard_indices, inputs)
            return jax.block_until_ready(jax.device_put(results, default_device))

    is_cpu = default_device.platform == "cpu"
    if len(indices) > 1 and device_count == 1 and is_cpu:
        # XLA cannot spread a loop of small steps over cores, so each core takes whole shards.
        with ThreadPoolExecutor(joblib.cpu_count()) as executor:
            parts = list(executor.map(dispatch_shards, indices))
    else:
        parts = [dispatch_shards(index) for index in indices]
    xp: Namespace = np if is_cpu else jnp  # JAX's would compile
    results = parts[0] if len(parts) == 1 else jax.tree.map(lambda *a: xp.concatenate(a), *parts)
    return results if jax.process_count() == 1 else _gather_from_hosts(results, key)


@eqx.filter_jit
def _map_over_devices(
    function: Callable[..., Any], mesh: Mesh, indices: Array, inputs: tuple[Any, ...]
) -> Any:
    arrays, static = eqx.partition(inputs, eqx.is_array)
    return jax.shard_map(
        lambda index, arrays: function(index[0], *eqx.combine(arrays, static)),
        mesh=mesh,
        in_specs=(PartitionSpec(SHARD_AXIS), PartitionSpec()),
        out_specs=PartitionSpec(SHARD_AXIS),
        check_vma=False,  # a simulator's loops need not know of shards
    )(indices, arrays)


def _gather_from_hosts[Results](results: Results, key: Array) -> Results:
    with jax.default_device(None):
        keys = multihost_utils.process_allgather(np.asarray(key))
        if (keys != keys[0]).any():
            raise ValueError(
                "the hosts of jax.distributed share each call's rollouts, so all must run the same "
                "program with the same seed"
            )
        return multihost_utils.process_allgather(jax.device_get(results), tiled=True)
