"""From a table and the options to the rows of each group, with an account of what is left out."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpupca.cli.groups import MOST_GROUPS, Group, split, too_many_groups
from gpupca.cli.tables import Batch, Dialect, Table, open_table
from gpupca.cli.tables.columns import Census
from gpupca.cli.tables.header import is_number, is_text
from gpupca.cli.tables.names import NameFinder

MEMORY_BYTES = 1 << 29  # of numbers held at once; more than this is streamed


@dataclass
class Reading:
    columns: list[str]
    group_by: str | None
    groups: dict[str | None, Group] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # column: reason
    total_row: int | None = None
    ungrouped: int = 0  # rows with a gap in the group column


def open_input(args: argparse.Namespace, more_na: Sequence[str] = ()) -> Table:
    na = [*args.na, *more_na]
    dialect = Dialect(na, args.encoding, args.separator, args.decimal, args.header_row)
    return open_table(args.file, dialect)


def read(table: Table, args: argparse.Namespace, label_columns: Sequence[str] = ()) -> Reading:
    """One pass, or another if the first shows the columns or rows to have been misjudged."""
    census, finder = Census(table), NameFinder(table.names)
    group_by = None if args.group_by is None else finder.one(args.group_by)
    named, excluded = finder.many(args.columns), finder.many(args.exclude)
    reasons = _ruled_out(table, named, excluded, group_by)
    reasons |= {name: "for the plot" for name in label_columns if name not in named}
    open_to_use = [name for name in named or table.names if name not in reasons]
    reading = Reading(
        open_to_use if named else list(filter(census.is_numeric, open_to_use)), group_by
    )
    while True:
        used = set(reading.columns)
        watched = [name for name in open_to_use if name not in used]
        total_row = _collect(table, reading, census, watched, args)
        columns = [name for name in open_to_use if name in used or census.is_numeric(name)]
        if columns == reading.columns and total_row is None:
            break
        reading = Reading(columns, group_by, total_row=total_row or reading.total_row)
    reasons |= {name: census.contents(name) for name in watched}
    if not columns:
        raise _no_columns(table, reasons)
    reading.left_out = {name: reasons[name] for name in table.names if name in reasons}
    _settle_groups(reading)
    return reading


def _ruled_out(
    table: Table, named: list[str], excluded: list[str], group_by: str | None
) -> dict[str, str]:
    reasons = dict.fromkeys(set(table.names) - set(named), "not chosen") if named else {}
    if table.index and not named:
        reasons[table.index] = "row labels"
    reasons |= dict.fromkeys(excluded, "excluded")
    return reasons if group_by is None else reasons | {group_by: "the groups"}


def _no_columns(table: Table, reasons: dict[str, str]) -> ValueError:
    found = "; ".join(f"{name!r}: {why}" for name, why in list(reasons.items())[:3])
    return ValueError(
        f"{table.path} has no numeric column to use ({found}): "
        "check --columns, --exclude, --separator and --header-row"
    )


def _collect(
    table: Table, reading: Reading, census: Census, watched: list[str], args: argparse.Namespace
) -> int | None:
    """Fill `reading.groups`. Returns the row that turned out to be the total of the others."""
    if not reading.columns:
        for batch in table.batches([], watched):
            census.update(batch.labels)
        return None
    if table.matrix is not None and not args.na and _is_usable_in_place(table, reading):
        reading.groups[None] = group = Group(len(reading.columns), args)
        group.use(table.matrix)
        return None
    totals = _Totals() if table.encoding and reading.total_row is None else None
    labels = watched if reading.group_by is None else [*watched, reading.group_by]
    for batch in table.batches(reading.columns, labels):
        census.update({name: batch.labels[name] for name in watched})
        if totals:
            totals.update(batch)
        _sort_into_groups(batch, reading, args)
    return totals.row() if totals else None


def _is_usable_in_place(table: Table, reading: Reading) -> bool:
    if reading.columns != table.names:
        return False
    return not any(np.isnan(batch.values).any() for batch in table.batches(table.names))


def _sort_into_groups(batch: Batch, reading: Reading, args: argparse.Namespace) -> None:
    groups, n_columns = reading.groups, len(reading.columns)
    for key, rows in split(batch, reading.group_by, args.na):
        if reading.total_row is not None:
            rows = np.arange(len(batch.rows))[rows]
            if not len(rows := rows[batch.rows[rows] != reading.total_row]):
                continue
        if key not in groups:
            groups[key] = Group(n_columns, args)
        values = batch.values
        values = values if isinstance(rows, slice) else values.T.take(rows, axis=1).T
        groups[key].add(values, batch.rows[rows])
    if len(groups) > MOST_GROUPS:
        raise too_many_groups(str(reading.group_by))
    # A summary takes n² numbers, so it saves nothing on a group with few rows.
    large = [group for group in groups.values() if group.bytes_held > 16 * n_columns**2]
    if sum(group.bytes_held for group in large) > MEMORY_BYTES:
        for group in large:
            group.shed_rows()


def _settle_groups(reading: Reading) -> None:
    """Put the groups in order, without the rows that belong to none."""
    if reading.group_by is None:
        return
    keys = [str(key) for key in reading.groups]
    # Among codes, NA is a gap. Among words it may be Namibia.
    coded = not any(map(is_text, keys)) and any(map(is_number, keys))
    kept = [key for key in keys if (is_number(key) if coded else key)]
    gone = [reading.groups[key] for key in set(keys) - set(kept)]
    reading.ungrouped = sum(group.n_samples + group.rows_dropped for group in gone)
    kept.sort(key=lambda key: (len(key) if coded else 0, key))
    reading.groups = {key: reading.groups[key] for key in kept}


class _Totals:
    """Spots a first or last row that is the sum of all the others, in any language."""

    def __init__(self) -> None:
        self._ends: dict[str, tuple[int, NDArray[Any]]] = {}
        self._sums: Any = 0
        self._terms: Any = 0

    def update(self, batch: Batch) -> None:
        values = np.where(np.isnan(batch.values), 0, batch.values)
        with np.errstate(over="ignore", invalid="ignore"):
            self._sums += values.sum(axis=0)
        self._terms += np.count_nonzero(values, axis=0)
        filled = np.flatnonzero(values.any(axis=1))
        if len(filled):
            self._ends.setdefault("first", (int(batch.rows[filled[0]]), values[filled[0]].copy()))
            self._ends["last"] = int(batch.rows[filled[-1]]), values[filled[-1]].copy()

    def row(self) -> int | None:
        for row, values in self._ends.values():
            # Published totals are rounded, and may average a column of rates.
            is_sum = np.isclose(self._sums / 2, values, rtol=2e-4, atol=0) & (values != 0)
            if np.sum(is_sum & (self._terms > 4)) >= max(2, len(values) / 2):
                return row
        return None
