"""Select a DQN's best greedy policy, since the latest one often loops or regresses.

A trial is a sequence of training episodes that one fixed greedy policy plays.
"""

import math
from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np

from ecoc_envs.algorithms.policies.classifier import Classifier
from ecoc_envs.algorithms.q_learning.config import DQNConfig
from ecoc_envs.algorithms.saved_state import SavedState


class PolicySelector:
    """Schedules the trials that `config` describes, and holds the best policy."""

    def __init__(self, config: DQNConfig) -> None:
        self.candidate: Classifier | None = None
        """The policy that plays the next episode. None is the ε-greedy agent."""
        self.best: Classifier | None = None
        self._config = config
        self._candidate_returns: list[float] = []
        self._best_returns: list[float] = []
        self._trial_count = self._start_step = self._steps_spent = 0

    @property
    def best_return(self) -> float:
        return fmean(self._best_returns) if self._best_returns else -math.inf

    def record_episode(self, total_reward: float, step_count: int, latest: Classifier) -> None:
        """Record an episode's return, and set `candidate` for the next episode.

        Args:
            total_reward: The episode's undiscounted return.
            step_count: The agent's training steps so far.
            latest: Its current greedy policy.
        """
        config = self._config
        if self.candidate is None:
            is_promising = total_reward > self.best_return
            fraction = config.promising_trial_fraction if is_promising else config.trial_fraction
            if self._steps_spent < fraction * step_count:
                self._trial_count += 1
                is_retrial = self._trial_count % config.retrial_interval == 0
                self.candidate = self.best if is_retrial else latest
                self._candidate_returns, self._start_step = [], step_count
            return
        if self.candidate is self.best:
            self._best_returns.append(total_reward)
        else:
            self._candidate_returns.append(total_reward)
            if fmean(self._candidate_returns) > self.best_return:
                if self.best is not None and len(self._candidate_returns) < config.trial_episodes:
                    return
                self.best, self._best_returns = self.candidate, self._candidate_returns
        self.candidate = None
        self._steps_spent += step_count - self._start_step

    def get_state(self) -> dict[str, Any]:
        """Return the tensors for a checkpoint, by stored name."""
        is_retrial = self.candidate is not None and self.candidate is self.best
        return {
            "playing": None if is_retrial else self.candidate,
            "rechecking": is_retrial,
            "kept": self.best,
            "returns": np.array(self._candidate_returns),
            "kept_returns": np.array(self._best_returns),
            "counts": np.array([self._trial_count, self._start_step, self._steps_spent]),
        }

    def restore_state(
        self, saved: SavedState, get_template: Callable[[SavedState], Classifier]
    ) -> None:
        """Load `saved`. `get_template` returns a classifier with the structure of a subtree."""
        self.candidate, self.best = (
            saved.load_tree(name, get_template(saved.get_subtree(name))) if name in saved else None
            for name in ("playing", "kept")
        )
        if saved["rechecking"]:
            self.candidate = self.best
        self._candidate_returns = saved["returns"].tolist()
        self._best_returns = saved["kept_returns"].tolist()
        self._trial_count, self._start_step, self._steps_spent = saved["counts"].tolist()
