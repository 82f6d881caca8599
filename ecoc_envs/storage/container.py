"""The safetensors files that the library saves, described in docs/files.md."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from ecoc_envs.storage.atomic_write import write_atomically
from ecoc_envs.utils.arrays import Array, HostArray

type Migration = Callable[[Any, dict[str, Array]], tuple[Any, dict[str, Array]]]

type Tensors = dict[str, HostArray]

_PREFIX = "ecoc-envs "
_DATA_ERRORS = (
    *(ArithmeticError, AssertionError, AttributeError, LookupError),
    *(RecursionError, TypeError, ValueError),
)


class FileFormat(NamedTuple):
    """A file type with a JSON header and named tensors. Versions 1 to `version` can be read."""

    kind: str
    version: int
    migrations: Mapping[int, Callable[[Any, Tensors], tuple[Any, Tensors]]] = {}
    """By version, a function that converts its header and tensors to the next version's."""

    def matches_file(self, path: str | os.PathLike[str]) -> bool:
        """Return whether `path` is a complete file of this kind, in any version."""
        try:
            with safetensors.safe_open(path, "numpy") as file:
                return (file.metadata() or {}).get("format") == _PREFIX + self.kind
        except safetensors.SafetensorError:
            return False

    def write(
        self, path: str | os.PathLike[str], header: Any, tensors: Mapping[str, Array]
    ) -> None:
        """Write the JSON-serializable `header` and the `tensors` to `path`, atomically."""
        metadata = {
            "format": _PREFIX + self.kind,
            "format_version": str(self.version),
            self.kind: json.dumps(header),
        }
        arrays = {name: np.array(tensor, order="C") for name, tensor in tensors.items()}
        write_atomically(path, safetensors.numpy.save(arrays, metadata))

    def read[Loaded](
        self, path: str | os.PathLike[str], build: Callable[[Any, Tensors], Loaded]
    ) -> Loaded:
        """Return `build(header, tensors)`, after migration. Its errors indicate a damaged file."""
        path = Path(path).expanduser()
        if not path.is_file():
            raise FileNotFoundError(f"there is no {self.kind} file at {path}")
        try:
            with safetensors.safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                self._validate_metadata(path, metadata)
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, AttributeError, TypeError) as error:  # or bad dtypes
            raise ValueError(f"{path} is not a whole safetensors file: {error}") from None
        with self.translate_format_errors(path):
            header = json.loads(metadata[self.kind])
            for version in range(int(metadata["format_version"]), self.version):
                if version in self.migrations:
                    header, tensors = self.migrations[version](header, tensors)
            return build(header, tensors)

    @contextmanager
    def translate_format_errors(self, path: str | os.PathLike[str]) -> Iterator[None]:
        """Re-raise errors that invalid data can cause as a `ValueError` that names `path`."""
        try:
            yield
        except _DATA_ERRORS as error:
            raise ValueError(f"{path} is a damaged {self.kind} file: {error!r:.300}") from None

    def _validate_metadata(self, path: str | os.PathLike[str], metadata: dict[str, str]) -> None:
        if (actual := metadata.get("format", "")) != _PREFIX + self.kind:
            description = f"an {actual:.40}" if actual.startswith(_PREFIX) else "a safetensors file"
            raise ValueError(f"{path} is {description}, but not an {_PREFIX}{self.kind}")
        version = metadata.get("format_version")
        if version not in [str(number + 1) for number in range(self.version)]:
            raise ValueError(
                f"{path} has format version {version!s:.20}, and this release reads up to "
                f"version {self.version}; upgrade ecoc-envs"
            )
