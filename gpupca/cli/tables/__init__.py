"""Tables as people save them: CSV and its relatives, Parquet and `.npy`, read in batches."""

from __future__ import annotations

import stat
from pathlib import Path

from gpupca.cli.tables.binary import NpyTable, ParquetTable
from gpupca.cli.tables.table import Batch, Dialect, Table
from gpupca.cli.tables.text import TextTable

__all__ = ["Batch", "Dialect", "Table", "open_table"]


def open_table(path: Path, dialect: Dialect | None = None) -> Table:
    """Open `path` by what it holds, whatever its extension."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise ValueError(f"{path} is a folder or a pipe: give a saved file")
    with path.open("rb") as file:
        magic = file.read(6)
    dialect = dialect or Dialect()
    if magic.startswith(b"PAR1") and not magic[4:].decode("latin-1").isprintable():
        return ParquetTable(path, dialect)
    if magic == b"\x93NUMPY":
        return NpyTable(path, dialect)
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{path} is a workbook or an archive: save it as CSV, Parquet or .npy")
    return TextTable(path, dialect)
