"""Rows of totals or averages, and columns of totals, which must not be fitted with their parts."""

import argparse
import re
import shlex
from collections import Counter

import numpy as np
import pyarrow.compute as pc
from pyarrow.types import is_dictionary

from gpupca.cli.tables import Batch, Table
from gpupca.cli.tables.columns import TEXT, as_text
from gpupca.cli.tables.names import Names, clipped, listed
from gpupca.cli.tables.numbers import is_text

_TOTAL = (
    r"(grand |sub[- ]?)?total[se]?\b.{0,40}|.{0,40}\btotal|sum|summe|(ins)?gesamt|totaal|razem|suma"
    r"|итого|всего|합 ?계|총 ?계|소 ?계|계|合計|合计|总计|總計"
)
# These are also the names of categories, so they count only where no other row has them.
_AVERAGE = r"mean|average|avg|median|std|stdev|all|overall|평균|전체|平均"
_SUMMARY = rf"(?i)^\s*({_TOTAL}|{_AVERAGE})[.:]?\s*$"
_FEWEST_TERMS = 4  # with fewer values in a column, one is the sum of the rest by chance
_ROUNDING = 2e-4  # published totals are rounded
_COARSE_ROUNDING = 1e-2  # as in 33.3 + 33.3 + 33.3 = 100, for a column that is named a total
_FEWEST_ROWS = 3  # in two rows of small counts, such a column is the sum by chance
_ROWS_SAMPLED, _MOST_NAMED = 200, 50  # these bound the search for a column of totals


class Totals:
    """Watches a pass for rows that are labelled as summaries, and for a sum at either end."""

    def __init__(self, table: Table, fitted: Names, args: argparse.Namespace) -> None:
        self._path, self._args, used = table.path, args, {*fitted, *table.lists}
        texts = [name for name in table.names if table.census.texts[name] and name not in used]
        self.labels = sorted({*table.labelling, *table.names[:1], *texts[:1]} - used)
        self._named: dict[int, str] = {}  # the labels that call a row a summary
        self._ends: list[tuple[int, np.ndarray, str]] = []  # two at each: row, values and label
        self._sums, self._terms = np.zeros((2, len(table.features(fitted))))

    def update(self, batch: Batch, group_by: str | None) -> None:
        values, labels = batch.values, {name: batch.labels[name] for name in self.labels}
        texts = {
            n: as_text(c) for n, c in labels.items() if c.type in TEXT or is_dictionary(c.type)
        }
        filled = (values > 0) | (values < 0)  # neither zero nor a gap
        with np.errstate(over="ignore", invalid="ignore"):
            self._sums += values.sum(axis=0, dtype=np.float64, where=filled)
        self._terms += np.count_nonzero(filled, axis=0)
        places = np.flatnonzero(filled.any(axis=1))
        for i in np.union1d(places[:2], places[-2:]):
            label = next(filter(is_text, (cells[i].as_py() for cells in texts.values())), "")
            self._ends.append((int(batch.rows[i]), values[i].copy(), label))
        del self._ends[2:-2]
        for name in texts.keys() - {group_by}:  # a group of totals is fitted apart
            words = (cells := texts[name]).unique()  # far fewer than the rows, as a rule
            words = words.filter(pc.match_substring_regex(words, _SUMMARY))
            found = pc.indices_nonzero(pc.is_in(cells, words)).to_pylist() if len(words) else ()
            named = {int(batch.rows[i]): cells[i].as_py() for i in found if filled[i].any()}
            uses = Counter(w for w in named.values() if re.match(_AVERAGE, w.strip(), re.I))
            self._named |= {row: word for row, word in named.items() if uses[word] < 2}

    def row(self) -> int | None:
        """The row that is surely the total of the others. One that only may be is an error."""
        kept, ends, doubtful = set(self._args.keep_rows), self._ends, self._named
        for (row, values, label), (_, beside, _) in (ends[:-3:-1], ends[:2]) if ends[2:] else ():
            many = self._terms > _FEWEST_TERMS
            sums = np.isclose(self._sums / 2, values, _ROUNDING, 0) & (self._terms > 2)
            exact = np.isclose(self._sums / 2, values, 1e-9, 0) & many
            is_sure = sums.any() if row in self._named else label and exact.all() and len(exact) > 1
            if is_sure and row not in kept:
                return row
            # In a series of dilutions the top dose is nearly the sum, and twice the next.
            sums &= many & ~np.isclose(values, 2 * beside, 0.01, 0)
            if sums.sum() >= max(2, len(sums) / 2):
                doubtful = {row: label} | doubtful
        if not (rows := sorted(doubtful.keys() - kept)):
            return None
        numbers = listed([str(row) for row in rows], ",")
        which, skip = "row", f"--skip-rows {numbers}"
        if self._args.transpose:
            which, skip = "sample", f"--exclude {shlex.join(doubtful[row] for row in rows)}"
        label = f" ({clipped(doubtful[rows[0]])!r})" if doubtful[rows[0]] else ""
        keep = f"{rows[0]}-{rows[-1]}" if "more" in numbers else numbers
        raise ValueError(
            f"{self._path}, {which} {rows[0]}{label} may summarise the others: "
            f"add {skip} to leave it out, or --keep-rows {keep} to fit it"
        )


def total_columns(table: Table, columns: Names, values: np.ndarray) -> list[str]:
    """The columns that are named as totals, and are. One that is so in most rows is an error."""
    values = values[:: len(values) // _ROWS_SAMPLED + 1].astype(np.float64)
    is_total = re.compile(rf"(?i)({_TOTAL})[.:]?").fullmatch
    named = [name for name in columns if is_total(name.replace("_", " "))][:_MOST_NAMED]
    rest = list(columns)
    for name in [*named, *named]:  # a grand total shows only once its subtotals are gone
        if name in rest and _share_summed(values, j := rest.index(name)) == 1:
            values = np.delete(values, j, axis=1)
            del rest[j]
    doubtful = [n for n in named if n in rest and _share_summed(values, rest.index(n))]
    if doubtful:
        raise ValueError(
            f"{table.path}, column {clipped(doubtful[0])!r} may be the total of those beside it: "
            f"add --exclude {shlex.quote(doubtful[0])} to leave it out, or to fit it, "
            f"--columns {listed([*map(shlex.quote, rest)], ' ')}"
        )
    return [name for name in named if name not in rest]


@np.errstate(over="ignore", invalid="ignore")
def _share_summed(values: np.ndarray, j: int) -> float:
    """The share of rows where column `j` is the sum of its neighbours, for the best run of them.

    It is 0 unless it is over half. A run may stop short of an ID or a year.
    """
    values = values[~np.isnan(values[:, j])]
    total, best = values[:, j, None], 0.0
    for side in values[:, j + 1 :], values[:, :j][:, ::-1]:
        parts, has_gap = np.nan_to_num(side), np.logical_or.accumulate(np.isnan(side), axis=1)
        # The largest part sets no tolerance, or a column would be the total of its near copy.
        sizes = abs(parts).cumsum(axis=1)
        lesser = sizes - np.maximum.accumulate(abs(parts), axis=1)
        agrees = abs(parts.cumsum(axis=1) - total) <= _COARSE_ROUNDING * lesser
        filled = (sizes > 0) | (total != 0)
        agreeing = (agrees & filled).sum(axis=0)
        # A gap was summed as zero, or it hides a part: it excuses a row, but not most rows.
        shares = agreeing / (filled & (agrees | ~has_gap)).sum(axis=0)
        telling = (agrees & (lesser > 0)).sum(axis=0) >= _FEWEST_ROWS
        telling &= 2 * agreeing > filled.sum(axis=0)
        best = max(best, shares[telling].max(initial=0))
    return best
