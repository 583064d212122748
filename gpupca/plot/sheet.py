"""The command's figure: titled panels of a fixed size, and one key for them all.

It is laid out in inches, as a layout engine would draw everything several times over.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpupca.plot.colours import Colours, draw_key
from gpupca.plot.text import literal, wrapped

_PLANE_WIDTH, _SCREE_WIDTH, _HEIGHT = 5.6, 3.0, 4.6
_LEFT, _RIGHT, _BOTTOM, _TOP, _TITLE_LINE = 1.05, 0.35, 0.65, 0.2, 0.22
_TITLE_LETTERS = 44


class Panel(NamedTuple):
    plane: Axes
    scree: Axes | None


def sheet(
    titles: Sequence[str], colours: Colours | None, with_scree: bool
) -> tuple[Figure, list[Panel]]:
    titles = [wrapped(title, _TITLE_LETTERS) for title in titles]
    across = _panels_across(len(titles), with_scree)
    down = math.ceil(len(titles) / across)
    plane_left = 2 * _LEFT + _SCREE_WIDTH if with_scree else _LEFT
    width = plane_left + _PLANE_WIDTH + _RIGHT
    height = _BOTTOM + _HEIGHT + _TOP + _TITLE_LINE * max(t.count("\n") + 1 for t in titles)
    figure = Figure((across * width, down * height), dpi=130)

    def add_axes(index: int, left: float, axes_width: float) -> Axes:
        row, column = divmod(index, across)
        x, y = column * width + left, (down - 1 - row) * height + _BOTTOM
        w, h = figure.get_size_inches()
        return figure.add_axes((x / w, y / h, axes_width / w, _HEIGHT / h))

    panels = []
    for index, title in enumerate(titles):
        plane = add_axes(index, plane_left, _PLANE_WIDTH)
        plane.set_title(title, y=1, **literal([title]))
        plane.locator_params(nbins=6)
        panels.append(Panel(plane, add_axes(index, _LEFT, _SCREE_WIDTH) if with_scree else None))
    if colours:
        _widen(figure, draw_key(panels[across - 1].plane, colours))
    return figure, panels


def _panels_across(count: int, with_scree: bool) -> int:
    if with_scree:  # such a panel is nearly twice as wide as it is tall
        return max(round((count / 2) ** 0.5), 1)
    return count if count <= 3 else math.ceil(count**0.5)


def _widen(figure: Figure, inches: float) -> None:
    """Add to the right of `figure`, leaving its axes where they are."""
    share = figure.get_figwidth() / (figure.get_figwidth() + inches)
    figure.set_figwidth(figure.get_figwidth() + inches)
    for ax in figure.axes:
        left, bottom, width, height = ax.get_position(original=True).bounds
        ax.set_position((share * left, bottom, share * width, height))
