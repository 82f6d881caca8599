"""Convert a checkpoint of each earlier format version to the next. See docs/files.md."""

import re
from typing import Any

import numpy as np

from ecoc_envs.storage.container import Tensors

type Header = dict[str, Any]

SETTINGS_KEY = "environment settings"

_VERSION_2_HISTORY = (
    *("iteration", "seconds", "steps", "changed", "validation", "best", "progress"),
    *("rollout_seconds", "fit_seconds"),
)
_VERSION_2_NAMES = {
    r"place\.before": "position.previous_best",
    r"place\.spent\.warming": "position.startup_seconds",
    r"place\.(spent\.)?": "position.",
    r"kept\.": "best_policy.",
    r"warming_up": "state.is_warming_up",
    r"backend\.found\.": "state.source.",
    r"backend\.bank\.": "collector.buffer.",
    r"backend\.steps_per_walk": "collector.steps_per_segment",
    r"learner\.classifiers\.": "state.classifiers.",
    r"learner\.trained": "state.trained_count",
    r"learner\.agent\.candidates\.memory\.": "state.proposer.",
    r"learner\.agent\.classifier\.features\.": "state.actor.encoder.features.",
    r"learner\.agent\.classifier\.biases": "state.actor.head.action_biases",
    r"learner\.agent\.unit": "state.statistics.scale",
    r"learner\.mean_gap": "state.statistics.gap",
    r"learner\.bounds\.richest": "state.statistics.max_reward",
    r"learner\.bounds\.anchored": "state.statistics.is_anchored",
    r"learner\.optimiser\.count": "state.optimizer.count",
    r"learner\.optimiser\.(mu|nu)\.1": r"state.optimizer.\1.0.head.action_biases",
}
"""By the pattern of a version 2 name's prefix, its replacement."""
_VERSION_2_NETWORKS = {
    "learner.agent.classifier.layers": ("state.actor.encoder", "state.actor.head"),
    "learner.critic": ("state.critic.encoder", "state.critic"),
    "learner.agent.critic": ("state.target_critic.encoder", "state.target_critic"),
    "learner.optimiser.mu.0": ("state.optimizer.mu.0.encoder", "state.optimizer.mu.0.head"),
    "learner.optimiser.nu.0": ("state.optimizer.nu.0.encoder", "state.optimizer.nu.0.head"),
    "learner.optimiser.mu.2": ("state.optimizer.mu.1.encoder", "state.optimizer.mu.1"),
    "learner.optimiser.nu.2": ("state.optimizer.nu.1.encoder", "state.optimizer.nu.1"),
}
"""By a version 2 list of layers, the owners of its hidden layers and of its output layer."""


def migrate_version_1(header: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Add version 2's entries, with the values that mean "not recorded"."""
    added: Tensors = {"validation_steps": np.array(0)}
    if "kept_return" in tensors:
        added |= {
            "validation.mean": tensors["kept_return"],
            "validation.variance": np.array(0.0),
            "validation.episode_count": np.array(0),
            "validation.next_step": np.array(0),
            "learner.mean_gap": np.zeros((), np.float32),
        }
    for pool in "backend.found", "backend.bank":
        if f"{pool}.ages" in tensors:
            added[f"{pool}.rewards"] = np.zeros(tensors[f"{pool}.ages"].size, np.float32)
    return header | {SETTINGS_KEY: {}}, tensors | added


def migrate_version_2(header: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Name the history's columns, and split each network into an encoder and an output layer."""
    if "value of candidates" in header:  # a solver, which had no such options
        header = header | {"value of network": None, "value of config": {}}
    migrated: Tensors = {}
    for name, tensor in tensors.items():
        for pattern, replacement in _VERSION_2_NAMES.items():
            name = re.sub(f"^{pattern}", replacement, name)
        migrated[name] = tensor
    if "history" in migrated:
        columns = zip(_VERSION_2_HISTORY, migrated.pop("history").T, strict=True)
        migrated |= {f"history.{name}": column for name, column in columns}
    for old, (encoder, output) in _VERSION_2_NETWORKS.items():
        depth = 0
        while f"{old}.{depth}.0" in migrated:
            is_last = f"{old}.{depth + 1}.0" not in migrated
            new = f"{output}.layer" if is_last else f"{encoder}.layers.{depth}"
            migrated |= {f"{new}.{part}": migrated.pop(f"{old}.{depth}.{part}") for part in "01"}
            depth += 1
    for name in [name for name in migrated if name.startswith("state.actor.encoder.features.")]:
        for critic in "critic", "target_critic":  # they shared the actor's features
            migrated[name.replace("actor", critic, 1)] = migrated[name]
    if "plan.states" in migrated:  # four minibatches, or more of the first hidden layer's size
        state_count = migrated["plan.states"].item()
        width = len(migrated.get("state.critic.encoder.layers.0.1", [0]))
        migrated["plan.batch_size"] = np.array(max(1, min(state_count // 4, width)))
    return header, migrated
