"""`EcocTextQuest-v0`: a small parser game, with many commands that never do anything."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ecoc_envs.text.game import ASCII, TextGame
from ecoc_envs.utils.validation import reject_unknown_options, validate_integer

STEP_REWARD, WIN_REWARD = -1.0, 100.0

_COMPASS = "north", "east", "south", "west"
_USEFUL_COMMANDS = (
    *(f"go {direction}" for direction in (*_COMPASS, "up", "down")),
    "take key",
    "unlock door",
    "ring bell",
)
_SIZES = "small large long short thin thick round flat heavy light".split()  # noqa: SIM905
_ADJECTIVES = (  # noqa: SIM905
    "red green blue yellow black white grey brown wooden silver copper leather glass paper stone "
    "woollen broken dusty shiny painted carved folded striped spotted ancient"
).split()
_NOUNS = (  # noqa: SIM905
    "apple basket book boot bottle bowl box brush candle chair cloak coin comb crown cup drum egg "
    "fan flag flute fork glove hammer hat jar jug knife lamp map mask mirror pipe plate purse "
    "ring rope rug spoon sword vase"
).split()
MAX_DISTRACTORS = len(_SIZES) * len(_ADJECTIVES) * len(_NOUNS)


class TextQuestEnv(TextGame):
    """Fetch a key from the shed, unlock the chapel, and ring its bell: six commands.

    Observation: the room's description and what the player carries, as `Text`.
    Action: one of `commands`: 9 useful ones and `num_distractors` that take nonexistent objects.
    Reward: −1 a step, and 100 for the step that finishes. `info["eliminate"]` is 1 for a command
        that did nothing.
    End: terminates when the bell rings; `gymnasium.make` truncates after 100 steps.
    Options: see docs/environments.md.

    >>> env = TextQuestEnv()
    >>> _ = env.reset()
    >>> env.step(env.commands.index("unlock door"))[-1]
    {'reply': 'You have nothing to unlock it with.', 'eliminate': 1.0}
    """

    def __init__(
        self,
        *,
        num_distractors: int = 200,
        quest_seed: int = 0,
        render_mode: str | None = None,
        **unknown: Any,
    ):
        reject_unknown_options(unknown, TextQuestEnv)
        count = validate_integer("num_distractors", num_distractors, 0, MAX_DISTRACTORS)
        rng = np.random.default_rng(validate_integer("quest_seed", quest_seed, 0))
        self._exits: dict[str, dict[str, str]] = {
            "garden": {"tree": "up"},
            "tree": {"garden": "down"},
        }
        """For each room, the direction of each adjacent room."""
        for room, direction in zip(("shed", "chapel", "pond"), rng.permutation(4), strict=False):
            self._exits["garden"][room] = _COMPASS[direction]
            self._exits[room] = {"garden": _COMPASS[(direction + 2) % 4]}
        names = np.unravel_index(
            rng.choice(MAX_DISTRACTORS, count, replace=False),
            (len(_SIZES), len(_ADJECTIVES), len(_NOUNS)),
        )
        distractors = [
            f"take {_SIZES[s]} {_ADJECTIVES[k]} {_NOUNS[t]}" for s, k, t in np.transpose(names)
        ]
        # Shuffled, so that a learner that starts at action 0 gains nothing.
        commands = rng.permutation([*_USEFUL_COMMANDS, *distractors]).tolist()
        super().__init__(commands, spaces.Text(256, charset=ASCII), render_mode)

    def start_game(self) -> tuple[str, str]:
        self._room, self._has_key, self._unlocked = "garden", False, False
        return self._build_observation(), f"Ring the chapel's bell.\n{self._describe_room()}"

    def execute_command(self, command: str) -> tuple[str, float, bool, str, bool]:
        verb, _, noun = command.partition(" ")
        valid, reply = getattr(self, f"_{verb}")(noun)
        finished = valid and verb == "ring"
        reward = WIN_REWARD if finished else STEP_REWARD
        return self._build_observation(), reward, finished, reply, not valid

    def _go(self, direction: str) -> tuple[bool, str]:
        exits = self._exits[self._room]
        destinations = [room for room in exits if exits[room] == direction]
        if not destinations:
            return False, "There is no way there."
        if destinations == ["chapel"] and not self._unlocked:
            return False, "The door is locked."
        self._room = destinations[0]
        return True, self._describe_room()

    def _take(self, noun: str) -> tuple[bool, str]:
        if noun == "key" and self._has_key:
            return False, "You have it already."
        if noun != "key" or self._room != "shed":
            return False, f"There is no {noun} here."
        self._has_key = True
        return True, "You take the key."

    def _unlock(self, noun: str) -> tuple[bool, str]:
        if self._room != "garden" or self._unlocked:
            return False, f"There is no locked {noun} here."
        if not self._has_key:
            return False, "You have nothing to unlock it with."
        self._unlocked = True
        return True, "The key turns, and the door swings open."

    def _ring(self, noun: str) -> tuple[bool, str]:
        if self._room != "chapel":
            return False, f"There is no {noun} here."
        return True, "The bell rings out over the garden. You have won."

    def _build_observation(self) -> str:
        inventory = "an iron key" if self._has_key else "nothing"
        return f"{self._describe_room()}\nYou carry {inventory}."

    def _describe_room(self) -> str:
        room, exits = self._room, self._exits[self._room]
        if room == "garden":
            door = "stands open" if self._unlocked else "is locked"
            return (
                f"You are in a garden, under a tree. A shed lies {exits['shed']} and a pond "
                f"{exits['pond']}. The chapel door, {exits['chapel']}, {door}."
            )
        hook = "The hook on the wall is bare" if self._has_key else "A key hangs on a hook"
        description = {
            "shed": f"You are in a dark shed. {hook}.",
            "pond": "You stand by a pond full of weed.",
            "tree": "You sit high among the branches.",
            "chapel": "You are in the chapel. A bell hangs overhead.",
        }[room]
        return f"{description} The way back is {exits['garden']}."
