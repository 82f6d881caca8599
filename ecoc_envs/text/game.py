"""The base class of the text games, whose actions index a list of commands."""

import string
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from ecoc_envs.elimination import signals
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.utils.validation import validate_choice

ASCII = string.ascii_letters + string.digits + string.punctuation + " \n"


class TextGame(gym.Env[str, Any]):
    """An action is an index into `commands`, and `info["reply"]` is the game's response."""

    metadata = {"render_modes": ["ansi"], "render_fps": 1}  # noqa: RUF012

    def __init__(
        self, commands: Sequence[str], observation_space: spaces.Text, render_mode: str | None
    ):
        self.commands = tuple(commands)
        self.observation_space = observation_space
        self.action_space = spaces.Discrete(len(commands))
        self.render_mode = validate_choice("render_mode", render_mode, [None, "ansi"])
        self._actions = ActionSet.from_space(self.action_space)
        self._transcript: str | None = None

    def start_game(self) -> tuple[str, str]:
        """Start a game, and return the observation and the opening text."""
        raise NotImplementedError

    def execute_command(self, command: str) -> tuple[str, float, bool, str, bool]:
        """Run `command`, and return (observation, reward, terminated, reply, is_invalid)."""
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        if options:
            raise ValueError(f"a text game takes no reset options, not {options!r}")
        super().reset(seed=seed)
        observation, reply = self.start_game()
        self._transcript = f"{reply}\n"
        return observation, {"reply": reply}

    def step(self, action: Any) -> tuple[str, float, bool, bool, dict[str, Any]]:
        self._require_reset("step")
        command = self.commands[self._actions.validate_action_digits(action)[0]]
        observation, reward, terminated, reply, invalid = self.execute_command(command)
        self._transcript = f"> {command}\n{reply}\n"
        return observation, reward, terminated, False, {"reply": reply, signals.KEY: float(invalid)}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._require_reset("render")
        return self._transcript

    def _require_reset(self, method: str) -> None:
        if self._transcript is None:
            raise gym.error.ResetNeeded(f"call reset() before {method}()")
