"""From a table and the options to the rows of each group, with an account of what is left out."""

import argparse
import contextlib
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gpupca.cli.groups import Group, check_count, split
from gpupca.cli.tables import Batch, Dialect, Table, open_table
from gpupca.cli.tables.matrix import transposed
from gpupca.cli.tables.names import NameFinder, clipped
from gpupca.cli.tables.numbers import is_number, is_text
from gpupca.cli.totals import Totals, total_columns

MEMORY_BYTES = 1 << 29  # of numbers held at once; more than this is streamed
# The start of [0.1, 0.2], [ 0.1 0.2] or [np.float32(0.1), ...], quoted in a reason to leave it out.
_FRACTIONS = re.compile(r"'(\w+\()?[\[{]+ *(np\.\w+\(|(-?\d+[, ]+)*-?\d+[.e][^)]*$)")


@dataclass
class Reading:
    columns: list[str]
    features: list[str]  # the same, but for a list column, which gives several
    group_by: str | None
    groups: dict[str | None, Group] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # column: reason
    skipped: dict[int, str] = field(default_factory=dict)  # row: reason
    ungrouped: int = 0  # rows with a gap in the group column


def open_input(args: argparse.Namespace, more_na: Sequence[str] = ()) -> tuple[Table, list[str]]:
    """The table with one sample in each row, and those of its columns that --exclude names."""
    options = (args.encoding, args.separator, args.decimal, args.header_row, args.sheet)
    dialect = Dialect([*args.na, *more_na], *options, args.skip_rows)
    table, typed = open_table(args.file, dialect), list(args.exclude)
    if args.transpose:
        finder, not_samples = NameFinder(table.names), []
        for argument in args.exclude:
            with contextlib.suppress(ValueError):  # then it names a feature
                not_samples += finder.many([argument])
                typed.remove(argument)
        table = transposed(table, dialect, not_samples, keep_first=1 in args.keep_rows)
    return table, NameFinder(table.names).many(typed) if typed else []


def read(
    table: Table, excluded: Sequence[str], args: argparse.Namespace, drawn: Sequence[str] = ()
) -> Reading:
    """One pass, or another if the first shows the columns or rows to have been misjudged."""
    finder, census = NameFinder(table.names), table.census
    group_by = None if args.group_by is None else finder.one(args.group_by)
    named = finder.many(args.columns)
    reasons = dict.fromkeys(set(table.names) - set(named), "not chosen") if named else {}
    reasons |= {name: "for the plot" for name in drawn if name not in named}
    reasons |= dict.fromkeys(excluded, "excluded") | ({group_by: "the groups"} if group_by else {})
    if not named:
        reasons = not_features(table, list(reasons)) | reasons
    open_to_use = [name for name in named or table.names if name not in reasons]
    columns = open_to_use if named else [n for n in open_to_use if is_feature(table, n)]
    while True:
        reading, used = Reading(columns, table.features(columns), group_by), set(columns)
        watched = [name for name in open_to_use if name not in used]
        totals = _collect(table, reading, watched, args)
        if reading.left_out:
            reasons |= reading.left_out
            open_to_use = [name for name in open_to_use if name not in reasons]
        columns = [name for name in open_to_use if name in used or census.is_numeric(name)]
        if columns != reading.columns:
            continue
        table.refuse_bad_cells()
        if not (row := totals and totals.row()):
            break
        table.skipped[row] = f"the total of the others; --keep-rows {row} fits it"
    reasons |= {name: census.contents.get(name, "empty") for name in watched}
    if lists := [name for name in watched if _FRACTIONS.search(reasons[name])]:
        raise ValueError(
            f"{table.path}: {clipped(lists[0])!r} holds lists of numbers as text: to fit them, "
            f"save them as Parquet lists or as columns, or else add --exclude {shlex.join(lists)}"
        )
    if not columns:
        found = "; ".join(f"{clipped(name)!r}: {why}" for name, why in list(reasons.items())[:3])
        raise ValueError(
            f"{table.path} has no numeric column to use ({found}): "
            "check --columns, --exclude, --separator and --header-row"
        )
    reading.left_out = {name: reasons[name] for name in table.names if name in reasons}
    _settle_groups(reading)
    return reading


def is_feature(table: Table, name: str) -> bool:
    return name in table.lists or table.census.is_numeric(name)


def not_features(table: Table, ruled_out: Sequence[str]) -> dict[str, str]:
    """The columns that are fitted only if they are asked for, with the reason."""
    rest = {name for name in table.names if is_feature(table, name)}
    rest -= {*ruled_out, *table.labelling}
    singles = rest - table.lists.keys()
    # An ID or a year would swamp the embedding that it describes.
    if len(table.features(list(rest - singles))) > len(singles):
        return table.labelling | dict.fromkeys(singles, "beside an embedding; see --columns")
    return table.labelling


def _collect(
    table: Table, reading: Reading, watched: list[str], args: argparse.Namespace
) -> Totals | None:
    """Fill `reading.groups`, and show the table's census the columns that are `watched`.

    If the first batch shows columns of totals, stop there with them in `reading.left_out`.
    """
    if group := _in_place(table, reading, args):
        reading.groups[None] = group
        return None
    may_have_totals = reading.columns and (table.matrix is None or table.labelling)
    totals = Totals(table, reading.columns, args) if may_have_totals else None
    labels = [*watched, *filter(None, [reading.group_by]), *(totals.labels if totals else ())]
    if not (reading.columns or watched):
        return None
    unchecked = totals and not args.columns and reading.columns == reading.features
    for batch in table.batches(reading.columns, list(dict.fromkeys(labels)), strict=False):
        if unchecked and (found := total_columns(table, reading.columns, batch.values)):
            reading.left_out = dict.fromkeys(found, "the total of others; --columns fits it")
            return None
        unchecked = False
        for name in watched:
            table.census.update(name, batch.labels[name])
        if totals:
            totals.update(batch, reading.group_by)
        if reading.columns:
            _sort_into_groups(_without_skipped(batch, table, reading), reading, args)
    return totals


def _in_place(table: Table, reading: Reading, args: argparse.Namespace) -> Group | None:
    """The table's own matrix as the one group, if no row or column of it is to be left out."""
    if table.matrix is None or args.na or reading.columns != table.names or table.skipped:
        return None
    group = Group(len(reading.columns), args)
    for batch in table.batches(table.names, strict=False):
        if (gaps := np.isnan(batch.values)).any() and not group.count(gaps).all():
            return None
    group.use(table.matrix)
    return group


def _without_skipped(batch: Batch, table: Table, reading: Reading) -> Batch:
    if not table.skipped or not (skipped := np.isin(batch.rows, list(table.skipped))).any():
        return batch
    reading.skipped |= {row: table.skipped[row] for row in batch.rows[skipped].tolist()}
    by = reading.group_by
    labels = {by: batch.labels[by].filter(~skipped)} if by else {}
    return Batch(batch.values[~skipped], labels, batch.rows[~skipped])


def _sort_into_groups(batch: Batch, reading: Reading, args: argparse.Namespace) -> None:
    groups, n_columns = reading.groups, len(reading.features)
    for key, rows in split(batch, reading.group_by, args.na) if len(batch.rows) else ():
        if key not in groups:
            groups[key] = Group(n_columns, args)
        values = batch.values
        values = values if isinstance(rows, slice) else values.T.take(rows, axis=1).T
        groups[key].add(values, batch.rows[rows])
    check_count(len(groups), str(reading.group_by))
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
