"""Workbooks. A sheet has the titles, units and totals of a CSV file, so it is read as one."""

from __future__ import annotations

import csv
import io
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from gpupca.cli.tables.names import listed
from gpupca.cli.tables.table import Dialect
from gpupca.cli.tables.text import TextTable


def open_workbook(path: Path, dialect: Dialect) -> TextTable:
    try:
        with (
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as book,
        ):
            names = [name for name in book.sheet_names if dialect.sheet in (None, name)]
            found = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            sheets = [sheet for sheet in found if sheet.height]
            if len(sheets) != 1:
                raise ValueError(f"{path}: choose a --sheet with data: {listed(book.sheet_names)}")
            rows = sheets[0].to_python(skip_empty_area=False)
    except CalamineError:
        raise ValueError(f"{path} is an archive, or a damaged workbook: save it as CSV") from None
    text = io.StringIO()
    # A workbook stores 2019 as a float.
    csv.writer(text).writerows(
        [str(c).removesuffix(".0") if isinstance(c, float) else c for c in row] for row in rows
    )
    return TextTable(path, replace(dialect, separator=",", encoding="utf-8"), text.getvalue())
