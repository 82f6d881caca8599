"""Plots, solver comparisons and the papers' experiments: the Python API behind `ecoc`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
