"""Which columns of a table hold numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpupca.cli.tables.arrow import end_to_end, from_numpy, to_numpy
from gpupca.cli.tables.table import Table, holds_numbers

_CELLS_PER_BATCH = 2000


@dataclass
class _Tally:
    numbers: int = 0
    texts: int = 0
    example: str = ""


class Census:
    """Counts numbers and text in each column: in the first rows, then in any batch it is shown."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._tallies = {name: _Tally() for name in table.names}
        head = dict(zip(table.names, table.head.columns, strict=True))
        self.update(head)
        texts = [c for name, c in head.items() if self.is_numeric(name) and c.type == pa.string()]
        table.numbers.learn(texts)

    def update(self, columns: Mapping[str, pa.ChunkedArray]) -> None:
        texts = {}
        for name, column in columns.items():
            tally = self._tallies[name]
            if _holds_text(column.type):
                texts[name] = column
            elif holds_numbers(column.type) and column.type != pa.bool_():
                tally.numbers += len(column) - column.null_count
            elif not pa.types.is_null(column.type):
                tally.texts += len(column)
                tally.example = str(column.type)
        if texts:
            self._count_cells(texts)

    def is_numeric(self, name: str) -> bool:
        return self._tallies[name].numbers >= max(self._tallies[name].texts, 1)

    def contents(self, name: str) -> str:
        """What a column that is not numeric holds."""
        return self._tallies[name].example or "empty"

    def _count_cells(self, columns: Mapping[str, pa.ChunkedArray]) -> None:
        n_rows = len(next(iter(columns.values())))
        sampled = list(columns.values())
        if n_rows > _CELLS_PER_BATCH:
            sampled = [_sample(column) for column in sampled]
        cells = end_to_end(sampled, pa.string())
        is_number, is_text = self._table.numbers.classify(cells)
        start = 0
        for name, column in zip(columns, sampled, strict=True):
            part, tally = slice(start, start + len(column)), self._tallies[name]
            start = part.stop
            tally.numbers += is_number[part].sum()
            tally.texts += is_text[part].sum()
            if not tally.example and is_text[part].any():
                cell = cells[part.start + int(is_text[part].argmax())].as_py()
                tally.example = f"text such as {cell[:20]!r}"


def _sample(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Some of the cells that are not blank, so that a sparse column's few values are seen."""
    cells = end_to_end([column], pa.string())
    filled = np.flatnonzero(to_numpy(pc.binary_length(cells).cast(pa.bool_())))
    step = max(len(filled) // _CELLS_PER_BATCH, 1)
    return pa.chunked_array([cells.take(from_numpy(filled[::step]))])


def _holds_text(kind: pa.DataType) -> bool:
    return bool(kind == pa.string() or kind == pa.large_string())
