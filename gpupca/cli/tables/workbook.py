"""Workbooks. A sheet has the titles, units and totals of a CSV file, so it is read as one."""

from __future__ import annotations

import csv
import io
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from gpupca.cli.tables.names import listed
from gpupca.cli.tables.numbers import count_numbers
from gpupca.cli.tables.table import Dialect
from gpupca.cli.tables.text import TextTable


def open_workbook(path: Path, dialect: Dialect) -> TextTable:
    try:
        with (
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as book,
        ):
            names = [name for name in book.sheet_names if dialect.sheet in (None, name)]
            sheets = [_rows(book.get_sheet_by_name(n, load_merged_cells=False)) for n in names]
    except CalamineError:
        raise ValueError(f"{path} is an archive, or a damaged workbook: save it as CSV") from None
    # A sheet of notes has no two rows of numbers.
    tables = [rows for rows in sheets if sum(count_numbers(row) > 0 for row in rows[:1000]) > 1]
    if len(tables) != 1:
        raise ValueError(f"{path}: choose a --sheet of numbers among {listed(book.sheet_names)}")
    csv.writer(text := io.StringIO()).writerows(tables[0])
    return TextTable(path, replace(dialect, separator=",", encoding="utf-8"), text.getvalue())


def _rows(sheet: CalamineSheet) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False)  # in which 2019 is a float
    return [[str(c).removesuffix(".0" if isinstance(c, float) else "") for c in r] for r in rows]
