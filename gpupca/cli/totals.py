"""Rows of totals or averages, which must not be fitted as samples."""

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
