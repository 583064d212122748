"""Writing scores beside their labels, as CSV, TSV, Parquet or `.npy`."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpupca.cli.tables.columns import as_text
from gpupca.cli.tables.names import Names, unique
from gpupca.cli.tables.table import Batch

_CELLS_AT_ONCE = 1 << 17  # quoting makes several copies of them


def write_scores(path: Path, batches: Iterator[Batch], names: Names) -> None:
    """Write each batch's labels, then its values under `names`. `.npy` takes the values alone."""
    with path.open("wb") as file:
        if (suffix := path.suffix.lower()) == ".npy":
            header, n_rows = {"descr": "<f8", "fortran_order": False, "shape": (0, len(names))}, 0
            np.lib.format.write_array_header_1_0(file, header)
            for batch in batches:
                file.write(batch.values.tobytes())
                n_rows += len(batch.rows)
                header |= {"descr": batch.values.dtype.str, "shape": (n_rows, len(names))}
            file.seek(0)  # NumPy pads the header so that the row count can grow in place
            np.lib.format.write_array_header_1_0(file, header)
        elif suffix == ".parquet":
            tables = (
                pa.table([*b.labels.values(), *_scores(b)], _header(b, names)) for b in batches
            )
            with pq.ParquetWriter(file, (first := next(tables)).schema) as writer:
                for table in itertools.chain([first], tables):
                    writer.write_table(table)
        else:
            write_text(file, batches, names, "\t" if suffix == ".tsv" else ",")


def write_text(file: BinaryIO, batches: Iterator[Batch], names: Names, between: str = ",") -> None:
    for index, batch in enumerate(batches):
        labels = [_labels(batch, between)] if batch.labels else []
        scores = (column.cast(pa.string()) for column in _scores(batch))
        lines = pc.binary_join_element_wise(*labels, *scores, between, null_handling="replace")
        text = _joined(lines, 1, "\n")[0].as_buffer()
        if index == 0:
            header = between.join(_quoted(pa.array(_header(batch, names))).to_pylist()) + "\n"
            is_plain = header.isascii() and text.to_pybytes().isascii()
            file.write(header.encode("utf-8" if is_plain else "utf-8-sig"))  # Excel needs the mark
        file.writelines([text, b"\n"])


def _labels(batch: Batch, between: str) -> pa.Array:
    """Each row's labels as one text. Arrow's CSV writer would take kilobytes for each column."""
    cells = pa.chunked_array(map(as_text, batch.labels.values()), pa.string()).combine_chunks()
    places = np.arange(len(cells)).reshape(-1, len(batch.rows)).T
    parts = np.array_split(places, min(len(cells) // _CELLS_AT_ONCE + 1, len(places)))
    return pa.concat_arrays(
        [_joined(_quoted(cells.take(p.ravel())), len(p), between) for p in parts]
    )


def _joined(cells: pa.Array, n_rows: int, between: str) -> pa.Array:
    """Each row's text, from `cells` that come row by row."""
    starts = np.arange(n_rows + 1) * (len(cells) // n_rows)
    return pc.binary_join(pa.ListArray.from_arrays(starts, cells), between)


def _quoted(cells: pa.Array) -> pa.Array:
    """`cells` in quotes, with an apostrophe before any that a spreadsheet would run."""
    risky = pc.match_substring_regex(cells, r"(?s)^(\s*[-+=@＝＋－＠].|[\t\r])")
    number = pc.match_substring_regex(cells, r"^\s*([-+][0-9.,' ]+([eE][-+]?[0-9]+)?|-+)\s*$")
    opening = pc.if_else(pc.and_not(risky, number), "\"'", '"')
    return pc.binary_join_element_wise(opening, pc.replace_substring(cells, '"', '""'), '"', "")


def _header(batch: Batch, names: Names) -> list[str]:
    return [*unique([*names, *batch.labels])[len(names) :], *names]


def _scores(batch: Batch) -> list[pa.Array]:
    return [pa.array(values, from_pandas=True) for values in batch.values.T]
