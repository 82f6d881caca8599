"""JAX's persistent compilation cache, which lets a repeated command skip compilation."""

import os

import platformdirs

_DIRECTORY_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
_MAX_BYTES = 2**26


def get_cache_variables(directory: str) -> dict[str, str]:
    """Return the environment variables that configure a cache in `directory`."""
    return {
        _DIRECTORY_VARIABLE: directory,
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(_MAX_BYTES),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",  # the default skips small programs
    }


def enable_cache() -> None:
    """Enable the cache unless the user has configured one. Call it before importing JAX."""
    if _DIRECTORY_VARIABLE not in os.environ:
        os.environ |= get_cache_variables(platformdirs.user_cache_dir("ecoc-envs"))
