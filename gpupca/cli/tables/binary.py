"""Parquet and `.npy` files, which state their own layout and types."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpupca.cli.tables.arrow import from_numpy
from gpupca.cli.tables.numbers import NumberReader
from gpupca.cli.tables.table import Batch, Dialect, Table

BATCH_CELLS = 1 << 21
_PANDAS_INDEX = "__index_level_"


class ParquetTable(Table):
    def __init__(self, path: Path, dialect: Dialect) -> None:
        import pyarrow.parquet as pq

        self._file = pq.ParquetFile(pa.OSFile(bytes(path)), pre_buffer=False, buffer_size=1 << 16)
        stored = self._file.schema_arrow.names
        if len(set(stored)) < len(stored):
            raise ValueError(f"{path} has two columns of the same name: rename one")
        header = ["" if name.startswith(_PANDAS_INDEX) else name for name in stored]
        super().__init__(path, header, NumberReader(dialect.na, dialect.decimal))
        self._stored = dict(zip(self.names, stored, strict=True))
        self.index = self.names[-1] if stored[-1].startswith(_PANDAS_INDEX) else None
        if not self._file.metadata.num_rows:
            raise ValueError(f"{path} has no rows")
        self.head = next(self._read(self.names, 1000))

    def _batches(
        self, numeric: Sequence[str], labels: Sequence[str]
    ) -> Iterator[tuple[Batch, float]]:
        names, done = list(dict.fromkeys([*numeric, *labels])), 0
        for cells in self._read(names, max(BATCH_CELLS // len(names), 256)):
            rows = np.arange(done, done + len(cells)) + 1
            done += len(cells)
            yield self._batch(cells, rows, numeric, labels), done / self._file.metadata.num_rows

    def _read(self, names: Sequence[str], n_rows: int) -> Iterator[pa.Table]:
        stored = [self._stored[name] for name in names]
        for part in self._file.iter_batches(n_rows, columns=stored):
            yield pa.Table.from_batches([part]).select(stored).rename_columns(names)


class NpyTable(Table):
    """A matrix whose columns are named x0, x1 and so on."""

    matrix: NDArray[Any]
    has_names = False

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.matrix = np.load(path, mmap_mode="r", allow_pickle=False)
        shape, dtype = self.matrix.shape, self.matrix.dtype
        if len(shape) != 2 or 0 in shape or dtype.kind not in "biuf":
            raise ValueError(
                f"{path} holds {dtype} of shape {shape}: save a matrix of real numbers"
            )
        header = [f"x{i}" for i in range(shape[1])]
        super().__init__(path, header, NumberReader(dialect.na, "."))
        self._index = {name: i for i, name in enumerate(self.names)}
        self._dtype = np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64
        first = self.matrix[:1].astype(self._dtype)
        self.head = pa.Table.from_arrays([from_numpy(column) for column in first.T], self.names)

    def _batches(
        self, numeric: Sequence[str], labels: Sequence[str]
    ) -> Iterator[tuple[Batch, float]]:
        n_rows, n_columns = self.matrix.shape
        step = max(BATCH_CELLS // n_columns, 1)
        chosen = slice(None) if numeric == self.names else [self._index[name] for name in numeric]
        for start in range(0, n_rows, step):
            part = self.matrix[start : start + step]
            values = self.numbers.without_codes(np.asarray(part[:, chosen], self._dtype))
            columns = {name: from_numpy(part[:, self._index[name]]) for name in labels}
            labelled = {name: pa.chunked_array([column]) for name, column in columns.items()}
            rows = np.arange(start, start + len(part)) + 1
            yield Batch(values, labelled, rows), (start + len(part)) / n_rows
