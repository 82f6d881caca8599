"""`QLearning` and `AEQLearning`."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import equinox as eqx
import gymnasium as gym
import jax
import numpy as np
from gymnasium import spaces

from ecoc_envs.algorithms.policies.classifier import ActionFilter, Classifier
from ecoc_envs.algorithms.policies.features import JointFeatures, OneHotFeatures
from ecoc_envs.algorithms.policies.greedy import GreedyPolicy
from ecoc_envs.algorithms.q_learning import compiled
from ecoc_envs.algorithms.q_learning.action_selection import select_epsilon_greedy
from ecoc_envs.algorithms.q_learning.agent import Agent, resolve_config
from ecoc_envs.algorithms.q_learning.config import QLearningConfig
from ecoc_envs.algorithms.q_learning.episode_log import Episodes
from ecoc_envs.algorithms.q_learning.tables import Tables, Transition
from ecoc_envs.algorithms.saved_state import SavedState
from ecoc_envs.algorithms.seeding import derive_key
from ecoc_envs.algorithms.simulation.backend import CompiledBackend
from ecoc_envs.algorithms.simulation.devices import copy_to_device, copy_to_host
from ecoc_envs.algorithms.simulation.standardization import standardize_simulator
from ecoc_envs.algorithms.training.backend_selection import resolve_simulator
from ecoc_envs.algorithms.training.budget import Budget
from ecoc_envs.algorithms.training.make_kwargs import find_compiled_make_kwargs
from ecoc_envs.algorithms.types import MAX_EPISODE_STEPS
from ecoc_envs.elimination import signals
from ecoc_envs.elimination.ridge import Beta, RidgeSettings, RidgeState
from ecoc_envs.simulator import Simulator
from ecoc_envs.spaces.observations import get_array_space, validate_observation
from ecoc_envs.utils.arrays import HostArray
from ecoc_envs.utils.env_copy import EnvSource
from ecoc_envs.utils.validation import validate_choice

MAX_TABLE_ENTRIES = 2**27


class QLearning(Agent):
    """Watkins' Q-learning, with a table of every observation and action.

    Args:
        env: A Gymnasium environment, a function that makes one, or a `Simulator`. Its observations
            are finite and its actions `Discrete`. The agent steps it, unless it is compiled.
        seed: It fixes every random draw.
        config: Every hyperparameter. Each of the next three options, unless it is None, replaces
            the field of its name. None is `QLearningConfig()`.
        gamma: The discount, by default 0.99.
        epsilon: The probability of a random action, by default 0.05.
        halving: The updates after which a value's learning rate is 1/2, by default 100.
        backend: "compiled" or "plain". None is compiled wherever that reproduces `env`.
        device: "cpu", "gpu" or "tpu"; it is an error if there is none. None is JAX's default.
    """

    config: QLearningConfig
    _default_first_round_steps = 2**16

    def __init__(
        self,
        env: EnvSource,
        seed: int = 0,
        *,
        config: QLearningConfig | None = None,
        gamma: float | None = None,
        epsilon: float | None = None,
        halving: float | None = None,
        backend: Literal["compiled", "plain"] | None = None,
        device: str | None = None,
    ):
        options = {"gamma": gamma, "epsilon": epsilon, "halving": halving}
        super().__init__(env, seed, resolve_config(QLearningConfig, config, options), device)
        self._options["halving"] = self.config.halving
        space = self._observation_space = self.env.observation_space
        self._features: OneHotFeatures | JointFeatures = (
            OneHotFeatures(int(space.start), int(space.n))
            if isinstance(space, spaces.Discrete)
            else JointFeatures.from_space(space)
        )
        shape = self._features.size, self.code.num_actions
        if shape[0] * shape[1] > MAX_TABLE_ENTRIES:
            raise ValueError(
                f"a table of {shape[0]:,} observations × {shape[1]:,} actions passes the limit of "
                f"{MAX_TABLE_ENTRIES:,} entries; use DQN or AEDQN"
            )
        self._observation_shape = get_array_space(space).shape or ()
        self._tables = Tables(np.zeros(shape, np.float32), np.zeros(shape, np.int32), None)
        self._lanes: compiled.Lanes | None = None
        self._learner: compiled.CompiledQLearning | None = None
        if (sim := self._resolve_simulator(backend)) is None:
            self._identify_environment()
        else:
            standard = standardize_simulator(sim)
            self._learner = compiled.CompiledQLearning(standard, self._features, self.config)
            self._default_first_round_steps, self._masked = 2**20, standard.masked
            self._make_kwargs = find_compiled_make_kwargs(self.env, sim)

    @property
    def backend(self) -> str:
        return super().backend if self._learner is None else "compiled episodes"

    def _resolve_simulator(self, backend: str | None) -> Simulator | None:
        validate_choice("backend", backend, [None, "compiled", "plain"])
        if isinstance(self.env, gym.Env) and (self._signal or self._get_unfrozen_eliminators()):
            if backend == "compiled":
                wrapper = "an ActionEliminationWrapper that is not frozen"
                cause = "a signal function" if self._signal else wrapper
                raise ValueError(f"{cause} needs the plain backend")
            return None
        return resolve_simulator(self.env, backend)

    def _get_state(self) -> dict[str, Any]:
        return super()._get_state() | {"tables": self._tables, "walkers": self._lanes}

    def _restore_state(self, saved: SavedState, budget: Budget) -> None:
        super()._restore_state(saved, budget)
        self._tables = saved.load_tree("tables", self._tables)
        if self._learner is not None:
            shapes = eqx.filter_eval_shape(self._learner.init, derive_key(0))
            lanes = saved.load_tree("walkers", shapes)
            self._tables, self._lanes = copy_to_device((self._tables, lanes))

    def _run_iteration(self, budget: Budget) -> None:
        if self._learner is None:
            return super()._run_iteration(budget)
        # The tables are donated, so Ctrl-C must not come before the new ones are assigned. It
        # interrupts only the main thread.
        with ThreadPoolExecutor(1) as executor:
            run = jax.default_device(self._device)(self._run_compiled_iteration)
            executor.submit(run, self._learner).result()

    def _run_compiled_iteration(self, learner: compiled.CompiledQLearning) -> None:
        if self._lanes is None:
            self._lanes = learner.init(derive_key(self.seed))
            self._tables = copy_to_device(self._tables)
        inputs, state = (
            (learner, derive_key(self.seed, self._step_count)),
            (self._tables, self._lanes),
        )
        (self._tables, self._lanes), log = compiled.run_iteration(inputs, state)
        lengths, returns, terminated, signal_values = (np.asarray(rows).ravel() for rows in log)
        for extreme in signal_values.min(), signal_values.max():
            signals.validate_signal(extreme)
        if not np.isfinite(returns).all():
            raise ValueError("the simulator gave a reward of NaN or infinity")
        ends = np.flatnonzero(lengths)
        steps = self._step_count + ends + 1
        self._log.add_episodes(Episodes(steps, lengths[ends], returns[ends], terminated[ends]))
        self._step_count += len(lengths)

    def _has_just_compiled(self) -> bool:
        return self._learner is not None

    def _validate_policy(self, budget: Budget) -> float:
        if self._learner is None:
            return super()._validate_policy(budget)
        backend = CompiledBackend(self._learner.sim.inner)
        policy = copy_to_device(GreedyPolicy(self._get_policy().classifier, backend.actions))
        count, key = self.config.validation_episodes, derive_key(self.seed, self._step_count, 0)
        returns, _ = backend.play_episodes(policy, count, MAX_EPISODE_STEPS, 1.0, key)
        self._validation_steps += backend.step_count
        return float(returns.mean(dtype=float))

    def _encode_observation(self, observation: Any) -> int:
        space = self._observation_space
        array = validate_observation(space, self._observation_shape, observation)
        row = int(self._features.get_index(array))
        if not 0 <= row < self._features.size:  # as for a `MultiBinary` entry above 1
            raise ValueError(f"the observation {observation!r} is not in {space}")
        return row

    def _select_action(self, observation: Any, mask: HostArray | None) -> int:
        noise, values = self._rng.random(self.code.bits + 1), self._tables.values[observation]
        allowed = self._tables.get_allowed_actions(observation, mask, np)
        explores = noise[-1] < self.config.epsilon
        return int(select_epsilon_greedy(values, allowed, explores, noise[:-1]))

    def _learn_transition(self, step: Transition) -> None:
        self._tables = self._tables.apply_transition(step, self.config, np)

    def _export_classifier(self) -> Classifier:
        values, visits, eliminator = copy_to_host(self._tables)
        # An untried action still has its initial value, which is no estimate.
        values[visits == 0] = values.min() - 1
        layers = ((values, np.zeros(self.code.bits, np.float32)),)
        action_filter = None if eliminator is None else ActionFilter(eliminator)
        return Classifier(self._features, layers, self.code, False, None, action_filter)


class AEQLearning(QLearning):
    """Q-learning that neither plays nor bootstraps from an eliminated action.

    Args:
        signal: `signal(observation, action, reward, next_observation, info)`. None reads
            `info["eliminate"]`, or a simulator's `signal`.
        beta, ridge, threshold: The eliminator's β, λ and ℓ, as for `Eliminator`.
        options: Those of `QLearning`.
    """

    _uses_signal = True

    def __init__(
        self,
        env: EnvSource,
        seed: int = 0,
        *,
        signal: signals.SignalFunction | None = None,
        beta: Beta = None,
        ridge: float = RidgeSettings().ridge,
        threshold: float = RidgeSettings().threshold,
        **options: Any,
    ):
        settings = RidgeSettings.from_arguments(beta, ridge, threshold)
        self._signal = None if signal is None else signals.resolve_signal(signal)
        super().__init__(env, seed, **options)
        if self._learner is not None and signal is not None:
            raise ValueError("a Simulator gives its signal by its own method, and takes no signal=")
        if self._learner is not None and not compiled.has_signal(self._learner.sim):
            raise ValueError(signals.MISSING_SIGNAL_MESSAGE)
        self._options |= settings._asdict()
        eliminator = RidgeState.create_empty(self.code.bits, self._features.size, True, settings)
        self._tables = self._tables._replace(eliminator=eliminator)
