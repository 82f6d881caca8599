"""Loading and validation of a text game's command list."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from ecoc_envs.utils.validation import InvalidTypeError

MAX_BYTES = 198
"""The interpreter's maximum line length."""

# "save princess" is a valid move, so only a verb that is alone in its sentence matches.
_FILE_COMMAND_PATTERN = re.compile(
    r"(?:^|[.,]| then )\s*(?:save|restore|script|transcript|recording|replay)"
    r"(?: on| game)?\s*(?:$|[.,]| then )",
    re.IGNORECASE,
)


def load_commands(commands: str | os.PathLike[str] | Iterable[str]) -> tuple[str, ...]:
    """Load `commands` from a list or a file of one per line, normalizing whitespace.

    >>> load_commands(["  open   door ", "", "north"])
    ('open door', 'north')
    """
    if isinstance(commands, str | os.PathLike):
        source, lines = os.fspath(commands), _read_lines(Path(commands).expanduser())
    elif isinstance(commands, Iterable):
        source, lines = "commands", list(commands)
    else:
        raise InvalidTypeError(f"commands must be a file's path or a list of str, not {commands!r}")
    validated = [
        _validate_command(line, f"{source}, line {number}") for number, line in enumerate(lines, 1)
    ]
    if not any(validated):
        raise ValueError(f"{source} holds no commands; put one on each line")
    return tuple(filter(None, validated))


def _read_lines(path: Path) -> list[str]:
    if not path.is_file():
        raise FileNotFoundError(f"there is no command list at {path}")
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data)).splitlines()  # UTF-8, -16 or -32
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not Unicode text ({error}); save it as UTF-8") from None


def _validate_command(line: str, location: str) -> str:
    if not isinstance(line, str):
        raise InvalidTypeError(f"{location}: a command must be a str, not {line!r}")
    command = " ".join(unicodedata.normalize("NFC", line).replace("\ufeff", "").split())
    if not command.isprintable() or "\\" in command:  # the interpreter's escape character
        raise ValueError(f"{location}: {command!r} holds a control character or a backslash")
    if len(command.encode()) > MAX_BYTES:
        raise ValueError(
            f"{location}: the command is longer than {MAX_BYTES} bytes; use one per line"
        )
    if _FILE_COMMAND_PATTERN.search(command):
        raise ValueError(
            f"{location}: {command!r} would make the game write or read files; remove it"
        )
    return command
