"""What every kind of file offers: named columns, read in batches of numbers and labels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpupca.cli.tables.arrow import as_text, end_to_end, to_numpy
from gpupca.cli.tables.names import tidy, unique
from gpupca.cli.tables.numbers import NumberReader
from gpupca.data.progress import Progress


@dataclass(frozen=True)
class Dialect:
    """How a file was saved. Whatever is None is worked out from the file."""

    na: Sequence[str] = ()
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_row: int | None = None  # counted from 1; 0 for no header


@dataclass(frozen=True)
class Batch:
    values: NDArray[Any]  # rows × numeric columns, with NaN for gaps
    labels: dict[str, pa.ChunkedArray]
    rows: NDArray[np.int64]  # each row's number in the file, from 1


class Table(ABC):
    """An open file. `head` holds its first rows, for telling numbers from text."""

    head: pa.Table
    matrix: NDArray[Any] | None = None  # the whole file, where it can be mapped into memory
    encoding: str | None = None  # of a text file
    index: str | None = None  # the nameless column in which pandas or R put its row labels
    has_names = True  # False if the columns are only numbered

    def __init__(self, path: Path, header: Sequence[str], numbers: NumberReader) -> None:
        self.path = path
        self.numbers = numbers
        self.notes: dict[str, str] = {}  # by topic, so that a second pass repeats nothing
        header = [tidy(name) for name in header]
        self.names = unique(name or f"column {i}" for i, name in enumerate(header, 1))
        self.filler: set[str] = set()  # nameless, blank columns, as trailing separators make
        self.unnamed = {new for new, old in zip(self.names, header, strict=True) if not old}

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        """One pass over the file. A long one shows progress when stderr is a terminal."""
        size, done = self.path.stat().st_size, 0
        with Progress(None, size, "bytes", values=2 * size) as advance:
            for batch, share_done in self._batches(numeric, labels):
                self._refuse_infinity(batch, numeric)
                yield batch
                if advance:
                    advance(int(share_done * size) - done)
                    done = int(share_done * size)

    @abstractmethod
    def _batches(
        self, numeric: Sequence[str], labels: Sequence[str]
    ) -> Iterator[tuple[Batch, float]]:
        """Each batch, with the share of the file read so far."""

    def _batch(
        self,
        cells: pa.Table,
        rows: NDArray[np.int64],
        numeric: Sequence[str],
        labels: Sequence[str],
    ) -> Batch:
        columns = dict(zip(cells.column_names, cells.columns, strict=True))
        values = self._values({name: columns[name] for name in numeric}, rows)
        labelled = {name: columns[name] for name in labels}
        return Batch(self.numbers.without_codes(values), labelled, rows)

    def _values(self, columns: dict[str, pa.ChunkedArray], rows: NDArray[np.int64]) -> NDArray[Any]:
        if not columns:
            return np.empty((len(rows), 0))
        kinds = {column.type for column in columns.values()}
        if all(map(holds_numbers, kinds)):
            kind = pa.float32() if kinds <= {pa.float16(), pa.float32()} else pa.float64()
            return to_numpy(end_to_end(list(columns.values()), kind)).reshape(len(columns), -1).T
        if kinds == {pa.string()}:
            return self._parse(columns, rows)
        parts = [
            self._values({name: c if holds_numbers(c.type) else _chunked_text(c)}, rows)
            for name, c in columns.items()
        ]
        return np.hstack(parts, dtype=np.float64)

    def _parse(self, columns: dict[str, pa.ChunkedArray], rows: NDArray[np.int64]) -> NDArray[Any]:
        self.numbers.learn(list(columns.values()))
        cells = end_to_end(list(columns.values()), pa.string())
        values, unreadable = self.numbers.read(cells)
        if unreadable is None:
            unreadable = self.numbers.find_doubtful(cells, len(columns))
        if unreadable is not None:
            column, row = divmod(unreadable, len(rows))
            raise self._bad_cell(rows[row], list(columns)[column], cells[unreadable].as_py())
        if self.numbers.inferred:
            mark = "," if self.numbers.decimal == "." else "."
            self.notes["decimal"] = f"1{mark}234 is read as 1234; if not, add --decimal {mark!r}"
        return values.reshape(len(columns), -1).T

    def _refuse_infinity(self, batch: Batch, numeric: Sequence[str]) -> None:
        if (infinite := np.isinf(batch.values)).any():
            row, column = np.argwhere(infinite)[0]
            raise self._bad_cell(batch.rows[row], numeric[column], str(batch.values[row, column]))

    def _bad_cell(self, row: int, name: str, cell: str) -> ValueError:
        return ValueError(
            f"{self.path}, row {row}, column {name!r}: {cell[:60]!r} {self.numbers.complaint(cell)}"
        )


def holds_numbers(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def _chunked_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([as_text(column)])
