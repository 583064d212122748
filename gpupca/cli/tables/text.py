"""CSV, TSV and their relatives. Arrow reads even rows, and the `csv` module the rest."""

import contextlib
import csv
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from gpupca.cli.tables import layout
from gpupca.cli.tables.blocks import Blocks
from gpupca.cli.tables.names import Names, clipped
from gpupca.cli.tables.numbers import count_numbers, is_text
from gpupca.cli.tables.table import BATCH_CELLS, Batch, Dialect, Table

MOST_COLUMNS = 1_000_000
_MOST_ARROW_COLUMNS = 10_000  # Arrow takes 5 kB for each
_CELLS_AT_ONCE = 1 << 16  # as Python strings, of about 60 bytes each
_TOP_ROWS, _COLUMNS_SAMPLED = 200, 1000
csv.field_size_limit(2**31 - 1)  # a label may be a whole document


class TextTable(Table):
    def __init__(self, path: Path, dialect: Dialect, text: str | None = None) -> None:
        self._blocks, self._dialect = Blocks(path, dialect.encoding, text), dialect
        lines = self._blocks.first_lines(_TOP_ROWS, dialect.header_row or 0)
        self._separator = dialect.separator or layout.find_separator([s[:5000] for s in lines])
        if any(line.count(self._separator) >= MOST_COLUMNS for line in lines):
            raise ValueError(f"{path} has over {MOST_COLUMNS:,} cells in a row: save it as .npy")
        self._reader = partial(csv.reader, delimiter=self._separator, skipinitialspace=True)
        reader, top, lines_read = self._reader(lines), [], [0]
        for number, row in enumerate(reader, 1):
            top.append([] if number in dialect.skip_rows else row)
            lines_read.append(reader.line_num)
        if not any(cell.strip() for row in top for cell in row):
            raise ValueError(f"{path} is empty")
        start = layout.find_header(top) if dialect.header_row is None else dialect.header_row
        if not (body := [row for row in top[start:] if any(map(str.strip, row))]):
            raise ValueError(f"{path} has no rows of data below its names: check --header-row")
        header = layout.column_names(top[start - 1] if start else None, body)
        super().__init__(path, header, replace(dialect, separator=self._separator))
        self.has_names, self.header_rows, self._header_lines = start > 0, start, lines_read[start]
        if not start:
            self.notes["header"] = "the file has no column names; if it has, add --header-row"
        elif start > 1 or count_numbers(header[:_COLUMNS_SAMPLED]):
            self.notes["header"] = f"the column names are in row {start}; if not, set --header-row"
        if not dialect.separator and all(map(layout.is_pair, filter(str.strip, lines))):
            self.notes["pairs"] = "1,5 is read as two columns; if it is 1.5, add --separator ';'"
        if not dialect.encoding and (found := self._blocks.encoding).startswith("cp"):
            self.notes["encoding"] = f"the text is read as {found}; if garbled, add --encoding"
        self._survey(header, dict(enumerate(top[start:], start + 1)))

    def _survey(self, header: Names, top: dict[int, list[str]]) -> None:
        """Learn from the first rows what each column holds, and which rows hold only units."""
        width, top = len(header), {i: self.numbers.blanked(row) for i, row in top.items()}
        first = next((i for i, row in top.items() if count_numbers(row[:_COLUMNS_SAMPLED])), 0)
        for number in range(self.header_rows + 1, first):
            if len(row := top[number]) >= width and any(map(is_text, row[1:])):
                self.skipped[number] = f"no numbers: {clipped(', '.join(row), 30)}"
        self._top = {i: row for i, row in top.items() if row[width > 1 :] and i not in self.skipped}
        rows = (row[:width] + [""] * (width - len(row)) for row in self._top.values())
        self._head, leading = dict(zip(self.names, zip(*rows, strict=True), strict=False)), True
        for given, (name, cells) in zip(header, self._head.items(), strict=False):
            self.census.count(name, cells)
            leading = leading and (not given.strip() or given.startswith("Unnamed: "))
            if not given.strip() and not any(map(str.strip, cells)):
                self.filler.add(name)
            elif leading:
                self.labelling[name] = "row labels"
        numeric = islice(filter(self.census.is_numeric, self.names), _COLUMNS_SAMPLED)
        self.numbers.learn(self._head[name] for name in numeric)

    def _batches(self, numeric: Names, labels: Names) -> Iterator[Batch]:
        for name in numeric[:_COLUMNS_SAMPLED] if self._dialect.decimal is None else ():
            if cell := self.numbers.doubtful(self._head.get(name, ())):
                self._bad_cells[name] = list(self._top)[self._head[name].index(cell)], cell
        self._next_row, self.blank_lines = self.header_rows + 1, 0
        for block, self._share_read in self._blocks.after(self._header_lines):  # noqa: B020
            even = self._read_even(block, numeric, labels)
            yield from [even] if even else self._read_uneven(block, numeric, labels)

    def _read_even(self, block: bytes, numeric: Names, labels: Names) -> Batch | None:
        """The block, if each of its rows has a cell for each name."""
        # Arrow would let a quote that is never closed swallow the rest of the block.
        quotes = block.count(b'"') if b'"' in block else 0
        if quotes % 2 or len(self.names) > _MOST_ARROW_COLUMNS:
            return None
        size = max(1 << 20, 2000 * len(self.names))
        reading = ReadOptions(column_names=self.names, block_size=size)
        parsing = ParseOptions(delimiter=self._separator, ignore_empty_lines=False)
        parsing.newlines_in_values = quotes > 0
        texts = dict.fromkeys([*numeric, *labels], pa.string())
        converting = ConvertOptions(include_columns=list(texts), null_values=self.numbers.gap_marks)
        converting.decimal_point = self.numbers.decimal or "\x1f"  # until it is known, neither mark
        # Arrow's threads outlive the call. One that freed Python's bytes at exit would abort it.
        pa.FixedSizeBufferWriter(own := pa.allocate_buffer(len(block))).write(block)
        for types in texts | dict.fromkeys({*numeric} - {*labels}, pa.float64()), texts:
            converting.column_types = types
            with contextlib.suppress(pa.ArrowInvalid):
                cells = read_csv(pa.BufferReader(own), reading, parsing, converting)
                break
        else:
            return None
        rows = np.arange(len(cells)) + self._next_row
        batch = self._batch(cells, rows, numeric, labels)
        # Arrow gives a blank line the cells of a row of gaps.
        blanks = all(pc.min(pc.binary_length(cells[name])).as_py() == 0 for name in labels)
        if blanks and np.isnan(batch.values).all(1).any() and b"" in (lines := block.splitlines()):
            if len(lines) != len(rows) or not any(filled := [bool(line) for line in lines]):
                return None
            self.blank_lines += filled.count(False)
            batch = self._batch(cells.filter(filled), rows[filled], numeric, labels)
        self._next_row += len(rows)
        return batch

    def _read_uneven(self, block: bytes, numeric: Names, labels: Names) -> Iterator[Batch]:
        position = {name: j for j, name in enumerate(self.names)}
        chosen, shown = (np.array([position[n] for n in some], int) for some in (numeric, labels))
        for rows, cells in self._packed(block):
            starts = np.arange(len(rows))[:, None] * len(position)
            flat = cells.take((starts + chosen).ravel())
            if not self.numbers.decimal:
                self.numbers.learn([flat.unique().to_pylist()])
            values = self.numbers.read(flat, len(rows))
            flat = pa.chunked_array([cells.take((starts + shown).ravel("F"))])
            texts = {name: flat.slice(j * len(rows), len(rows)) for j, name in enumerate(labels)}
            yield Batch(values, texts, rows, lambda i, n: cells[starts[i, 0] + position[n]])  # noqa: B023

    def _packed(self, block: bytes) -> Iterator[tuple[np.ndarray, pa.Array]]:
        """Row numbers and cells. A batch costs much for each column, so it has many rows."""
        evened, width = self._evened(block), len(self.names)
        while True:
            rows: list[int] = []
            parts = []
            for part in iter(lambda: dict(islice(evened, _CELLS_AT_ONCE // width + 1)), {}):
                rows += part
                parts.append(pa.array([*chain.from_iterable(part.values())], pa.string()))
                if len(rows) * width >= BATCH_CELLS:
                    break
            if not rows:
                return
            parts = [pa.concat_arrays(parts)]  # which frees them
            yield np.array(rows), parts[0]

    def _evened(self, block: bytes) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not a blank line, with its number, and as wide as the names."""
        width, lines = len(self.names), map(bytes.decode, block.splitlines(True))
        try:
            for number, row in enumerate(self._reader(lines, strict=True), self._next_row):
                self._next_row = number + 1
                if len(row) < 2 and not "".join(row).strip():
                    self.blank_lines += 1
                    continue
                if len(row) != width and any(map(str.strip, row)) and number not in self.skipped:
                    self._judge_uneven(row, number)
                yield number, row[:width] + [""] * (width - len(row))
        except csv.Error as error:
            where = f"{self.path}, row {self._next_row}"
            raise ValueError(f"{where}: a quote is misplaced or never closed ({error})") from None

    def _judge_uneven(self, row: list[str], number: int) -> None:
        """Skip a remark, and refuse a row whose cells may be under the wrong names."""
        width, where = len(self.names) - len(self.filler), f"{self.path}, row {number}"
        is_long, is_short = any(map(str.strip, row[len(self.names) :])), len(row) < width
        is_remark = row[0].startswith("#") or (number == 1 and any(map(is_text, row[1:])))
        if (is_long or is_short) and (is_remark or not count_numbers(row)):
            for other in layout.SEPARATORS.replace(self._separator, ""):
                cells = self._separator.join(row).split(other)
                fewest = len(cells) / 2 if other == " " else 0  # a remark has spaces too
                if len(cells) >= width and count_numbers(cells) > fewest:
                    raise ValueError(
                        f"{where}: the separator changes from {self._separator!r} to {other!r}: "
                        f"save the file with one --separator, or add --skip-rows {number}"
                    )
            self.skipped[number] = "a line of text"
        elif is_long or (is_short and self._separator == " "):
            raise ValueError(
                f"{where}: {len(row):,} cells under {width:,} names: quote any cell that holds "
                f"the separator, set --separator or --header-row, or add --skip-rows {number}"
            )
        elif is_short:
            self.notes.setdefault("short", f"short rows like row {number} end in gaps")
