"""A worker's copy of the user's environment, and three strategies that restore its state."""

import math
import pickle
import random
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from ecoc_envs.algorithms.collection.episodes import StepFunction, TimeStep, play_episode
from ecoc_envs.algorithms.types import MAX_EPISODE_STEPS
from ecoc_envs.spaces import masks, observations
from ecoc_envs.utils.arrays import Array, HostArray
from ecoc_envs.utils.env_copy import Env, deserialize_env, get_layers
from ecoc_envs.utils.pickling import dump_object, is_picklable, load_object
from ecoc_envs.utils.transitions import validate_reset_result, validate_step_result
from ecoc_envs.wrappers.elimination import get_eliminators

_GENERATOR_TYPES = np.random.Generator, np.random.RandomState, random.Random
_CONSTANT_TYPES = gym.Space, EnvSpec, types.FunctionType, type
_MAX_SEEK_POINTS, _MAX_SEEK_BYTES = 4096, 2**26


@dataclass(frozen=True)
class CarryOver:
    """How an environment's episodes depend on earlier ones."""

    layer_count: int
    """The number of layers, from the outermost, whose attributes hold that state."""
    episode_count: int
    """The length of the data set that `reset` iterates over, or 1 if there is none."""
    is_complete: bool
    """Whether the end of that data set was found."""
    skips_by_playing: bool
    """Whether skipping an episode takes its steps as well as its reset."""
    skips_wrappers: bool
    """Whether the wrappers must not keep statistics of the skipped episodes' random actions."""
    needs_streams: bool
    """Whether it keeps statistics, so that a policy must be played for consecutive episodes."""


class EnvCopy:
    """A copy of an environment that takes zero-based digits, and returns validated arrays.

    Args:
        source: The result of `serialize_env`. The user's own process passes a clone instead, since
            deserializing would redefine a script's classes.
        uses_global_rng: Whether to seed the global generators of NumPy and `random` too.
        carry_over: How its episodes depend on earlier ones, if they do.
    """

    strategy_name: ClassVar[str]
    step_count: ClassVar[int] = 0
    """The steps of all copies in this process."""

    def __init__(
        self, source: bytes | Env, uses_global_rng: bool, carry_over: CarryOver | None = None
    ):
        self.env, hook = deserialize_env(source) if isinstance(source, bytes) else (source, None)
        self.hook: Any = hook
        self.layers = get_layers(self.env)
        for eliminator in get_eliminators(self.env):
            eliminator.seal()  # rollouts compare actions under one fixed mask
        self.time_limits: list[Any] = [
            layer for layer in self.layers if isinstance(layer, gym.wrappers.TimeLimit)
        ]
        self._read_mask = masks.MaskReader(self.env)
        self._uses_global_rng, self._carry_over = uses_global_rng, carry_over
        shared = self._shared_objects = _find_shared_objects(self.layers)
        self._shared_indices = {id(value): index for index, value in enumerate(shared)}
        self._generators = [value for value in shared if isinstance(value, _GENERATOR_TYPES)]
        self._generators += [value.np_random for value in shared if isinstance(value, gym.Space)]
        self._observation_space = self.env.observation_space
        self._observation_shape = observations.get_array_space(self._observation_space).shape or ()
        self._native_actions = self._read_mask.actions
        self.actions = self._native_actions.zero_based
        if carry_over is not None:
            self._seek_points = _get_seek_points(source, carry_over)
            if not self._seek_points:
                self._seek_points.append(self.save_layers(carry_over.layer_count))

    def reset(self, seed: int, position: int | None = 0) -> TimeStep:
        """Start an episode.

        Args:
            seed: It fixes every generator.
            position: With `carry_over`, how many episodes precede this one since the environment
                was serialized. None continues after the last episode that this copy played.
        """
        if self._carry_over is not None and position is not None:
            self._seek_episode(self._carry_over, position)
        return self.start_episode(seed)

    def start_episode(self, seed: int) -> TimeStep:
        """Reset the environment, whatever state it carries over."""
        self._seed_generators(seed + 1)
        observation, info = validate_reset_result(self.env.reset(seed=seed))
        return self._create_timestep(observation, 0.0, False, False, info)

    def step(self, action: Array) -> TimeStep:
        """Play `action`, which has the shape `actions.shape`."""
        space = self._native_actions
        native = (
            space.to_native(np.add(action, space.starts).reshape(space.shape))
            if space.shape
            else int(action) + space.starts[0]
        )
        EnvCopy.step_count += 1
        return self._create_timestep(*validate_step_result(self.env.step(native), native))

    def sample_action(self, mask: HostArray | None, noise: HostArray) -> Array:
        """Return a uniform legal action, given large random integers `noise` [digit]."""
        sizes = self.actions.sizes
        return self.actions.from_digits(masks.sample_legal_digits(mask, sizes, noise), sizes)

    def save_layers(self, layer_count: int) -> bytes:
        """Pickle the attributes of the outermost `layer_count` layers."""
        attributes = [vars(layer) for layer in self.layers[:layer_count]]
        return dump_object(attributes, lambda value: self._shared_indices.get(id(value)))

    def restore_layers(self, snapshot: bytes, selection: slice = slice(None)) -> None:
        """Restore the `selection` of the layers that `save_layers` pickled."""
        saved = load_object(snapshot, self._shared_objects.__getitem__)
        for layer, attributes in list(zip(self.layers, saved, strict=False))[selection]:
            layer.__dict__ = attributes

    def start_rollout(self, seed: int) -> None:
        """Reseed the generators and restart the time limits, keeping the current state."""
        self._seed_generators(seed)
        for limit in self.time_limits:
            limit._elapsed_steps = 0

    def save_state(self) -> bytes:
        raise NotImplementedError

    def restore_state(self, snapshot: bytes) -> None:
        raise NotImplementedError

    def _seek_episode(self, carry_over: CarryOver, position: int) -> None:
        points = self._seek_points
        max_points = max(1, min(_MAX_SEEK_POINTS, _MAX_SEEK_BYTES // len(points[0])))
        interval = math.ceil(carry_over.episode_count / max_points)
        step_count = EnvCopy.step_count
        while len(points) <= position // interval:
            self.restore_layers(points[-1])
            self._skip_episodes(carry_over, (len(points) - 1) * interval, len(points) * interval)
            points.append(self.save_layers(carry_over.layer_count))
        EnvCopy.step_count = step_count  # each process repeats these, and the scan counted them
        self.restore_layers(points[position // interval])
        self._skip_episodes(carry_over, position - position % interval, position)
        if carry_over.skips_wrappers:
            self.restore_layers(points[0], slice(len(self.layers) - 1))

    def _skip_episodes(self, carry_over: CarryOver, start: int, stop: int) -> None:
        for seed in range(start, stop):
            timestep = self.start_episode(seed)
            if carry_over.skips_by_playing:
                play_episode(create_random_step(self, seed), timestep, MAX_EPISODE_STEPS)

    def _create_timestep(
        self, observation: Any, reward: float, terminated: bool, truncated: bool, info: Any
    ) -> TimeStep:
        is_final = terminated or truncated
        array = observations.validate_observation(
            self._observation_space, self._observation_shape, observation, is_final
        )
        mask = self._read_mask(observation, info, is_final)
        return TimeStep(array, mask, reward, terminated, truncated)

    def _get_generators(self) -> Iterable[Any]:
        values = vars(self.layers[-1]).values()
        return [*self._generators, *(v for v in values if isinstance(v, _GENERATOR_TYPES))]

    def _seed_generators(self, seed: int) -> None:
        """Seed each generator in place, since other objects may refer to it."""
        for index, generator in enumerate(self._get_generators()):
            if isinstance(generator, np.random.Generator):
                bits = generator.bit_generator
                bits.state = _compute_generator_state(type(bits), seed, index)
            else:
                generator.seed((seed + index) % 2**32)
        if self._uses_global_rng:
            np.random.seed(seed % 2**32)
            random.seed(seed)


class HookEnv(EnvCopy):
    """Restores states with the user's `snapshot` functions."""

    strategy_name = "the hook"

    def save_state(self) -> bytes:
        return cloudpickle.dumps(self.hook[0](self.env))

    def restore_state(self, snapshot: bytes) -> None:
        self.hook[1](self.env, pickle.loads(snapshot))


class DeepCopyEnv(EnvCopy):
    """Deep-copies each layer's attributes, and restores them into the same layer objects.

    A function that closes over the environment therefore still reads the current state.
    """

    strategy_name = "a deep copy"

    def __init__(self, source: bytes, uses_global_rng: bool, carry_over: CarryOver | None = None):
        super().__init__(source, uses_global_rng, carry_over)
        self._new_generators: dict[int, np.random.Generator] = {}
        """By negative index, those created after `source`, as `reset(seed=)` creates one."""

    def start_episode(self, seed: int) -> TimeStep:
        self._new_generators = {}
        return super().start_episode(seed)

    def save_state(self) -> bytes:
        generators: dict[int, tuple[int, np.random.Generator]] = {}

        def get_index(value: Any) -> int | None:
            index = self._shared_indices.get(id(value))
            if index is None and type(value) is np.random.Generator:
                return generators.setdefault(id(value), (-1 - len(generators), value))[0]
            return index

        snapshot = dump_object([vars(layer) for layer in self.layers], get_index)
        self._new_generators = dict(generators.values())
        return snapshot

    def restore_state(self, snapshot: bytes) -> None:
        saved = load_object(snapshot, self._get_object)
        for layer, attributes in zip(self.layers, saved, strict=True):
            layer.__dict__ = attributes

    def _get_object(self, index: int) -> Any:
        if index >= 0:
            return self._shared_objects[index]
        if index not in self._new_generators:
            self._new_generators[index] = np.random.default_rng()  # `start_rollout` seeds it
        return self._new_generators[index]

    def _get_generators(self) -> Iterable[Any]:
        new = self._new_generators
        return [*self._generators, *(new[index] for index in sorted(new, reverse=True))]


class ReplayEnv(EnvCopy):
    """Restores a state by replaying its episode from the seeded reset."""

    strategy_name = "replay"
    _calls: list[tuple[str, Any]]

    def start_episode(self, seed: int) -> TimeStep:
        self._calls = [("start_episode", seed)]
        if self._carry_over is not None:
            carried = self.save_layers(self._carry_over.layer_count)
            self._calls.insert(0, ("restore_layers", carried))
        return super().start_episode(seed)

    def step(self, action: Array) -> TimeStep:
        self._calls.append(("step", action.tolist()))
        return super().step(action)

    def start_rollout(self, seed: int) -> None:
        self._calls.append(("start_rollout", seed))
        super().start_rollout(seed)

    def save_state(self) -> bytes:
        return pickle.dumps(self._calls)

    def restore_state(self, snapshot: bytes) -> None:
        self._calls = pickle.loads(snapshot)
        for method, argument in self._calls:
            getattr(EnvCopy, method)(self, argument)


def create_random_step(
    env: EnvCopy, seed: int, trajectory: list[TimeStep] | None = None
) -> StepFunction:
    """Return a function that plays uniform legal actions, and appends results to `trajectory`."""
    rng, digit_count = np.random.default_rng(seed), len(env.actions.sizes)

    def take_step(timestep: TimeStep, *_: object) -> TimeStep:
        timestep = env.step(env.sample_action(timestep.mask, rng.integers(2**62, size=digit_count)))
        if trajectory is not None:
            trajectory.append(timestep)
        return timestep

    return take_step


def play_randomly(env: EnvCopy, start: TimeStep, seed: int, max_steps: int) -> list[TimeStep]:
    """Return the results of random legal steps from `start`, to the episode's end or the limit."""
    trajectory: list[TimeStep] = []
    play_episode(create_random_step(env, seed, trajectory), start, max_steps)
    return trajectory


def count_steps[Result](function: Callable[..., Result], *arguments: Any) -> tuple[Result, int]:
    """Return the result of a call, and the number of steps that copies took during it."""
    before = EnvCopy.step_count
    return function(*arguments), EnvCopy.step_count - before


@lru_cache(maxsize=1)
def _get_seek_points(source: bytes, carry_over: CarryOver) -> list[bytes]:
    """Return the snapshots, at equal intervals of episodes, that a process's copies share."""
    return []


@lru_cache(maxsize=256)  # the candidates in a state share one seed, and seeding is slow
def _compute_generator_state(bit_generator_type: Any, seed: int, index: int) -> dict[str, Any]:
    return bit_generator_type([seed, index]).state


def _find_shared_objects(layers: list[Any]) -> list[Any]:
    """Return what a snapshot references instead of copying, in one order for every process."""
    shared = {id(layer): layer for layer in layers}
    layer_ids = set(shared)
    pending: list[Any] = []

    def visit_object(value: Any) -> int | None:
        is_read_only = isinstance(value, np.ndarray) and not value.flags.writeable
        if is_read_only or isinstance(value, _CONSTANT_TYPES + _GENERATOR_TYPES):
            shared.setdefault(id(value), value)
        if isinstance(value, gym.spaces.Dict):
            pending.extend(value.values())
        elif isinstance(value, gym.Space):
            pending.extend(vars(value).get("spaces", ()))
        return 0 if id(value) in layer_ids or isinstance(value, gym.Space | EnvSpec) else None

    for layer in layers:
        for name, value in vars(layer).items():
            # Copying the transition table of Taxi or FrozenLake takes as long as a hundred steps.
            if (name == "P" and isinstance(value, dict)) or not is_picklable(value, layers):
                shared.setdefault(id(value), value)
            else:
                pending.append(value)
    while pending:
        dump_object(pending.pop(), visit_object)
    return list(shared.values())
