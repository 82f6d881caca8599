"""`EcocMountainCar-v0`: Mountain Car with a finely graded throttle."""

import numbers
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ecoc_envs.codes import Code, ordered_code
from ecoc_envs.envs import drawing
from ecoc_envs.envs.rules import RulesEnv, RulesState, unpack_pair
from ecoc_envs.envs.vector import RulesVectorEnv
from ecoc_envs.utils.arrays import Array, Namespace
from ecoc_envs.utils.validation import reject_unknown_options, validate_choice, validate_integer

LEFT, RIGHT, GOAL = -1.2, 0.6, 0.5
MAX_SPEED = 0.07
POWER, GRAVITY = 0.001, 0.0025
MAX_ACTIONS = 10**6


class MountainCarRules(NamedTuple):
    """The state is (position, velocity)."""

    num_actions: int
    start_anywhere: bool
    max_steps: None = None  # Gymnasium's TimeLimit truncates episodes
    grid_shape: None = None
    draws: int = 0
    mask: None = None
    signal: None = None

    @property
    def fully_observed(self) -> bool:
        return True

    @property
    def observation_space(self) -> spaces.Box:
        low, high = np.array([[LEFT, -MAX_SPEED], [RIGHT, MAX_SPEED]], np.float32)
        return spaces.Box(low, high)

    @property
    def digit_sizes(self) -> tuple[int, ...]:
        return (self.num_actions,)

    def start(self, xp: Namespace, uniform: Array) -> RulesState:
        if self.start_anywhere:
            return self.anywhere(xp, uniform)
        low, high = -0.6, -0.4
        return low + (high - low) * uniform[0], 0 * uniform[1]

    def anywhere(self, xp: Namespace, uniform: Array) -> RulesState:
        return LEFT + (GOAL - LEFT) * uniform[0], MAX_SPEED * (2 * uniform[1] - 1)

    def step(
        self, xp: Namespace, state: RulesState, digits: list[Array], uniform: Array
    ) -> tuple[RulesState, Array, Array]:
        position, velocity = state
        force = digits[0] / ((self.num_actions - 1) / 2) - 1
        velocity = velocity + (force * POWER - xp.cos(3 * position) * GRAVITY)
        velocity = xp.clip(velocity, -MAX_SPEED, MAX_SPEED)
        position = xp.clip(position + velocity, LEFT, RIGHT)
        velocity = xp.where((position <= LEFT) & (velocity < 0), 0.0, velocity)
        arrived = (position >= GOAL) & (velocity >= 0)
        return (position, velocity), xp.full_like(position, -1.0), arrived

    def observe(self, xp: Namespace, state: RulesState) -> Array:
        return xp.stack(state, axis=-1, dtype=np.float32)

    def checked_state(self, state: Any) -> RulesState:
        position, velocity = unpack_pair(state)
        # The bounds are compared in float32, so that any observation is a valid state.
        is_real = isinstance(position, numbers.Real) and isinstance(velocity, numbers.Real)
        if not (is_real and np.array([position, velocity], np.float32) in self.observation_space):
            raise ValueError(
                f"the state must be a position from {LEFT} to {RIGHT} and a velocity from "
                f"{-MAX_SPEED} to {MAX_SPEED}, not {(position, velocity)!r}"
            )
        return float(position), float(velocity)


class MountainCarEnv(RulesEnv):
    """Mountain Car as in Dulac-Arnold and others (2012). With 3 actions it moves as Gymnasium's.

    Observation: position and velocity, float32.
    Action: one of `num_actions` forces, evenly spaced from −1 to 1.
    Reward: −1 a step.
    End: terminates at the flag; `gymnasium.make` truncates after 100 steps.
    Options: see docs/environments.md.

    >>> env = MountainCarEnv()
    >>> _ = env.reset(options={"state": (0.49, 0.02)})
    >>> env.step(99)[1:3]  # full throttle
    (-1.0, True)
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(
        self,
        *,
        num_actions: int = 100,
        start: str = "anywhere",
        render_mode: str | None = None,
        **unknown: Any,
    ):
        reject_unknown_options(unknown, MountainCarEnv)
        num_actions = validate_integer("num_actions", num_actions, 2, MAX_ACTIONS)
        validate_choice("start", start, ["anywhere", "valley"])
        rules = MountainCarRules(num_actions, start_anywhere=start == "anywhere")
        super().__init__(rules, spaces.Discrete(num_actions), render_mode)

    @cached_property
    def action_code(self) -> Code:
        return ordered_code(self.actions.count)

    def draw(self, state: RulesState) -> Any:
        return drawing.render_mountain_car_image(state[0], (LEFT, RIGHT), GOAL)


class MountainCarVectorEnv(RulesVectorEnv):
    single_class = MountainCarEnv
