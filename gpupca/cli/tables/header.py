"""Finding the column names among the titles, notes and units at the top of a file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from gpupca.cli.tables.numbers import ANY_NUMBER, MISSING, PADDING

Row = Sequence[str]
_NUMBER, _MISSING = re.compile(ANY_NUMBER), re.compile(MISSING)
_COLUMNS_EXAMINED = 64


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip(PADDING)) is not None


def is_text(cell: str) -> bool:
    return not is_number(cell) and not _MISSING.fullmatch(cell.strip(PADDING))


def find_header(rows: Sequence[Row]) -> tuple[int | None, int]:
    """The index of the row of names, or None, and the index at which the data starts.

    The names are the fullest row above the first numbers. Titles and group names have fewer
    different cells, and units come second.
    """
    rows = [row[:_COLUMNS_EXAMINED] for row in rows]
    filled = [i for i, row in enumerate(rows) if any(cell.strip() for cell in row)]
    width = max(_variety(rows[i]) for i in filled)
    body = [rows[i] for i in filled if 2 * _variety(rows[i]) > width or _count_numbers(rows[i]) > 1]
    numeric = _numeric_columns(body[len(body) // 2 :])
    first = next((i for i in filled if _is_data(rows[i], numeric)), None)
    if first is None:
        header = max(filled, key=lambda i: _variety(rows[i]) == width)
        return header, header + 1
    header = max(range(first), key=lambda i: _variety(rows[i]), default=first)
    named = [j for j in numeric if j < len(rows[header]) and rows[header][j].strip()]
    # R leaves out the cell above the row names, so the names may fall one short.
    if header < first and 2 * _variety(rows[header]) > width and len(named) >= len(numeric) // 2:
        units = [i for i in range(header + 1, first) if _is_units(rows[i], numeric)]
        return header, max([header, *units]) + 1
    below = next((rows[i] for i in filled if i > first), [])
    if _names_are_numbers(rows[first], below, numeric, first):
        return first, first + 1
    # Rows with many gaps may come before the first full one.
    like_first = (i for i in filled if len(rows[i]) == len(rows[first]))
    return None, next(i for i in like_first if _count_numbers(_pick(rows[i], numeric)))


def _variety(row: Row) -> int:
    return sum(not _MISSING.fullmatch(cell) for cell in {cell.strip(PADDING) for cell in row})


def _count_numbers(row: Row) -> int:
    return sum(map(is_number, row))


def _numeric_columns(body: Sequence[Row]) -> list[int]:
    def is_numeric(j: int) -> bool:
        cells = [row[j] for row in body if j < len(row)]
        return _count_numbers(cells) > sum(map(is_text, cells))

    return [j for j in range(max(map(len, body), default=0)) if is_numeric(j)]


def _pick(row: Row, columns: Sequence[int]) -> list[str]:
    return [row[j].strip(PADDING) for j in columns if j < len(row)]


def _is_data(row: Row, numeric: Sequence[int]) -> bool:
    cells = _pick(row, numeric)
    numbers = _count_numbers(cells)
    return numbers > sum(map(is_text, cells)) and 2 * numbers >= len(numeric)


def _is_units(row: Row, numeric: Sequence[int]) -> bool:
    cells = _pick(row, numeric)
    return not _count_numbers(cells) and any(map(is_text, cells))


def _names_are_numbers(row: Row, below: Row, numeric: Sequence[int], index: int) -> bool:
    """Whether the first row holds names such as years or 0, 1, 2 rather than data."""
    cells = _pick(row, numeric)
    if any(map(is_text, cells)):
        return True
    steps = _steps(cells)
    if not steps or _steps(_pick(below, numeric)) == steps:
        return False
    ordered = min(steps) > 0 or max(steps) < 0
    if ordered and all(re.fullmatch("(19|20)[0-9]{2}", cell) for cell in cells):
        return True
    even = ordered and len(steps) > 1 and len(set(steps)) == 1
    if even and cells[:2] == ["0", "1"]:
        return True
    if even or (ordered and len(steps) >= 7):
        raise ValueError(
            f"row {index + 1} ({', '.join(cells[:3])}, ...) may be names or data: "
            f"add --header-row {index + 1}, or --header-row 0 if the file has no names"
        )
    return False


def _steps(cells: Row) -> list[float]:
    try:
        values = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return []
    return [round(after - before, 9) for before, after in pairwise(values)]
