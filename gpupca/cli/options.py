"""The options of `gpupca fit` and `gpupca transform`, apart from their slow imports."""

import argparse
import contextlib
import importlib
import re
from pathlib import Path
from typing import Any

_FILE_HELP = (
    "a CSV, TSV, .xlsx, Parquet, Feather or .npy file, or a Parquet folder: a sample in each row"
)
_READING = "reading the file (its encoding, separator, decimal mark and header are detected)"
_NAMES = {"nargs": "+", "action": "extend", "default": [], "metavar": "NAME"}
_MOST_ROWS_NAMED = 1_000_000
_SCORES_HELP = "write each row's labels and scores (.csv, .tsv, .parquet or .npy)"


def add_parsers(subparsers: Any) -> None:
    fit = _command(subparsers, "fit", "fit a table and print its variance table")
    fit.add_argument("file", type=Path, metavar="FILE", help=_FILE_HELP)
    _add_analysis(fit.add_argument_group("analysis").add_argument)
    add = fit.add_argument_group("output").add_argument
    add("--model", type=Path, metavar="PATH", help="save the fit for `gpupca transform`")
    add("--scores", type=Path, metavar="PATH", help=_SCORES_HELP)
    add("--json", action="store_true", help="print JSON instead of tables")
    _add_picture(fit.add_argument_group("picture").add_argument)
    _add_reading(fit.add_argument_group(_READING).add_argument)

    transform = _command(subparsers, "transform", "apply a saved model to a table")
    add = transform.add_argument
    add("model", type=Path, metavar="MODEL", help="a file from `gpupca fit --model` or Model.save")
    add("file", type=Path, metavar="FILE", help=_FILE_HELP)
    add("--scores", "-o", type=Path, metavar="PATH", help=f"{_SCORES_HELP}; default: print CSV")
    _add_reading(transform.add_argument_group(_READING).add_argument)


def _command(subparsers: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = subparsers.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=lambda args: importlib.import_module(f"gpupca.cli.{name}").run(args))
    return parser


def _add_analysis(add: Any) -> None:
    add("-k", type=_components, help="components: a count, a share such as 0.9, mle (default: all)")
    add("--columns", **_NAMES, help="the columns to use (default: every numeric one)")
    add("--group-by", metavar="NAME", help="fit each value of this column on its own")
    add("--scale", action="store_true", help="give every column unit variance first")
    add("--whiten", action="store_true", help="give the scores unit variance")
    fills = (
        "drop rows with gaps (default), or fill the gaps: with column means, or from -k components"
    )
    add("--missing", default="drop", choices=["drop", "mean", "iterative"], help=fills)
    add("--device", default="auto", help="cpu, cuda, cuda:1, or auto (default): a GPU if any")
    add("--precision", default="auto", choices=["auto", "float32", "float64"])
    add("--solver", default="auto", choices=["auto", "covariance_eigh", "full", "randomized"])


def _add_picture(add: Any) -> None:
    add("--plot", type=Path, metavar="PATH", help="draw the scores (.png, .svg or .pdf)")
    add("--color-by", metavar="NAME", help="colour the points by this column")
    add("--label", metavar="NAME", help="name the points by this column")
    add("--axes", type=_axes, metavar="X,Y", help="the components to draw (default: 1,2)")
    add("--arrows", type=_count, metavar="N", help="draw up to N columns' loadings (default: 10)")
    add("--scree", action="store_true", default=None, help="add a panel of the variance explained")


def _add_reading(add: Any) -> None:
    rows = {"type": _rows, "action": "extend", "default": [], "metavar": "ROWS"}
    add("--exclude", **_NAMES, help="columns to leave out")
    add("--skip-rows", **rows, help="rows of the file to leave out, such as 2,40-45")
    add("--keep-rows", **rows, help="rows to fit although they look like totals")
    add("--transpose", action="store_true", help="the samples are the file's columns")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the one with data)")
    add("--na", action="append", default=[], metavar="VALUE", help="a mark for a gap; repeatable")
    add("--encoding", help="such as cp949")
    add("--separator", type=_separator, metavar="CHAR", help="such as ';', tab or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or ,")
    add("--header-row", type=_count, metavar="N", help="the row of names, or 0 for none")


def _components(text: str) -> int | float | str:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    if text == "mle":
        return text
    with contextlib.suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a count, a share between 0 and 1, or mle")


def _axes(text: str) -> tuple[int, int]:
    """The two components, counted from 0."""
    found = re.fullmatch(r"(?:pc)?([1-9]\d*) *, *(?:pc)?([1-9]\d*)", text.lower())
    if not found or found[1] == found[2]:
        raise argparse.ArgumentTypeError(f"{text!r} is not two different components, such as 2,3")
    return int(found[1]) - 1, int(found[2]) - 1


def _separator(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one character, tab or space")
    return text


def _rows(text: str) -> list[int]:
    rows: list[int] = []
    for part in text.split(","):
        first, _, last = part.strip().partition("-")
        span = range(_count(first), _count(last or first) + 1)
        if 0 in span or not span or span[_MOST_ROWS_NAMED:]:
            raise argparse.ArgumentTypeError(
                f"{part!r} is not up to {_MOST_ROWS_NAMED:,} rows from 1"
            )
        rows += span
    return rows


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)
