import gymnasium as gym

from ecoc_envs import algorithms, wrappers
from ecoc_envs.studies import bench


def test_every_environment_wrapper_and_learner_has_job(tmp_path):
    titles = " ".join(bench.create_jobs(None, tmp_path))
    names = [name[4:-3] for name in gym.registry if name.startswith("Ecoc")]
    names += [name.removeprefix("Vector") for name in wrappers.__all__ if name.endswith("Wrapper")]
    names += [name for name in algorithms.__all__ if hasattr(getattr(algorithms, name), "learn")]
    assert len(names) > 20 and not [name for name in names if name not in titles]
