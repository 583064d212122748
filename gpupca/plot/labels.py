"""The names of arrows and points, which keep clear of each other and inside the axes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch
from matplotlib.text import Annotation
from matplotlib.transforms import Affine2D

from gpupca.plot.points import MOST_MARKERS
from gpupca.plot.room import Room
from gpupca.plot.text import literal, wrapped

_MOST_NAMES = 200  # of points: about as many as a panel holds
_MOST_NAMES_IN_A_CLOUD = 20  # a density image, where only the outliers stand alone
_WIDEST = 0.25  # the share of the axes' width that is kept free beyond an arrow for its name

# Lengths and costs are in points, and were chosen by eye on crowded biplots.
_LINE_WIDTH = 28  # letters
_PADDING = (5, 2.5)
_POINT_RADIUS = 1.5
_POINT_REACH = 24  # further off, a name is hard to trace to its point
_ARROW_REACH = 48  # searched first, which is much quicker than the whole axes
_LEADER_FROM = 6  # a label further than this from its anchor gets a line to it
_HALO = 7  # a label this near to another's anchor might be taken for that one's
_COVER_ARROW, _COVER_LEADER, _COVER_POINT, _COVER_HALO = 3.0, 2.0, 0.3, 0.25  # for each cell
_BACKING = {"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.75, "linewidth": 0}


class Labels(Artist):
    """Places its labels each time that the figure is drawn, and captions how many found room.

    Only then are the axes' size, its limits and the size of the letters final.
    """

    zorder = -1  # so that it runs before the artists that it moves

    def __init__(self, ax: Axes, points: np.ndarray) -> None:
        super().__init__()
        self._ax, self._points = ax, points
        self._arrows: list[tuple[Patch, Annotation]] = []
        self._names: list[Annotation] = []
        self._n_columns = 0
        self._leaders = LineCollection([], colors="0.35", linewidths=0.5, zorder=3)
        self._caption = ax.annotate(
            "", (0, 0), (4, 3), "axes fraction", "offset points",
            va="bottom", color="0.35", fontsize=8, usetex=False, in_layout=False,
        )  # fmt: skip
        for artist in (self, self._leaders):
            ax.add_artist(artist).set_in_layout(False)

    def name_arrows(
        self, arrows: Sequence[Patch], tips: np.ndarray, names: Sequence[str], n_columns: int
    ) -> None:
        """The first have the first choice of place. One whose name has no room is hidden."""
        self._n_columns = n_columns
        for arrow, tip, name in zip(arrows, tips, names, strict=True):
            style = {"color": arrow.get_edgecolor(), "fontsize": 8.5, "bbox": _BACKING}
            self._arrows.append((arrow, self._text(name, tip, style)))

    def shares_of_axes(self) -> np.ndarray:
        """The width and height of each arrow's name (m × 2), as shares of the axes' own."""
        sizes = np.array([text.get_window_extent().size for _, text in self._arrows])
        return np.asarray(np.minimum(sizes / self._ax.bbox.size, _WIDEST))

    def name_points(self, name_of: Callable[[int], str]) -> None:
        """The outermost points come first, since they are the ones that a reader asks about."""
        offsets = self._points - self._points.mean(axis=0)
        offsets /= np.maximum(np.abs(offsets).mean(axis=0), np.finfo(np.float64).tiny)
        most = _MOST_NAMES if len(offsets) <= MOST_MARKERS else _MOST_NAMES_IN_A_CLOUD
        for row in np.argsort(-np.hypot(*offsets.T), kind="stable"):
            if name := name_of(int(row)):
                style = {"color": "0.15", "fontsize": 7}
                self._names.append(self._text(name, self._points[row], style))
            if len(self._names) == most:
                break

    def draw(self, renderer: RendererBase) -> None:
        corner, scale = np.array(self._ax.bbox.min), 72 / self._ax.figure.dpi  # pixels to points
        to_room = self._ax.transData + Affine2D().translate(*-corner).scale(scale)
        size = np.multiply(self._ax.bbox.size, scale)
        room = self._furnished_room(size, to_room)
        self._write_caption(len(self._arrows), len(self._names))  # at its longest
        room.take(*(self._caption.get_window_extent(renderer).get_points() - corner) * scale)
        leaders: list[np.ndarray] = []

        def place(text: Annotation, side: np.ndarray, reach: float) -> bool:
            anchor = to_room.transform(text.xy)
            text.set_visible(True)  # or it has no size
            box = np.multiply(text.get_window_extent(renderer).size, scale) + _PADDING
            in_view = ((anchor >= 0) & (anchor <= size)).all()
            room.add_cost(anchor - _HALO, anchor + _HALO, -_COVER_HALO)  # its own is no bother
            centre = room.place(box, anchor, side, reach) if in_view else None
            room.add_cost(anchor - _HALO, anchor + _HALO, _COVER_HALO)
            text.set_visible(centre is not None)
            if centre is not None:
                text.xyann = tuple(centre - anchor)
                half = (box - _PADDING) / 2
                nearest = np.clip(anchor, centre - half, centre + half)
                if np.hypot(*(nearest - anchor)) > _LEADER_FROM:
                    room.avoid_line(anchor, nearest, _COVER_LEADER)
                    leaders.append(to_room.inverted().transform([anchor, nearest]))
            return centre is not None

        for arrow, text in self._arrows:
            along = to_room.transform(text.xy) - to_room.transform((0, 0))
            side = along / (np.hypot(*along) or 1)
            arrow.set_visible(place(text, side, _ARROW_REACH) or place(text, side, size.sum()))
        named = sum(place(text, np.array([0, 1]), _POINT_REACH) for text in self._names)
        self._leaders.set_segments(leaders)
        self._write_caption(sum(arrow.get_visible() for arrow, _ in self._arrows), named)

    def _furnished_room(self, size: np.ndarray, to_room: Any) -> Room:
        room = Room(size)
        if len(self._points) <= MOST_MARKERS:
            room.avoid(to_room.transform(self._points), _COVER_POINT)
        for _, text in self._arrows:
            room.avoid_line(to_room.transform((0, 0)), to_room.transform(text.xy), _COVER_ARROW)
        for text in [*(text for _, text in self._arrows), *self._names]:
            anchor = to_room.transform(text.xy)
            room.take(anchor - _POINT_RADIUS, anchor + _POINT_RADIUS)
            room.add_cost(anchor - _HALO, anchor + _HALO, _COVER_HALO)
        return room

    def _write_caption(self, arrows: int, named: int) -> None:
        lines = []
        if self._names:
            lines.append(f"Labels: {named:,} of {len(self._points):,} points")
        if self._arrows:
            lines.append(f"Arrows: loadings of {arrows:,} of {self._n_columns:,} columns")
        self._caption.set_text("\n".join(lines))

    def _text(self, name: str, anchor: np.ndarray, style: dict[str, Any]) -> Annotation:
        return self._ax.annotate(
            wrapped(name, _LINE_WIDTH), tuple(anchor), (0, 0), textcoords="offset points",
            ha="center", va="center", zorder=4, annotation_clip=False, in_layout=False,
            **style, **literal([name]),
        )  # fmt: skip
