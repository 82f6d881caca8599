"""The one loop that steps an environment on the host."""

from collections.abc import Callable, Container, Generator
from typing import Any, NamedTuple

from ecoc_envs.spaces.masks import MaskReader
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.env_copy import Env
from ecoc_envs.utils.transitions import validate_reset_result


class TimeStep(NamedTuple):
    """The result of a reset or a step."""

    observation: Any
    mask: HostArray | None
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False


class EpisodeResult(NamedTuple):
    total_reward: float
    length: int
    last: TimeStep

    @property
    def is_cut(self) -> bool:
        """Whether the episode was still running at `max_steps`."""
        return not (self.last.terminated or self.last.truncated)


type StepFunction = Callable[[TimeStep, int, Any], TimeStep]
"""`take_step(timestep, step_index, inference)` selects an action, plays it and records it."""
type Coroutine[Result] = Generator[TimeStep, HostArray | None, Result]
"""It yields time steps, and is sent a policy's inference for each."""


def run_episode(
    take_step: StepFunction,
    timestep: TimeStep,
    max_steps: int,
    gamma: float = 1.0,
    inference_steps: Container[int] = (),
) -> Coroutine[EpisodeResult]:
    """Take steps until the episode ends. Several episodes can run interleaved to batch inference.

    Args:
        take_step: Its `inference` is what this coroutine was sent before that step, or None.
        timestep: The first time step.
        max_steps: The step count at which the episode is cut.
        gamma: The discount in `EpisodeResult.total_reward`.
        inference_steps: The indices of the steps before which it yields.
    """
    total_reward, discount, length = 0.0, 1.0, 0
    while length < max_steps and not (timestep.terminated or timestep.truncated):
        inference = (yield timestep) if length in inference_steps else None
        timestep = take_step(timestep, length, inference)
        total_reward += discount * timestep.reward
        discount, length = discount * gamma, length + 1
    return EpisodeResult(total_reward, length, timestep)


def play_episode(take_step: StepFunction, timestep: TimeStep, max_steps: int) -> EpisodeResult:
    """Call `run_episode` for a `take_step` that needs no batched inference."""
    try:
        next(run_episode(take_step, timestep, max_steps))
    except StopIteration as stop:
        return stop.value
    raise AssertionError("an episode without inference_steps cannot yield")


def reset_env(
    env: Env, read_mask: MaskReader | None, seed: int, options: dict[str, Any] | None = None
) -> TimeStep:
    """Reset `env`, and return its own observation, with a mask if there is `read_mask`."""
    # A user's `reset` may lack the parameter `options`.
    result = env.reset(seed=seed) if options is None else env.reset(seed=seed, options=options)
    observation, info = validate_reset_result(result)
    return TimeStep(observation, None if read_mask is None else read_mask(observation, info))
