"""The picture of `gpupca fit --plot`: each group's rows, with their labels from the file."""

import argparse
import contextlib
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpupca.cli.reading import Reading
from gpupca.cli.scoring import Fits
from gpupca.cli.summary import heading
from gpupca.cli.tables import Table
from gpupca.cli.tables.columns import as_text
from gpupca.cli.tables.names import NameFinder, tidy
from gpupca.plot import scree
from gpupca.plot.colours import Colours, by_category, by_quantity, is_quantity, plain
from gpupca.plot.projection import ARROWS, draw_plane, project
from gpupca.plot.sheet import sheet

_MOST_PANELS = 36


def prepare(table: Table, args: argparse.Namespace) -> list[str]:
    """Check the options before the rows are read. Returns the columns that label the points."""
    if isinstance(args.k, int):
        _check_components(args, args.k, f"-k keeps {args.k}")
    most = len(table.features(table.names))
    _check_components(args, most, f"the file has only {most} columns")
    args.color_by, args.label = (
        None if typed is None else NameFinder(table.names).one(typed)
        for typed in (args.color_by, args.label)
    )
    return [name for name in (args.color_by, args.label) if name is not None]


def draw(table: Table, reading: Reading, fits: Fits, args: argparse.Namespace, path: Path) -> None:
    if len(models := fits.models) > _MOST_PANELS:
        raise ValueError(
            f"--plot draws up to {_MOST_PANELS} groups, not {len(models)}: "
            "for one picture of them all, use --color-by in place of --group-by"
        )
    for key, model in models.items():
        fit = "the fit" if key is None else f"the fit of {reading.group_by} = {key}"
        _check_components(args, model.n_components, f"{fit} has {model.n_components}")
    groups = [reading.groups[key] for key in models]
    is_labelled = args.color_by is not None or args.label is not None
    numbers = [group.row_numbers() if is_labelled else np.arange(0) for group in groups]
    rows = np.sort(np.concatenate(numbers))
    colours = None if args.color_by is None else _colours(table, args.color_by, rows, args.na)
    names = None if args.label is None else _cells(table, args.label, rows)
    pair, arrows = args.axes or (0, 1), ARROWS if args.arrows is None else args.arrows
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        figure, panels = sheet([heading(reading, key) for key in models], colours, args.scree)
        for model, group, own, panel in zip(models.values(), groups, numbers, panels, strict=True):
            points = project(model, group.rows(), pair)
            own = np.searchsorted(rows, own)
            tints = replace(colours, codes=colours.codes[own]) if colours else plain(len(points))
            name_of = None if names is None else _namer(names, own, args.na)
            draw_plane(panel.plane, model, pair, points, tints, name_of, arrows)
            if panel.scree:
                scree(model, panel.scree)
        figure.savefig(path)
    # matplotlib warns once for every letter.
    advice = "no installed font has some of the plot's letters: install one, such as Noto Sans CJK"
    for text in {advice if "Glyph" in str(w.message) else str(w.message) for w in caught}:
        print(f"gpupca: warning: {text}", file=sys.stderr)


def _check_components(args: argparse.Namespace, most: int, why: str) -> None:
    if args.axes and max(args.axes) >= most:
        raise ValueError(f"--axes needs {max(args.axes) + 1} components, but {why}")
    if args.label is not None and most < 2:
        raise ValueError(f"--label needs 2 components, but {why}")


def _colours(table: Table, column: str, rows: NDArray[np.int64], na: Sequence[str]) -> Colours:
    is_gap = np.zeros(len(rows), np.bool_)
    if (values := _numbers(table, column, rows)) is not None:
        is_gap = np.isnan(values)
        if is_quantity(len(np.unique(values[~is_gap])), len(rows)):
            return by_quantity(values, column)
    # Codes go by their text as well, so that the legend has 007 where the file does.
    encoded = _cells(table, column, rows).dictionary_encode()
    names = [_label(cell, na) for cell in encoded.dictionary.to_pylist()]
    codes = np.where(is_gap, len(names), encoded.indices.to_numpy())
    return by_category([*names, ""], codes, column)


def _namer(cells: pa.Array, own: NDArray[np.intp], na: Sequence[str]) -> Callable[[int], str]:
    """Few of a million names are drawn, so each leaves Arrow only when it is asked for."""
    return lambda point: _label(cells[own[point]].as_py(), na)


def _label(cell: str, na: Sequence[str]) -> str:
    return "" if (text := tidy(cell)) in na else text


def _numbers(table: Table, column: str, rows: NDArray[np.int64]) -> np.ndarray | None:
    """A column's values in the file's `rows`, which ascend, or None if it holds text."""
    if column in table.lists:
        return None
    with contextlib.suppress(ValueError):
        batches = table.batches([column])
        return np.concatenate([batch.values[_among(batch.rows, rows), 0] for batch in batches])
    return None


def _cells(table: Table, column: str, rows: NDArray[np.int64]) -> pa.Array:
    """A column's text in the file's `rows`, which ascend."""
    batches = table.batches([], [column])
    return pa.concat_arrays(as_text(b.labels[column]).filter(_among(b.rows, rows)) for b in batches)


def _among(some: NDArray[np.int64], ascending: NDArray[np.int64]) -> NDArray[np.bool_]:
    """As `np.isin`, which would go through all of `ascending` for each batch."""
    return np.asarray(ascending.take(np.searchsorted(ascending, some), mode="clip") == some)
