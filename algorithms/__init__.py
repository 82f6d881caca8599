"""Rollouts, solvers, agents and policies.

Each name in `__init__.pyi` is imported on first use, so that a worker, or a program that only runs
a saved policy, does not wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
