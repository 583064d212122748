"""Cells of text to numbers: missing-value marks, decimal commas and thousands marks."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpupca.cli.tables.arrow import end_to_end, keep_only, matches, strings, to_numpy


def _grammar(decimal: str, thousands: str) -> str:
    mark = f"[{thousands}'’ \u00a0\u2009\u202f]"
    three, two = f"(?:{mark}[0-9]{{3}})", f"(?:{mark}[0-9]{{2}})"  # India groups by two
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{two}*|{three}*){three})"
    return f"[-+−]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"


# These patterns mean the same to Arrow and to `re`.
NUMBER = {".": _grammar(".", ","), ",": _grammar(",", ".")}
INFINITY = "(?i:[-+]?inf(?:inity)?)"
ANY_NUMBER = f"{NUMBER['.']}|{NUMBER[',']}|{INFINITY}"
MISSING = (
    r"[-–—.*?…]*|(?i:n\.?a\.?|n/a|<na>|[-+]?nan|null|none|missing)|\\N"
    r"|#(?:N/A|DIV/0!|VALUE!|NUM!|NULL!|REF!|NAME\?)"
)
# Quotes stay on a cell that has a space between the separator and its opening quote.
PADDING = ' \t\r\n\u00a0\u3000"'
_COMMON_MISSING = ("", "NA", "N/A", "NULL", "null", ".")


class NumberReader:
    """Reads one file's numbers. The file has one decimal mark, learned from its cells."""

    def __init__(self, na: Sequence[str], decimal: str | None, separator: str = ",") -> None:
        self.decimal = decimal
        self.inferred = False  # whether the mark rests on custom rather than on proof
        self._separator = separator
        self._beyond_doubt = decimal is not None
        self._na = [mark.strip(PADDING) for mark in na]
        self._marks = strings([*_COMMON_MISSING, *self._na])

    def classify(self, cells: pa.Array) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which cells are numbers, under either decimal mark, and which are text."""
        cells = self._present(pc.utf8_trim(cells, PADDING))
        is_number = matches(cells, ANY_NUMBER)
        return is_number, _is_text(cells, is_number)

    def learn(self, columns: Sequence[pa.ChunkedArray]) -> None:
        """Settle the decimal mark, if these numeric columns show it."""
        if self.decimal or not columns:
            return
        cells = end_to_end(columns, pa.string())
        if not matches(cells, ".*[.,].*").any():
            return
        cells = self._present(pc.utf8_trim(cells, PADDING))
        as_point, as_comma = matches(cells, NUMBER["."]), matches(cells, NUMBER[","])
        for_point, for_comma = np.sum(as_point & ~as_comma), np.sum(as_comma & ~as_point)
        if for_point or for_comma:
            self.decimal = "." if for_point >= for_comma else ","
        else:
            self.decimal = self._customary_mark(cells, len(columns))
            self.inferred = self.decimal is not None and self._has_thousands(cells)

    def read(self, cells: pa.Array) -> tuple[NDArray[np.float64], int | None]:
        """The cells' values, with NaN for gaps, and the index of the first unreadable cell."""
        cells = self._present(cells)
        if self.decimal == "." or (not self.decimal and not matches(cells, ".*[.,].*").any()):
            with contextlib.suppress(pa.ArrowInvalid):
                cells[:256].cast(pa.float64())  # a failing cast is slow, so fail on a few cells
                return to_numpy(cells.cast(pa.float64())), None
        cells = self._present(pc.utf8_trim(cells, PADDING))
        is_number = matches(cells, NUMBER[self.decimal or "."])
        if not self.decimal:
            is_number = is_number & ~matches(cells, ".*[.,].*")
        unreadable = np.flatnonzero(_is_text(cells, is_number))
        cells = pc.replace_substring(keep_only(cells, is_number), "−", "-")
        cells = pc.replace_substring_regex(cells, f"[^-+0-9eE{self.decimal or ''}]", "")
        values = to_numpy(pc.replace_substring(cells, ",", ".").cast(pa.float64()))
        return values, int(unreadable[0]) if len(unreadable) else None

    def find_doubtful(self, cells: pa.Array, n_columns: int) -> int | None:
        """Once: a cell such as 1,395 among counts such as 869, in a file of decimal commas."""
        if self._beyond_doubt or not self.decimal or (self._separator, self.decimal) == (",", "."):
            return None
        self._beyond_doubt = True
        grouped = matches(cells, _one_group(self.decimal)).reshape(n_columns, -1)
        marked = matches(cells, f".*[{self.decimal}].*").reshape(n_columns, -1)
        doubtful = (grouped == marked).all(axis=1) & _holds_counts(cells, n_columns)
        found = np.flatnonzero(grouped & doubtful[:, None])
        return int(found[0]) if len(found) else None

    def without_codes(self, values: NDArray[Any]) -> NDArray[Any]:
        """`values` with NaN for the numbers that stand for a gap: -200 covers -200.0 too."""
        codes = []
        for mark in self._na:
            with contextlib.suppress(ValueError):
                codes.append(float(mark.replace(",", "." if self.decimal == "," else "")))
        with np.errstate(over="ignore"):
            coded = np.isin(values, np.array(codes, values.dtype)) if codes else None
        return values if coded is None else np.where(coded, np.nan, values)

    def complaint(self, cell: str) -> str:
        """Why `read` refused `cell`, and what to do about it."""
        text = strings([cell.strip(PADDING)])
        if matches(text, INFINITY)[0]:
            return f"is infinite: correct it, or drop such rows with --na={cell.strip()}"
        if not matches(text, ANY_NUMBER)[0]:
            return "is not a number: correct it, name it with --na, or --exclude the column"
        if not self.decimal or matches(text, NUMBER[self.decimal])[0]:
            return "may have a decimal mark or a thousands mark: add --decimal '.' or --decimal ','"
        return (
            f"does not fit the file's decimal mark {self.decimal!r}: "
            "correct it, set --decimal, or --exclude the column"
        )

    def _present(self, cells: pa.Array) -> pa.Array:
        return keep_only(
            cells, to_numpy(pc.and_not(cells.is_valid(), pc.is_in(cells, self._marks)))
        )

    def _has_thousands(self, cells: pa.Array) -> bool:
        return bool(matches(cells, _one_group("," if self.decimal == "." else ".")).any())

    def _customary_mark(self, cells: pa.Array, n_columns: int) -> str | None:
        """The decimal mark when every marked cell is like 1,395 or 1.395, or None if unclear."""

        def columns_with(pattern: str) -> NDArray[np.bool_]:
            return np.asarray(matches(cells, pattern).reshape(n_columns, -1).any(axis=1))

        commas, points = columns_with(_one_group(",")), columns_with(_one_group("."))
        counts = _holds_counts(cells, n_columns)
        if not (commas.any() or points.any()):
            return None
        if self._separator == "," or (commas & counts).any():
            return "."
        if self._separator == ";":
            return "," if (points & counts).any() else None
        return None if commas.any() or (points & counts).any() else "."


def _one_group(mark: str) -> str:
    return f"[-+−]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}"


def _holds_counts(cells: pa.Array, n_columns: int) -> NDArray[np.bool_]:
    """Which columns have a number such as 869, beside which 1,395 is no fraction."""
    short, long = (matches(cells, f"[-+]?[0-9]{{{digits}}}") for digits in ("3", "4,"))
    return np.asarray(short.reshape(n_columns, -1).any(1) & ~long.reshape(n_columns, -1).any(1))


def _is_text(cells: pa.Array, is_number: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(to_numpy(cells.is_valid()) & ~is_number & ~matches(cells, MISSING))
