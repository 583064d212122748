"""A biplot's arrows: which columns get one, and how long they are drawn."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from numpy.typing import NDArray

from gpupca.plot.labels import Labels

# Chosen by eye.
_COLOUR = "#5c1010"
_LONGEST = 0.36  # of the view's width or height
_NEGLIGIBLE = 0.05  # of an axis's largest loading: such an arrow would be all head
_FLATTEST = 4  # a cloud this many times as long as it is wide would be a line at equal scales


def choose_columns(loadings: np.ndarray, count: int) -> NDArray[np.intp]:
    """The two axes take turns to pick their largest loading that is left, from (n × 2).

    By length alone, the axis with more variance would take every arrow.
    """
    sizes = np.abs(loadings)
    ranked = np.argsort(-sizes, axis=0, kind="stable")[:count]
    turns = ranked[np.take_along_axis(sizes, ranked, axis=0) > _NEGLIGIBLE * sizes.max(axis=0)]
    return np.array(list(dict.fromkeys(turns))[:count], np.intp)


def draw_arrows(
    ax: Axes, labels: Labels, loadings: np.ndarray, names: list[str] | None, count: int
) -> None:
    """Draw up to `count` of `loadings` (n × 2), all stretched alike to suit the points on `ax`."""
    chosen = choose_columns(loadings, count)
    if not len(chosen):
        return
    view = np.array([np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())])
    is_truly_a_line = not loadings.any(axis=0).all()
    if is_truly_a_line or view.max() <= _FLATTEST * view.min():
        ax.set_aspect("equal", adjustable="datalim")
        view = ax.bbox.size * (view / ax.bbox.size).max()
    tips = loadings[chosen] * _LONGEST / np.abs(loadings[chosen] / view).max()
    style: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 9, "shrinkA": 0, "shrinkB": 0}
    arrows = [FancyArrowPatch((0, 0), tip, color=_COLOUR, zorder=3, **style) for tip in tips]
    for arrow in arrows:
        ax.add_artist(arrow).set_in_layout(False)
    chosen_names = [f"x{j}" if names is None else names[j] for j in chosen]
    labels.name_arrows(arrows, tips, chosen_names, len(loadings))
    ax.update_datalim([(0, 0), *(tips + np.sign(tips) * view * labels.shares_of_axes())])
    ax.autoscale()
