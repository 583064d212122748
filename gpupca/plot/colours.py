"""From each row's label to its colour, and the legend or colour bar that explains them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from gpupca.plot.text import literal, shortened, wrapped

_MOST_CATEGORIES = 20  # more colours than this cannot be told apart
_ALWAYS_CATEGORIES = 5
_COLOUR_MAP, _LEVELS = "viridis", 128
_OTHERS, _MISSING = (0.62, 0.62, 0.62), (0.8, 0.8, 0.8)


@dataclass(frozen=True)
class Colours:
    """Row i has the RGB colour `palette[codes[i]]`. Codes from `n_coloured` on are greys."""

    codes: NDArray[np.intp]
    palette: np.ndarray
    n_coloured: int
    names: Sequence[str] = ()  # the legend, of the last colours in the palette
    limits: tuple[float, float] | None = None  # of the colour bar
    title: str = ""


def plain(n_rows: int) -> Colours:
    return Colours(np.zeros(n_rows, np.intp), _palette(1), 1)


def is_quantity(n_values: int, n_rows: int) -> bool:
    """Whether numbers with so many different values are measurements, and not codes."""
    return n_values > min(max(n_rows / 2, _ALWAYS_CATEGORIES), _MOST_CATEGORIES)


def by_category(names: Sequence[str], codes: np.ndarray, title: str) -> Colours:
    """Row i is in the category `names[codes[i]]`, or in none if that is empty."""
    number: dict[str, int] = {}
    codes = np.array([number.setdefault(name, len(number)) for name in names], np.intp)[codes]
    counts, distinct = np.bincount(codes, minlength=len(number)), list(number)
    ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    commonest = [distinct[i] for i in ranked if distinct[i]]
    legend = sorted(commonest[:_MOST_CATEGORIES], key=_natural_order)
    n_coloured, greys = len(legend), []
    new_codes = np.full(len(number), n_coloured)
    new_codes[[number[name] for name in legend]] = np.arange(n_coloured)
    if len(commonest) > n_coloured:
        legend.append(f"({len(commonest) - n_coloured:,} more)")
        greys.append(_OTHERS)
    if "" in number and counts[number[""]]:
        new_codes[number[""]] = len(legend)
        legend.append("(missing)")
        greys.append(_MISSING)
    palette = np.vstack([_palette(n_coloured), *greys])
    return Colours(new_codes[codes], palette, n_coloured, legend, title=title)


def by_quantity(values: np.ndarray, title: str) -> Colours:
    """A colour scale from the least of `values` to the greatest. NaN is grey."""
    known = np.isfinite(values)
    low, high = float(values[known].min()), float(values[known].max())
    codes = np.full(len(values), _LEVELS)
    codes[known] = np.rint(Normalize(low, high)(values[known]) * (_LEVELS - 1))
    scale = matplotlib.colormaps[_COLOUR_MAP](np.linspace(0, 1, _LEVELS))[:, :3]
    legend = [] if known.all() else ["(missing)"]
    return Colours(codes, np.vstack([scale, _MISSING]), _LEVELS, legend, (low, high), title)


def draw_key(ax: Axes, colours: Colours) -> float:
    """Draw the key to the right of `ax`, where it hides no point. Returns its width in inches."""
    parts: list[Any] = []
    if colours.limits:
        parts.append(_colour_bar(ax, colours, Normalize(*colours.limits)))
    if colours.names:
        parts.append(_legend(ax, colours))
    right = max((part.get_tightbbox().x1 for part in parts), default=ax.bbox.x1)
    return float(right - ax.bbox.x1) / ax.figure.dpi


def _colour_bar(ax: Axes, colours: Colours, scale: Normalize) -> Axes:
    bottom = 0.1 if colours.names else 0  # room for the legend of missing values
    bar = ax.inset_axes((1.025, bottom, 0.035, 1 - bottom))
    ax.figure.colorbar(ScalarMappable(scale, _COLOUR_MAP), cax=bar)
    bar.set_ylabel(wrapped(colours.title, 40), **literal([colours.title]))
    return bar


def _legend(ax: Axes, colours: Colours) -> Legend:
    shown = colours.palette[-len(colours.names) :]
    handles = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in shown]
    # The names go in afterwards: a legend would hide any that starts with an underscore.
    legend = ax.legend(
        handles,
        ["-"] * len(handles),
        loc="lower left" if colours.limits else "upper left",
        bbox_to_anchor=(1, 0 if colours.limits else 1),
        alignment="left",
        fontsize="small",
        frameon=False,
        handletextpad=0.2,
        labelspacing=0.35,
        borderaxespad=0.2,
    )
    for text, name in zip(legend.get_texts(), colours.names, strict=True):
        text.set(text=shortened(name), **literal([name]))
    if colours.title and not colours.limits:
        legend.set_title(wrapped(colours.title, 28))
        legend.get_title().set(**literal([colours.title]))
    return legend


def _palette(count: int) -> np.ndarray:
    cycle = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", [])
    if 0 < count <= len(cycle):
        return to_rgba_array(cycle[:count])[:, :3]
    # tab20's strong colours before its pale ones, and without its greys, which mean "no colour".
    pairs = np.delete(matplotlib.colormaps["tab20"](np.arange(20)).reshape(10, 2, 4), 7, axis=0)
    return np.vstack([pairs[:, 0], to_rgba_array(["black", "gold"]), pairs[:, 1]])[:count, :3]


def _natural_order(name: str) -> tuple[float, list[Any]]:
    """Numbers by value, then words, with "site 2" before "site 10"."""
    value = float(name) if re.fullmatch(r"-?\d+(\.\d+)?", name) else np.inf
    parts = re.split(r"(\d{1,18})", name)
    return value, [int(part) if i % 2 else part for i, part in enumerate(parts)]
