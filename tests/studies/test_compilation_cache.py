import os
import subprocess
import sys

import pytest

from ecoc_envs.cli import main


def test_command_preserves_user_cache_settings(monkeypatch):
    monkeypatch.setattr(os, "environ", {"JAX_COMPILATION_CACHE_DIR": "custom"})
    main(["evaluate", "missing"])
    assert os.environ == {"JAX_COMPILATION_CACHE_DIR": "custom"}


@pytest.mark.slow
def test_command_caches_small_programs_by_default(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda _: str(tmp_path))
    main(["evaluate", "missing"])
    script = "import jax; jax.jit(lambda x: x + 1)(1)"
    subprocess.run([sys.executable, "-c", script], env=os.environ, check=True)
    assert list(tmp_path.glob("*-cache"))
