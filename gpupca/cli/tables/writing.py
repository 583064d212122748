"""Writing scores beside their labels, as CSV, TSV, Parquet or `.npy`."""

import codecs
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from gpupca.cli.tables.columns import as_text, holds_numbers
from gpupca.cli.tables.names import Names, unique
from gpupca.cli.tables.table import Batch


def write_scores(path: Path, batches: Iterator[Batch], names: Names) -> None:
    """Write each batch's labels, then its values under `names`. `.npy` takes the values alone."""
    suffix = path.suffix.lower()
    with path.open("wb") as file:
        if suffix == ".npy":
            _write_npy(file, batches, len(names))
        elif suffix == ".parquet":
            first = _as_table(next(batches), names)
            with pq.ParquetWriter(file, first.schema) as writer:
                for table in itertools.chain([first], (_as_table(b, names) for b in batches)):
                    writer.write_table(table)
        else:
            write_text(file, batches, names, "\t" if suffix == ".tsv" else ",")


def write_text(
    file: BinaryIO, batches: Iterator[Batch], names: Names, separator: str = ","
) -> None:
    for index, batch in enumerate(batches):
        table = _as_table(batch, names)
        # All the text at once, so that a wide table costs one pass and not thousands.
        texts = [as_text(c) for c in table.columns if not holds_numbers(c.type)]
        safe, n = _inert(pa.chunked_array(texts, pa.string()).combine_chunks()), len(table)
        parts = (safe[start : start + n] for start in itertools.count(0, n))
        columns = [c if holds_numbers(c.type) else next(parts) for c in table.columns]
        header = _inert(pa.array(table.column_names)).to_pylist()
        options = pyarrow.csv.WriteOptions(include_header=index == 0, delimiter=separator)
        pyarrow.csv.write_csv(pa.Table.from_arrays(columns, header), sink := io.BytesIO(), options)
        if index == 0 and not sink.getvalue().isascii():
            file.write(codecs.BOM_UTF8)  # without it, Excel reads the local code page
        file.write(sink.getbuffer())


def _inert(cells: pa.Array) -> pa.Array:
    """`cells` with an apostrophe before any that a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(cells, r"(?s)^(\s*[-+=@＝＋－＠].|[\t\r])")
    number = pc.match_substring_regex(cells, r"^\s*([-+][0-9.,' ]+([eE][-+]?[0-9]+)?|-+)\s*$")
    return pc.if_else(pc.and_not(risky, number), pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def _as_table(batch: Batch, names: Names) -> pa.Table:
    labels = unique([*names, *batch.labels])[len(names) :]
    columns = [*batch.labels.values(), *(pa.array(v, from_pandas=True) for v in batch.values.T)]
    return pa.Table.from_arrays(columns, [*labels, *names])


def _write_npy(file: BinaryIO, batches: Iterator[Batch], width: int) -> None:
    header = {"descr": "<f8", "fortran_order": False, "shape": (0, width)}
    np.lib.format.write_array_header_1_0(file, header)
    n_rows = 0
    for batch in batches:
        file.write(batch.values.tobytes())
        n_rows += len(batch.rows)
        header |= {"descr": batch.values.dtype.str, "shape": (n_rows, width)}
    file.seek(0)  # NumPy pads the header so that the row count can grow in place
    np.lib.format.write_array_header_1_0(file, header)
