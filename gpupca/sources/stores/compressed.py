"""AnnData's sparse matrices on disk, in compressed rows or columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends.base import is_instance
from .store import Block, LinedStore, block_values, lines_block

_ENTRY_VALUES = 4  # the room that an entry takes: its value, its index, and working copies
_LINE_ENTRIES = 16  # and a line, however empty, for its products with a few dozen vectors


def is_compressed(X: object) -> bool:
    return any(is_instance(X, "anndata.abc", name) for name in ("CSRDataset", "CSCDataset"))


class CompressedStore(LinedStore):
    """It reads the three arrays itself: AnnData loads them whole to slice across the lines."""

    def __init__(self, X: Any) -> None:
        self.origin, self.shape, self.dtype = X, X.shape, X.dtype
        self.major = int(X.format == "csc")
        self._data, self._indices = X.group["data"], X.group["indices"]
        self._starts = X.group["indptr"][...]
        self.entries = int(self._starts[-1])

    def parts(self) -> Iterator[Block]:
        room, start = block_values(self.dtype) // _ENTRY_VALUES, 0
        while start < self.shape[self.major]:
            near = self._starts[start : start + max(room // _LINE_ENTRIES, 1) + 1]
            stop = start + max(int(np.count_nonzero(near - near[0] <= room)) - 1, 1)
            yield self._lines(start, stop)
            start = stop

    def around(self, rows: NDArray[Any]) -> Iterator[Block]:
        if self.major:
            return self.parts()
        return (self._lines(row, row + 1) for row in np.unique(rows).tolist())

    def _lines(self, start: int, stop: int) -> Block:
        from scipy.sparse import csr_array

        starts = self._starts[start : stop + 1]
        span = slice(int(starts[0]), int(starts[-1]))
        arrays = self._data[span], self._indices[span], (starts - starts[0]).astype(np.int32)
        lines = csr_array(arrays, shape=(stop - start, self.shape[1 - self.major]))
        lines.check_format()  # an index out of range in a damaged file would reach compiled loops
        return lines_block(slice(start, stop), lines.T if self.major else lines, self.major)
