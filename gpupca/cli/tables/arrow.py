"""Arrow to NumPy and back, through buffers.

pyarrow's own conversions import pandas wherever it is installed, which takes longer than reading
a million rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """A read-only copy or view of numbers or booleans. Null is NaN in floats, and False."""
    if pa.types.is_boolean(array.type):
        return to_numpy(pc.coalesce(array, _FALSE).cast(pa.uint8())).view(np.bool_)
    if array.null_count:
        array = pc.coalesce(array, _NAN.cast(array.type))
    return np.from_dlpack(array)


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """A vector of numbers or booleans as an Arrow array, with NaN as null."""
    if values.dtype == np.bool_:
        return pa.Array.from_buffers(pa.bool_(), len(values), [None, _bitmap(values)])
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    valid = _bitmap(~np.isnan(values))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [valid, pa.py_buffer(values)])


def strings(texts: Iterable[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def end_to_end(columns: Sequence[pa.ChunkedArray], kind: pa.DataType) -> pa.Array:
    """Columns as one array, so that a wide table costs one kernel call and not thousands."""
    chunks = [chunk for column in columns for chunk in column.chunks]
    chunks = [chunk if chunk.type == kind else chunk.cast(kind, safe=False) for chunk in chunks]
    return pa.concat_arrays(chunks) if chunks else pa.nulls(0, kind)


def as_text(column: pa.ChunkedArray) -> pa.Array:
    """Any column as text, with null as the empty string."""
    try:
        cells = end_to_end([column], pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return strings("" if value is None else str(value) for value in column.to_pylist())
    return pc.coalesce(cells, _EMPTY)


def matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which cells match `pattern` from end to end."""
    return to_numpy(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def keep_only(cells: pa.Array, keep: NDArray[np.bool_]) -> pa.Array:
    """Text `cells`, uncopied, that are null wherever `keep` is False and nowhere else."""
    valid = _bitmap(np.concatenate([np.zeros(cells.offset, np.bool_), keep]))
    buffers = [valid, *cells.buffers()[1:]]
    return pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)


def _bitmap(flags: NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


_FALSE = from_numpy(np.zeros(1, np.bool_))[0]
_NAN = pa.Array.from_buffers(pa.float64(), 1, [None, pa.py_buffer(np.full(1, np.nan))])[0]
_EMPTY = strings([""])[0]
