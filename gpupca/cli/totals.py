"""A row of totals or averages at either end of a table, which must not be fitted as a sample."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpupca.cli.tables import Batch, Table
from gpupca.cli.tables.columns import as_text
from gpupca.cli.tables.names import clipped, tidy
from gpupca.cli.tables.numbers import is_text

_TOTAL = re.compile(
    r"(?i)((grand |sub[- ]?)?total[se]?\b.*|.*\btotal|sum|summe|(ins)?gesamt|totaal|razem|suma"
    r"|итого|всего|합 ?계|총 ?계|소 ?계|계|合計|合计|总计|總計):?"
)
# These are also the names of categories, so they count only where no other row has them.
_AVERAGE = re.compile(r"(?i)(mean|average|avg|median|overall|평균|전체|平均)[.:]?")
_ROWS_AT_EACH_END = 4  # room for a total, a mean and a spread
_FEWEST_TERMS = 4  # with fewer values in a column, one is the sum of the rest by chance
_ROUNDING = 2e-4  # published totals are rounded


class _End(NamedTuple):
    row: int
    values: NDArray[Any]
    label: str
    is_named: bool  # whether the label calls it a summary


class Totals:
    """Watches every batch of a pass, then judges the first and the last rows."""

    def __init__(self, table: Table, fitted: Sequence[str], args: Any) -> None:
        self._table, self._args = table, args
        used = set(fitted)
        texts = [name for name in table.names if table.census.texts[name] and name not in used]
        likely = [*table.labelling, *table.names[:1], *texts[:1]]
        self.labels = [name for name in dict.fromkeys(likely) if name not in used]
        self._first: list[_End] = []
        self._last: list[_End] = []
        self._sums: Any = 0
        self._terms: Any = 0

    def update(self, batch: Batch) -> None:
        values = batch.values
        filled = (values > 0) | (values < 0)  # neither zero nor a gap
        with np.errstate(over="ignore", invalid="ignore"):
            sums = values.sum(axis=0)
            gappy = np.isnan(sums)
            sums[gappy] = np.nansum(values[:, gappy], axis=0)
            self._sums += sums
        if np.min(self._terms) <= _FEWEST_TERMS:
            self._terms += np.count_nonzero(filled, axis=0)
        places = np.flatnonzero(filled.any(axis=1))
        self._first = self._first or [self._end(batch, i) for i in places[:2]]
        last = [self._end(batch, i) for i in places[-_ROWS_AT_EACH_END:]]
        self._last = [*self._last, *last][-_ROWS_AT_EACH_END:]

    def row(self) -> int | None:
        """The row that is surely the total of the others. One that only may be is an error."""
        if len(self._last) < 3:
            return None
        doubtful = {end.row: end for end in (self._first[0], *self._last) if end.is_named}
        for end, beside in (self._last[-1], self._last[-2]), (self._first[0], self._first[-1]):
            if end.row in self._args.keep_rows:
                continue
            sums = np.isclose(self._sums / 2, end.values, _ROUNDING, 0) & (self._terms > 2)
            exact = np.isclose(self._sums / 2, end.values, 1e-9, 0) & (self._terms > _FEWEST_TERMS)
            if (end.is_named and sums.any()) or (end.label and exact.all() and len(exact) > 1):
                return end.row
            # In a series of dilutions the top dose is nearly the sum, and twice the next.
            sums &= (self._terms > _FEWEST_TERMS) & ~np.isclose(
                end.values, 2 * beside.values, 0.01, 0
            )
            if sums.sum() >= max(2, len(sums) / 2):
                doubtful[end.row] = end
        if ends := [end for row, end in doubtful.items() if row not in self._args.keep_rows]:
            raise self._doubt(ends)
        return None

    def _end(self, batch: Batch, place: int) -> _End:
        cells = {n: tidy(str(batch.labels[n][place].as_py() or "")) for n in self.labels}
        named = [
            cell
            for name, cell in cells.items()
            if _TOTAL.fullmatch(cell)
            or (
                _AVERAGE.fullmatch(cell) and as_text(batch.labels[name]).to_pylist().count(cell) < 2
            )
        ]
        label = next(filter(is_text, [*named, *cells.values()]), "")
        return _End(int(batch.rows[place]), batch.values[place].copy(), label, bool(named))

    def _doubt(self, ends: list[_End]) -> ValueError:
        first = ends[0]
        rows = ",".join(str(end.row) for end in ends)
        if self._args.transpose:
            which = f"sample {first.row}"
            skip = f"--exclude {shlex.join(end.label for end in ends)}"
        else:
            which, skip = f"row {first.row}", f"--skip-rows {rows}"
        label = f" ({clipped(first.label)!r})" if first.label else ""
        return ValueError(
            f"{self._table.path}, {which}{label} may summarise the others: "
            f"add {skip} to leave it out, or --keep-rows {rows} to fit it"
        )
