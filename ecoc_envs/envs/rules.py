"""The `Rules` protocol, and the Gymnasium environment that runs one episode of it."""

from collections.abc import Callable
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ecoc_envs.elimination import signals
from ecoc_envs.spaces import masks
from ecoc_envs.spaces.actions import ActionSet, convert_digits
from ecoc_envs.utils.arrays import Array, Namespace, scalar_namespace
from ecoc_envs.utils.validation import InvalidTypeError, validate_choice

type RulesState = tuple[Any, ...]
"""Each part is an `Array`, or a Python scalar under `scalar_namespace`."""


class Rules(Protocol):
    """Pure functions over an array namespace `xp`, with all randomness passed as arguments.

    A state is a tuple of scalars or arrays, and a batch adds a leading axis to each. The single
    environment passes its `namespace`, the vector environment NumPy, and the simulator JAX. Rules
    are a `NamedTuple`, so JAX can trace their arrays although they never import it. They may also
    define `fully_observed`, as a `Simulator` does.
    """

    @property
    def observation_space(self) -> spaces.Box | spaces.Discrete: ...

    @property
    def digit_sizes(self) -> tuple[int, ...]:
        """The sizes of the digits in which `step` takes an action."""

    @property
    def max_steps(self) -> int | None:
        """The time limit in steps, if the rules define one."""

    @property
    def grid_shape(self) -> tuple[int, ...] | None:
        """For a state of integers, the exclusive upper bound of each."""

    @property
    def draws(self) -> int:
        """The number of uniform samples that `step` takes."""

    @property
    def mask(self) -> Callable[[Namespace, RulesState], Array] | None:
        """The function from a state to its action mask, or None if all actions are legal."""

    @property
    def signal(self) -> Callable[[Namespace, RulesState, list[Array], Array], Array] | None:
        """The function from the arguments of `step` to the elimination signal, or None."""

    def start(self, xp: Namespace, uniform: Array) -> RulesState:
        """Return an initial state, given `uniform` [2, ...] from [0, 1)."""

    def anywhere(self, xp: Namespace, uniform: Array) -> RulesState | None:
        """Return a training state, given `uniform` [2, ...], or None to use exploration."""

    def step(
        self, xp: Namespace, state: RulesState, digits: list[Array], uniform: Array
    ) -> tuple[RulesState, Array, Array]:
        """Return the next state, the reward [...] and the terminated flag [...].

        Args:
            xp: The array namespace.
            state: One state or a batch.
            digits: The action, as one array [...] per entry of `digit_sizes`.
            uniform: Samples from [0, 1), shape [draws, ...].
        """

    def observe(self, xp: Namespace, state: RulesState) -> Array: ...

    def checked_state(self, state: Any) -> RulesState:
        """Validate and convert a start `state` from `reset(options=)`."""


def unpack_pair(state: Any) -> tuple[Any, Any]:
    """Unpack a user's `state`, which must have two items."""
    try:
        first, second = state
    except (TypeError, ValueError):
        raise InvalidTypeError(f"the state must be a pair of numbers, not {state!r}") from None
    return first, second


class RulesEnv(gym.Env[Any, Any]):
    """Runs one episode of `rules` at a time. A subclass adds options, a code and rendering."""

    namespace: Namespace = scalar_namespace
    """The `xp` of the rules: Python scalars, or NumPy if a state holds arrays."""

    def __init__(self, rules: Rules, action_space: spaces.Space[Any], render_mode: str | None):
        self.rules = rules
        self.observation_space = rules.observation_space
        self.action_space = action_space
        self.render_mode = validate_choice(
            "render_mode", render_mode, [None, *self.metadata["render_modes"]]
        )
        self.actions = ActionSet.from_space(action_space)
        self.state: RulesState = ()
        self._digit_sizes = rules.digit_sizes
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        requested = self.chosen_start(options)
        super().reset(seed=seed)
        xp, uniform = self.namespace, self._sample_uniform(2)
        self.state = requested or self.rules.start(xp, uniform)
        self._steps = 0
        return self.rules.observe(xp, self.state), self.info(self.state)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        state, rules, actions = self.current_state("step"), self.rules, self.actions
        digits: list[Any] = convert_digits(
            actions.validate_action_digits(action), actions.sizes, self._digit_sizes
        )
        xp = self.namespace
        uniform: Any = self._sample_uniform(rules.draws) if rules.draws else None
        next_state, reward, terminated = rules.step(xp, state, digits, uniform)
        self.state = next_state
        self._steps += 1
        limit = rules.max_steps
        truncated = limit is not None and self._steps >= limit and not terminated
        info = {} if rules.mask is None else self.info(next_state)
        if rules.signal is not None:
            info[signals.KEY] = float(rules.signal(xp, state, digits, uniform))
        return rules.observe(xp, next_state), float(reward), bool(terminated), truncated, info

    def info(self, state: RulesState) -> dict[str, Any]:
        """Return the info dict of one `state` or a batch."""
        mask = self.rules.mask
        return {} if mask is None else {masks.KEY: mask(np, state).view(np.int8)}

    def current_state(self, call: str) -> RulesState:
        if not self.state:
            raise gym.error.ResetNeeded(f"call reset() before {call}()")
        return self.state

    def render(self) -> Any:
        return None if self.render_mode is None else self.draw(self.current_state("render"))

    def draw(self, state: RulesState) -> Any:
        """Render `state` in this environment's render mode."""
        raise NotImplementedError

    def chosen_start(self, options: dict[str, Any] | None) -> RulesState | None:
        """Return the start state that the reset `options` request, or None."""
        for name in options or ():
            validate_choice("a reset option", name, ["state"])
        return self.rules.checked_state(options["state"]) if options else None

    def _sample_uniform(self, count: int) -> Any:
        draws = self.np_random.random(count)
        return draws.tolist() if self.namespace is scalar_namespace else draws
