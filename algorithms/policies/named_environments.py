"""The environment that a policy names. The policy may come from an untrusted file."""

import os
import re
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

_PLAIN_TEXT = re.compile(r"[\w -]*")


def get_registered_id(make_kwargs: dict[str, Any] | None, owner: str, advice: str) -> str:
    """Return the id in `make_kwargs`, or raise a ValueError about `owner` that gives `advice`."""
    env_id = None if make_kwargs is None else make_kwargs.get("id")
    # An id of the form "module:Name" would import what the file names.
    if not isinstance(env_id, str) or env_id not in gym.registry or ":" in env_id:
        detail = "" if env_id is None else f" (it was trained on {env_id!r:.100})"
        raise ValueError(f"{owner} names no registered environment{detail}; {advice}")
    return env_id


def merge_safe_options(make_kwargs: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Apply `overrides` to a file's options, none of which may name a file, address or module."""
    recorded = {
        key: value
        for key, value in make_kwargs.items()
        if key not in ("id", "render_mode", *overrides)
    }
    for key, value in recorded.items():
        for text in _find_strings(value):
            if not _PLAIN_TEXT.fullmatch(text) or (text is value and os.path.isfile(text)):
                raise ValueError(
                    f"the policy sets the option {key:.100} to {text!r:.200}, which may name a "
                    "file or a module. If you trust it, give that option yourself"
                )
    return recorded | overrides


def _find_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for part in value.items() if isinstance(value, dict) else [value]:
            for item in part:
                yield from _find_strings(item)
