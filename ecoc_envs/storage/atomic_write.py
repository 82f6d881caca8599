"""Atomic file writes, and validation of output paths."""

import errno
import os
import stat
import tempfile
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Write `data` to `path`. After an error or a crash, an existing file is left intact.

    The new file keeps the existing file's mode and, where permitted, its owner and group.
    """
    target = Path(path).expanduser().resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        existing = _get_replaceable_status(target)
        mode = 0o666 if existing is None else 0o600  # private until the mode is copied
        with open(temporary, "wb", opener=partial(os.open, mode=mode)) as file:
            if existing is not None:
                _copy_permissions(existing, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # some file systems report a full disk only here
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def validate_output_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with `~` expanded, if it is writable. No file is modified."""
    path = Path(path).expanduser()
    try:
        _get_replaceable_status(path)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ValueError(
            f"cannot write {path}: {error.strerror}; name a writable file in an existing directory"
        ) from None
    return path


def _get_replaceable_status(path: Path) -> os.stat_result | None:
    """Return the status of the file at `path`, if any. Raise if it must not be replaced."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a file")
    if not os.access(path, os.W_OK):  # a rename ignores the target's permissions
        raise OSError(errno.EACCES, "it is read-only")
    return status


def _copy_permissions(status: os.stat_result, path: Path) -> None:
    if hasattr(os, "chown"):
        for owners in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError):
                os.chown(path, *owners)
    with suppress(PermissionError):  # some file systems have no modes
        path.chmod(stat.S_IMODE(status.st_mode))


def create_output_directory(directory: str | os.PathLike[str]) -> Path:
    """Create `directory` and its parents, check that it is writable, and return its path."""
    path = Path(directory).expanduser()
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise ValueError(f"cannot write in the directory {path}: {error.strerror}") from None
    return path
