"""Reading and validating the elimination signal: 1 for an invalid action and 0 for a valid one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ecoc_envs.utils.validation import InvalidTypeError

KEY = "eliminate"

type SignalFunction = Callable[[Any, Any, Any, Any, dict[str, Any]], Any]
"""`signal(observation, action, reward, next_observation, info)`."""

MISSING_SIGNAL_MESSAGE = (
    f'the environment gave no elimination signal; put 0 or 1 in info["{KEY}"] at each step, or '
    "pass signal=lambda observation, action, reward, next_observation, info: ..."
)


def resolve_signal(signal: SignalFunction | None) -> SignalFunction:
    """Return the user's `signal` function, or for None one that reads `info["eliminate"]`."""
    if not (signal is None or callable(signal)):
        raise InvalidTypeError(
            "signal must be a function of (observation, action, reward, next_observation, info), "
            f"not {signal!r}"
        )
    return signal or _from_info


def validate_signal(signal: Any) -> float:
    """Return `signal` as a float, if it is from 0 to 1."""
    if type(signal) is not float:
        array = np.asarray(signal)
        if array.size == 1 and array.dtype.kind in "biuf":
            signal = float(array.item())
    if type(signal) is not float or not 0 <= signal <= 1:
        raise ValueError(f"an elimination signal must be a number from 0 to 1, not {signal!r}")
    return signal


# Checkpoints store a checksum of this function's name.
def _from_info(
    observation: Any, action: Any, reward: Any, next_observation: Any, info: dict[str, Any]
) -> Any:
    if KEY not in info:
        raise ValueError(MISSING_SIGNAL_MESSAGE)
    return info[KEY]
