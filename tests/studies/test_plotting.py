import numpy as np

from ecoc_envs.studies.plotting import compute_interval


def test_interval_matches_students_t_table():
    np.testing.assert_allclose(compute_interval([1, 2, 3]), [2, 4.303 / 3**0.5], rtol=1e-3)
