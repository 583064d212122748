"""What a table's columns hold, and Arrow columns as numbers or as text."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpupca.cli.tables.numbers import parse

TEXT = pa.string(), pa.large_string()
_CELLS_PER_BATCH = 256


class Census:
    """Counts numbers and text in each column: in the first rows, then in any batch it is shown."""

    def __init__(self) -> None:
        self.numbers, self.texts = Counter[str](), Counter[str]()
        self.contents: dict[str, str] = {}  # what a column holds besides numbers

    def is_numeric(self, name: str) -> bool:
        return self.numbers[name] >= max(self.texts[name], 1)

    def count(self, name: str, cells: Iterable[str], weight: int = 1) -> None:
        for cell in cells:
            if (value := parse(cell)) is None:
                self.texts[name] += weight
                self.contents.setdefault(name, f"text such as {cell[:20]!r}")
            elif not math.isnan(value):
                self.numbers[name] += weight

    def update(self, name: str, column: pa.ChunkedArray) -> None:
        if column.type in TEXT:
            # Blanks go first, so that a sparse column's few values are seen.
            filled = as_text(column.filter(pc.binary_length(column).cast(pa.bool_())))
            step = max(len(filled) // _CELLS_PER_BATCH, 1)
            self.count(name, (filled[i].as_py() for i in range(0, len(filled), step)), step)
        elif holds_numbers(column.type) and column.type != pa.bool_():
            self.numbers[name] += len(column) - column.null_count
        elif not pa.types.is_null(column.type):
            self.texts[name] += len(column)
            self.contents[name] = str(column.type)[:40]


def holds_numbers(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def as_matrix(cells: pa.Table) -> np.ndarray:
    """Columns of numbers, with NaN for null: in float32 if none is wider, or else in float64."""
    kind = pa.float32() if {*cells.schema.types} <= {pa.float16(), pa.float32()} else pa.float64()
    if {*cells.schema.types} != {kind}:
        cells = cells.cast(pa.schema((name, kind) for name in cells.column_names), safe=False)
    (batch,) = cells.combine_chunks().to_batches()
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy())


def as_text(column: pa.ChunkedArray) -> pa.Array:
    """Any column as text, with null as the empty string."""
    try:
        cells = column if column.type == pa.string() else column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.array("" if value is None else str(value) for value in column.to_pylist())
    cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()  # which copies
    return cells.fill_null("") if cells.null_count else cells
