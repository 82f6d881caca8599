"""Look up solvers and agents by name."""

from operator import attrgetter
from typing import Any

from ecoc_envs import algorithms
from ecoc_envs.utils.validation import validate_choice

_CANONICAL_NAMES = {
    "sampled": "SampledRCPI",
    **{name.lower(): name for name in ("RCPI", "ERCPI", "BRCPI")},
    **{f"{name.lower()}.paper": f"{name}.paper" for name in ("RCPI", "ERCPI", "BRCPI")},
    **{name.lower(): name for name in ("QLearning", "AEQLearning", "DQN", "AEDQN")},
}


def normalize_name(name: str) -> str:
    """Return the canonical form of a case-insensitive solver or agent `name`.

    >>> normalize_name("sampled"), normalize_name("SampledRCPI"), normalize_name("ERCPI.Paper")
    ('SampledRCPI', 'SampledRCPI', 'ERCPI.paper')
    """
    key = str(name).strip().lower().replace("sampledrcpi", "sampled")
    return _CANONICAL_NAMES[validate_choice("solver", key, _CANONICAL_NAMES)]


def get_constructor(name: str) -> Any:
    """Return the class, or its `.paper` method, for a canonical `name`. This imports JAX."""
    return attrgetter(name)(algorithms)
