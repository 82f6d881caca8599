"""An eliminator's state as JSON and named tensors, for its own file and for a policy's."""

from typing import Any

import numpy as np

from ecoc_envs.elimination.ridge import Bound, DenseFit, RidgeSettings, RidgeState, TabularFit
from ecoc_envs.elimination.valid_regions import ValidBoxes, ValidRegions, ValidTable
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.stored_names import get_stored_fields, get_stored_names


def serialize_state(state: RidgeState, prefix: str, tensors: dict[str, Array]) -> dict[str, Any]:
    """Return the JSON data of `state`, and add its arrays to `tensors` under `prefix`."""
    arrays = get_stored_fields(state.fit) | {
        "log_dets": state.log_dets,
        "tally": state.signal_counts,
    }
    if state.valid is not None:
        arrays |= {f"valid.{name}": array for name, array in get_stored_fields(state.valid).items()}
    tensors |= {prefix + name: array for name, array in arrays.items()}
    return state.settings._asdict()


def deserialize_state(
    description: dict[str, Any], prefix: str, tensors: dict[str, Array]
) -> RidgeState:
    """Validate and rebuild the state that `serialize_state` wrote."""
    beta = description["beta"]
    settings = RidgeSettings.from_arguments(
        Bound(*beta) if isinstance(beta, list) else beta,
        description["ridge"],
        description["threshold"],
    )

    def read_tensor(name: str, shape: tuple[int, ...]) -> Array:
        array = tensors[prefix + name]
        if array.shape != shape or not np.isfinite(np.asarray(array)).all():
            raise ValueError(f"{name} must be finite and of the shape {shape}")
        return array

    fit: TabularFit | DenseFit
    if prefix + "tries" in tensors:
        _, actions = shape = tensors[prefix + "tries"].shape
        fit = TabularFit(read_tensor("tries", shape), read_tensor("sums", shape), settings.ridge)
    else:
        actions, size = shape = tensors[prefix + "thetas"].shape
        fit = DenseFit(read_tensor("thetas", shape), read_tensor("roots", (actions, size, size)))
    state = RidgeState(
        fit, read_tensor("log_dets", (actions,)), read_tensor("tally", (2,)), settings
    )
    return state._replace(valid=deserialize_valid_regions(state, prefix, tensors))


def deserialize_valid_regions(state: RidgeState, prefix: str, tensors: Any) -> ValidRegions | None:
    """Return the regions that `tensors` has under `prefix`, if any, checked against `state`."""
    action_count, size, one_hot = state.sizes
    region_type = ValidTable if one_hot else ValidBoxes
    names = [f"{prefix}valid.{name}" for name in (get_stored_names(region_type) or {}).values()]
    if names[0] not in tensors:
        return None
    valid = region_type(*(tensors[name] for name in names))
    if isinstance(valid, ValidTable):
        is_valid = valid.observed.shape == (size, action_count) and valid.observed.dtype == bool
    else:
        is_valid = valid.low.shape == valid.high.shape == (*valid.actions.shape, size)
        is_valid &= valid.actions.dtype == np.int32 and valid.actions.ndim == 1
        is_valid &= bool(-1 <= valid.actions.min() <= valid.actions.max() < action_count)
    if not is_valid:
        raise ValueError(f"the valid regions do not fit {action_count} actions and size {size}")
    return valid
