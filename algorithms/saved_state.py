"""Convert a training state to named tensors, and back.

A state is a tree of dicts, tuples, records and arrays, and a tensor's name is its path, joined by
dots. A record lists its fields' names in files with `declare_stored_names`, so that a field can be
renamed without a migration. A record that does not, such as a user's state, uses its field names.

Arrays are saved, and so are the numbers and strings in a dict. Codes and other leaves are
settings, which the learner's constructor recreates.
"""

from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ecoc_envs.codes import Code
from ecoc_envs.storage.container import Tensors
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.stored_names import get_stored_names
from ecoc_envs.utils.validation import (
    validate_integer,
)


def flatten_state(state: Any) -> Tensors:
    """Return the tensors of `state` by stored name."""
    tensors = {}

    def store_leaf(name: str, leaf: Any, is_dict_value: bool) -> None:
        if _is_random_key(leaf):
            leaf = jax.random.key_data(leaf)
        if is_dict_value and isinstance(leaf, str):
            leaf = np.frombuffer(leaf.encode(), np.uint8)
        if eqx.is_array(leaf) or (is_dict_value and isinstance(leaf, int | float)):
            tensors[name] = np.asarray(leaf)

    _map_stored_leaves(store_leaf, state, "", False, is_rebuilt=False)
    return tensors


class SavedState:
    """The tensors of a file. One that does not fit raises an error before any allocation."""

    def __init__(self, tensors: Mapping[str, HostArray]):
        self._tensors = tensors

    def __contains__(self, name: str) -> bool:
        return name in self._tensors or any(key.startswith(f"{name}.") for key in self._tensors)

    def __getitem__(self, name: str) -> HostArray:
        tensor = self._tensors[name]
        if tensor.ndim and len(tensor) and not tensor.size:  # it takes no bytes, however long it is
            raise ValueError(f"{name} has {len(tensor):,} empty rows")
        return tensor

    def get_subtree(self, name: str) -> "SavedState":
        prefix, items = f"{name}.", self._tensors.items()
        return SavedState({k.removeprefix(prefix): v for k, v in items if k.startswith(prefix)})

    def get_integer(self, name: str, low: int = 0, high: int | None = None) -> int:
        return validate_integer(name, self[name].item(), low, high)

    def get_float(self, name: str) -> float:
        return float(self[name].item())

    def get_text(self, name: str) -> str:
        return self[name].tobytes().decode()

    def load_tree[Tree](self, name: str, template: Tree) -> Tree:
        """Return `template` with the tensors under `name` in place of its arrays or shapes."""

        def load_leaf(path: str, leaf: Any, is_dict_value: bool) -> Any:
            if not (eqx.is_array(leaf) or isinstance(leaf, jax.ShapeDtypeStruct)):
                return leaf
            tensor: Any = self._tensors[path]
            tensor = jax.random.wrap_key_data(tensor) if _is_random_key(leaf) else tensor
            if tensor.shape != leaf.shape:
                raise ValueError(f"{path} has the shape {tensor.shape}, not {leaf.shape}")
            return tensor if tensor.dtype == leaf.dtype else tensor.astype(leaf.dtype)

        return _map_stored_leaves(load_leaf, template, name, False, is_rebuilt=True)


def _map_stored_leaves(
    function: Callable[[str, Any, bool], Any],
    node: Any,
    name: str,
    is_dict_value: bool,
    is_rebuilt: bool,
) -> Any:
    """Apply `function(name, leaf, is_dict_value)` to each stored leaf under `node`."""
    if isinstance(node, Code):
        return node
    entries, structure = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
    if entries and not entries[0][0]:
        return function(name, node, is_dict_value)
    stored_names, children = get_stored_names(type(node)), []
    for path, child in entries:
        key = jax.tree_util.keystr(path, simple=True)
        if stored_names is None or key in stored_names:
            key = key if stored_names is None else stored_names[key]
            child_name = f"{name}.{key}" if name else key
            child = _map_stored_leaves(
                function, child, child_name, isinstance(node, dict), is_rebuilt
            )
        children.append(child)
    return jax.tree.unflatten(structure, children) if is_rebuilt else node


def _is_random_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
