"""What distinguishes one run from another, so that a checkpoint resumes only its own.

The keys are stored in checkpoints and appear in error messages. A new key needs a migration.
"""

import json
import zlib
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ecoc_envs.algorithms.policies import saved_spaces
from ecoc_envs.simulator import Simulator
from ecoc_envs.utils.env_copy import Env, get_layer_types, get_time_limit

_MAX_JSON_LENGTH = 200


def to_json_value(value: Any) -> Any:
    """Return `value` as JSON's own types, or if that is long, its checksum."""
    text = _dump_json(value)
    return json.loads(text) if len(text) <= _MAX_JSON_LENGTH else compute_json_checksum(value)


def compute_json_checksum(value: Any) -> str:
    return f"crc {zlib.crc32(_dump_json(value).encode()):08x}"


def compute_array_checksum(tree: Any) -> int:
    """Return a checksum of the numbers in `tree`, in the order of its leaves."""
    checksum = 0
    for leaf in jax.tree.leaves(eqx.filter(tree, eqx.is_array_like)):
        checksum = zlib.crc32(np.asarray(leaf).tobytes(), checksum)
    return checksum


def describe_environment(env: Env | Simulator) -> dict[str, Any]:
    """Return the part of a fingerprint that identifies `env`."""
    tensors: dict[str, Any] = {}
    space_types = [
        saved_spaces.serialize_space(getattr(env, role), role, tensors)
        for role in ("observation_space", "action_space")
    ]
    entries: dict[str, Any]
    if isinstance(env, Simulator):
        entries = {"environment": type(env).__name__, "time limit": env.max_steps}
        entries |= {"simulator's arrays": compute_array_checksum(env)}
    else:
        *wrappers, base = (layer_type.__name__ for layer_type in get_layer_types(env))
        spec = env.unwrapped.spec
        options = {} if spec is None else spec.kwargs
        entries = {
            "environment": base if spec is None else spec.id,
            "set of options": {name: v for name, v in options.items() if name != "render_mode"},
            "list of wrappers": wrappers,
            "time limit": get_time_limit(env),
        }
    return entries | {"pair of spaces": [space_types, compute_array_checksum(tensors)]}


def describe_network(network: Any) -> list[Any]:
    """Identify a user's module by its class, its functions' names and its initial weights."""
    leaves = [leaf for leaf in jax.tree.leaves(network) if callable(leaf)]
    names = [getattr(leaf, "__name__", type(leaf).__name__) for leaf in leaves]
    return [type(network).__name__, names, compute_array_checksum(network)]


def describe_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the part of a fingerprint that holds a learner's `options`."""
    return {f"value of {name}": value for name, value in options.items()}


def _dump_json(value: Any) -> str:
    def convert_object(item: Any) -> Any:
        """An object's `repr` may hold its address, which differs in every process."""
        return item.tolist() if hasattr(item, "tolist") else type(item).__name__

    return json.dumps(value, sort_keys=True, default=convert_object)
