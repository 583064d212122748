"""Tables as people save them: separated text, workbooks, Parquet, Feather and `.npy`."""

import csv
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from gpupca.cli.tables.matrix import MatrixTable
from gpupca.cli.tables.names import listed
from gpupca.cli.tables.numbers import count_numbers
from gpupca.cli.tables.parquet import ParquetTable
from gpupca.cli.tables.table import Batch, Dialect, Table
from gpupca.cli.tables.text import TextTable

__all__ = ["Batch", "Dialect", "Table", "open_table"]


def open_table(path: Path, dialect: Dialect) -> Table:
    """Open `path` by what it holds, whatever its extension."""
    magic = b"PAR1\0"  # a folder can only be of Parquet files
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is a pipe or a device: give a saved file")
        with path.open("rb") as file:
            magic = file.read(8)
    if magic.startswith(b"PAR1") and not magic[4:6].decode("latin-1").isprintable():
        return ParquetTable(path, dialect)
    if magic == b"ARROW1\0\0":
        return ParquetTable(path, dialect, is_feather=True)
    if magic[:6] == b"\x93NUMPY":
        return MatrixTable(path, dialect, np.load(path, mmap_mode="r", allow_pickle=False))
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _open_workbook(path, dialect)
    return TextTable(path, dialect)


def _open_workbook(path: Path, dialect: Dialect) -> Table:
    """A sheet has the titles, units and totals of a CSV file, so it is read as one."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [name for name in book.sheet_names if dialect.sheet in (None, name)]
            found = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            sheets = [[[*map(_text, r)] for r in s.to_python(skip_empty_area=False)] for s in found]
    except CalamineError:
        raise ValueError(f"{path} is an archive, or a damaged workbook: save it as CSV") from None
    # A sheet of notes has no two rows of numbers.
    tables = [rows for rows in sheets if sum(count_numbers(row) > 0 for row in rows[:1000]) > 1]
    tables = tables or sheets  # a lone sheet is refused for its own fault
    if len(tables) != 1:
        raise ValueError(f"{path}: choose a --sheet of numbers among {listed(book.sheet_names)}")
    csv.writer(text := io.StringIO()).writerows(tables[0])
    return TextTable(path, replace(dialect, separator=",", encoding="utf-8"), text.getvalue())


def _text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)  # 2019, a float
