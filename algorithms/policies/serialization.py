"""The policy file, described in docs/files.md."""

import os
import re
from typing import Any, NamedTuple

from gymnasium import spaces

from ecoc_envs.algorithms.policies import saved_spaces
from ecoc_envs.algorithms.policies.classifier import ActionFilter, Classifier, Layers
from ecoc_envs.algorithms.policies.features import (
    FIXED_FEATURES,
    MAX_TILED_DIMENSIONS,
    JointFeatures,
    OneHotFeatures,
    ScaledFeatures,
    TextFeatures,
    TileFeatures,
)
from ecoc_envs.codes.records import from_record, to_record
from ecoc_envs.elimination import records
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.spaces.observations import get_array_space
from ecoc_envs.storage.container import FileFormat
from ecoc_envs.utils.running_statistics import Moments
from ecoc_envs.utils.stored_names import get_stored_fields, get_stored_names
from ecoc_envs.utils.validation import validate_integer
from ecoc_envs.wrappers import CombinedPolicy

type Tensors = dict[str, Any]

FORMAT = FileFormat("policy", 5)
"""Each version only adds to the one before, so none needs a migration."""

_USER_FEATURES = "Network"
_MAX_TILINGS = _MAX_SPAN = 64
_SPACES = "observation_space", "action_space"


class _StoredNetwork(NamedTuple):
    """The features of a file that needs `network=`, before that is applied."""

    tensors: Tensors
    size: int


def write_policy(path: str | os.PathLike[str], policy: Any) -> None:
    """Save a `Policy`, or a `CombinedPolicy` of them."""
    tensors: Tensors = {}
    FORMAT.write(path, _serialize_policy(policy, "", tensors), tensors)


def read_policy(path: str | os.PathLike[str], network: Any) -> dict[str, Any]:
    """Return the fields of the `Policy` in a file. See `load` for `network`."""
    fields = FORMAT.read(path, lambda header, tensors: _deserialize_policy(header, "", tensors))
    policies = fields.get("sub_policies", [fields])
    pending = [each for each in policies if type(each["classifier"].features) is _StoredNetwork]
    if pending and network is None:
        raise ValueError(
            f"{path} was trained with network=, and a file names no code to import; rebuild that "
            "module in Python, with any weights, and call load(path, network=module)"
        )
    if network is not None and not pending:
        raise ValueError(f"{path} was trained without network=, so load takes none")
    for policy in pending:
        from ecoc_envs.algorithms.policies.user_encoder import UserEncoder  # it imports JAX

        stored, space = policy["classifier"].features, get_array_space(policy["observation_space"])
        encoder = UserEncoder.from_tensors(network, space, stored.tensors)
        policy["classifier"] = policy["classifier"]._replace(features=encoder)
    return fields


def _serialize_policy(policy: Any, prefix: str, tensors: Tensors) -> dict[str, Any]:
    """Return the header of `policy`, and add its tensors to `tensors`."""
    header = {
        "solver": policy.solver,
        "environment": policy.environment,
        "masked": policy.masked,
        "code": to_record(policy.code),
    }
    for role in _SPACES:
        header[role] = saved_spaces.serialize_space(getattr(policy, role), prefix + role, tensors)
    if isinstance(policy, CombinedPolicy):
        parts = enumerate(policy.sub_policies)
        return header | {
            "bits": [_serialize_policy(p, f"bits.{bit}.", tensors) for bit, p in parts]
        }
    features, layers, _, hamming, action_biases, action_filter = policy.classifier
    header["statistics"] = list(policy.statistics)
    for index, (mean, variance) in enumerate(policy.statistics.values()):
        name = f"{prefix}statistics.{index}"
        tensors |= {f"{name}.mean": mean, f"{name}.var": variance}
    if action_biases is not None:
        tensors[f"{prefix}action_biases"] = action_biases
    kind = {cls: name for name, cls in FIXED_FEATURES.items()}.get(type(features), _USER_FEATURES)
    if kind == _USER_FEATURES:
        entries = features.to_tensors(get_array_space(policy.observation_space))
    else:
        entries = get_stored_fields(features)
    tensors |= {f"{prefix}features.{name}": tensor for name, tensor in entries.items()}
    if action_filter is not None:
        name = f"{prefix}screen."
        header["screen"] = records.serialize_state(action_filter.eliminator, name, tensors)
        header["screen"]["layers"] = _serialize_layers(action_filter.layers, name, tensors)
    depth = _serialize_layers(layers, prefix, tensors)
    return header | {"hamming": hamming, "features": kind, "layers": depth}


def _serialize_layers(layers: Layers, prefix: str, tensors: Tensors) -> int:
    for depth, (weights, biases) in enumerate(layers):
        tensors[f"{prefix}layers.{depth}.weights"] = weights
        tensors[f"{prefix}layers.{depth}.biases"] = biases
    return len(layers)


def _deserialize_policy(header: dict[str, Any], prefix: str, tensors: Tensors) -> dict[str, Any]:
    make_kwargs = None if header["environment"] is None else dict(header["environment"])
    # No save writes an id with a colon, before which `gymnasium.make` would import a module.
    has_safe_id = make_kwargs and re.fullmatch("[^:]+", make_kwargs.get("id", ""))
    fields: dict[str, Any] = {
        "solver": str(header["solver"]),
        "environment": make_kwargs if has_safe_id else None,
        "masked": bool(header["masked"]),
    }
    fields |= {
        role: saved_spaces.deserialize_space(header[role], prefix + role, tensors)
        for role in _SPACES
    }
    code = from_record(header["code"])
    saved_spaces.validate_digit_count(fields["action_space"])
    if code.num_actions != ActionSet.from_space(fields["action_space"]).count:
        raise ValueError(f"{code} does not fit {fields['action_space']}")
    if "bits" in header and not prefix:
        bits = range(code.bits)
        parts = [_deserialize_policy(header["bits"][bit], f"bits.{bit}.", tensors) for bit in bits]
        if any(part["classifier"].code.num_actions != 2 for part in parts):
            raise ValueError("a sub-policy must have two actions")
        return fields | {"code": code, "sub_policies": parts}

    space = fields["observation_space"]
    features = _deserialize_features(header["features"], space, f"{prefix}features.", tensors)
    depth = validate_integer("layers", header["layers"], 1)
    layers = _deserialize_layers(depth, features.size, code.bits, prefix, tensors)
    biases = tensors.get(f"{prefix}action_biases")
    if biases is not None and (len(code.sizes) > 1 or biases.shape != code.sizes):
        raise ValueError(f"biases of the shape {biases.shape} do not fit {code}")
    action_filter = None
    if "screen" in header:
        arguments = features, code.num_actions, f"{prefix}screen.", tensors
        action_filter = _deserialize_action_filter(header["screen"], *arguments)
    classifier = Classifier(features, layers, code, bool(header["hamming"]), biases, action_filter)
    statistics = {
        str(key): Moments(*(tensors[f"{prefix}statistics.{index}.{k}"] for k in ("mean", "var")))
        for index, key in enumerate(header.get("statistics", ()))
    }
    return fields | {"classifier": classifier, "statistics": statistics}


def _deserialize_features(kind: str, space: Any, prefix: str, tensors: Tensors) -> Any:
    """The layers in the file bound the features' size, and this bounds the space's by that."""
    entries = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
    if kind == _USER_FEATURES:
        inputs, outputs = entries["probe.inputs"], entries["probe.outputs"]
        if inputs[0].size != (1 if isinstance(space, spaces.Discrete) else spaces.flatdim(space)):
            raise ValueError("its network's inputs do not fit its observations")
        return _StoredNetwork(entries, outputs.shape[1])
    names = get_stored_names(FIXED_FEATURES[kind]) or {}
    values = {field: entries[stored] for field, stored in names.items()}
    scalars = {k: v.item() for k, v in values.items() if v.dtype.kind == "i" and not v.ndim}
    match features := FIXED_FEATURES[kind](**values | scalars):
        case ScaledFeatures(center, scale):
            fits = center.shape == scale.shape and center.size == spaces.flatdim(space)
        case OneHotFeatures(start, size):
            fits = (start, size) == (space.start, space.n)
        case TileFeatures(low, high, tilings, tiles):
            fits = low.shape == high.shape == (spaces.flatdim(space),)
            fits &= len(low) <= MAX_TILED_DIMENSIONS and 0 < tilings <= _MAX_TILINGS and tiles > 0
        case JointFeatures(offsets, _):
            fits = offsets.shape == (spaces.flatdim(space),)
        case TextFeatures(vocabulary, span):
            fits = isinstance(space, spaces.Text) and vocabulary > 1 and 0 < span <= _MAX_SPAN
    if not fits:
        raise ValueError(f"its {kind} features do not fit its observations")
    return features


def _deserialize_layers(
    count: int, input_size: int, output_size: int, prefix: str, tensors: Tensors
) -> Layers:
    layers = tuple(
        (tensors[f"{prefix}layers.{depth}.weights"], tensors[f"{prefix}layers.{depth}.biases"])
        for depth in range(count)
    )
    sizes = [input_size, *(len(biases) for _, biases in layers)]
    shapes = [weights.shape for weights, _ in layers]
    expected = list(zip(sizes, [*sizes[1:-1], output_size], strict=False))
    # A tensor with an empty axis takes no bytes, however long its other one is.
    if (
        shapes != expected
        or 0 in sizes
        or [b.shape for _, b in layers] != [s[1:] for s in expected]
    ):
        raise ValueError(f"layers of {shapes} do not take {input_size} inputs to {output_size}")
    return layers


def _deserialize_action_filter(
    header: dict[str, Any], features: Any, num_actions: int, prefix: str, tensors: Tensors
) -> ActionFilter:
    eliminator = records.deserialize_state(header, prefix, tensors)
    action_count, size, is_tabular = eliminator.sizes
    fits_table = hasattr(features, "get_index") and size == features.size
    if action_count != num_actions or (is_tabular and not fits_table):
        raise ValueError(f"an eliminator of {action_count} by {size} does not fit the policy")
    if is_tabular:
        return ActionFilter(eliminator)
    depth = validate_integer("the eliminator's layers", header["layers"], 1)
    return ActionFilter(
        eliminator, _deserialize_layers(depth, features.size, size, prefix, tensors)
    )
