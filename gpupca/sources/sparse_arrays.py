"""A sparse matrix and passes over it. It is read in place, and never dense beyond one tile."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Backend, backend_named
from ..backends.algebra import host, put
from ..backends.base import (
    DOUBLE,
    FLOAT64,
    Arithmetic,
    Array,
    DType,
    Shift,
    Sweep,
    T,
    Tile,
    Vector,
    is_instance,
)
from ..backends.sparse import DenseView, SparseMatrix
from ..backends.sparse_formats import home_of, is_sparse, read_sparse
from .base import Fault, Measure, Rotation, Source, Sums
from .costs import DeviceSparseCosts, FilledCosts, SparseCosts
from .dense import DenseSource
from .gaps import Fill
from .inputs import Input, Reading, check_dtype, check_shape
from .sparse_shift import Crowded, Shifted, column_moments

_LEAST_SHARE = 1e-3  # of a row's squared norm, that a difference of squares still gives accurately
_CROWDED_SHARE = 0.5  # a pivot that leaves less of a column's squares is subtracted entry by entry


class SparseInput(Input):
    def __init__(self, X: Any, reading: Reading) -> None:
        if reading.flatten and X.ndim != 2:
            self.leading, X = X.shape[:-1], X.reshape((-1, X.shape[-1]))
        check_shape(X.shape)
        check_dtype(X.dtype)
        if not is_sparse(X):  # from the `sparse` package, as Dask's own chunks are
            X = X.asformat("coo").tocsr()
        home = home_of(X)
        values = read_sparse(X, backend_named(reading.device, home))
        self.source, self.library = SparseSource(values, home, reading.progress), home.xp.__name__

    @staticmethod
    def recognises(X: object) -> bool:
        return is_sparse(X) or is_instance(X, "sparse", "SparseArray")


class TiledSource(DenseSource):
    """A sparse matrix, or some of it, read as dense tiles."""

    values: DenseView
    copy_into = Source.copy_into

    def __init__(self, values: DenseView, home: Backend, progress: bool | None = False) -> None:
        super().__init__(values, values.matrix.backend, progress)
        self.home = home

    def _stored_rows(self, indices: NDArray[Any]) -> Vector:
        with self.backend.active():
            return host(self.values[indices])

    def _run(self, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]) -> list[T]:
        plan = plan._replace(only=None, amid_blas=False)
        return self.values.matrix.sweep(self.values, shift, plan, task)


class SparseSource(TiledSource):
    """What has a dense result anyway, such as a rotated Gram, is inherited and works on tiles."""

    costs: SparseCosts

    def __init__(self, matrix: SparseMatrix, home: Backend, progress: bool | None = None) -> None:
        super().__init__(DenseView(matrix), home, progress)
        costs = SparseCosts if self.backend.rates.has_sparse_gram else DeviceSparseCosts
        self._matrix, self.costs = matrix, costs(entries=matrix.entries)
        # Iteration asks for the same shift again and again, so the last one's parts are kept.
        self._unshifted: tuple[Array, DType, Vector, float] | None = None
        self._latest: tuple[Shift, Shifted, Vector] | None = None

    def first_non_finite(self) -> Fault | None:
        """Zero times a row is NaN just where it holds such a value, and cannot overflow."""
        zeros = self.backend.xp.zeros(self.shape[1])
        sums = host(column_moments(self._matrix.transposed, zeros, FLOAT64)[0])
        for row in np.flatnonzero(np.isnan(sums))[:1]:
            values = self.rows(np.array([row]))[0]
            column = int(np.isfinite(values).argmin())
            return int(row), column, float(values[column])
        return None

    def may_have_gaps(self) -> bool:
        data = self._matrix.data  # the largest is NaN if any is, and needs no temporary
        return self.dtype.kind == "f" and bool(data.size) and math.isnan(data.max())

    def filled(self, fill: Fill) -> Source:
        """If it stores NaN, every pass over it is one of dense tiles."""
        if not self.may_have_gaps():
            return self
        tiled = TiledSource(self.values, self.home, self._progress)
        tiled.fill, tiled.costs = fill, FilledCosts()
        return tiled

    def moments(self, shift: Shift, precision: DType) -> Sums:
        (sums, squares), total = self._unshifted_moments(shift.row_scale, precision)
        pivot = 0.0 if shift.pivot is None else shift.pivot
        found = np.stack([sums - total * pivot, squares - pivot * (2 * sums - total * pivot)])
        if shift.column_scale is not None:
            found *= shift.column_scale
            found[1] *= shift.column_scale
        if crowded := self._shifted(shift, precision)[0].crowded:
            found[:, crowded.columns] = self._only(crowded).moments(crowded.shift, precision)[:2]
        return Sums(*found)

    def gram(
        self,
        shift: Shift,
        arithmetic: Arithmetic,
        axis: int,
        turn: Rotation | None,
        probes: Vector | None,
    ) -> Sums:
        if turn is not None or not self._pairs_pay(shift, arithmetic.precision, axis):
            return super().gram(shift, arithmetic, axis, turn, probes)
        found = self._row_gram(shift) if axis else self._column_gram(shift)
        if probes is None:
            return found
        return found._replace(images=self.gram_times(shift, FLOAT64, probes, axis, None))

    def gram_times(
        self, shift: Shift, precision: DType, block: Array, axis: int, mean: Vector | None
    ) -> Array:
        precision = self._working(precision)
        shifted, rest = self._shifted(shift, precision)
        if not axis:
            if mean is not None:
                shifted = shifted._replace(across=self.backend.asarray(rest + mean))
            return shifted.gram_times(block, precision)
        out = shifted.transposed.gram_times(block, precision)
        if crowded := shifted.crowded:
            out += self._only(crowded).gram_times(crowded.shift, precision, block, 1, None)
        return out

    def product(self, shift: Shift, precision: DType, operand: Array, axis: int) -> Array:
        precision = self._working(precision)
        shifted, _ = self._shifted(shift, precision)
        if axis:
            return shifted.product(operand, precision)
        out = shifted.transposed.product(operand, precision)
        if crowded := shifted.crowded:
            part = self._only(crowded).product(crowded.shift, precision, operand, 0)
            out[self.backend.asarray(crowded.columns)] = part
        return out

    def project(self, pivot: Vector | None, weights: Array, offset: Array, out: Array) -> None:
        if not self.shape[0]:
            return
        backend, precision = self.backend, self._working(weights.dtype)
        # Only this thread knows the stream on which a GPU's `out` must be written.
        with backend.active(), nullcontext() if backend.holds(out) else backend.in_this_thread():
            shifted = Shifted(self._matrix, None, None, None, pivot)
            if pivot is not None:
                if precision == weights.dtype:  # otherwise it has digits to spare for cancelling
                    shifted, _ = self._shifted(Shift(pivot), precision)
                along = backend.asarray(shifted.across) @ weights
                offset = along if offset is None else along + offset
            shifted.fill(out, weights, precision, offset)

    def map_residuals(
        self, shift: Shift, components: Array, remainder: Array, measure: Measure, out: Array
    ) -> None:
        """A residual is dense, but its norm follows from sparse products, unless they cancel."""
        if not self.shape[0]:
            return
        backend, axes = self.backend, components.astype(FLOAT64)
        shifted, _ = self._shifted(shift, FLOAT64)
        mean = shifted.across + remainder
        scores = shifted._replace(across=mean).product(axes.T, FLOAT64)
        size = column_moments(self._matrix.transposed, shifted.column_scale, FLOAT64)[1]
        overlap = shifted._replace(across=0 * mean).product(mean[:, None], FLOAT64)[:, 0]
        size = size + mean @ mean
        if crowded := shifted.crowded:
            squares = backend.xp.empty(self.shape[0])
            self._only(crowded).map_rows(crowded.shift, FLOAT64, _row_squares, squares)
            size += squares
        # Components that were rounded to float32 are not quite orthonormal.
        left = size - 2 * overlap - ((2 * scores - scores @ (axes @ axes.T)) * scores).sum(axis=1)
        results = measure(scores, backend.xp.sqrt(left)[:, None])
        if len(close := np.flatnonzero(~(host(left - _LEAST_SHARE * size) >= 0))):
            exact = backend.xp.empty(len(close))
            rows = TiledSource(DenseView(self._matrix, close), self.home)
            rows.map_residuals(shift, components, remainder, measure, exact)
            results[backend.asarray(close)] = exact
        put(out, slice(None), results)

    def _pairs_pay(self, shift: Shift, precision: DType, axis: int) -> bool:
        """Whether multiplying each line's entries in pairs beats dense tiles."""
        if not self.backend.rates.has_sparse_gram:
            return False
        crowded = self._shifted(shift, FLOAT64)[0].crowded
        shape, rates = (self.shape[axis], self.shape[1 - axis]), self.backend.rates
        pairs = self.costs.gram_of_pairs(*shape, rates)
        if crowded and not axis:
            pairs += self.costs.gram_times(0, len(crowded.columns), FLOAT64, rates)
        return pairs < self.costs.gram_of_tiles(*shape, precision, rates)

    def _column_gram(self, shift: Shift) -> Sums:
        (shifted, rest), found = self._shifted(shift, FLOAT64), self.moments(shift, FLOAT64)
        _, total = self._unshifted_moments(shift.row_scale, FLOAT64)
        less = np.stack([found.sums + rest * (total / 2), rest])
        gram = self._matrix.gram(shifted.row_scale, shifted.column_scale, less)
        if crowded := shifted.crowded:
            columns = crowded.columns
            units = np.zeros((len(gram), len(columns)))
            units[columns, np.arange(len(columns))] = 1.0
            products = shifted.gram_times(units, FLOAT64)
            products[columns] = (products[columns] + products[columns].T) / 2
            gram[:, columns], gram[columns] = products, products.T
        return found._replace(gram=gram)

    def _row_gram(self, shift: Shift) -> Sums:
        (shifted, rest), rows = self._shifted(shift, FLOAT64), self._matrix.transposed
        roots = np.ones(self.shape[0]) if shifted.row_scale is None else shifted.row_scale
        operands = np.stack([np.ones(len(rest)), rest], axis=1)
        sums, along = shifted._replace(crowded=None).product(operands, FLOAT64).T
        along += roots * (rest @ rest / 2)
        squares = column_moments(rows, shifted.column_scale, FLOAT64)[1] * roots * roots
        gram = rows.gram(shifted.column_scale, shifted.row_scale, np.stack([along, roots]))
        found = sums, squares - 2 * along * roots, gram
        if crowded := shifted.crowded:
            dense = self._only(crowded).gram(crowded.shift, DOUBLE, 1, None, None)
            for total, part in zip(found, dense, strict=False):
                total += part
        return Sums(*found)

    def _working(self, precision: DType) -> DType:
        return precision if self.costs.has_float32_products else FLOAT64

    def _only(self, crowded: Crowded) -> TiledSource:
        return TiledSource(DenseView(self._matrix, columns=crowded.columns), self.home)

    def _unshifted_moments(self, row_scale: Array | None, precision: DType) -> tuple[Vector, float]:
        """Those of the weighted columns, and the total weight."""
        known, precision = self._unshifted, self._working(precision)
        if known is None or known[0] is not row_scale or known[1].itemsize < precision.itemsize:
            roots = None if row_scale is None else self.backend.asarray(row_scale)
            total = self.shape[0] if roots is None else float((roots * roots).sum())
            found = host(column_moments(self._matrix, roots, precision))
            known = self._unshifted = row_scale, precision, found, total
        return known[2:]

    def _shifted(self, shift: Shift, precision: DType) -> tuple[Shifted, Vector]:
        """The shifted matrix, and on the host the part of the pivot that follows its products."""
        if self._latest is None or not _is_same(self._latest[0], shift):
            self._latest = shift, *self._split(shift, precision)
        return self._latest[1:]

    def _split(self, shift: Shift, precision: DType) -> tuple[Shifted, Vector]:
        (pivot, row_scale, scale), columns, crowded = shift, self.shape[1], None
        if pivot is not None and pivot.any():
            (sums, squares), total = self._unshifted_moments(row_scale, precision)
            is_mild = pivot * (2 * sums - total * pivot) - (1 - _CROWDED_SHARE) * squares <= 0
            is_mild &= np.isfinite(squares)
            if len(chosen := np.flatnonzero(~is_mild & (pivot != 0))):
                own_scale = None if scale is None else scale[chosen]
                crowded = Crowded(chosen, Shift(pivot[chosen], row_scale, own_scale))
                scale = np.ones(columns) if scale is None else scale.copy()
                scale[chosen] = 0.0
        rest = np.zeros(columns) if pivot is None else pivot * (1.0 if scale is None else scale)
        roots, factors, placed = (
            None if vector is None else self.backend.asarray(vector)
            for vector in (row_scale, scale, rest)
        )
        return Shifted(self._matrix, roots, factors, roots, placed, crowded), rest


def _is_same(a: Shift, b: Shift) -> bool:
    on_host = (a.pivot, b.pivot), (a.column_scale, b.column_scale)
    return a.row_scale is b.row_scale and all(
        x is y or (x is not None and y is not None and np.array_equal(x, y)) for x, y in on_host
    )


def _row_squares(tile: Array) -> Array:
    return (tile * tile).sum(axis=1)
