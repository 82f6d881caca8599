"""Pickle environments with all of their attributes, at any depth.

`EzPickle` stores only constructor arguments, so a plain pickle loses every later change.
"""

import copyreg
import io
import pickle
import re
import threading
import types
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
from gymnasium.utils import EzPickle

type PersistentId = Callable[[Any], int | None]

_LOCK, _REENTRANT_LOCK = type(threading.Lock()), type(threading.RLock())
_RENDER_NAMES = re.compile(
    "window|screen|clock|view|surf|render|canvas|font|img|image|sprite", re.I
)


def return_argument(value: Any) -> Any:
    """Return `value`. As a pickle reducer, this replaces one object by another."""
    return value


if hasattr(types, "LazyImportType"):  # from Python 3.15, a script's globals may hold these
    copyreg.pickle(types.LazyImportType, lambda lazy: (return_argument, (lazy.resolve(),)))


class AttributePickler(cloudpickle.Pickler):
    """Pickles each environment and each `EzPickle` attribute by attribute.

    Args:
        file: The output.
        parents: Objects that are known to pickle, since the caller is pickling them.
    """

    def __init__(self, file: io.BytesIO, parents: Sequence[Any] = ()):
        super().__init__(file)
        self.parents = parents
        self.rebuilt_attributes: list[str] = []
        """Attributes that a copy gets from an `EzPickle` constructor, as "Class.name"."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, gym.Env | EzPickle):
            return self._reduce_by_attributes(obj)
        if type(obj) in (_LOCK, _REENTRANT_LOCK):
            return _create_lock, (type(obj) is _REENTRANT_LOCK,)
        return super().reducer_override(obj)

    def _reduce_by_attributes(self, obj: Any) -> Any:
        cls, parents = type(obj), [*self.parents, obj]
        attributes = _get_attributes(obj)
        unpicklable = [
            name for name, value in attributes.items() if not is_picklable(value, parents)
        ]
        render_mode = attributes.get("render_mode")
        if render_mode == "human":
            attributes["render_mode"] = None
        graphics = [
            name for name in unpicklable if render_mode and _is_graphics(name, attributes[name])
        ]
        if not isinstance(obj, EzPickle):  # render() recreates them
            attributes |= dict.fromkeys(graphics)
            unpicklable = [name for name in unpicklable if name not in graphics]
        if not unpicklable:
            return copyreg.__newobj__, (cls,), attributes, None, None, _merge  # type: ignore[attr-defined]

        build, arguments, state = [*obj.__reduce_ex__(pickle.HIGHEST_PROTOCOL), None][:3]
        if not is_picklable((build, arguments, state), parents):
            raise TypeError(f"the attribute {unpicklable[0]!r} of {cls.__name__} cannot be pickled")
        required = []
        if isinstance(obj, EzPickle):
            required = [name for name in unpicklable if name not in graphics]
            state = _remove_human_render_mode(state)
        self.rebuilt_attributes += [f"{cls.__name__}.{name}" for name in required]
        changes = _extract_picklable(attributes, parents)
        return build, arguments, (state, required, changes), None, None, _restore_and_merge


def dump_object(value: Any, persistent_id: PersistentId, parents: Sequence[Any] = ()) -> bytes:
    """Pickle `value`, leaving out each object for which `persistent_id` returns an index."""
    file = io.BytesIO()
    pickler = AttributePickler(file, parents)
    pickler.persistent_id = persistent_id
    pickler.dump(value)
    return file.getvalue()


def load_object(data: bytes, get_external: Callable[[int], Any]) -> Any:
    """Unpickle `data`, calling `get_external(index)` for each object that was left out."""
    return _Unpickler(data, get_external).load()


def is_picklable(value: Any, parents: Sequence[Any]) -> bool:
    """Return whether `value` can be pickled, ignoring its references to `parents`."""
    parent_ids = dict.fromkeys(map(id, parents), 0)
    with suppress(Exception):
        dump_object(value, lambda obj: parent_ids.get(id(obj)), parents)
        return True
    return False


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, get_external: Callable[[int], Any]):
        super().__init__(io.BytesIO(data))
        self.get_external = get_external

    def persistent_load(self, index: int) -> Any:
        return self.get_external(index)


class _PartialValue(NamedTuple):
    """The picklable items or attributes of an object that cannot itself be pickled."""

    items: dict[Any, Any]


def _is_graphics(name: str, value: Any) -> bool:
    item = value[0] if isinstance(value, list | tuple) else value
    return bool(_RENDER_NAMES.search(name)) or type(item).__module__.startswith("pygame")


def _get_attributes(obj: Any) -> dict[str, Any]:
    state = object.__getstate__(obj)  # with `__slots__`, a pair
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state or {})  # type: ignore[call-overload]


def _get_items(obj: Any) -> dict[Any, Any]:
    if isinstance(obj, dict | list):
        return obj if isinstance(obj, dict) else dict(enumerate(obj))
    return getattr(obj, "__dict__", {})


def _extract_picklable(items: dict[Any, Any], parents: list[Any], depth: int = 8) -> dict[Any, Any]:
    extracted = {}
    for key, value in items.items():
        if is_picklable(value, parents):
            extracted[key] = value
        elif depth:
            inner = _extract_picklable(_get_items(value), parents, depth - 1)
            extracted[key] = _PartialValue(inner)
    return extracted


def _merge(target: Any, changes: dict[Any, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, _PartialValue):
            if (inner := _get_items(target).get(key)) is not None:
                _merge(inner, value.items)
        elif isinstance(target, dict) or (isinstance(target, list) and key < len(target)):
            target[key] = value
        elif isinstance(getattr(type(target), str(key), None), types.MemberDescriptorType):
            object.__setattr__(target, key, value)
        elif hasattr(target, "__dict__"):
            vars(target)[key] = value


def _restore_and_merge(target: Any, saved: tuple[Any, list[str], dict[str, Any]]) -> None:
    """Apply the class's own pickled state, and then every attribute that could be pickled."""
    state, required, changes = saved
    if state is not None:
        target.__setstate__(state) if hasattr(target, "__setstate__") else _merge(target, state)

    def find_missing() -> str | None:
        return next((name for name in required if getattr(target, name, None) is None), None)

    if find_missing() and isinstance(target, gym.Env):
        target.reset(seed=0)  # Box2D creates its bodies here
    if name := find_missing():
        raise ValueError(
            f"the attribute {name!r} of {type(target).__name__} cannot be pickled, and its "
            "constructor does not create it. Pass a function that makes the environment"
        )
    _merge(target, changes)


def _remove_human_render_mode(state: Any) -> Any:
    def replace(value: Any) -> Any:
        return None if isinstance(value, str) and value == "human" else value

    if not (isinstance(state, dict) and "_ezpickle_args" in state):
        return state
    return state | {
        "_ezpickle_args": tuple(map(replace, state["_ezpickle_args"])),
        "_ezpickle_kwargs": {k: replace(v) for k, v in state["_ezpickle_kwargs"].items()},
    }


def _create_lock(is_reentrant: bool) -> Any:
    return threading.RLock() if is_reentrant else threading.Lock()
