"""The layout of a text file: its separator, and the column names among the titles at its top."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from gpupca.cli.tables.numbers import count_numbers, is_number, is_text, parse

Row = Sequence[str]
_SEPARATORS = ",;\t| "
_COLUMNS_EXAMINED = 64


def find_separator(lines: Sequence[str]) -> str:
    """The one that gives rows of numbers, under names if any does, and the most digits in them."""

    def merit(separator: str) -> tuple[bool, bool, int]:
        digits, wordy = Counter({0: 0}), set()  # by the row's number of cells
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            found = sum(len(cell) for cell in row[:_COLUMNS_EXAMINED] if is_number(cell))
            digits[len(row)] += found if row[1:] else 0
            wordy |= set() if found else {len(row)}
        ((width, total),) = digits.most_common(1)
        return total > 0, total > 0 and width in wordy, total

    return max(_SEPARATORS, key=merit)


def other_separator(separator: str, row: Row, width: int) -> str | None:
    """Another separator that makes a full row of data of `row`, which looks like a remark."""
    for other in _SEPARATORS.replace(separator, ""):
        cells = separator.join(row).split(other)
        if len(cells) >= width and count_numbers(cells) > (len(cells) / 2 if other == " " else 0):
            return other
    return None


def find_header(rows: Sequence[Row]) -> int:
    """The row of names, counted from 1, or 0 if there is none.

    The names are the fullest row above the first numbers. Titles and group names have fewer
    different cells, and units come second.
    """
    rows = [[cell.strip() for cell in row[:_COLUMNS_EXAMINED]] for row in rows]
    variety = [sum(is_text(cell) or is_number(cell) for cell in set(row)) for row in rows]
    body = [
        r
        for r, n in zip(rows, variety, strict=True)
        if 2 * n > max(variety) or count_numbers(r) > 1
    ]
    columns = (
        [c for r in body[len(body) // 2 :] for c in r[j : j + 1]] for j in range(_COLUMNS_EXAMINED)
    )
    numeric = [j for j, cells in enumerate(columns) if _is_data(cells, 0)]
    picked = [[row[j] if j < len(row) else "" for j in numeric] for row in rows]
    first = next((i for i, cells in enumerate(picked) if _is_data(cells, len(numeric) / 2)), None)
    if first is None:
        return variety.index(max(variety)) + 1
    # Where spaces separate, a title may have more words than the table has columns.
    most = max(map(len, rows[first:])) + 1
    header = max(range(first), key=lambda i: variety[i] * (variety[i] <= most), default=first)
    # R leaves out the cell above the row names, so the names may fall one short.
    named = sum(map(bool, picked[header])) >= len(numeric) // 2 and any(map(is_text, rows[header]))
    if header < first and named and 2 * variety[header] > max(variety[first:]):
        return header + 1
    row, below = rows[first], [row for row in rows[first + 1 :] if any(row)]
    labels = [other[0] for other in below]
    is_indexed = labels == [str(i) for i in range(len(labels))] or all(map(is_text, labels))
    # pandas and R put no name above the row labels.
    nameless = not row[0] or all(len(other) == len(row) + 1 for other in below)
    if any(map(is_text, picked[first])) or (below and is_indexed and nameless):
        return first + 1
    start = 1 if not row[0] and numeric[0] == 0 else 0
    cells, *others = (cells[start:] for cells in picked[first:] if any(cells))
    if others and _are_names(cells, others, len(cells) < len(row), first + 1):
        return first + 1
    return 0


def column_names(header: Row | None, body: Sequence[Row]) -> Row:
    widths = {len(row) for row in body if any(map(is_number, row))} or {len(body[0])}
    if header is None:
        return [f"x{i}" for i in range(max(widths))]
    if header[:1] == ["#"] and len(header) > max(widths):
        return header[1:]  # numpy.savetxt writes the names as a comment
    distinct = len({row[0] for row in body}) == len(body)
    if widths == {len(header) + 1} and distinct and any(row[-1].strip() for row in body):
        return ["", *header]  # R writes no name above the row names
    return header


def _is_data(cells: Row, fewest: float) -> bool:
    return count_numbers(cells) > sum(map(is_text, cells)) and count_numbers(cells) >= fewest


def _are_names(cells: Row, others: Sequence[Row], labelled: bool, number: int) -> bool:
    """Whether a first row of numbers names the columns. Where it only may, that is an error."""
    if count_numbers(set(cells)) < len(cells):
        return False
    steps, rest = _steps(cells), [c.lstrip("-") for row in others for c in row if is_number(c)]
    ordered = _is_ordered(steps) and steps != _steps(others[0])
    years = [all(re.fullmatch("(19|20)[0-9]{2}", c) for c in row) for row in (cells, others[0])]
    whole = all(map(str.isdecimal, cells)) and 2 * sum(map(str.isdecimal, rest)) < len(rest)
    counting = cells == [str(i) for i in range(len(cells))]  # as pandas names them
    if (ordered and years == [True, False]) or (counting and (whole or (ordered and steps[1:]))):
        return True
    even = ordered and len(steps) > 1 and len(set(steps)) == 1
    # A long row of data is rarely ordered by chance, unless the other rows are too.
    ordered = ordered and 2 * sum(_is_ordered(_steps(row)) for row in others) < len(others)
    apart = sum(map(_is_apart, cells, zip(*others, strict=True)))
    if whole or even or (ordered and len(cells) > (2 if labelled else 4)) or 2 * apart > len(cells):
        raise ValueError(
            f"row {number} ({', '.join(cells[:3])}, ...) may be names or data: "
            f"add --header-row {number}, or --header-row 0 if the file has no names"
        )
    return False


def _is_apart(cell: str, column: Row) -> bool:
    """Whether `cell` makes the range of its column's values over four times as wide."""
    rest, whole = _values(column), _values([cell, *column])
    return len(rest) > 3 and max(whole) - min(whole) > 4 * (max(rest) - min(rest))


def _values(cells: Row) -> list[float]:
    return [parse(cell) or 0.0 for cell in cells if is_number(cell)]


def _steps(cells: Row) -> list[float]:
    return [round(after - before, 9) for before, after in pairwise(_values(cells))]


def _is_ordered(steps: Sequence[float]) -> bool:
    return bool(steps) and (min(steps) > 0 or max(steps) < 0)
