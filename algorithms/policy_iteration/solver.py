"""What every solver offers its user: its options, and the policy so far."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, Self

import jax
import numpy as np

from ecoc_envs.algorithms.config import MAX_STATES, PaperConfig, SolverConfig
from ecoc_envs.algorithms.policies.features import TextFeatures
from ecoc_envs.algorithms.policies.policy import Policy
from ecoc_envs.algorithms.policies.user_encoder import UserEncoder
from ecoc_envs.algorithms.policy_iteration.listed_proposers import (
    AllActionsProposer,
    ListedProposer,
)
from ecoc_envs.algorithms.policy_iteration.methods import (
    DefaultMethod,
    Method,
    PaperMethod,
    Problem,
)
from ecoc_envs.algorithms.policy_iteration.parts import Parts, create_listed_parts
from ecoc_envs.algorithms.policy_iteration.sizing import IterationSizes
from ecoc_envs.algorithms.policy_iteration.warm_start import Teacher
from ecoc_envs.algorithms.saved_state import SavedState
from ecoc_envs.algorithms.seeding import MAX_SEED, Stream, derive_key
from ecoc_envs.algorithms.simulation.backend import StateSamplerOption
from ecoc_envs.algorithms.simulation.devices import copy_to_device, copy_to_host
from ecoc_envs.algorithms.simulation.rollouts import validate_rollout_count
from ecoc_envs.algorithms.training import fingerprint
from ecoc_envs.algorithms.training.backend_selection import create_backend
from ecoc_envs.algorithms.training.budget import Budget, Limits, TimeBudgetError
from ecoc_envs.algorithms.training.env_settings import EnvSettings
from ecoc_envs.algorithms.training.history import Iteration
from ecoc_envs.algorithms.training.loop import TrainingLoop
from ecoc_envs.algorithms.training.trainer import Trainer
from ecoc_envs.algorithms.training.validation import Validator
from ecoc_envs.algorithms.types import DeadlineExceededError
from ecoc_envs.codes import Code, random_code
from ecoc_envs.codes.bit_partition import BitPartition
from ecoc_envs.codes.defaults import resolve_code, validate_digit_sizes
from ecoc_envs.simulator import Simulator
from ecoc_envs.spaces.actions import INT32_MAX, ActionSet
from ecoc_envs.spaces.observations import get_array_space, has_valid_values
from ecoc_envs.utils.env_copy import Env, EnvSource, SnapshotHook, resolve_env
from ecoc_envs.utils.running_statistics import get_statistics
from ecoc_envs.utils.validation import validate_integer

CONVERGED_FRACTION = 0.01


class Solver(Trainer):
    """Rollout classification policy iteration on the compiled form of `env`, or on copies of it.

    Args:
        env: A Gymnasium environment, a function that makes one, or a `Simulator`. It is never
            stepped. The one change to it is that wrappers' running statistics are frozen.
        seed: It fixes every random draw.
        code: The actions' codewords. None is `default_code(env)`, or one-vs-all for RCPI.
        config: Every hyperparameter. Each of the next seven options, unless it is None, replaces
            the field of its name. None is `SolverConfig()`.
        gamma: The discount. The default, 1, maximizes what `evaluate` reports.
        states: S, the training states in an iteration.
        rollouts: K, the rollouts for each state and candidate.
        horizon: T, the steps that a rollout plays before the value estimate ends it.
        hidden: The units in each hidden layer.
        learning_rate: Adam's initial learning rate.
        batch_size: The states in a minibatch.
        network: An Equinox module that maps one observation to a vector, in place of the hidden
            layers. The policy and the value estimate each train a copy and add an output layer.
        initial_policy: A `Policy` to start from, by any solver and with any code.
        state_sampler: Where training states come from: a JAX function `key -> state`, or
            "episodes". None is the simulator's `sample_state` if it has one, else episodes.
        backend: "compiled" or "plain". None is compiled wherever that reproduces `env`.
        workers: The plain backend's processes. None is one for each core, up to 16.
        snapshot: The plain backend's hook: `save(env) -> state` and `restore(env, state)`.
        device: "cpu", "gpu" or "tpu"; it is an error if there is none. None is JAX's default.
        cluster: A Dask scheduler's address, `Client` or cluster, to run the plain backend on.
    """

    max_actions: int | None = None

    def __init__(
        self,
        env: EnvSource,
        seed: int = 0,
        *,
        code: Code | None = None,
        config: SolverConfig | PaperConfig | None = None,
        gamma: float | None = None,
        states: int | None = None,
        rollouts: int | None = None,
        horizon: int | None = None,
        hidden: Sequence[int] | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        network: Any = None,
        initial_policy: Policy | None = None,
        state_sampler: StateSamplerOption = None,
        backend: Literal["compiled", "plain"] | None = None,
        workers: int | None = None,
        snapshot: SnapshotHook | None = None,
        device: Literal["cpu", "gpu", "tpu"] | None = None,
        cluster: Any = None,
    ):
        super().__init__(seed, device)
        env, factory = self._resolve_env(env)
        self._env, self._state_sampler = env, state_sampler
        space = get_array_space(env.observation_space)
        sizes = {"states": states, "rollouts": rollouts, "horizon": horizon, "hidden": hidden}
        options = sizes | {"gamma": gamma, "learning_rate": learning_rate, "batch_size": batch_size}
        self.config = _resolve_config(config, options, network, initial_policy, env)
        """The hyperparameters, with the options applied."""
        self._user_encoder = None if network is None else UserEncoder.from_network(network, space)
        self.code = resolve_code(env, self._create_default_code(env) if code is None else code)
        with jax.default_device(self._device):
            self._backend, self._make_kwargs = create_backend(
                env, factory, backend, state_sampler, workers, snapshot, cluster
            )
        try:
            self._env_settings, self._statistics = EnvSettings(env), get_statistics(env)
            actions, teacher = self._backend.actions, None
            if self._backend.name == "compiled" and actions.count > INT32_MAX:
                validate_digit_sizes(self.code, actions.sizes, "the action space")
            if initial_policy is not None:
                teacher = Teacher.from_classifier(initial_policy.classifier, self.code, actions)
            self._partition = self._create_partition()
            profile = self._backend.get_profile(self._partition)
            self._problem = Problem(space, actions, self.code, profile, teacher)
            self._method = self._create_method()
            count, config = math.prod(self._method.candidate_shape), self.config
            validate_rollout_count(config.states or 1, count, config.rollouts or 1)
        except BaseException:
            self._backend.close()
            raise
        logging.getLogger("ecoc_envs").info("%s uses %s", self.name, self.backend)
        self._loop: TrainingLoop | None = None

    @classmethod
    def paper(
        cls,
        env: EnvSource,
        seed: int = 0,
        *,
        code: Code | None = None,
        config: PaperConfig | None = None,
        **options: Any,
    ) -> Self:
        """Return a solver for the method as Dulac-Arnold and others published it in 2012.

        It has a random code (one-vs-all for RCPI), linear hinge classifiers, the "≪" test, Hamming
        decoding and an α-mixture of policies. `learn` returns its last classifier's policy.

        Args:
            env: As for the constructor.
            seed: It also fixes the random code.
            code: The actions' codewords.
            config: None is `PaperConfig()`, which has S = 1000, K = 10 and T = 100.
            options: Any of the constructor's, except `hidden` and `network`.
        """
        if code is None:
            count = ActionSet.from_space(cls._resolve_env(env)[0].action_space).count
            code = cls._create_paper_code(count, validate_integer("seed", seed, 0, MAX_SEED))
        if not isinstance(config := config or PaperConfig(), PaperConfig):
            raise TypeError(f"config for .paper must be a PaperConfig, not {config!r:.60}")
        return cls(env, seed, code=code, config=config, **options)

    @property
    def policy(self) -> Policy:
        """The best policy so far on the validation episodes; for `.paper`, the last."""
        if self._loop is None:
            raise RuntimeError("there is no policy before the first call of learn()")
        return Policy(
            self._env.observation_space,
            self._env.action_space,
            copy_to_host(self._loop.validator.best_policy),
            self.name,
            self._make_kwargs,
            self._backend.masked,
            self._statistics,
        )

    @property
    def backend(self) -> str:
        """Which backend plays the rollouts, and how."""
        return self._backend.description

    @property
    def converged(self) -> bool:
        """Line 26, π_k ∼ π_k−1: whether the last iteration changed at most 1% of the actions."""
        return bool(self.history) and (self.history[-1].changed or 0) <= CONVERGED_FRACTION

    # A subclass chooses its parts by overriding the next five methods.

    @staticmethod
    def _create_default_code(env: Env | Simulator) -> Code | None:
        return None

    @staticmethod
    def _create_paper_code(num_actions: int, seed: int) -> Code:
        return random_code(num_actions, seed=seed)

    def _create_partition(self) -> BitPartition | None:
        """Return the bits in whose sub-MDPs the candidates are played, if any."""
        return None

    def _create_listed_proposer(self) -> ListedProposer:
        return AllActionsProposer.from_code(self.code, self._backend.actions)

    def _create_parts(self, config: SolverConfig, is_exact: bool) -> Parts:
        return create_listed_parts(self._create_listed_proposer(), self.code, config, is_exact)

    def _create_method(self) -> Method:
        problem, config = self._problem, self.config
        if isinstance(config, PaperConfig):
            self.name += ".paper"
            hamming = self.code.name != "one-vs-all" or self._partition is not None
            return PaperMethod(problem, config, self._create_listed_proposer(), hamming)
        parts = self._create_parts(config, problem.profile.is_exact)
        return DefaultMethod(problem, config, parts, self._user_encoder)

    @classmethod
    def _resolve_env(cls, source: EnvSource) -> tuple[Env | Simulator, Callable[[], Env] | None]:
        """Return the environment, and the function that made it."""
        env, factory = resolve_env(source)
        get_array_space(env.observation_space)
        count = ActionSet.from_space(env.action_space).count
        if cls.max_actions is not None and count > cls.max_actions:
            raise ValueError(
                f"{cls.__name__} tries every action in every state, and {count:,} actions exceed "
                f"its limit of {cls.max_actions:,}; use SampledRCPI, which never lists them"
            )
        return env, factory

    @contextmanager
    def _open_session(self, budget: Budget) -> Iterator[None]:
        is_compiled = self._backend.name == "compiled"
        if budget.seconds < math.inf and is_compiled and jax.process_count() > 1:
            raise ValueError(
                "the hosts of jax.distributed must stay synchronized, and their clocks would not; "
                "pass iterations or steps in place of seconds"
            )
        try:
            yield
        except DeadlineExceededError as error:
            raise TimeBudgetError(
                f"seconds={budget.seconds:g} is too short for one iteration, since a step takes "
                f"{error.step_seconds * 1e6:,.3f} µs here; allow more, or lower states, rollouts "
                "or horizon"
            ) from None
        finally:
            self._backend.close()

    def _prepare_training(self, budget: Budget) -> None:
        if self._loop is None:
            self._create_loop(self._method.choose_sizes(), budget)

    def _create_loop(self, sizes: IterationSizes, budget: Budget) -> None:
        method, backend, teacher = self._method, self._backend, self._problem.teacher
        collector = backend.create_collector(
            method.create_plan(sizes), method.candidate_shape, self._partition, self.config
        )
        key = derive_key(self.seed, Stream.STATES)
        sample = collector.sample_initial_states(key, budget.deadline)
        if not has_valid_values(space := self._problem.observation_space, np.asarray(sample[0])):
            raise ValueError(
                f"the simulator gave an observation with NaN or infinity, or outside {space}"
            )
        algorithm = method.create_algorithm(collector.source, sizes, sample.observations)
        state = algorithm.init(derive_key(self.seed, Stream.WEIGHTS), sample)
        algorithm, state, teacher = copy_to_device((algorithm, state, teacher))
        policy = algorithm.get_policy(state)
        validator = Validator(
            backend, policy, self.config, self.seed, budget, method.keeps_last_policy
        )
        self._teacher_policy = teacher and teacher.classifier
        if teacher is not None:
            validator.validate_policy(teacher.classifier, 0, 0, budget)
        self._sizes = sizes
        self._loop = TrainingLoop(algorithm, state, backend, collector, validator, self.seed)

    def _get_loop(self) -> TrainingLoop:
        assert self._loop is not None
        return self._loop

    @property
    def _is_between_blocks(self) -> bool:
        return self._get_loop().is_between_blocks

    def _run_iterations(self, budget: Budget) -> Iterator[Iteration]:
        return self._get_loop().run_iterations(budget, self.history[-1] if self.history else None)

    def _get_rounds(self) -> Sequence[Limits]:
        return self._method.get_rounds()

    def _has_converged(self, round_index: int, previous_best: float) -> bool:
        gain = self._get_best_return() - previous_best
        return self._method.has_converged(round_index, gain, previous_best, self.converged)

    def _get_fingerprint(self) -> dict[str, Any]:
        config, teacher, encoder = self.config, self._problem.teacher, self._user_encoder
        named = "gamma", "states", "rollouts", "horizon", "hidden"
        options = {name: getattr(config, name) for name in named if hasattr(config, name)}
        overrides = config.get_overrides().items()
        options |= {
            "backend": self._backend.name,
            "candidates": math.prod(self._method.candidate_shape),
            "state_sampler": self._state_sampler,
            "initial_policy": teacher
            and fingerprint.compute_array_checksum(teacher.classifier.layers),
            "network": encoder and fingerprint.describe_network(encoder.network),
            "config": {name: v for name, v in overrides if name not in (*named, "candidates")},
        }
        return fingerprint.describe_environment(self._env) | fingerprint.describe_options(options)

    def _get_state(self) -> dict[str, Any]:
        loop = self._get_loop()
        best_policy = loop.validator.best_policy
        return {
            "state": loop.get_state(),
            "best_policy": None if best_policy is self._teacher_policy else best_policy,
            "plan": dict(zip(("states", "rollouts", "batch_size"), self._sizes, strict=True)),
            "validation": loop.validator.get_state(),
            "collector": loop.collector.get_state(),
        }

    def _restore_state(self, saved: SavedState, budget: Budget) -> None:
        sizes = IterationSizes(
            saved.get_integer("plan.states", 1, MAX_STATES),
            saved.get_integer("plan.rollouts", 1),
            saved.get_integer("plan.batch_size", 1, MAX_STATES),
        )
        count = math.prod(self._method.candidate_shape)
        validate_rollout_count(sizes.state_count, count, sizes.rollout_count)
        if sizes != self._sizes:  # the file is from another device or release
            self._create_loop(sizes, budget)
        loop = self._get_loop()
        state = copy_to_device(saved.load_tree("state", loop.get_state()))
        best_policy = self._teacher_policy
        if "best_policy" in saved or best_policy is None:
            best_policy = saved.load_tree("best_policy", loop.algorithm.get_policy(state))
            best_policy = copy_to_device(best_policy)
        loop.collector.restore_state(saved.get_subtree("collector"))
        loop.validator.restore_state(saved.get_subtree("validation"))
        loop.validator.best_policy = best_policy
        loop.restore_state(state)


def _resolve_config(
    config: Any, options: dict[str, Any], network: Any, initial_policy: Any, env: Env | Simulator
) -> SolverConfig | PaperConfig:
    """Apply the `options` that are not None to `config`, and check `initial_policy` for `env`."""
    config = SolverConfig() if config is None else config
    if not isinstance(config, SolverConfig | PaperConfig):
        raise TypeError(f"config must be a SolverConfig, not {config!r:.200}")
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(config, PaperConfig) and ("hidden" in options or network is not None):
        raise ValueError(
            "the published classifiers are linear, so .paper takes no hidden or network"
        )
    config = replace(config, **options).validate_fields()
    if initial_policy is not None:
        if not isinstance(initial_policy, Policy):
            raise ValueError(
                "initial_policy must be a Policy, which learn() and load(path) return, "
                f"not {initial_policy!r}"
            )
        initial_policy.check_fits(env)
        initial_policy.freeze_statistics(env)
        if isinstance(initial_policy.classifier.features, TextFeatures):
            raise ValueError("a solver sees text as characters, so it cannot follow a DQN's policy")
    if isinstance(config, PaperConfig):
        return config
    if network is not None and config.hidden is not None:
        raise ValueError(
            "network replaces the hidden layers, so pass only one of network and hidden"
        )
    if network is None and config.hidden is None and initial_policy is not None:
        hidden = tuple(len(biases) for _, biases in initial_policy.classifier.layers[:-1])
        return replace(config, hidden=hidden or None)
    return config
