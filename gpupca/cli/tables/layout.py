"""The layout of a text file: its separator, and the column names among the titles at its top."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile, zip_longest

import numpy as np

from gpupca.cli.tables.numbers import count_numbers, is_number, is_text, parse

Row = Sequence[str]
SEPARATORS = ",;\t| "
_YEAR = re.compile("(19|20)[0-9]{2}").fullmatch
_COLUMNS_EXAMINED = 64
_DOUBT = "row {0} ({1}, ...) may be names or data: add --header-row {0}, or --header-row {2}".format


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

    odd = [line for line in lines if line.strip() and not is_pair(line)]
    # Pairs of whole numbers are two columns, unless a name, a lone number or a zero says otherwise.
    doubt = odd or any(re.search(r",0\d|[-−]0,", line) for line in lines)
    if doubt and not re.search(r"[,;\t|]", "".join(odd)) and "," in "".join(lines):
        raise ValueError(
            "if this is one column of decimal commas, add --separator ';', or else ','"
        )
    return max(SEPARATORS, key=merit)


def is_pair(line: str) -> bool:
    """Whether the line is as good a number with a decimal comma as it is two cells."""
    return bool(re.fullmatch(r'[^",]*\d,\d[^",]*', line)) and parse(line, ",") is not None


def find_header(rows: Sequence[Row]) -> int:
    """The row of names, counted from 1, or 0 if there is none.

    The names are the fullest row above the first numbers. Titles and group names have fewer
    different cells, and units come second.
    """
    rows = [[cell.strip() for cell in row[:_COLUMNS_EXAMINED]] for row in rows]
    variety = [sum(is_text(cell) or is_number(cell) for cell in set(row)) for row in rows]
    fewest = max(variety) / 2
    body = [r for r, n in zip(rows, variety, strict=True) if n > fewest or count_numbers(r) > 1]
    columns = zip_longest(*body[len(body) // 2 :], fillvalue="")
    numeric = [j for j, cells in enumerate(columns) if _is_data(cells, 0)]
    picked = [[row[j] if j < len(row) else "" for j in numeric] for row in rows]
    first = next((i for i, cells in enumerate(picked) if _is_data(cells, len(numeric) / 2)), None)
    if first is None:
        return variety.index(max(variety)) + 1
    row, *below = filter(any, rows[first:])
    corner = len(list(takewhile("".__eq__, picked[first]))) if not row[0] else 0
    cells, *others = (cells[corner:] for cells in picked[first:] if any(cells))
    # Where spaces separate, a title may have more words than the table has columns.
    most = max(map(len, rows[first:])) + 1
    merits = [(n * (n <= most), not count_numbers(rows[i])) for i, n in enumerate(variety[:first])]
    names = picked[header := merits.index(max(merits)) if merits else first]
    # R leaves out the cell above the row names, so the names may fall one short.
    named = sum(map(bool, names)) >= len(numeric) // 2 and any(map(is_text, rows[header]))
    is_full = len(rows[header]) == len(row) and all(map(is_text, names[1:] or names))
    if header < first and named and (is_full or 2 * variety[header] > max(variety[first:])):
        if cells[1:] and others and all(map(_YEAR, cells)) and not any(map(_YEAR, others[0])):
            raise ValueError(_DOUBT(first + 1, ", ".join(cells[:3]), f"{header + 1} if it is data"))
        return header + 1
    labels, counting = [other[0] for other in below], [str(i) for i in range(len(below) + 1)]
    is_indexed = labels in (counting[:-1], counting[1:]) or all(map(is_text, labels))
    # pandas and R put no name above the row labels.
    nameless = not row[0] or all(len(other) == len(row) + 1 for other in below)
    if any(map(is_text, cells)) or (below and is_indexed and nameless):
        return first + 1
    return first + 1 if others and _are_names(cells, others, cells != row, first + 1) else 0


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
    years = ordered and all(map(_YEAR, cells)) and not all(map(_YEAR, others[0]))
    whole = all(map(str.isdecimal, cells)) and 2 * sum(map(str.isdecimal, rest)) < len(rest)
    counting = cells == [str(i) for i in range(len(cells))]  # as pandas names them
    if years or (counting and (whole or (ordered and steps[1:]))):
        return True
    even = ordered and (counting or (len(steps) > 1 and len(set(steps)) == 1))
    # A long row of data is rarely ordered by chance, unless the other rows are too.
    ordered = ordered and 2 * sum(_is_ordered(_steps(row)) for row in others) < len(others)
    columns = (c for c in zip(cells, *others, strict=True) if count_numbers(c[1:]) > 3)
    apart = sum(np.ptp(_values(column)) > 4 * np.ptp(_values(column[1:])) for column in columns)
    if whole or even or (ordered and len(cells) > (2 if labelled else 4)) or 2 * apart > len(cells):
        raise ValueError(_DOUBT(number, ", ".join(cells[:3]), "0 if the file has no names"))
    return False


def _values(cells: Row) -> list[float]:
    return [parse(cell) or 0.0 for cell in cells if is_number(cell)]


def _steps(cells: Row) -> list[float]:
    return [round(after - before, 9) for before, after in pairwise(_values(cells))]


def _is_ordered(steps: Sequence[float]) -> bool:
    return bool(steps) and (min(steps) > 0 or max(steps) < 0)
