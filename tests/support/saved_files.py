"""The sample files in tests/data, which are never rewritten, and edited copies of files."""

from pathlib import Path

import safetensors.numpy

SAVED = Path(__file__).parents[1] / "data"
EXAMPLE = SAVED / "v1-maze.safetensors"


def read_raw_file(path):
    """Return the tensors and the metadata of a safetensors file, with no migration."""
    with safetensors.safe_open(path, "numpy") as file:
        return safetensors.numpy.load_file(path), file.metadata()
