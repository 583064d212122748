"""The options of `gpupca fit --plot`, and the checks that come before any long work.

The parser imports this module, so Arrow and matplotlib are imported only where they are used.
"""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpupca import Model
    from gpupca.cli.reading import Reading
    from gpupca.cli.tables import Table

_MOST_PANELS = 36
_NEED_PLOT = ("color_by", "label", "axes", "arrows", "scree")


def add_options(add: Any) -> None:
    add("--plot", type=Path, metavar="PATH", help="draw the scores (.png, .svg or .pdf)")
    add("--color-by", metavar="NAME", help="colour the points by this column")
    add("--label", metavar="NAME", help="name the points by this column")
    add("--axes", type=_axes, metavar="X,Y", help="the components to draw (default: 1,2)")
    add("--arrows", type=_count, metavar="N", help="draw up to N columns' loadings (default: 10)")
    add("--scree", action="store_true", default=None, help="add a panel of the variance explained")


def _axes(text: str) -> tuple[int, int]:
    """The two components, counted from 0."""
    found = re.fullmatch(r"(?:pc)?([1-9]\d*) *, *(?:pc)?([1-9]\d*)", text.lower())
    if not found or found[1] == found[2]:
        raise argparse.ArgumentTypeError(f"{text!r} is not two different components, such as 2,3")
    return int(found[1]) - 1, int(found[2]) - 1


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a count")
    return int(text)


def prepare(table: Table, args: argparse.Namespace) -> list[str]:
    """Check the options before the file is read. Returns the columns that label the points."""
    from gpupca.cli.tables.names import NameFinder

    given = [option for option in _NEED_PLOT if getattr(args, option) is not None]
    if given and not args.plot:
        raise ValueError(f"--{given[0].replace('_', '-')} is for the picture: add --plot PATH")
    if isinstance(args.k, int):
        _check_components(args, args.k, f"-k keeps {args.k}")
    most = len(table.features(table.names))
    _check_components(args, most, f"the file has only {most} columns")
    if args.color_by is None and args.label is None:
        return []
    finder = NameFinder(table.names)
    args.color_by, args.label = (
        None if typed is None else finder.one(typed) for typed in (args.color_by, args.label)
    )
    return [name for name in (args.color_by, args.label) if name is not None]


def draw(
    table: Table,
    reading: Reading,
    models: dict[str | None, Model],
    args: argparse.Namespace,
    path: Path,
) -> None:
    from gpupca.cli.drawing import save_picture

    if len(models) > _MOST_PANELS:
        raise ValueError(
            f"--plot draws up to {_MOST_PANELS} groups, not {len(models)}: "
            "for one picture of them all, use --color-by in place of --group-by"
        )
    for key, model in models.items():
        fit = "the fit" if key is None else f"the fit of {reading.group_by} = {key}"
        _check_components(args, model.n_components, f"{fit} has {model.n_components}")
    save_picture(table, reading, models, args, path)


def _check_components(args: argparse.Namespace, most: int, why: str) -> None:
    if args.axes and max(args.axes) >= most:
        raise ValueError(f"--axes needs {max(args.axes) + 1} components, but {why}")
    if args.label is not None and most < 2:
        raise ValueError(f"--label needs 2 components, but {why}")
