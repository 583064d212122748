"""`gpupca fit --plot`: its options, and the picture.

The parser imports this module, so Arrow and matplotlib are imported only where they are used.
"""

from __future__ import annotations

import argparse
import math
import re
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from gpupca import Model
    from gpupca.cli.reading import Reading
    from gpupca.cli.tables import Table

_MOST_PANELS = 36


def add_options(add: Any) -> None:
    add("--plot", type=Path, metavar="PATH", help="draw the scores (.png, .svg or .pdf)")
    add("--color-by", metavar="NAME", help="colour the points by this column")
    add("--axes", type=_axes, metavar="X,Y", help="the components to draw (default: 1,2)")


def _axes(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(?:pc)?([1-9]\d*) *, *(?:pc)?([1-9]\d*)", text.lower())
    if not found or found[1] == found[2]:
        raise argparse.ArgumentTypeError(f"{text!r} is not two different components, such as 2,3")
    return int(found[1]) - 1, int(found[2]) - 1


def prepare(table: Table, args: argparse.Namespace) -> list[str]:
    """Check the options before the file is read. Returns the columns that label the points."""
    from gpupca.cli.tables.names import NameFinder

    if not args.plot and (args.color_by is not None or args.axes):
        raise ValueError("--color-by and --axes change the picture: add --plot PATH")
    if args.color_by is None:
        return []
    args.color_by = NameFinder(table.names).one(args.color_by)
    return [args.color_by]


def draw(
    table: Table,
    reading: Reading,
    models: dict[str | None, Model],
    args: argparse.Namespace,
    path: Path,
) -> None:
    from matplotlib.figure import Figure

    from gpupca.cli.summary import heading
    from gpupca.plot import biplot
    from gpupca.plot.text import literal

    if len(models) > _MOST_PANELS:
        raise ValueError(f"--plot draws up to {_MOST_PANELS} groups, not {len(models)}")
    across = len(models) if len(models) <= 3 else math.ceil(len(models) ** 0.5)
    down = math.ceil(len(models) / across)
    figure = Figure((6 * across, 5 * down), dpi=130, layout="constrained")
    for index, (key, model) in enumerate(models.items(), 1):
        group, ax = reading.groups[key], figure.add_subplot(down, across, index)
        colours = args.color_by and _texts(table, args.color_by, group.row_numbers())
        biplot(model, group.rows(), colours, components=args.axes or (0, 1), ax=ax)
        title = heading(reading, key)
        ax.set_title(title, y=1, **literal([title]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        figure.savefig(path)
    # matplotlib warns once for every letter.
    advice = "no installed font has some of the plot's letters: install one, such as Noto Sans CJK"
    for text in {advice if "Glyph" in str(w.message) else str(w.message) for w in caught}:
        print(f"gpupca: warning: {text}", file=sys.stderr)


def _texts(table: Table, name: str, rows: NDArray[np.int64]) -> list[str]:
    """The cells of one column in the file's `rows`, which ascend."""
    from gpupca.cli.tables.arrow import as_text, from_numpy

    cells = []
    for batch in table.batches([], [name]):
        wanted = from_numpy(np.isin(batch.rows, rows))
        cells += as_text(batch.labels[name]).filter(wanted).to_pylist()
    return cells
