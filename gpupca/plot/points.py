"""Clouds of points: markers for a few thousand, and one shaded image for millions."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from gpupca.plot.colours import Colours

MOST_MARKERS = 10_000
_BINS = 240


def draw_points(ax: Axes, x: np.ndarray, y: np.ndarray, colours: Colours) -> None:
    if len(x) > MOST_MARKERS:
        _draw_density(ax, x, y, colours)
        return
    order = np.random.default_rng(0).permutation(len(x))  # so that no group covers another
    is_coloured = colours.codes[order] < colours.n_coloured
    order = order[np.argsort(is_coloured, kind="stable")]  # grey first
    size, alpha = np.clip(12_000 / len(x), 5, 30), np.clip(1500 / len(x), 0.45, 0.85)
    rgb = colours.palette[colours.codes[order]]
    ax.scatter(x[order], y[order], size, rgb, alpha=alpha, linewidths=0)


def draw_histogram(ax: Axes, x: np.ndarray, colours: Colours) -> None:
    """Categories overlap, to compare their shapes. The levels of a quantity are stacked."""
    edges = np.histogram_bin_edges(x, int(np.clip(len(x) ** 0.5, 5, 80)))
    below = np.zeros(len(edges) - 1)
    for code in np.unique(colours.codes):
        tops = below + np.histogram(x[colours.codes == code], edges)[0]
        colour, alpha = colours.palette[code], 1 if colours.limits else 0.6
        ax.stairs(tops, edges, baseline=below, fill=True, color=colour, alpha=alpha)
        if colours.limits:
            below = tops


def _draw_density(ax: Axes, x: np.ndarray, y: np.ndarray, colours: Colours) -> None:
    """Each pixel takes its points' mean colour, deeper where they are more. One point shows."""
    (column, x_range), (row, y_range) = _binned(x), _binned(y)
    pixels = row * _BINS + column
    counts = np.bincount(pixels, minlength=_BINS**2)[:, None]
    depth = np.log(np.maximum(counts, 1)) / np.log(max(counts.max(), 2))
    if colours.limits:  # nearly opaque and not darkened, so that it can be read off the bar
        colour, alpha = _colour_of_mean(pixels, colours), 0.75 + 0.25 * depth
    else:
        colour, alpha = _mean_colour(pixels, colours) * (1 - 0.25 * depth**2), 0.45 + 0.55 * depth
    image = (255 * np.hstack([colour, (counts > 0) * alpha])).astype(np.uint8)
    ax.imshow(
        image.reshape(_BINS, _BINS, 4), extent=(*x_range, *y_range),
        origin="lower", aspect="auto", interpolation="nearest",
    )  # fmt: skip


def _mean_colour(pixels: NDArray[np.intp], colours: Colours) -> np.ndarray:
    size = len(colours.palette)
    counts = np.bincount(pixels * size + colours.codes, minlength=_BINS**2 * size).reshape(-1, size)
    return np.asarray(counts @ colours.palette / np.maximum(counts.sum(axis=1, keepdims=True), 1))


def _colour_of_mean(pixels: NDArray[np.intp], colours: Colours) -> np.ndarray:
    known = colours.codes < colours.n_coloured
    counts = np.bincount(pixels, known, _BINS**2)
    means = np.bincount(pixels, known * colours.codes, _BINS**2) / np.maximum(counts, 1)
    return np.asarray(colours.palette[np.where(counts, np.rint(means).astype(np.intp), -1)])


def _binned(values: np.ndarray) -> tuple[NDArray[np.intp], tuple[float, float]]:
    low, high = float(values.min()), float(values.max())
    margin = 0.05 * (high - low) or max(abs(high), 1)
    low, high = low - margin, high + margin
    return ((values - low) * (_BINS / (high - low))).astype(np.intp), (low, high)
