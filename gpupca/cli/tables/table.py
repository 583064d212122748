"""What every kind of file offers: named columns, read in batches of numbers and labels."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpupca.cli.tables.columns import TEXT, Census, as_matrix, as_text, holds_numbers
from gpupca.cli.tables.names import Names, clipped, listed, tidy, unique
from gpupca.cli.tables.numbers import NumberReader
from gpupca.sources.progress import Progress

BATCH_CELLS = 1 << 21


@dataclass(frozen=True)
class Dialect:
    """How a file was saved. Whatever is None is worked out from the file."""

    na: Sequence[str] = ()
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_row: int | None = None  # counted from 1; 0 for no header
    sheet: str | None = None
    skip_rows: Sequence[int] = ()


@dataclass(frozen=True)
class Batch:
    values: np.ndarray  # rows × features, with NaN for gaps
    labels: dict[str, pa.ChunkedArray]
    rows: np.ndarray  # each row's number in the file, from 1
    cell: Callable[[int, str], object] | None = None  # as the file has it, by position and column


class Table(ABC):
    """An open file. Every row below the names is in a batch, whether or not it can be fitted."""

    matrix: np.ndarray | None = None  # the whole table, where it is a matrix already
    has_names = True  # False if the columns are only numbered
    header_rows = 0  # the row of names and those above it
    blank_lines = 0
    _share_read = 0.0

    def __init__(self, path: Path, header: Names, dialect: Dialect) -> None:
        self.path, self.census = path, Census()
        self.numbers = NumberReader(dialect.na, dialect.decimal, dialect.separator or ",")
        self.names = unique(tidy(name) or f"column {i}" for i, name in enumerate(header, 1))
        self.lists: dict[str, list[str]] = {}  # columns of embeddings, with their features' names
        self.labelling: dict[str, str] = {}  # columns that name or sort the rows, with how
        self.filler: set[str] = set()  # nameless, blank columns, as trailing separators make
        self.skipped = dict.fromkeys(dialect.skip_rows, "--skip-rows")  # read as gaps, with why
        self.notes: dict[str, str] = {}  # by topic, so that a second pass repeats nothing
        self._bad_cells: dict[str, tuple[int, str]] = {}  # each column's first, with its row

    def features(self, columns: Names) -> list[str]:
        return [feature for name in columns for feature in self.lists.get(name, (name,))]

    def batches(self, numeric: Names, labels: Names = (), strict: bool = True) -> Iterator[Batch]:
        """One pass. Unless `strict`, a bad cell is a gap until `refuse_bad_cells` is called."""
        size, done, self._bad_cells = self.path.stat().st_size, 0, {}
        with Progress(None, size, "bytes", values=2 * size) as advance:
            for batch in self._batches(numeric, labels):
                batch = replace(batch, values=self._finite(batch, numeric), cell=None)
                if strict:
                    self.refuse_bad_cells()
                yield batch
                before, done = done, int(self._share_read * size)
                if advance:
                    advance(done - before)

    def refuse_bad_cells(self) -> None:
        if names := [shlex.quote(name) for name in self.names if name in self._bad_cells]:
            name, (row, cell) = min(self._bad_cells.items(), key=lambda item: item[1][0])
            odd_list = f"is not {len(self.features([name]))} finite numbers: correct it"
            why = odd_list if name in self.lists else self.numbers.complaint(cell)
            which = f"leave out all {len(names):,} such columns with " if names[1:] else ""
            raise ValueError(
                f"{self.path}, row {row}, column {clipped(name)!r}: {clipped(cell)!r} {why}, "
                f"add --skip-rows {row}, or {which}--exclude {listed(names, ' ', 500)}"
            )

    @abstractmethod
    def _batches(self, numeric: Names, labels: Names) -> Iterator[Batch]:
        """Each batch, with infinity for a bad cell."""

    def _batch(self, cells: pa.Table, rows: np.ndarray, numeric: Names, labels: Names) -> Batch:
        if not numeric:
            values = np.empty((len(rows), 0))
        elif all(map(holds_numbers, {*(chosen := cells.select(numeric)).schema.types})):
            values = self.numbers.without_codes(as_matrix(chosen))
        else:
            texts = (as_text(column) for column in chosen.columns if column.type in TEXT)
            self.numbers.learn(column.unique().to_pylist() for column in texts)
            values = np.hstack([self._values(name, cells[name]) for name in numeric])
        return Batch(values, {n: cells[n] for n in labels}, rows, lambda i, name: cells[name][i])

    def _values(self, name: str, column: pa.ChunkedArray) -> np.ndarray:
        if holds_numbers(column.type):
            return self.numbers.without_codes(as_matrix(pa.table({name: column})))
        return self.numbers.read(as_text(column))

    def _finite(self, batch: Batch, numeric: Names) -> np.ndarray:
        """The batch's values, with gaps for skipped rows and for bad cells, which are recorded."""
        values = batch.values
        if self.skipped:
            values = np.where(np.isin(batch.rows, list(self.skipped))[:, None], np.nan, values)
        if not (bad := np.isinf(values)).any():
            return values
        if numeric[1:] and numeric[0] == self.names[0]:
            bad[:, 0] &= ~np.isnan(values[:, 1:]).all(axis=1)  # a remark, padded with blanks
        owners = [name for name in numeric for _ in self.features([name])]
        for j in np.flatnonzero(bad.any(axis=0)):
            i = int(bad[:, j].argmax())
            cell = batch.cell(i, owners[j]) if batch.cell else values[i, j]
            self._bad_cells.setdefault(owners[j], (int(batch.rows[i]), str(cell)))
        return np.where(np.isinf(values), np.nan, values)
