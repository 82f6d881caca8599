"""A Jericho interpreter that also finds the score and ending of games unknown to Jericho."""

import os
import re
import tempfile
import warnings
import weakref
from pathlib import Path
from typing import Any

from ecoc_envs.text import story_files

# The prompt, and the status line that comes with it.
_PROMPT = re.compile(r"^ *>.*$", re.MULTILINE)
_ENDING = re.compile(r"RESTART,.*RESTORE")
_NUMBER = re.compile(r"-?\d+")
_LAST_SCORE = re.compile(r"(?:scored|score is) (-?\d+)", re.IGNORECASE)
_RNG_STATE_INDEX = 7
"""The index of the random generator in Jericho's state tuple."""


class Interpreter:
    def __init__(self, story: str | os.PathLike[str]):
        source_path = Path(story).expanduser()
        data = story_files.read_story(source_path)
        try:
            import jericho
        except ImportError:
            raise ImportError(
                'story files need Jericho: in a clone of ecoc-envs, run pip install ".[text]"'
            ) from None
        path = source_path.resolve()
        if len(data) != path.stat().st_size:  # it was in an archive, and Jericho takes only paths
            with tempfile.NamedTemporaryFile(suffix=f".z{data[0]}", delete=False) as file:
                file.write(data)
            path = Path(file.name)
            weakref.finalize(self, path.unlink, missing_ok=True)
        story_files.validate_startup(path, data, source_path)
        with warnings.catch_warnings(action="ignore", category=jericho.UnsupportedGameWarning):
            self._game: Any = jericho.FrotzEnv(str(path))
        self.score = 0

    def restart(self, seed: int) -> str:
        """Restart the game with `seed`, and return the opening text."""
        self._game.seed(1000 + seed)  # the Z-machine takes a seed below 1000 as a fixed cycle
        opening = _clean_text(self._game.reset()[0])
        self.score = 0
        self._read_score(opening, ended=False)
        return opening

    def run_command(self, command: str) -> tuple[str, bool]:
        """Run `command`, and return the reply and whether the game has ended."""
        text, _, done, _ = self._game.step(command)
        reply = _clean_text(text)
        ended = bool(done or _ENDING.search(reply))
        self._read_score(reply, ended)
        return reply, ended

    def query_command(self, command: str) -> str:
        """Return the reply to `command`, and then restore the state, so that no turn passes."""
        state = self._game.get_state()
        # A fixed seed keeps random messages, such as Zork's songbird, from looking like changes.
        self._game.set_state(
            (*state[:_RNG_STATE_INDEX], (1000, 0, 0), *state[_RNG_STATE_INDEX + 1 :])
        )
        text = self._game.step(command)[0]
        self._game.set_state(state)
        return _clean_text(text)

    def _read_score(self, reply: str, ended: bool) -> None:
        if self._game.is_fully_supported:
            self.score = self._game.get_score()
        elif matches := (ended and _LAST_SCORE.findall(reply)) or _NUMBER.findall(
            self.query_command("score")
        ):
            self.score = int(matches[0])


def _clean_text(text: str) -> str:
    return "\n".join(filter(None, map(str.strip, _PROMPT.sub("", text).split("\n"))))
