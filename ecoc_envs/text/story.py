"""`EcocStory-v0`: any Z-machine story file, played through Jericho."""

import os
import re
from collections.abc import Iterable
from typing import Any

from gymnasium import spaces

from ecoc_envs.text.commands import load_commands
from ecoc_envs.text.game import ASCII, TextGame
from ecoc_envs.text.interpreter import Interpreter
from ecoc_envs.utils.validation import reject_unknown_options

MAX_CHARACTERS = 4096
_CHARACTERS = ASCII + "".join(map(chr, range(0xA1, 0x100)))
_UNSUPPORTED_CHARACTER = re.compile(f"[^{re.escape(_CHARACTERS)}]")


class StoryEnv(TextGame):
    """A parser game such as Zork, with the user's own list of commands. It needs the `text` extra.

    Observation: the game's replies to the `describe` commands, which cost no turn, as `Text`.
    Action: one of `commands`.
    Reward: the change in the game's score. `info["eliminate"]` is 1 for a command that changed
        neither the score nor what `describe` shows.
    End: terminates when the game is won or lost; `gymnasium.make` truncates after 100 steps.
    Options: see docs/environments.md.
    """

    def __init__(
        self,
        *,
        story: str | os.PathLike[str] | None = None,
        commands: str | os.PathLike[str] | Iterable[str] | None = None,
        describe: Iterable[str] = ("look", "inventory"),
        render_mode: str | None = None,
        **unknown: Any,
    ):
        reject_unknown_options(unknown, StoryEnv)
        if not isinstance(story, str | os.PathLike) or commands is None:
            raise ValueError(
                "give a story file and a command list, as in "
                'gymnasium.make("EcocStory-v0", story="zork1.z3", commands="commands.txt")'
            )
        observation_space = spaces.Text(MAX_CHARACTERS, min_length=0, charset=_CHARACTERS)
        super().__init__(load_commands(commands), observation_space, render_mode)
        self.describe = load_commands([describe] if isinstance(describe, str) else describe)
        self._interpreter = Interpreter(story)
        self._observation = ""

    @property
    def score(self) -> int:
        """The game's current score."""
        return self._interpreter.score

    def start_game(self) -> tuple[str, str]:
        opening = self._interpreter.restart(int(self.np_random.integers(2**30)))
        self._observation = self._describe_state()
        return self._observation, opening

    def execute_command(self, command: str) -> tuple[str, float, bool, str, bool]:
        previous, score = self._observation, self.score
        reply, ended = self._interpreter.run_command(command)
        self._observation = _sanitize_text(reply) if ended else self._describe_state()
        reward = float(self.score - score)
        return (
            self._observation,
            reward,
            ended,
            reply,
            self._observation == previous and not (reward or ended),
        )

    def _describe_state(self) -> str:
        return _sanitize_text("\n".join(map(self._interpreter.query_command, self.describe)))


def _sanitize_text(text: str) -> str:
    return _UNSUPPORTED_CHARACTER.sub(" ", text[:MAX_CHARACTERS])
