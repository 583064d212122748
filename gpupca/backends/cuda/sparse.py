"""Sparse matrices on the GPU, with results that repeat bit for bit.

CuPy's sparse products take cuSPARSE's default algorithms, which do not promise that, and its
`sum_duplicates` adds atomically and in place. So a cupyx matrix is only read here.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import cupy
import numpy as np

from ..algebra import host
from ..base import FLOAT64, Array, Shift, Sweep, T, Tile, Vector, cut, spans
from ..cpu.backend import CPU
from ..sparse import SparseMatrix
from . import kernels
from .tile import TILE_BYTES


class DeviceSparse(SparseMatrix):
    @classmethod
    def of(cls, matrix: Any) -> Self:
        """Any cupyx sparse array or matrix. Tidy compressed rows are borrowed, not copied."""
        if matrix.format not in ("csr", "csc"):
            entries = matrix.tocoo()
            return cls._from_entries(entries.data, entries.row, entries.col, matrix.shape)
        indptr = CPU.asarray(matrix.indptr)
        data, minor = (
            cupy.ascontiguousarray(a[: indptr[-1]]) for a in (matrix.data, matrix.indices)
        )
        stored = cls(data, minor, indptr, matrix.shape[matrix.format == "csr"])
        major = stored._entry_rows()
        if matrix.format == "csc":
            return cls._from_entries(data, minor, major, matrix.shape)
        if ((minor[1:] > minor[:-1]) | (major[1:] > major[:-1])).all():
            return stored
        return cls._from_entries(data, major, minor, matrix.shape)

    @classmethod
    def _from_entries(cls, data: Array, row: Array, column: Array, shape: tuple[int, int]) -> Self:
        """Sort the entries, and add up those in one place in the order that they were given."""
        rows, columns = shape
        keys = row.astype(np.int64) * columns + column
        order = cupy.argsort(keys, kind="stable")
        keys, data = keys[order], data[order]
        repeated = keys[1:] == keys[:-1]
        if repeated.any():
            starts = cupy.concatenate([cupy.zeros(1, np.int64), cupy.flatnonzero(~repeated) + 1])
            keys, data = keys[starts], _add_runs(data, starts)
        indptr = cupy.searchsorted(keys, cupy.arange(rows + 1, dtype=np.int64) * columns)
        indices = (keys % columns).astype(np.int32 if columns < 2**31 else np.int64)
        return cls(data, indices, CPU.asarray(indptr), columns)

    def sweep(self, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]) -> list[T]:
        line = 8 * max(self.shape[1 - plan.axis], plan.width)

        def tiles() -> Iterator[Tile]:
            for span in spans(0, self.shape[plan.axis], max(TILE_BYTES // line, 1)):
                tile = self.backend.tile(*cut(self, shift, span, plan.axis), plan.precision)
                tile.span = span
                yield tile
                if plan.advance:
                    plan.advance(span.stop - span.start)

        return [task(tiles())]

    def by_row(self, vector: Array) -> Array:
        return vector[self._entry_rows()]

    def row_sums(self, terms: Array) -> Vector:
        return host(self.with_data(terms).times(cupy.ones((self.shape[1], 1))))[:, 0]

    def column_sums(self, terms: Array | None) -> Vector:
        columns = (self if terms is None else self.with_data(terms)).transposed
        return host(np.diff(columns.indptr)) if terms is None else columns.row_sums(columns.data)

    def minus(self, pivot: Vector) -> Self:
        high, *low = self._halves()
        if not pivot.any():
            return self.with_data(sum(low, high))
        filled, rows = np.flatnonzero(pivot), self.shape[0]
        fill = cupy.arange(rows * len(filled))
        place = fill % len(filled)
        row, column = self._entry_rows(), self.indices.astype(np.int64)
        parts = [
            (high, row, column),
            (cupy.asarray(-pivot[filled])[place], fill // len(filled), cupy.asarray(filled)[place]),
            *((part, row, column) for part in low),
        ]
        data, row, column = (cupy.concatenate(arrays) for arrays in zip(*parts, strict=True))
        return self._from_entries(data, row, column, self.shape)

    @cached_property
    def _starts(self) -> Array:
        return cupy.asarray(self.indptr, np.int64)

    def _entry_rows(self, first: int = 0, last: int | None = None) -> Array:
        places = cupy.arange(first, len(self.data) if last is None else last, dtype=np.int64)
        return cupy.searchsorted(self._starts, places, side="right") - 1

    def _times(self, dense: Array) -> Array:
        return kernels.sparse_product(self.data, self.indices, self._starts, dense)

    def _transpose(self) -> Self:
        rows, columns = self.shape
        return self._from_entries(self.data, self.indices, self._entry_rows(), (columns, rows))

    def _dense_rows(self, span: slice) -> Array:
        first, last = int(self.indptr[span.start]), int(self.indptr[span.stop])
        tile = cupy.zeros((span.stop - span.start, self.shape[1]), self.dtype)
        rows = self._entry_rows(first, last) - span.start
        tile[rows, self.indices[first:last]] = self.data[first:last]
        return tile


def _add_runs(data: Array, starts: Array) -> Array:
    """The sum of each run that begins at one of `starts`."""
    ends = cupy.concatenate([starts[1:], cupy.full(1, len(data), np.int64)])
    if data.dtype.kind in "biu":  # whole numbers cancel exactly, even after wrapping around
        totals = cupy.concatenate([cupy.zeros(1, np.int64), cupy.cumsum(data.astype(np.int64))])
        return (totals[ends] - totals[starts]).astype(data.dtype)
    indptr = cupy.concatenate([starts[:1], ends])
    zeros = cupy.zeros(len(data), np.int32)
    sums = kernels.sparse_product(data.astype(FLOAT64), zeros, indptr, cupy.ones((1, 1)))
    return sums[:, 0].astype(data.dtype)
