"""Save the policy of `ecoc train` without overwriting any other kind of file."""

import sys
from itertools import count
from pathlib import Path

from ecoc_envs.algorithms import Policy
from ecoc_envs.algorithms.policies.serialization import FORMAT
from ecoc_envs.storage.atomic_write import validate_output_path


def validate_policy_path(path: Path) -> Path:
    """Return the expanded `path`, if it is writable and any existing file is a policy."""
    path = validate_output_path(path)
    if not _is_replaceable(path):
        raise ValueError(
            f"--save would replace {path}, which is not a policy file; remove it, or choose "
            "another path"
        )
    return path


def save_finished_policy(policy: Policy, path: Path) -> Path:
    """Save `policy` and return its path, a new one if `path` now holds another kind of file."""
    if not _is_replaceable(path):
        print(f"{path} is now a file that is not a policy, so it is not replaced", file=sys.stderr)
        path = _find_unused_path(path, "finished")
    policy.save(path)
    return path


def save_interrupted_policy(policy: Policy, path: Path) -> Path:
    """Save `policy` at `path`, or at an unused path if that exists, and return the path used."""
    path = _find_unused_path(path, "interrupted") if path.exists() else path
    policy.save(path)
    return path


def _is_replaceable(path: Path) -> bool:
    return not path.exists() or path.stat().st_size == 0 or FORMAT.matches_file(path)


def _find_unused_path(path: Path, label: str) -> Path:
    stems = (f"{path.stem}.{label}" + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(other for other in map(path.with_stem, stems) if not other.exists())
