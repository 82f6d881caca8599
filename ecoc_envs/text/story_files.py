"""Validation of Z-machine story files. An invalid one makes Jericho exit the process."""

import subprocess
import sys
from functools import lru_cache
from pathlib import Path

MAX_BYTES = 2**28
_HEADER_BYTES = 64
_LENGTH_UNITS = {1: 2, 2: 2, 3: 2, 4: 4, 5: 4, 6: 8, 7: 8, 8: 8}
"""By version, the unit of the header's length field, in bytes."""
_PROBE_SCRIPT = "import sys, jericho; sys.exit(jericho.FrotzEnv(sys.argv[1], 1000).step('look')[2])"
_PROBE_TIMEOUT_SECONDS = 20


def read_story(path: Path) -> bytes:
    """Read a story file or a Blorb archive, and validate its header, length and checksum."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no story file at {path}")
    story = path.read_bytes() if path.stat().st_size <= MAX_BYTES else b""
    if story[:4] + story[8:12] == b"FORMIFRS":
        story = _find_chunk(story, b"ZCOD")
    if len(story) <= _HEADER_BYTES or story[0] not in _LENGTH_UNITS:
        raise ValueError(f"{path} is not a Z-machine story file, such as a .z3, .z5 or .zblorb")
    length, checksum = (int.from_bytes(story[offset : offset + 2]) for offset in (0x1A, 0x1C))
    length *= _LENGTH_UNITS[story[0]]  # the earliest games give neither
    if length > len(story):
        raise ValueError(f"{path} is damaged: its story has {len(story):,} of {length:,} bytes")
    if length and checksum and sum(story[_HEADER_BYTES:length]) % 2**16 != checksum:
        raise ValueError(f"{path} is damaged: it does not match its own checksum")
    return story


def validate_startup(path: Path, story: bytes, name: Path) -> None:
    """Start the game at `path` in a subprocess, since no checksum covers the header."""
    if (error := _probe_story(path, story)) is not None:
        raise ValueError(f"{name} is damaged, or Jericho cannot run it: {error}")


@lru_cache(maxsize=8)
def _probe_story(path: Path, story: bytes) -> str | None:
    command = [sys.executable, "-P", "-W", "ignore", "-c", _PROBE_SCRIPT, str(path)]
    try:
        result = subprocess.run(
            command, input="", capture_output=True, errors="replace", timeout=_PROBE_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"it asks for no command within {_PROBE_TIMEOUT_SECONDS} s"
    message = result.stderr.strip().rpartition("\n")[2] or "it stops at the first command"
    return message if result.returncode else None


def _find_chunk(archive: bytes, chunk_id: bytes) -> bytes:
    offset = 12
    while offset < len(archive):
        size = int.from_bytes(archive[offset + 4 : offset + 8])
        if archive[offset : offset + 4] == chunk_id:
            return archive[offset + 8 : offset + 8 + size]
        offset += 8 + size + size % 2
    return b""
