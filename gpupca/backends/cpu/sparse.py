"""Sparse matrices on the CPU: compiled loops over the user's arrays, on every core."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse

from ..base import FLOAT32, FLOAT64, Array, DType, Shift, Sweep, T, Tile, spans
from ..sparse import MALFORMED, UNTIDY, DenseView, SparseMatrix, malformed
from . import sparse_loops as loops
from .backend import CPU
from .threads import core_count, in_parallel

_WORK_PER_THREAD = 2**19  # multiplications that are worth starting a thread for
# A span of rows is read twice, so it should stay in cache. But it also pays once for each column.
_SPAN_ENTRIES, _ENTRIES_PER_COLUMN = 2**18, 32
_SPAN_VALUES = 2**17  # in a span's product
# Workers' sums may take this share of the matrix's size, or the floor for small ones.
_MEMORY_SHARE, _MEMORY_FLOOR = 0.25, 2**25
_SUMS_PER_WORKER = 3  # a span's short and long ones, and those of earlier spans
_BAND_VALUES = 2**17  # of the Gram, summed at a time so that they stay in cache
_ENTRIES_PER_BAND = 4  # of a row. With fewer, finding them costs more than the cache saves
_BANDS_PER_WORKER = 4  # which evens out their work
_TRANSPOSED_PARTS = 8  # compressed columns are turned into rows in so many parts


class HostSparse(SparseMatrix):
    @classmethod
    def of(cls, matrix: Any) -> Self:
        """Any SciPy sparse array or matrix. Tidy CSR and CSC are borrowed, not copied."""
        stored = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
        borrowed = cls._borrow(stored)  # whose own flags may be stale
        tidiness = borrowed._tidiness()
        if tidiness == MALFORMED:
            raise malformed()
        if tidiness != UNTIDY:
            return borrowed
        kind = scipy.sparse.csc_array if borrowed.by_columns else scipy.sparse.csr_array
        tidy = kind((stored.data, stored.indices, stored.indptr), stored.shape, copy=True)
        tidy.sum_duplicates()
        return cls._borrow(tidy)

    @classmethod
    def moved(cls, other: SparseMatrix) -> Self:
        """A whole matrix from a GPU."""
        arrays = other.data, other.indices, other.starts, other.stops
        data, indices, starts, stops = map(CPU.asarray, arrays)
        return cls(data, indices, starts, stops, other.extent, other.entries, other.by_columns)

    @classmethod
    def _borrow(cls, stored: Any) -> Self:
        by_columns, dtype = stored.format == "csc", stored.dtype
        data = np.ascontiguousarray(
            stored.data, FLOAT64 if dtype.itemsize > 8 else dtype.newbyteorder("=")
        )
        index = np.result_type(stored.indices, stored.indptr, np.int32)
        indices, indptr = (np.ascontiguousarray(a, index) for a in (stored.indices, stored.indptr))
        if len(indptr) != stored.shape[by_columns] + 1:
            raise malformed()
        data, extent = (
            data.view(np.uint8) if dtype.kind == "b" else data,
            stored.shape[not by_columns],
        )
        entries = int(indptr[-1])
        return cls(data, indices[: len(data)], indptr[:-1], indptr[1:], extent, entries, by_columns)

    def operand(self, dense: Array, precision: DType) -> Array:
        """Padded to whole registers. Sums are float64, so float32 only spares the cache."""
        rows, width = dense.shape
        dtype = FLOAT64 if self.by_columns else np.result_type(dense, FLOAT32)
        if not width % loops.LANES:
            return _read_only(np.ascontiguousarray(dense, dtype))
        padded = np.zeros((rows, width + -width % loops.LANES), dtype)
        padded[:, :width] = dense
        return _read_only(padded)

    def times(self, dense: Array, precision: DType) -> Array:
        width, dense = dense.shape[1], self.operand(dense, precision)
        shape = self.shape[0], dense.shape[1]
        if self.by_columns:
            out, totals, counts = np.zeros(shape), np.zeros(shape), np.zeros(shape[0], np.uint8)
            loops.scatter(*self._arrays, self.first, dense, out, totals, counts)
            out += totals
        else:
            loops.gather(*self._arrays, self.first, dense, out := np.empty(shape))
        return out[:, :width]

    def moments(self, scale: Array | None, precision: DType) -> Array:
        out, scale = np.zeros((self.shape[0], 4)), _or_ones(scale, self.shape[1])
        loops.moments(*self._arrays, self.first, scale, self.by_columns, out)
        return out[:, :2]

    def gram(self, row_scale: Array | None, column_scale: Array | None, less: Array) -> Array:
        rows, order = self.shape
        gram, row_scale = np.zeros((order, order)), _or_ones(row_scale, rows)
        if self.by_columns:
            for span in spans(0, rows, -(-rows // _TRANSPOSED_PARTS)):
                self.rows(span)._compressed_by_rows()._add_pairs(row_scale[span], gram)
        else:
            self._add_pairs(row_scale, gram)
        loops.finish_gram(gram, _or_ones(column_scale, order), *less)
        return gram

    def share_rows(self, width: int, task: Callable[[Iterator[slice]], T]) -> list[T]:
        rows, columns = self.shape
        size = self.entries * (self.data.itemsize + self.indices.itemsize)
        room = max(_MEMORY_SHARE * size, _MEMORY_FLOOR) // (_SUMS_PER_WORKER * 8 * columns * width)
        workers = _workers(self.entries * width, int(room))
        length = rows * max(_SPAN_ENTRIES, _ENTRIES_PER_COLUMN * columns) // max(self.entries, 1)
        length = max(min(length, max(_SPAN_VALUES // width, columns)), 1)
        count = -(-rows // (length * workers)) * workers
        return _deal(list(spans(0, rows, max(-(-rows // max(count, 1)), 1))), workers, task)

    def sweep(
        self, tiles: DenseView, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]
    ) -> list[T]:
        return CPU.sweep(tiles, shift, plan, task)

    @property
    def _arrays(self) -> list[Array]:
        return [_read_only(a) for a in (self.data, self.indices, self.starts, self.stops)]

    def _tidiness(self) -> int:
        def look(parts: Iterator[slice]) -> int:
            found = (loops.tidiness(*self._lines(p)._arrays[1:], self.extent) for p in parts)
            return max(found, default=0)

        lines, workers = len(self.starts), _workers(self.entries // 8, len(self.starts))
        return max(_deal(list(spans(0, lines, lines // workers + 1)), workers, look))

    def _add_pairs(self, scale: Array, gram: Array) -> None:
        """Each worker sums whole bands of the Gram, so their number does not change it."""

        def add(bands: Iterator[slice]) -> None:
            for band in bands:
                recent = np.zeros((band.stop - band.start, order - band.start))
                counts = np.zeros(len(recent), np.uint8)
                loops.add_pairs(*self._arrays, scale, band.start, recent, counts, gram)

        order, per_row = len(gram), self.entries // max(len(self.starts), 1)
        workers = _workers(self.entries * (per_row + 1), order)
        for_the_cache = min(order * order // _BAND_VALUES, per_row // _ENTRIES_PER_BAND)
        count = max(for_the_cache, _BANDS_PER_WORKER * workers)
        _deal(list(spans(0, order, -(-order // count))), workers, add)

    def _compressed_by_rows(self) -> Self:
        entries, index = int((self.stops - self.starts).sum()), self.indices.dtype
        data, indices = np.empty(entries, self.data.dtype), np.empty(entries, index)
        indptr = np.zeros(self.extent + 1, index)
        loops.transpose(*self._arrays, self.first, (data, indices, indptr))
        return type(self)(data, indices, indptr[:-1], indptr[1:], len(self.starts), entries)

    def _search(self, index: int) -> Array:
        loops.search(*self._arrays[1:], index, places := np.empty_like(self.starts))
        return places

    def _spread(self) -> Array:
        tile = np.zeros((len(self.starts), self.extent), self.data.dtype)
        loops.spread(*self._arrays, self.first, tile)
        return tile

    def _pick(self, indices: Array) -> Array:
        tile = np.zeros((len(self.starts), len(indices)), self.data.dtype)
        loops.pick(*self._arrays, indices, tile)
        return tile


def _read_only(array: Array) -> Array:
    """Numba would compile a loop again for each mix of writeable and read-only arguments."""
    view = array.view()
    view.flags.writeable = False
    return view


def _or_ones(scale: Array | None, length: int) -> Array:
    return _read_only(np.ones(length) if scale is None else np.ascontiguousarray(scale, FLOAT64))


def _workers(multiplications: int, most: int) -> int:
    useful = min(multiplications // _WORK_PER_THREAD, most)
    return min(useful, core_count()) if useful > 1 else 1


def _deal(parts: Sequence[slice], workers: int, task: Callable[[Iterator[slice]], T]) -> list[T]:
    """Deal the parts out in turn, which evens out any trend in their entries."""

    def work(hand: Sequence[slice], checkpoint: Callable[[], None]) -> T:
        def checked() -> Iterator[slice]:
            for part in hand:
                checkpoint()
                yield part

        with CPU.active():  # NumPy's error state is per thread
            return task(checked())

    if (workers := min(workers, len(parts))) < 2:
        return [task(iter(parts))]
    return in_parallel(work, [parts[worker::workers] for worker in range(workers)])
