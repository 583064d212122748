"""A sparse matrix and passes over it. It is never dense beyond one tile.

Subtracting a pivot would fill every column. That is done only to those already over half full.
The mean of any other is within its spread, so taking it out afterwards costs no accuracy.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import Backend, backend_named
from ..backends.algebra import host, put
from ..backends.base import (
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
from ..backends.sparse import SparseMatrix
from ..backends.sparse_formats import home_of, is_sparse, read_sparse
from .base import Fault, Measure, Rotation, Source, Sums
from .costs import FilledCosts, SparseCosts
from .dense import DenseSource
from .gaps import Fill
from .inputs import Input, Reading, check_dtype, check_shape

_LEAST_SHARE = 1e-3  # of a row's squared norm, that a difference of squares still gives accurately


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


class Shifted(NamedTuple):
    """A shifted matrix as `matrix` − `roots`·`rest`ᵀ, in float64."""

    matrix: SparseMatrix
    roots: Array  # the row scale, on the backend
    rest: Vector  # the part of the pivot that is yet to be subtracted


class SparseSource(DenseSource):
    """What has a dense result anyway, such as a rotated Gram, is inherited and works on tiles."""

    values: SparseMatrix
    copy_into = Source.copy_into

    def __init__(self, values: SparseMatrix, home: Backend, progress: bool | None = None) -> None:
        super().__init__(values, values.backend, progress)
        self.home, self.costs = home, SparseCosts(entries=len(values.data))
        self._crowded: tuple[Array, NDArray[np.bool_]] | None = None
        self._latest: tuple[Shift, SparseMatrix] | None = None

    def rows(self, indices: NDArray[Any]) -> Vector:
        with self.backend.active():
            return host(self.values.select(indices)[0 : len(indices)])

    def first_non_finite(self) -> Fault | None:
        place = self.values.first_non_finite()
        return place and (*place, float(self.rows(np.array(place[:1]))[0, place[1]]))

    def may_have_gaps(self) -> bool:
        return self.dtype.kind == "f" and bool(self.backend.xp.isnan(self.values.data).any())

    def filled(self, fill: Fill) -> Source:
        return _FilledSparseSource(self, fill, self._progress) if self.may_have_gaps() else self

    def moments(self, shift: Shift, precision: DType) -> Sums:
        return _moments(self._shifted(shift), shift.row_scale is not None)

    def gram(
        self,
        shift: Shift,
        arithmetic: Arithmetic,
        axis: int,
        turn: Rotation | None,
        probes: Vector | None,
    ) -> Sums:
        if turn is not None or not self.backend.rates.has_sparse_gram:
            return super().gram(shift, arithmetic, axis, turn, probes)
        matrix, roots, rest = shifted = self._shifted(shift)
        if axis:
            along = matrix.row_sums(matrix.data * rest[matrix.indices]) - roots * (rest @ rest / 2)
            sums = matrix.row_sums(matrix.data) - roots * rest.sum()
            squares = matrix.row_sums(matrix.data**2) - 2 * along * roots
            gram = matrix.transposed.gram(arithmetic.precision)
            _subtract_outer(gram, along, roots)
        else:
            sums, squares, *_ = _moments(shifted, shift.row_scale is not None)
            gram = matrix.gram(arithmetic.precision)
            _subtract_outer(gram, sums + rest * (roots @ roots / 2), rest)
        images = (
            None if probes is None else host(self.gram_times(shift, FLOAT64, probes, axis, None))
        )
        return Sums(sums, squares, gram, images)

    gram_times = Source.gram_times  # tiles would be dense

    def product(self, shift: Shift, precision: DType, operand: Array, axis: int) -> Array:
        matrix, roots, rest = self._shifted(shift)
        operand = self.backend.asarray(operand, FLOAT64)
        out = (matrix if axis else matrix.transposed).times(operand)
        if rest.any() and axis:
            offset = self.backend.asarray(rest) @ operand
            out -= offset if shift.row_scale is None else roots[:, None] * offset
        elif rest.any():
            out -= self.backend.asarray(rest)[:, None] * (roots @ operand)
        return out

    def project(self, pivot: Vector | None, weights: Array, offset: Array, out: Array) -> None:
        with self.backend.active():
            scores = self.product(Shift(pivot), FLOAT64, weights, 1)
            if offset is not None:
                scores -= offset
            put(out, slice(None), scores)

    def map_residuals(
        self, shift: Shift, components: Array, remainder: Array, measure: Measure, out: Array
    ) -> None:
        """A residual is dense, but its norm follows from sparse products, unless they cancel."""
        backend = self.backend
        matrix, _, rest = self._shifted(shift)
        mean, axes = backend.asarray(rest) + remainder, components.astype(FLOAT64)
        scores = matrix.times(axes.T) - axes @ mean
        size = matrix.row_sums(matrix.data**2) + float(mean @ mean)
        # Components that were rounded to float32 are not quite orthonormal.
        explained = host(((2 * scores - scores @ (axes @ axes.T)) * scores).sum(axis=1))
        left = size - 2 * matrix.row_sums(matrix.data * mean[matrix.indices]) - explained
        results = measure(scores, backend.asarray(np.sqrt(left))[:, None])
        if len(close := np.flatnonzero(~(left >= _LEAST_SHARE * size))):
            rows = SparseSource(self.values.select(close), self.home, self._progress)
            exact = backend.xp.empty(len(close))
            DenseSource.map_residuals(rows, shift, components, remainder, measure, exact)
            results[backend.asarray(close)] = exact
        put(out, slice(None), results)

    def _shifted(self, shift: Shift) -> Shifted:
        """Iteration asks for the same shift again and again, so the last matrix is kept."""
        pivot = np.zeros(self.shape[1]) if shift.pivot is None else shift.pivot
        now = np.where(self._is_crowded(shift.row_scale), pivot, 0.0) if pivot.any() else pivot
        wanted = shift._replace(pivot=now)
        if self._latest is None or not _is_same(self._latest[0], wanted):
            self._latest = None  # frees its room first
            self._latest = wanted, _apply(self.values, wanted)
        rest = pivot - now if shift.column_scale is None else (pivot - now) * shift.column_scale
        if shift.row_scale is None:
            return Shifted(self._latest[1], self.backend.xp.ones(self.shape[0]), rest)
        return Shifted(self._latest[1], self.backend.asarray(shift.row_scale), rest)

    def _is_crowded(self, row_scale: Array | None) -> NDArray[np.bool_]:
        """Which columns have entries in rows that hold over half of the weight."""
        if self._crowded is None or self._crowded[0] is not row_scale:
            if row_scale is None:
                crowded = 2 * self.values.column_sums(None) > self.shape[0]
            else:
                weights = self.backend.asarray(row_scale) ** 2
                held = self.values.column_sums(self.values.by_row(weights))
                crowded = held > float(weights.sum()) / 2
            self._crowded = row_scale, crowded
        return self._crowded[1]

    def _run(self, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]) -> list[T]:
        return self.values.sweep(shift, plan._replace(only=None, amid_blas=False), task)


class _FilledSparseSource(DenseSource):
    """A sparse matrix that stores NaN. Every pass over it is one of dense tiles."""

    def __init__(self, sparse: SparseSource, fill: Fill, progress: bool | None) -> None:
        super().__init__(sparse.values, sparse.backend, progress)
        self._sparse, self.home, self.fill, self.costs = sparse, sparse.home, fill, FilledCosts()

    def _stored_rows(self, indices: NDArray[Any]) -> Vector:
        return self._sparse.rows(indices)

    def _run(self, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]) -> list[T]:
        return self._sparse._run(shift, plan, task)


def _apply(values: SparseMatrix, shift: Shift) -> SparseMatrix:
    backend: Backend = values.backend
    assert shift.pivot is not None
    entries = len(values.data) + values.shape[0] * int(np.count_nonzero(shift.pivot))
    backend.require(24 * entries, "This sparse matrix, in float64,", "Pass it in batches of rows.")
    matrix = values.minus(shift.pivot)
    if shift.row_scale is not None:
        matrix = matrix.with_data(matrix.data * matrix.by_row(backend.asarray(shift.row_scale)))
    if shift.column_scale is not None:
        matrix = matrix.with_data(matrix.data * backend.asarray(shift.column_scale)[matrix.indices])
    return matrix


def _is_same(a: Shift, b: Shift) -> bool:
    same_scales = a.row_scale is b.row_scale and a.column_scale is b.column_scale
    return same_scales and np.array_equal(host(a.pivot), host(b.pivot))


def _moments(shifted: Shifted, weighted: bool) -> Sums:
    columns, roots, rest = shifted.matrix.transposed, shifted.roots, shifted.rest
    sums = columns.row_sums(columns.data * roots[columns.indices] if weighted else columns.data)
    squares = columns.row_sums(columns.data**2)
    total = float((roots * roots).sum())
    return Sums(sums - total * rest, squares - rest * (2 * sums - total * rest))


def _subtract_outer(gram: Array, a: Vector, b: Vector) -> None:
    """gram −= a·bᵀ + b·aᵀ."""
    if a.any() and b.any():
        gram -= np.stack([a, b], axis=1) @ np.stack([b, a])
