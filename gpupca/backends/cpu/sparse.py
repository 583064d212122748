"""SciPy's sparse routines on every core. They release the GIL, but have no threads of their own."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ..base import Array, DType, Shift, Sweep, T, Tile, Vector, spans
from ..sparse import SparseMatrix
from .backend import CPU
from .sparse_costs import busy_columns
from .threads import core_count, in_parallel

_WORK_PER_THREAD = 2**20  # multiplications that are worth starting a thread for
_TILE_ROWS = 2048
_BLOCK_VALUES = 2**19  # of a product's result, that SciPy makes at a time
_SUM_VALUES = 2**25  # in all workers' sums together


class HostSparse(SparseMatrix):
    @classmethod
    def of(cls, matrix: Any) -> Self:
        """Any SciPy sparse array or matrix. Tidy compressed rows are borrowed, not copied."""
        rows = matrix.tocsr()
        # A new object looks at the indices afresh, where the user's would trust its own flags.
        rows = scipy.sparse.csr_array((rows.data, rows.indices, rows.indptr), rows.shape)
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        return cls._wrap(rows)

    @classmethod
    def _wrap(cls, rows: Any) -> Self:
        return cls(rows.data, rows.indices, rows.indptr, rows.shape[1])

    def sweep(self, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]) -> list[T]:
        if plan.axis:
            self.transposed  # noqa: B018 (made once here, not by each worker)
        return CPU.sweep(self, shift, plan, task)

    def by_row(self, vector: Array) -> Array:
        return np.repeat(vector, np.diff(self.indptr))

    def row_sums(self, terms: Array) -> Vector:
        sums, used = np.zeros(self.shape[0]), np.diff(self.indptr) > 0
        sums[used] = np.add.reduceat(terms, self.indptr[:-1][used])  # NumPy adds these pairwise
        return sums

    def column_sums(self, terms: Array | None) -> Vector:
        terms = np.ones(len(self.data)) if terms is None else terms
        sums: Vector = self.with_data(terms)._view().T @ np.ones(self.shape[0])
        return sums

    def minus(self, pivot: Vector) -> Self:
        high, *low = (self.with_data(part)._view() for part in self._halves())
        if pivot.any():
            ones = scipy.sparse.csr_array(np.ones((self.shape[0], 1)))
            fill = ones @ scipy.sparse.csr_array(pivot[None])
            fill.sort_indices()
            high = high - fill
        return self._wrap(sum(low, high))

    def gram(self, precision: DType) -> Array:
        """Dense tiles of the busy columns go to BLAS, in `precision`. The others stay sparse."""
        columns = self.transposed
        is_busy = busy_columns(np.diff(columns.indptr), self.shape[0], precision)
        busy, rare = np.flatnonzero(is_busy), np.flatnonzero(~is_busy)
        if not len(busy):
            return columns._sparse_product(self)
        gram = np.empty((self.shape[1],) * 2)
        rare_columns = self._wrap(columns._view()[rare])
        rare_rows = rare_columns.transposed
        gram[np.ix_(rare, rare)] = rare_columns._sparse_product(rare_rows)
        gram[np.ix_(busy, busy)], cross = self._busy_products(busy, rare_rows, precision)
        gram[np.ix_(rare, busy)], gram[np.ix_(busy, rare)] = cross, cross.T
        return gram

    def _busy_products(
        self, busy: NDArray[Any], rare: Self, precision: DType
    ) -> tuple[Array, Array]:
        """BᵀB and rareᵀ·B, for the busy columns B."""

        def add_up(share: slice, checkpoint: Callable[[], None]) -> tuple[Array, Array]:
            square, cross = np.zeros((len(busy),) * 2), np.zeros((rare.shape[1], len(busy)))
            for span in spans(share.start, share.stop, _TILE_ROWS):
                checkpoint()
                tile = self._view(span, precision)[:, busy].toarray()
                square += tile.T @ tile
                cross += rare._view(span, precision).T @ tile
            return square, cross

        most = _SUM_VALUES // (self.shape[1] * len(busy))
        if most < min(core_count(), 4):
            most = 1  # too little room for every worker's own sums: BLAS's threads share one tile
        squares, crosses = zip(*self._share(add_up, len(busy), most), strict=True)
        return sum(squares), sum(crosses)

    def _sparse_product(self, right: Self) -> Array:
        out, other = np.empty((self.shape[0], right.shape[1])), right._view()

        def fill(share: slice, checkpoint: Callable[[], None]) -> None:
            for span in spans(share.start, share.stop, _BLOCK_VALUES // max(out.shape[1], 1) + 1):
                checkpoint()
                (self._view(span) @ other).toarray(out=out[span])

        self._share(fill, 8 * len(right.data) // right.shape[0] + 8)
        return out

    def _times(self, dense: Array) -> Array:
        width = dense.shape[1]
        out = np.empty((self.shape[0], width))

        def fill(share: slice, checkpoint: Callable[[], None]) -> None:
            for span in spans(share.start, share.stop, _BLOCK_VALUES // width + 1):
                checkpoint()
                out[span] = self._view(span) @ dense

        self._share(fill, width)
        return out

    def _transpose(self) -> Self:
        return self._wrap(self._view().T.tocsr())

    def _dense_rows(self, span: slice) -> Array:
        return self._view(span).toarray()

    def _share(
        self, work: Callable[[slice, Callable[[], None]], T], effort: int, most: int = 2**10
    ) -> list[T]:
        """Run `work` on ranges of rows with equally many entries, each costing `effort`."""

        def quietly(share: slice, checkpoint: Callable[[], None]) -> T:
            with CPU.active():  # NumPy's error state is per thread
                return work(share, checkpoint)

        entries = len(self.data)
        workers = min(entries * effort // _WORK_PER_THREAD, most)
        if workers < 2 or (workers := min(workers, core_count())) < 2:
            return [work(slice(0, self.shape[0]), lambda: None)]
        cuts = np.searchsorted(self.indptr, np.arange(workers) * entries // workers).tolist()
        return in_parallel(quietly, [slice(*ends) for ends in pairwise([*cuts, self.shape[0]])])

    def _view(self, span: slice = slice(None), dtype: DType | None = None) -> Any:
        """Rows as a SciPy array. Its own slicing, and its constructor, would copy them."""
        start, stop, _ = span.indices(self.shape[0])
        first, last = self.indptr[start], self.indptr[stop]
        view = scipy.sparse.csr_array((stop - start, self.shape[1]), dtype=self.dtype)
        view.data = np.asarray(self.data[first:last], dtype)
        view.indices = self.indices[first:last]
        view.indptr = self.indptr[start : stop + 1] - first
        return view
