"""Tables that are one matrix of numbers: a `.npy` file, or any table turned on its side."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpupca.cli.tables.columns import as_text
from gpupca.cli.tables.names import Names, listed
from gpupca.cli.tables.table import BATCH_CELLS, Batch, Dialect, Table


class MatrixTable(Table):
    """A matrix of features. If its rows have names, those are one more column, `sample`."""

    def __init__(
        self, path: Path, dialect: Dialect, X: np.ndarray, names: Names = (), rows: Names = ()
    ) -> None:
        if X.ndim != 2 or not X.size or X.dtype.kind not in "biuf":
            raise ValueError(f"{path} holds {X.dtype} of shape {X.shape}, not a matrix of numbers")
        header = names or [f"x{i}" for i in range(X.shape[1])]
        super().__init__(path, [*header, "sample"] if rows else header, dialect)
        self.matrix: np.ndarray = X
        self.has_names, self._row_names = bool(names), np.array(rows)
        self._position = {name: i for i, name in enumerate(self.names[: len(header)])}
        self.census.numbers.update(self._position.keys())
        self.labelling = dict.fromkeys(self.names[len(header) :], "row labels")

    def _batches(self, numeric: Names, labels: Names) -> Iterator[Batch]:
        X, position = self.matrix, self._position
        kind = np.float32 if X.dtype.kind == "f" and X.itemsize <= 4 else np.float64
        if self.labelling.keys() & numeric:
            raise ValueError(f"{self.names[-1]!r} holds the samples' names, and cannot be fitted")
        chosen = slice(None) if numeric == self.names else [position[name] for name in numeric]
        for start in range(0, len(X), step := max(BATCH_CELLS // X.shape[1], 1)):
            part = X[start : start + step].astype(X.dtype.newbyteorder("="), copy=False)
            rows, self._share_read = np.arange(len(part)) + start, (start + len(part)) / len(X)
            named = self._row_names[start : start + step]
            cells = {n: part[:, position[n]] if n in position else named for n in labels}
            columns = {n: pa.chunked_array([pa.array(cells[n], from_pandas=True)]) for n in cells}
            values = self.numbers.without_codes(np.asarray(part[:, chosen], kind))
            yield Batch(values, columns, rows + 1)


def transposed(table: Table, dialect: Dialect, excluded: Names, keep_first: bool) -> Table:
    """`table` with a sample for each column. Its first column of labels names the features."""
    census, dialect = table.census, replace(dialect, skip_rows=())
    if table.matrix is not None and not (excluded or table.skipped):
        return MatrixTable(table.path, dialect, table.matrix.T)
    texts = [n for n in table.names if census.texts[n] > census.numbers[n] and n not in table.lists]
    first = [n for n in table.names[:1] if n in excluded and n not in texts and table.has_names]
    keys = [*table.labelling, *first, *texts][:1]
    unused = {*table.labelling, *texts, *excluded, *table.filler}
    samples = [name for name in table.names if name not in unused]
    batches = list(table.batches(samples, keys, strict=False))
    table.refuse_bad_cells()
    X = np.vstack([batch.values for batch in batches]).T
    may_have_key = samples and table.has_names and not (keys or keep_first)
    if may_have_key and len({*X[0][X[0] % 1 == 0]}) == X.shape[1]:  # distinct whole numbers
        raise ValueError(
            f"{table.path}: column 1 may name the features or be a sample: "
            f"add --exclude {shlex.quote(samples[0])} if it names them, or else --keep-rows 1"
        )
    names = [name for key in keys for b in batches for name in as_text(b.labels[key]).to_pylist()]
    turned = MatrixTable(table.path, dialect, X, names, table.features(samples))
    turned.census.numbers.subtract(turned.names[j] for j in np.flatnonzero(np.isnan(X).all(axis=0)))
    turned.notes = table.notes
    if others := [name for name in table.names if name in unused - table.filler]:
        turned.notes["transpose"] = f"these columns of the file are not samples: {listed(others)}"
    return turned
