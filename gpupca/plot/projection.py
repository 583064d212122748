"""Samples in the plane of two components, with or without the columns' arrows."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpupca import Model
from gpupca.backends import to_host
from gpupca.plot.arrows import draw_arrows
from gpupca.plot.axes import axes_or_new, make_room
from gpupca.plot.colours import Colours, draw_key, plain
from gpupca.plot.groups import as_text, colours_of, one_for_each_row
from gpupca.plot.labels import Labels
from gpupca.plot.points import draw_histogram, draw_points

ARROWS = 10


def scores(
    model: Model,
    X: Any,
    groups: Any = None,
    *,
    labels: Any = None,
    components: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows of `X` (m × n) along two components, counted from 0. Returns the axes.

    `groups` (m categories or numbers) colours the points, with a legend or a colour bar.
    `labels` (m names) are written beside as many points as there is room for, outermost first.
    Over 10,000 points are drawn as a density image. A model with one component gives a histogram.
    """
    return biplot(model, X, groups, labels=labels, components=components, arrows=0, ax=ax)


def biplot(
    model: Model,
    X: Any,
    groups: Any = None,
    *,
    labels: Any = None,
    components: tuple[int, int] = (0, 1),
    arrows: int = ARROWS,
    ax: Axes | None = None,
) -> Axes:
    """Draw `scores`, and arrows in proportion to the loadings of up to `arrows` columns.

    The two components take turns to pick the column with their largest loading, and a caption
    says how many columns are shown. Returns the axes.
    """
    if arrows < 0:
        raise ValueError(f"arrows must be 0 or more, not {arrows}")
    if labels is not None and model.n_components == 1:
        raise ValueError("one component is drawn as a histogram, which has no points for labels")
    points = project(model, X, components)
    colours = plain(len(points)) if groups is None else colours_of(groups, len(points))
    names = None if labels is None else one_for_each_row(labels, "labels", len(points))
    is_new, ax = ax is None, axes_or_new(ax)
    if groups is not None:
        make_room(ax, draw_key(ax, colours), may_widen=is_new)
    name_of = None if names is None else lambda row: as_text(names[row])
    draw_plane(ax, model, components, points, colours, name_of, arrows)
    return ax


def project(model: Model, X: Any, components: Sequence[int]) -> np.ndarray:
    """The scores of `X` along `components` (m × 2), or along a model's only one (m × 1)."""
    # ZCA scores lie along the input's columns, so they have no component to draw.
    if model.whiten == "zca":
        raise ValueError("ZCA scores are not components: plot a model fitted with whiten=True")
    pair, k = list(components), model.n_components
    if k == 1 and pair == [0, 1]:
        pair = [0]
    elif len(pair) != 2 or not all(isinstance(i, Integral) and 0 <= i < k for i in pair):
        raise ValueError(f"components must be two numbers from 0 to {k - 1}, not {components}")
    if model.missing != "iterative":  # which fills gaps from all of its components
        model = model.truncate(max(pair) + 1)
    all_scores = np.asarray(to_host(model.transform(X)))
    return all_scores[:, pair].astype(np.float64, copy=False)


def draw_plane(
    ax: Axes,
    model: Model,
    components: Sequence[int],
    points: np.ndarray,
    colours: Colours,
    name_of: Callable[[int], str] | None,
    arrows: int,
) -> None:
    """Draw what `project` gave, without a key, which several panels may share."""
    pair = list(components)[: points.shape[1]]
    shares = to_host(model.explained_variance_ratio)
    titles = [*(f"PC{i + 1} ({shares[i]:.1%} explained)" for i in pair), "rows"]
    ax.set_xlabel(titles[0], usetex=False)
    ax.set_ylabel(titles[1], usetex=False)
    if len(pair) == 1:
        draw_histogram(ax, points[:, 0], colours)
        return
    draw_points(ax, points[:, 0], points[:, 1], colours)
    if not arrows and name_of is None:
        return
    labels = Labels(ax, points)
    if name_of is not None:
        ax.margins(0.09)  # room for the outermost names
        labels.name_points(name_of)
    if arrows:
        loadings = to_host(model.truncate(max(pair) + 1).loadings)[pair].T.astype(np.float64)
        loadings[:, np.array(pair) >= model.report.rank] = 0  # rounding error, not a direction
        draw_arrows(ax, labels, loadings, model.feature_names, arrows)
