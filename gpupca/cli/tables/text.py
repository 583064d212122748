"""CSV, TSV and their relatives. DuckDB finds the separator, and Arrow splits the cells."""

from __future__ import annotations

import contextlib
import csv
import io
import operator
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from gpupca.cli.tables.arrow import end_to_end, from_numpy, to_numpy
from gpupca.cli.tables.blocks import codec_name, detect_encoding, row_blocks
from gpupca.cli.tables.header import find_header, is_number, is_text
from gpupca.cli.tables.numbers import NumberReader
from gpupca.cli.tables.table import Batch, Dialect, Table

_TOP_ROWS = 200
csv.field_size_limit(2**31 - 1)  # a label may be a whole document


class TextTable(Table):
    encoding: str

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.encoding = codec_name(dialect.encoding or detect_encoding(path))
        lines = _first_lines(path, self.encoding, _TOP_ROWS + (dialect.header_row or 0))
        self._separator = dialect.separator or _sniff_separator(path, lines)
        top, line_ends = self._top_rows(path, lines)
        header, start = find_header(top) if dialect.header_row is None else _given(dialect, top)
        numbers = NumberReader(dialect.na, dialect.decimal, self._separator)
        super().__init__(path, _header_cells(top, header, start), numbers)
        self.has_names = header is not None
        self.index = self.names[0] if self.names[0] in self.unnamed else None
        self._note_layout(top, header, start)
        self._first_row = start + 1
        self._offset = len("".join(lines[: line_ends[start]]).encode())
        body = "".join(lines[line_ends[start] :]).encode()
        if not body.strip():
            raise ValueError(f"{path} has no rows of data below its first lines")
        self.head = head = self._split(body + b"\n", self._first_row, self.names)
        self.filler = {n for n in self.unnamed if len(_empty_rows(head.select([n]))) == len(head)}

    def _batches(
        self, numeric: Sequence[str], labels: Sequence[str]
    ) -> Iterator[tuple[Batch, float]]:
        # The first column is rarely blank, so it quickly shows that a row is not empty.
        names = list(dict.fromkeys([self.names[0], *numeric, *labels]))
        first_row, skip = self._first_row, self._offset
        for block, share_done in row_blocks(self.path, self.encoding):
            block, skip = block[skip:], max(skip - len(block), 0)
            if not block:
                continue
            cells = self._split(block, first_row, names)
            rows = np.arange(len(cells)) + first_row
            empty = _empty_rows(cells)
            if len(empty) and len(names) < len(self.names):
                empty = _empty_rows(self._split(block, first_row, self.names))
            first_row += len(cells)
            if len(empty):
                kept = np.delete(np.arange(len(cells)), empty)
                cells, rows = cells.take(from_numpy(kept)), rows[kept]
            if len(rows):
                yield self._batch(cells, rows, numeric, labels), share_done

    def _split(self, block: bytes, first_row: int, names: Sequence[str]) -> pa.Table:
        """The named columns of `block` as text, with one row for each row of the file."""
        # Arrow would let a quote that is never closed swallow the rest of the block.
        if b'"' not in block or block.count(b'"') % 2 == 0:
            with contextlib.suppress(pa.ArrowInvalid):
                return self._split_even_rows(block, names, max(1 << 20, 2000 * len(self.names)))
        text = io.StringIO()
        csv.writer(text, delimiter=self._separator).writerows(self._evened(block, first_row))
        block = text.getvalue().encode()
        return self._split_even_rows(block, names, len(block))

    def _split_even_rows(self, block: bytes, names: Sequence[str], task_bytes: int) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=self.names, block_size=task_bytes),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=b'"' in block,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=names,
            ),
        )

    def _evened(self, block: bytes, first_row: int) -> Iterator[list[str]]:
        """The rows of an uneven block, each as wide as the header."""
        width, number = len(self.names), first_row - 1
        rows = self._reader(io.StringIO(block.decode(), newline=""), strict=True)
        try:
            for number, row in enumerate(rows, first_row):
                if any(cell.strip() for cell in row[width:]):
                    raise ValueError(
                        f"{self.path}, row {number}: {len(row)} cells under {width} names: quote "
                        "any cell that holds the separator, or set --separator or --header-row"
                    )
                if len(row) == 1 < width and is_text(row[0]):
                    self.notes.setdefault("remark", f"lines of text like row {number} are skipped")
                    row = []
                elif len(row) < width and any(cell.strip() for cell in row):
                    self.notes.setdefault("short", f"short rows like row {number} end in gaps")
                yield row[:width] + [""] * (width - len(row))
        except csv.Error as error:
            raise ValueError(
                f"{self.path}, row {number + 1}: a quote is misplaced or never closed ({error})"
            ) from None

    def _reader(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=strict)

    def _top_rows(self, path: Path, lines: list[str]) -> tuple[list[list[str]], list[int]]:
        """The first rows, and how many lines precede each row and follow the last."""
        source = iter([lines[0].removeprefix("\ufeff"), *lines[1:]])
        rows, line_ends = [], [0]
        for row in self._reader(source):
            rows.append(row)
            line_ends.append(len(lines) - operator.length_hint(source))
        if not any(cell.strip() for row in rows for cell in row):
            raise ValueError(f"{path} is empty")
        return rows, line_ends

    def _note_layout(self, top: list[list[str]], header: int | None, start: int) -> None:
        if header is None:
            self.notes["header"] = "the file has no column names; if it has, add --header-row"
        elif header or any(map(is_number, top[header])):
            self.notes["header"] = f"the column names are in row {header + 1}"
        if header is not None and start > header + 1:
            self.notes["units"] = f"the data starts at row {start + 1}, below a row of units"
        if self.encoding != "utf-8":
            self.notes["encoding"] = f"the text is read as {self.encoding}"


def _first_lines(path: Path, encoding: str, count: int) -> list[str]:
    """Enough lines for `count` rows, or as many as the first block has."""
    with contextlib.closing(row_blocks(path, encoding)) as blocks:
        block = next(blocks, (b"", 1.0))[0]
    lines = []
    quotes = 0
    for line in io.TextIOWrapper(io.BytesIO(block), "utf-8", newline=""):
        lines.append(line)
        quotes += line.count('"')
        if len(lines) >= (10 * count if quotes % 2 else count):
            break
    if not "".join(lines).strip("\ufeff \r\n"):
        raise ValueError(f"{path} is empty")
    return lines


def _sniff_separator(path: Path, lines: list[str]) -> str:
    rows = _plain_rows(lines)
    present = [mark for mark in ",;\t|" if mark in rows]
    if len(present) < 2:
        return [*present, ","][0]  # nothing to choose, so spare the import
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as db:
        sample = Path(folder, "sample.csv")
        sample.write_text(rows, "utf-8", newline="")
        name = str(sample).replace("'", "''")
        try:
            query = f"SELECT Delimiter FROM sniff_csv('{name}', ignore_errors = true)"
            return str(db.sql(query).fetchall()[0][0])
        except duckdb.Error:
            raise ValueError(f"{path} does not look like a table: add --separator") from None


def _plain_rows(lines: list[str]) -> str:
    """The lower lines, without the titles, remarks and decimal commas that mislead the sniffer."""
    rows = [line[:20_000].rstrip("\r\n") for line in lines if re.search("[,;\t|]", line)]
    return "".join(f"{_plain_row(row)}\n" for row in rows[len(rows) // 2 :])


def _plain_row(row: str) -> str:
    row = re.sub('"[^"]*"', "x", row)
    if re.search("[;\t|]", row):
        row = re.sub(r"(?<=\d),(?=\d)", ".", row)
    many_cells = re.match(r"(?:[^,;\t|]*[,;\t|]){50}", row)  # the sniffer is slow on wide rows
    return many_cells[0] if many_cells else row


def _given(dialect: Dialect, top: list[list[str]]) -> tuple[int | None, int]:
    row = dialect.header_row or 0
    if not 0 <= row <= len(top):
        raise ValueError(f"--header-row must be between 0 and {len(top)}")
    return (row - 1 if row else None), row


def _header_cells(top: list[list[str]], header: int | None, start: int) -> list[str]:
    body = [row for row in top[start:] if any(cell.strip() for cell in row)]
    widths = [len(row) for row in body]
    if header is None:
        return [f"x{i}" for i in range(max(widths, default=0))]
    names = top[header]
    if set(widths) == {len(names) + 1} and any(row[-1].strip() for row in body):
        return ["", *names]  # R writes no name above the row names
    return names


def _empty_rows(cells: pa.Table) -> NDArray[np.int64]:
    rows = np.arange(len(cells))
    for column in cells.itercolumns():
        left = column if len(rows) == len(cells) else column.take(from_numpy(rows))
        lengths = pc.binary_length(pc.ascii_trim_whitespace(end_to_end([left], pa.string())))
        rows = rows[to_numpy(lengths) == 0]
        if not len(rows):
            break
    return rows
