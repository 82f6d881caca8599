from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
import pytest

from ecoc_envs.algorithms.saved_state import SavedState, flatten_state
from ecoc_envs.utils.arrays import Array
from ecoc_envs.utils.stored_names import declare_stored_names


@declare_stored_names("weights", "offset")
class OriginalLayer(NamedTuple):
    weights: Array
    offset: Array


@declare_stored_names("weights", biases="offset")
class RefactoredLayer(eqx.Module):
    """`OriginalLayer` with another type, another order, a renamed field and a setting."""

    setting: Array
    biases: Array
    weights: Array


class UndeclaredState(NamedTuple):
    key: Array
    layers: tuple


def test_stored_names_survive_refactoring():
    tensors = flatten_state({"layer": OriginalLayer(np.eye(2), np.array([3.0, 4.0]))})
    template = RefactoredLayer(np.array(7), np.zeros(2, np.float32), np.zeros((2, 2)))
    layer = SavedState(tensors).load_tree("layer", template)
    assert layer.biases.tolist() == [3, 4] and layer.biases.dtype == np.float32
    assert layer.weights.tolist() == [[1, 0], [0, 1]] and layer.setting == 7
    assert flatten_state({"layer": layer}).keys() == {"layer.weights", "layer.offset"}


def test_declaration_rejects_unknown_field():
    with pytest.raises(TypeError, match=r"UndeclaredState has no fields \['biases', 'old'\]"):
        declare_stored_names("key", "old", biases="offset")(UndeclaredState)


def test_undeclared_record_is_stored_under_its_field_names():
    state = UndeclaredState(jax.random.key(5), (np.ones(1), None))
    tensors = flatten_state({"state": state, "count": 3, "name": "π"})
    assert tensors.keys() == {"state.key", "state.layers.0", "count", "name"}
    saved = SavedState(tensors)
    assert saved.load_tree("state", state._replace(key=jax.random.key(0))).key == state.key
    assert saved.get_integer("count") == 3 and saved.get_text("name") == "π"
    assert "state" in saved and "stat" not in saved and "layers" in saved.get_subtree("state")


def test_load_tree_rejects_other_shape():
    saved = SavedState(flatten_state({"layer": OriginalLayer(np.eye(2), np.zeros(2))}))
    with pytest.raises(ValueError, match=r"layer.offset has the shape \(2,\), not \(3,\)"):
        saved.load_tree("layer", OriginalLayer(np.eye(2), np.zeros(3)))
