"""Matplotlib helpers that the plots share."""

import io
import os

import numpy as np
import scipy.stats
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from ecoc_envs.storage.atomic_write import write_atomically

CONFIDENCE_LEVEL = 0.95


def create_figure(width: float, height: float, title: str) -> Figure:
    """Create a figure of `width` × `height` inches. `title` may be user text, so it is literal."""
    figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
    figure.suptitle(title, parse_math=False)
    return figure


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write `figure` to `path` as a PNG, atomically."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    write_atomically(path, buffer.getvalue())


def compute_interval(samples: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Compute the mean of `samples` [..., seed] and the half-width of its 95% t-interval.

    Both have shape [...]. The half-width is NaN for one seed.
    """
    samples = np.asarray(samples, float)
    mean, count = samples.mean(axis=-1), samples.shape[-1]
    if count == 1:
        return mean, np.full_like(mean, np.nan)
    critical_value = scipy.stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, count - 1)
    return mean, critical_value * samples.std(axis=-1, ddof=1) / count**0.5


def draw_curve(axes: Axes, x: ArrayLike, samples: ArrayLike, label: str) -> None:
    """Draw the mean of `samples` [point, seed] against `x` [point], with its confidence band."""
    mean, half_width = compute_interval(samples)
    (line,) = axes.plot(x, mean, ".-", label=label)
    bounds = mean - half_width, mean + half_width
    axes.fill_between(x, *bounds, color=line.get_color(), alpha=0.18, linewidth=0)
    axes.grid(alpha=0.25)


def fit_y_limits(axes: Axes) -> None:
    """Fit the y limits of `axes` to its lines, since few seeds give bands that dwarf the means."""
    values = np.concatenate([line.get_ydata() for line in axes.lines])
    values = values[np.isfinite(values)]
    if len(values) and (margin := 0.15 * np.ptp(values)):
        axes.set_ylim(values.min() - margin, values.max() + margin)
