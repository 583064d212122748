"""Tables as people save them: separated text, workbooks, Parquet and `.npy`, read in batches."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from gpupca.cli.tables.matrix import MatrixTable
from gpupca.cli.tables.table import Batch, Dialect, Table
from gpupca.cli.tables.text import TextTable
from gpupca.cli.tables.workbook import open_workbook

__all__ = ["Batch", "Dialect", "Table", "open_table"]


def open_table(path: Path, dialect: Dialect) -> Table:
    """Open `path` by what it holds, whatever its extension."""
    magic = b"PAR1\0"  # a folder can only be of Parquet files
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is a pipe or a device: give a saved file")
        with path.open("rb") as file:
            magic = file.read(6)
    if magic.startswith(b"PAR1") and not magic[4:].decode("latin-1").isprintable():
        from gpupca.cli.tables.parquet import ParquetTable

        return ParquetTable(path, dialect)
    if magic == b"\x93NUMPY":
        return MatrixTable(path, dialect, np.load(path, mmap_mode="r", allow_pickle=False))
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return open_workbook(path, dialect)
    return TextTable(path, dialect)
