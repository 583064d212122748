"""Sparse matrices on the GPU, read in place, with results that repeat bit for bit.

CuPy's sparse products take cuSPARSE's default algorithms, which do not promise that, and its
`sum_duplicates` adds atomically and in place. So a cupyx matrix is only read here.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, Self

import cupy
import numpy as np

from ..base import FLOAT64, Array, DType, Shift, Sweep, T, Tile, cut, spans
from ..cpu.backend import CPU
from ..sparse import DenseView, SparseMatrix, malformed
from . import sparse_kernels as kernels
from .kernels import SPARSE_TYPES
from .staging import uploaded
from .tile import TILE_BYTES

_SORTED_AT_A_TIME = 2**22  # entries. Sorting takes about 50 bytes for each


class DeviceSparse(SparseMatrix):
    @classmethod
    def of(cls, matrix: Any) -> Self:
        """Any cupyx sparse array or matrix. Tidy CSR and CSC are borrowed, not copied."""
        if matrix.format not in ("csr", "csc"):
            entries = matrix.tocoo()
            parts = _compressed(_readable(entries.data), entries.row, entries.col, matrix.shape)
            return cls._whole(*parts, matrix.shape[1], False)._checked()[0]
        by_columns = matrix.format == "csc"
        if len(matrix.indptr) != matrix.shape[by_columns] + 1:
            raise malformed()
        parts = _readable(matrix.data), matrix.indices, matrix.indptr
        stored, is_tidy = cls._whole(*parts, matrix.shape[not by_columns], by_columns)._checked()
        return stored if is_tidy else stored._tidied()

    @classmethod
    def moved(cls, other: SparseMatrix) -> Self:
        """A whole matrix from another device."""
        data, indices = (uploaded(CPU.asarray(array)) for array in (other.data, other.indices))
        starts, stops = (cupy.asarray(CPU.asarray(ends)) for ends in (other.starts, other.stops))
        sizes = other.extent, other.entries, other.by_columns
        return cls(_readable(data), indices, starts, stops, *sizes)

    @classmethod
    def _whole(
        cls, data: Array, indices: Array, indptr: Array, extent: int, by_columns: bool
    ) -> Self:
        index = np.result_type(indices.dtype, indptr.dtype, np.int32)
        indices, indptr = (cupy.ascontiguousarray(array, index) for array in (indices, indptr))
        indices = indices[: len(data)]
        return cls(data, indices, indptr[:-1], indptr[1:], extent, len(indices), by_columns)

    def operand(self, dense: Array, precision: DType) -> Array:
        return cupy.ascontiguousarray(dense, kernels.arithmetic(self, precision))

    def times(self, dense: Array, precision: DType) -> Array:
        return kernels.multiply(self, dense, precision, moments=False)

    def moments(self, scale: Array | None, precision: DType) -> Array:
        return kernels.multiply(self, scale, precision, moments=True)

    def share_rows(self, width: int, task: Callable[[Iterator[slice]], T]) -> list[T]:
        # A span's product and its few temporaries take one tile between them.
        return [task(spans(0, self.shape[0], max(TILE_BYTES // (4 * 8 * width), 1)))]

    def sweep(
        self, tiles: DenseView, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]
    ) -> list[T]:
        backend, line = self.backend, 8 * max(tiles.shape[1 - plan.axis], plan.width)
        shift = Shift(*(None if part is None else backend.asarray(part) for part in shift))

        def cut_up() -> Iterator[Tile]:
            for span in spans(0, tiles.shape[plan.axis], max(TILE_BYTES // line, 1)):
                tile = backend.tile(*cut(tiles, shift, span, plan.axis), plan.precision)
                tile.span = span
                yield tile
                if plan.advance:
                    plan.advance(span.stop - span.start)

        return [task(cut_up())]

    def _checked(self) -> tuple[Self, bool]:
        """This matrix if it is valid, and whether it is tidy."""
        is_untidy, is_malformed = kernels.check(self).get()
        if is_malformed:
            raise malformed()
        return self, not is_untidy

    def _tidied(self) -> Self:
        """A sorted copy without duplicates, made a few lines at a time."""
        ends = np.append(self.starts.get(), int(self.stops[-1]))
        cuts = np.searchsorted(ends, np.arange(ends[0], ends[-1], _SORTED_AT_A_TIME)).tolist()
        data, indices = cupy.empty_like(self.data), cupy.empty_like(self.indices)
        indptr, used = cupy.zeros(len(ends), indices.dtype), 0
        for top, end in pairwise(sorted({0, *cuts, len(self.starts)})):
            span = slice(int(ends[top]), int(ends[end]))
            places = cupy.arange(span.start, span.stop, dtype=indices.dtype)
            lines = cupy.searchsorted(self.stops[top:end], places, side="right")
            part = _compressed(self.data[span], lines, self.indices[span], (end - top, self.extent))
            kept = slice(used, used + len(part[0]))
            data[kept], indices[kept] = part[:2]
            indptr[top + 1 : end + 1], used = part[2][1:] + used, kept.stop
        return self._whole(data[:used], indices, indptr, self.extent, self.by_columns)

    def _search(self, index: int) -> Array:
        return kernels.search(self, index)

    def _spread(self) -> Array:
        return kernels.spread(self)

    def _pick(self, indices: Array) -> Array:
        return kernels.pick(self, indices)


def _readable(data: Array) -> Array:
    """In a type that the kernels read. Only rare integers are copied."""
    if data.dtype.kind == "b":
        data = data.view(np.uint8)
    if data.dtype.name in SPARSE_TYPES:
        return cupy.ascontiguousarray(data)
    return data.astype(np.int32 if data.itemsize < 4 else np.int64)


def _compressed(
    data: Array, lines: Array, indices: Array, shape: tuple[int, int]
) -> tuple[Array, Array, Array]:
    """Data, indices and indptr. Entries in one place add up in the order that they were given."""
    keys = lines.astype(np.int64) * shape[1] + indices
    order = cupy.argsort(keys, kind="stable")
    keys, data = keys[order], data[order]
    repeated = keys[1:] == keys[:-1]
    if repeated.any():
        starts = cupy.concatenate([cupy.zeros(1, np.int64), cupy.flatnonzero(~repeated) + 1])
        keys, data = keys[starts], _add_runs(data, starts)
    indptr = cupy.searchsorted(keys, cupy.arange(shape[0] + 1, dtype=np.int64) * shape[1])
    index = np.int32 if max(len(keys), shape[1]) < 2**31 else np.int64
    return data, (keys % shape[1]).astype(index), indptr.astype(index)


def _add_runs(data: Array, starts: Array) -> Array:
    """The sum of each run that begins at one of `starts`."""
    stops = cupy.concatenate([starts[1:], cupy.full(1, len(data), np.int64)])
    runs = DeviceSparse(data, cupy.zeros(len(data), np.int64), starts, stops, 1, len(data))
    sums = runs.times(cupy.ones((1, 1)), FLOAT64)[:, 0]
    # Of whole numbers, cupyx holds only booleans, whose sum is True.
    return (sums if data.dtype.kind == "f" else sums != 0).astype(data.dtype)
