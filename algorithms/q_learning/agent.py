"""The agents' base class: their public methods, and training on a Gymnasium environment."""

import copy
import json
import math
import os
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from ecoc_envs.algorithms.collection.episodes import TimeStep, play_episode, reset_env
from ecoc_envs.algorithms.collection.snapshots import count_steps
from ecoc_envs.algorithms.evaluation import play_policy_episode
from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.algorithms.policies.policy import Policy
from ecoc_envs.algorithms.q_learning.config import AgentConfig
from ecoc_envs.algorithms.q_learning.episode_log import EpisodeLog, Episodes
from ecoc_envs.algorithms.q_learning.tables import Transition
from ecoc_envs.algorithms.saved_state import SavedState
from ecoc_envs.algorithms.seeding import derive_seed
from ecoc_envs.algorithms.training import fingerprint
from ecoc_envs.algorithms.training.budget import Budget, Limits
from ecoc_envs.algorithms.training.env_settings import EnvSettings
from ecoc_envs.algorithms.training.history import Iteration
from ecoc_envs.algorithms.training.make_kwargs import MakeKwargs, find_plain_make_kwargs
from ecoc_envs.algorithms.training.trainer import Trainer
from ecoc_envs.algorithms.types import MAX_EPISODE_STEPS
from ecoc_envs.codes import one_vs_all_code
from ecoc_envs.elimination import signals
from ecoc_envs.elimination.eliminator import Eliminator, count_discrete_actions
from ecoc_envs.elimination.records import deserialize_valid_regions
from ecoc_envs.spaces.actions import ActionSet
from ecoc_envs.spaces.masks import MaskReader
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.env_copy import EnvSource, resolve_env
from ecoc_envs.utils.running_statistics import get_statistics
from ecoc_envs.utils.transitions import validate_step_result
from ecoc_envs.utils.validation import InvalidTypeError
from ecoc_envs.wrappers.combined import build_predictor
from ecoc_envs.wrappers.elimination import get_eliminators

MAX_ACTIONS = 2**24


def resolve_config[Config: AgentConfig](
    config_type: type[Config], config: object, options: Mapping[str, Any]
) -> Config:
    """Return `config`, or for None the default, with the `options` that are not None applied."""
    config = config_type() if config is None else config
    if not isinstance(config, config_type):
        raise InvalidTypeError(
            f"config must be an instance of {config_type.__name__}, not {config!r:.60}"
        )
    given = {name: value for name, value in options.items() if value is not None}
    return replace(config, **given).validate_fields()


class Agent(Trainer):
    """It learns from its own episodes, and so never restores a state of the environment."""

    _default_first_round_steps: int
    _uses_signal: ClassVar[bool] = False
    _signal: signals.SignalFunction | None = None

    def __init__(self, env: EnvSource, seed: int, config: AgentConfig, device: str | None):
        super().__init__(seed, device)
        self.env: Any = resolve_env(env)[0]
        self.config = config
        """The hyperparameters."""
        self._env_settings = EnvSettings(self.env)
        count = count_discrete_actions(self.env.action_space, self.name)
        if not 2 <= count <= MAX_ACTIONS:
            raise ValueError(
                f"{self.name} keeps a value for each action, and takes from 2 to {MAX_ACTIONS:,} "
                f"of them, not {count:,}; SampledRCPI and BinaryActionSearchWrapper never list them"
            )
        self.code = one_vs_all_code(count)
        self._actions = ActionSet.from_space(self.env.action_space)
        self._options: dict[str, Any] = {"gamma": config.gamma, "epsilon": config.epsilon}
        """The values that have their own keys in a checkpoint's fingerprint."""
        self._rng = np.random.default_rng(self.seed)
        self._log = EpisodeLog(config.return_window)
        self._step_count = self._validation_steps = 0
        self._masked = False
        self._make_kwargs: MakeKwargs = None
        self._policy: Policy | None = None

    @property
    def policy(self) -> Policy:
        """The greedy policy so far. An eliminating agent's policy holds its eliminator."""
        if not self.history:
            raise RuntimeError("there is no policy before the first call of learn()")
        return self._get_policy()

    @property
    def episodes(self) -> Episodes:
        """Every training episode so far."""
        return self._log.get_episodes()

    @property
    def backend(self) -> str:
        """What plays the episodes."""
        return "Gymnasium steps"

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """Call `policy.predict`, which describes the arguments."""
        return self.policy.predict(observation, state, episode_start, deterministic, action_masks)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save `policy` to the file `path`."""
        self.policy.save(path)

    @abstractmethod
    def _encode_observation(self, observation: Any) -> Any:
        """Validate `observation`, and return the form that `Transition` holds."""

    @abstractmethod
    def _select_action(self, observation: Any, mask: HostArray | None) -> int:
        """Return the zero-based training action for an encoded `observation`."""

    @abstractmethod
    def _learn_transition(self, step: Transition) -> None: ...

    @abstractmethod
    def _export_classifier(self) -> Classifier:
        """Return the greedy policy, which later training does not modify."""

    def _finish_episode(self, total_reward: float) -> None:
        pass

    def _has_just_compiled(self) -> bool:
        """Return whether compilation took most of the first iteration."""
        return False

    def _identify_environment(self) -> None:
        """Find the keywords that rebuild a Gymnasium environment, by playing copies of it."""
        self._make_kwargs, self._validation_steps = count_steps(find_plain_make_kwargs, self.env)

    def _get_policy(self) -> Policy:
        if self._policy is None:
            env, classifier = self.env, self._export_classifier()
            origin = self.name, self._make_kwargs, self._masked, get_statistics(env)
            self._policy = Policy(env.observation_space, env.action_space, classifier, *origin)
        return self._policy

    def _get_best_return(self) -> float:
        mean = self._log.get_recent_mean()
        return -math.inf if mean is None else mean

    def _run_iterations(self, budget: Budget) -> Iterator[Iteration]:
        time_offset = (self.history[-1].seconds if self.history else 0.0) - budget.carried_seconds
        is_timed, progress = budget.seconds < math.inf, 0.0
        reserve_seconds = self.config.validation_fraction * budget.seconds if is_timed else 0.0
        while progress < 1:
            first_step, self._policy = self._step_count, None
            self._run_iteration(budget)
            budget.iterations_spent += 1
            budget.steps_spent += self._step_count - first_step
            if not self.history and self._has_just_compiled():
                budget.check_startup_time()
            progress = budget.get_progress(reserve_seconds)
            best = self._validate_policy(budget) if progress == 1 else self._get_best_return()
            yield Iteration(
                iteration=len(self.history) + 1,
                seconds=time_offset + budget.elapsed,
                steps=self._step_count + self._validation_steps,
                changed=None,
                validation=self._log.get_recent_mean(),
                best=best,
                progress=progress,
            )

    def _run_iteration(self, budget: Budget) -> None:
        last_step = self._step_count + min(self.config.iteration_steps, budget.steps_left)
        while True:
            self._play_training_episode(budget.deadline)
            if self._step_count >= last_step or time.perf_counter() > budget.deadline:
                return

    def _play_training_episode(self, deadline: float) -> None:
        """Play and learn from one episode. One that `deadline` interrupts is not logged."""
        env, read_mask = self.env, MaskReader(self.env)
        read_signal = signals.resolve_signal(self._signal)
        start = reset_env(env, read_mask, int(self._rng.integers(2**32)))
        encoded, has_ended = self._encode_observation(start.observation), False
        self._masked |= start.mask is not None

        def take_step(timestep: TimeStep, index: int, _: None) -> TimeStep:
            nonlocal encoded, has_ended
            action, previous = self._select_action(encoded, timestep.mask), timestep.observation
            if self._signal is not None and not isinstance(previous, str):
                previous = copy.deepcopy(previous)  # the step may overwrite its array
            native, signal = self._actions.starts[0] + action, 0.0
            observation, reward, terminated, truncated, info = validate_step_result(
                env.step(native), native
            )
            if self._uses_signal:
                signal = read_signal(previous, native, reward, observation, info)
                signal = signals.validate_signal(signal)
            has_ended = terminated or truncated or index + 1 == MAX_EPISODE_STEPS
            before, encoded = encoded, self._encode_observation(observation)
            mask = read_mask(observation, info, has_ended)
            if has_ended and mask is not None and not mask.any():
                mask = None
            self._step_count += 1
            step = Transition(before, action, reward, encoded, mask, terminated, signal)
            self._learn_transition(step)
            truncated = truncated or time.perf_counter() > deadline
            return TimeStep(observation, mask, reward, terminated, truncated)

        total_reward, length, last = play_episode(take_step, start, MAX_EPISODE_STEPS)
        if has_ended:
            row = self._step_count, length, total_reward, last.terminated
            self._log.add_episodes(Episodes(*(np.array([value]) for value in row)))
            self._finish_episode(total_reward)

    def _validate_policy(self, budget: Budget) -> float:
        """Return the greedy policy's mean return, which differs from the exploring episodes'."""
        predict, read_mask = build_predictor(self._get_policy()), MaskReader(self.env)
        config, returns = self.config, list[float]()
        steps_left = min(
            config.validation_fraction * budget.steps_spent, config.max_validation_steps
        )
        steps_per_second = (budget.steps_spent + 1) / budget.elapsed
        eliminators = self._get_unfrozen_eliminators()
        try:
            for eliminator in eliminators:
                eliminator.frozen = True
            while steps_left > 0:
                steps_to_deadline = (budget.deadline - time.perf_counter()) * steps_per_second
                if (max_steps := int(min(steps_to_deadline, MAX_EPISODE_STEPS))) < 1:
                    break
                seed = derive_seed(self.seed, self._step_count, len(returns))
                episode = play_policy_episode(predict, self.env, read_mask, max_steps, seed)
                if not episode.is_cut or max_steps == MAX_EPISODE_STEPS:
                    returns.append(episode.total_reward)
                steps_left -= episode.length
                self._validation_steps += episode.length
        finally:
            for eliminator in eliminators:
                eliminator.frozen = False
        return float(np.mean(returns)) if returns else self._get_best_return()

    def _get_rounds(self) -> list[Limits]:
        steps = self.config.first_round_steps or self._default_first_round_steps
        return [Limits(steps=steps * 2**index) for index in range(self.config.max_rounds)]

    def _has_converged(self, round_index: int, previous_best: float) -> bool:
        if round_index <= 1 or len(np.unique(self.episodes.returns)) <= 1:
            return False  # equal returns mean that it has not found any reward yet
        gain = self._get_best_return() - previous_best
        return gain <= self.config.min_round_gain * abs(previous_best)

    def _get_fingerprint(self) -> dict[str, Any]:
        options = self._options | {"backend": self.backend}
        entries = fingerprint.describe_environment(self.env) | fingerprint.describe_options(options)
        overrides = {k: v for k, v in self.config.get_overrides().items() if k not in options}
        # These go under a key that every run has, so that a default run compares them too.
        return entries | ({"solver": [self.name, overrides]} if overrides else {})

    def _get_state(self) -> dict[str, Any]:
        return {
            "generator": json.dumps(self._rng.bit_generator.state),
            "episodes": self.episodes,
            "steps": self._step_count,
            "validation_steps": self._validation_steps,
            "masked": self._masked,
            "wrappers": [eliminator.state for eliminator in self._get_unfrozen_eliminators()],
        }

    def _restore_state(self, saved: SavedState, budget: Budget) -> None:
        self._rng.bit_generator.state = json.loads(saved.get_text("generator"))
        self._log, self._policy = EpisodeLog(self.config.return_window), None
        self._log.add_episodes(Episodes(*(saved[f"episodes.{name}"] for name in Episodes._fields)))
        self._step_count, self._masked = saved.get_integer("steps"), bool(saved["masked"])
        self._validation_steps = saved.get_integer("validation_steps")
        if eliminators := self._get_unfrozen_eliminators():
            self.env.reset()  # which allocates their states
        for index, eliminator in enumerate(eliminators):
            empty: Any = eliminator.state
            state = saved.load_tree(f"wrappers.{index}", empty._replace(valid=None))
            valid = deserialize_valid_regions(state, f"wrappers.{index}.", saved) or empty.valid
            eliminator.state = state._replace(valid=valid)

    def _get_unfrozen_eliminators(self) -> list[Eliminator]:
        eliminators = get_eliminators(self.env) if isinstance(self.env, gym.Env) else []
        return [eliminator for eliminator in eliminators if not eliminator.frozen]
