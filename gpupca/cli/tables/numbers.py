"""Text to numbers: marks for gaps, decimal commas, thousands marks, percent and currency."""

import contextlib
import math
import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_CURRENCY = r"[A-Z]{0,2}\$|[€£¥₩₹₽₺₪₫฿￥￦]"
_UNIT = re.compile(f"%|{_CURRENCY}|$")


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    mark = f"[{thousands}'’ \u00a0\u2009\u202f]"
    three, two = rf"(?:{mark}\d{{3}})", rf"(?:{mark}\d\d)"  # India groups by two
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{two}*|{three}*){three})"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    sign = rf"[-+−]?(?:(?:{_CURRENCY})\s*)?|(?:{_CURRENCY})\s*[-−]"
    return re.compile(rf"({sign})({digits})(?:\s?(?:%|{_CURRENCY}))?")


_NUMBER = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_ONE_GROUP = {mark: re.compile(rf"[^0-9.,]*[1-9]\d{{0,2}}[{mark}]\d{{3}}\D*") for mark in ".,"}
_DEBT = re.compile(r"\((?!\d\d?\))(.*)\)|(.*\d)-")  # (5.00) or 5.00-, but (5) may be a footnote
_FULL_WIDTH = str.maketrans("．，－％", ".,-%")
_ERROR = r"#(?:N/A|DIV/0!|VALUE!|NUM!|NULL!|REF!|NAME\?)"  # of a spreadsheet
_GAP = re.compile(rf"[-–—.*?…]*|(?i:n\.?a\.?|n/a|<na>|null|none|missing)|\\N|{_ERROR}")
# Quotes stay on a cell that has a space between the separator and its opening quote.
_PADDING = ' \t\r\n\u00a0\u3000"'


def parse(cell: str, decimals: str = ".,") -> float | None:
    """The cell's value under the first of `decimals` that fits, NaN for a gap, None for text."""
    if "_" not in cell and ("." in decimals or "." not in cell):
        try:
            return float(cell)
        except ValueError:
            pass
    cell = cell.strip(_PADDING) if cell.isascii() else cell.strip(_PADDING).translate(_FULL_WIDTH)
    if debt := _DEBT.fullmatch(cell):
        cell = f"-{debt[1] or debt[2]}"
    for decimal in decimals or ("" if {*cell} & {*".,"} else "."):
        if found := _NUMBER[decimal].fullmatch(cell):
            value = float(re.sub(rf"[^-+\deE{decimal}]", "", found[2]).replace(",", "."))
            return -value if "-" in found[1] or "−" in found[1] else value
    return math.nan if _GAP.fullmatch(cell) else None


def is_number(cell: str) -> bool:
    return (value := parse(cell)) is not None and not math.isnan(value)


def count_numbers(cells: Iterable[str]) -> int:
    return sum(map(is_number, cells))


def is_text(cell: str) -> bool:
    return parse(cell) is None


class NumberReader:
    """Reads one file's numbers. The file has one decimal mark, learned from its cells."""

    def __init__(self, na: Sequence[str], decimal: str | None, separator: str = ",") -> None:
        self.decimal = decimal
        self.customary = False  # whether 1,395 is a count by custom rather than by proof
        self._separator, self._na = separator, [mark.strip(_PADDING) for mark in na]
        self.gap_marks = {"", "NA", "N/A", "NULL", "null", ".", "-", "?", "\\N", *self._na}

    def blanked(self, cells: list[str]) -> list[str]:
        """`cells` without the marks that --na names."""
        return ["" if c.strip(_PADDING) in self._na else c for c in cells] if self._na else cells

    def learn(self, columns: Iterable[Collection[str]]) -> None:
        """Settle the decimal mark, if these numeric columns show it."""
        if self.decimal:
            return
        columns = list(columns)
        marked = [cell for column in columns for cell in column if "." in cell or "," in cell]
        votes = [(parse(cell, ",") is None) - (parse(cell, ".") is None) for cell in marked[:5000]]
        if any(votes):
            self.decimal = "." if sum(votes) >= 0 else ","
            return
        # Every marked number is like 1,395 or 1.395.
        seen = {m for m in ".," if any(map(_ONE_GROUP[m].fullmatch, marked))}
        counts = {m for m in seen if any(_count_with(m, column) for column in columns)}
        if seen and (self._separator == "," or "," in counts):
            self.decimal = "."
        elif self._separator == ";":
            self.decimal = "," if counts else None
        elif seen == {"."} and not counts:
            self.decimal = "."
        self.customary = self.decimal is not None and seen != {self.decimal}

    def doubtful(self, column: Collection[str]) -> str | None:
        """A cell such as 1,395 among counts such as 869, in a file of decimal commas."""
        usual = (self._separator, self.decimal) == (",", ".")
        return _count_with(self.decimal, column) if self.decimal and not usual else None

    def read(self, cells: pa.Array, n_rows: int | None = None) -> np.ndarray:
        """Cells in row order as a matrix, with NaN for a gap and infinity for a bad cell."""
        shape = (n_rows, len(cells) // n_rows) if n_rows else (-1, 1)
        cells = pc.if_else(pc.is_in(cells, pa.array(self.gap_marks)), None, cells)
        if self.decimal == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
            with contextlib.suppress(pa.ArrowInvalid):
                cells[:256].cast(pa.float64())  # a failing cast is slow, so fail on a few cells
                values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
                return self.without_codes(values).reshape(shape)
        encoded = cells.fill_null("").dictionary_encode()
        texts = self.blanked(encoded.dictionary.to_pylist())
        parsed = [parse(text, self.decimal or "") for text in texts]
        values = self.without_codes(np.array(parsed, np.float64))
        values[[value is None for value in parsed]] = np.inf
        codes = encoded.indices.to_numpy().reshape(shape)
        values = values[codes]
        if _UNIT.findall("".join(texts))[0]:
            # Neither 10% beside 0.1 nor $5 beside €5 can be put on one scale.
            units = np.array([_UNIT.findall(text)[0] for text in texts])[codes]
            first = units[(units != "").argmax(axis=0), np.arange(shape[1])]
            values[(units != first) & ((units != "") | (first == "%")) & (abs(values) > 0)] = np.inf
        return np.asarray(values)

    def without_codes(self, values: np.ndarray) -> np.ndarray:
        """`values` with NaN for the numbers that stand for a gap: -200 covers -200.0 too."""
        decimals = ",." if self.decimal == "," else "."
        codes = [parse(mark, decimals) for mark in self._na if is_number(mark)]
        with np.errstate(over="ignore"):
            coded = np.isin(values, np.array(codes, values.dtype)) if codes else None
        return values if coded is None else np.where(coded, np.nan, values)

    def complaint(self, cell: str) -> str:
        """Why `cell` was refused, and what to do about it."""
        if (value := parse(cell)) is None:
            return "is not a number: correct it, name it with --na"
        if math.isinf(value):
            return f"is infinite: correct it, drop such rows with --na={value}"
        if not self.decimal or _ONE_GROUP[self.decimal].fullmatch(cell):
            return "may have a decimal mark or a thousands mark: add --decimal . or --decimal ,"
        if parse(cell, self.decimal) is None:
            return f"does not fit the decimal mark {self.decimal!r}: correct it, set --decimal"
        return "is in another unit than the cells around it: correct it"


def _count_with(mark: str, column: Collection[str]) -> str | None:
    """A cell such as 1,395, if all with `mark` are like it and the rest are like 869, not 1395."""
    marked = [cell for cell in column if mark in cell]
    wholes = filter(None, (re.fullmatch(r"[^\d.,]*(\d+)\D*", cell) for cell in column))
    is_count = marked and max((len(whole[1]) for whole in wholes), default=0) == 3
    return marked[0] if is_count and all(map(_ONE_GROUP[mark].fullmatch, marked)) else None
