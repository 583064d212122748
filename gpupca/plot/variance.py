"""The scree plot."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpupca import Model
from gpupca.backends import to_host
from gpupca.plot.axes import axes_or_new

_MOST_BARS = 60


def scree(model: Model, ax: Axes | None = None) -> Axes:
    """Draw each component's share of the variance, and the cumulative share. Returns the axes."""
    ax = axes_or_new(ax)
    shares = to_host(model.explained_variance_ratio).astype(np.float64)
    numbers = np.arange(1, len(shares) + 1)
    few = len(shares) <= _MOST_BARS
    if few:
        ax.bar(numbers, shares, color="C0", label="each component")
    else:
        ax.stairs(shares, np.arange(len(shares) + 1) + 0.5, fill=True, label="each component")
    ax.plot(numbers, shares.cumsum(), "o-" if few else "-", color="C1", ms=4, label="cumulative")
    ax.set(xlabel="component", ylabel="variance explained")
    ax.set(xlim=(0.4, len(shares) + 0.6), ylim=(0, 1.03))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="best", frameon=False)
    return ax
