"""The checkpoint file, described in docs/files.md, and when it is written."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import jax

from ecoc_envs.algorithms.saved_state import SavedState, flatten_state
from ecoc_envs.algorithms.training.fingerprint import to_json_value
from ecoc_envs.algorithms.training.migrations import (
    SETTINGS_KEY,
    migrate_version_1,
    migrate_version_2,
)
from ecoc_envs.storage.atomic_write import validate_output_path
from ecoc_envs.storage.container import FileFormat
from ecoc_envs.utils.validation import validate_non_negative

FORMAT = FileFormat("checkpoint", 3, {1: migrate_version_1, 2: migrate_version_2})
_MAX_WRITE_FRACTION = 0.05
"""The largest fraction of the time for writing, unless every iteration is to be written."""


class Checkpoint:
    """The file of one run.

    Args:
        path: The file.
        interval_seconds: The least time between two writes.
        fingerprint: A value for each thing that distinguishes the run from others.
        env_settings: The checksums of the environment's constant attributes.
        owned_versions: The run's record of each file as it last left it, which this updates.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        interval_seconds: float,
        fingerprint: dict[str, Any],
        env_settings: dict[str, int],
        owned_versions: dict[Path, Any],
    ):
        self.path, self._given_path = Path(path).expanduser().resolve(), path
        self._interval = validate_non_negative("checkpoint_seconds", interval_seconds)
        self._fingerprint = {name: to_json_value(value) for name, value in fingerprint.items()}
        self._env_settings, self._owned_versions = env_settings, owned_versions
        self._is_writer = jax.process_index() == 0  # every host has the same state
        self._next_time = 0.0

    @property
    def is_due(self) -> bool:
        return time.perf_counter() >= self._next_time

    @property
    def is_owned(self) -> bool:
        """Whether this run was the last to write or to resume the file."""
        versions = self._owned_versions
        return self.path in versions and versions[self.path] == self._get_version()

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Keep other runs from the file. The system releases the lock if this process dies."""
        if not self._is_writer:
            yield
            return
        validate_output_path(self._given_path)
        lock_path = self.path.with_name(f".{self.path.name[:200]}.lock")
        try:
            lock = filelock.FileLock(lock_path).acquire(timeout=0)
        except filelock.Timeout:
            raise BlockingIOError(
                f"{self._given_path} is locked: another run is using it. Wait for that run to end, "
                "or name another file"
            ) from None
        with lock:
            try:
                yield
            finally:
                with suppress(OSError):  # Windows deletes it on release
                    lock_path.unlink()

    def check_absent(self) -> None:
        if self._is_writer and self.path.exists():  # another host may see its first write
            raise FileExistsError(
                f"{self._given_path} exists already; resume from it, remove it, or name another "
                "file"
            )

    def take_ownership(self) -> None:
        self._owned_versions[self.path] = self._get_version()

    def write_state(self, get_state: Callable[[], dict[str, Any]]) -> None:
        start_time = time.perf_counter()
        if self._is_writer:
            try:
                header = self._fingerprint | {SETTINGS_KEY: self._env_settings}
                FORMAT.write(self.path, header, flatten_state(get_state()))
            finally:
                self.take_ownership()
        min_interval = (time.perf_counter() - start_time) / _MAX_WRITE_FRACTION
        self._next_time = start_time + (self._interval and max(self._interval, min_interval))

    def read_state(self) -> SavedState:
        """Return the file's tensors, or raise ValueError if it belongs to another run."""
        header, settings, tensors = FORMAT.read(
            self.path, lambda header, tensors: (dict(header), dict(header[SETTINGS_KEY]), tensors)
        )
        for name, expected in self._fingerprint.items():
            if name not in header:
                raise ValueError(
                    f"{self._given_path} does not record its {name}, so it may belong to another "
                    "run"
                )
            if repr(header[name]) != repr(expected):  # an option may be NaN
                raise ValueError(
                    f"{self._given_path} is a checkpoint for another {name}: it has "
                    f"{header[name]!r:.200}, and this run has {expected!r}"
                )
        for path, checksum in self._env_settings.items():
            if settings.get(path, checksum) != checksum:
                raise ValueError(
                    f"{self._given_path} is a checkpoint for an environment built with other "
                    f"arguments: {path} has another value"
                )
        # No error, since format 1 has no settings, and an attribute may appear on first use.
        if unchecked := sorted(self._env_settings.keys() ^ settings.keys()):
            logging.getLogger("ecoc_envs").warning(
                "%s cannot be compared with the environment in these attributes, which only one of "
                "them has: %.500s",
                self._given_path,
                ", ".join(unchecked),
            )
        return SavedState(tensors)

    def _get_version(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return status.st_ino, status.st_mtime_ns
        return None
