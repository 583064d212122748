"""The matrix that PCA decomposes: A = diag(√weight)·(X − mean)·diag(1/scale)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ..backends import backend_of
from ..backends.algebra import host, orthonormal
from ..backends.base import (
    EPS,
    FLOAT64,
    Arithmetic,
    Array,
    DType,
    Shift,
    Surveys,
    Vector,
    result_dtype,
)
from ..sources.base import Rotation, Source, Sums
from ..sources.gaps import Fill
from .columns import Columns, RangeError, centred_squares, check_range
from .gram import Gram, checked_gram, digit_gram, sized_probes, with_misses
from .preview import Preview
from .sample import centred_sample, glance, glance_size, sample_rows
from .weights import Weights, check_freedom

# Removing the last of the mean may leave as little as one part in this many of a column's squares.
MOST_CANCELLATION = 16
_DERIVED = "unit", "norm", "_recentred", "_has_small_mean"  # from the columns, and kept with them


class CentredMatrix:
    """Solvers see only this. It counts its passes, and learns the columns during the first."""

    def __init__(
        self,
        source: Source,
        weights: Weights,
        center: bool,
        scale: bool,
        ddof: float,
        names: Sequence[str] | None = None,
    ) -> None:
        check_freedom(weights, source.shape[0], ddof)
        self.source, self.weights = source, weights
        self.shape, self.backend = source.shape, source.backend
        self.dtype = result_dtype(source.dtype)
        self.passes = 0
        self._center, self._scale, self._names = center, scale, names
        self._ddof, self._freedom = ddof, weights.total - ddof
        self._columns: Columns | None = None
        self._epsilon = EPS[FLOAT64]  # of the pass that found the columns
        self._checked = {FLOAT64}  # the precisions that are known to have room for their squares
        self._has_glanced = False
        self._surveys: Surveys | None = None  # of the tiles about `_next_pivot`, until it is used

    @property
    def columns(self) -> Columns:
        if self._columns is None:
            self.survey(FLOAT64)
        assert self._columns is not None
        return self._columns

    @property
    def squares_rounding(self) -> float:
        """The relative error of the columns' pairwise sums of squares, once centred."""
        return 4 * self._epsilon * MOST_CANCELLATION

    def survey(self, precision: DType) -> None:
        """Find the columns, unless they are already known to this precision."""
        if self._columns is None or EPS[precision] < self._epsilon:
            self._survey(lambda shift: self.source.moments(shift, precision), precision)

    def filled(self, fill: Fill) -> CentredMatrix:
        """A new matrix, of the same values with `fill` in their gaps."""
        options = self._center, self._scale, self._ddof, self._names
        return CentredMatrix(self.source.filled(fill), self.weights, *options)

    def gram(
        self, arithmetic: Arithmetic, basis: Array | None = None, probed: bool = False
    ) -> Gram:
        """AᵀA, or the Gram of A·basis. float32's rounding is always probed, and digits' never."""
        precision = _range_of(arithmetic)
        probed = probed or precision != FLOAT64
        if basis is None:
            return self._plain_gram(arithmetic, probed)
        columns = self._recentred
        basis = self._over_scale(basis)
        offset = host(backend_of(basis).asarray(columns.remainder) @ basis)
        self.passes += 1
        shift, sizes = Shift(columns.pivot, self.weights.roots), np.ones(basis.shape[1])
        probes = sized_probes(sizes, precision) if probed else None
        sums = self.source.gram(shift, arithmetic, 0, Rotation(basis, offset), probes)
        return self._less_mean(_checked(sums, precision, sizes, probes), sums)

    def row_gram(
        self, arithmetic: Arithmetic, basis: Array | None = None, probed: bool = False
    ) -> Gram:
        """AAᵀ, or the Gram of Aᵀ·basis."""
        self.survey(precision := _range_of(arithmetic))
        scale, roots = self.columns.scale, self.weights.roots
        shift = self._shift(precision)._replace(column_scale=None if scale is None else 1 / scale)
        if basis is not None:
            basis = self._centre(basis)
            sizes = np.ones(basis.shape[1])
        else:
            sizes = self.unit * (np.ones(self.shape[0]) if roots is None else host(roots))
        probes = sized_probes(sizes, precision) if probed or precision != FLOAT64 else None
        turn = None if basis is None else Rotation(basis)
        sums = self.source.gram(shift, arithmetic, 1, turn, probes)
        gram = _checked(sums, precision, sizes, probes)
        if basis is not None:
            return gram
        gram = gram._replace(matrix=self._centre(self._centre(gram.matrix).T))
        return gram if probes is not None or arithmetic.digits else self._measurable(gram, 1)

    def gram_times(self, block: Array, precision: DType = FLOAT64, axis: int = 0) -> Array:
        """Aᵀ(A·block), or A(Aᵀ·block) if `axis` is 1, in one pass. It is float64 on the backend."""
        columns, block = self._recentred, self.backend.asarray(block)
        shift = self._shift(precision, optional_pivot=precision != FLOAT64)
        if axis:
            shift = shift._replace(
                column_scale=None if columns.scale is None else 1 / columns.scale
            )
            return self._centre(
                self.source.gram_times(shift, precision, self._centre(block), 1, None)
            )
        mean = columns.remainder + columns.pivot if shift.pivot is None else columns.remainder
        block = self._over_scale(block)
        return self._over_scale(self.source.gram_times(shift, precision, block, 0, mean))

    def residual_norm(self, basis: Array, axis: int, precision: DType) -> float:
        """The norm of A outside orthonormal right vectors, or left ones if `axis` is 1."""
        columns, unit = self._recentred, self.unit
        factors = self.source.column_home.xp.full(self.shape[1], 1 / unit)
        if columns.scale is not None:
            factors /= columns.scale
        shift = self._shift(precision)._replace(column_scale=factors)
        squares = self.source.residual_squares(
            shift, precision, columns.remainder * factors, basis, axis
        )
        return unit * float(np.sqrt(squares.sum()))

    def axes(self, left: Array, precision: DType) -> Array:
        """The right vectors of these left ones, both as rows. By QR, since a σ may be zero."""
        shift = self._shift(precision, optional_pivot=True)
        images = self.source.product(shift, precision, self._centre(left.T), 0)
        return orthonormal(self._over_scale(images)).T

    def materialise(self, precision: DType, order: str = "C") -> Array:
        """All of A, as a new array."""
        backend, columns = self.backend, self._recentred
        remainder = backend.asarray(columns.remainder, precision)
        shift = self._shift(precision)._replace(row_scale=None)
        out = backend.xp.empty(self.shape, precision, order=order)
        self.source.map_rows(shift, precision, lambda tile: tile - remainder, out)
        if self.weights.roots is not None:
            out *= backend.asarray(self.weights.roots, precision)[:, None]
        if columns.scale is not None:
            out /= backend.asarray(columns.scale, precision)
        return out

    def at_once(self) -> Array | None:
        """All of a small, unweighted A in float64 on the host, or None for unusual values."""
        rows, columns = self.shape
        lines = np.array(self.source.rows(np.arange(rows)).T, order="C")  # so sums are pairwise
        mean = np.zeros((2, columns, 1))
        for part in mean if self._center else ():  # the pivot, then the remainder
            np.divide(np.add.reduce(lines, axis=1, keepdims=True), rows, out=part)
            lines -= part
        scatter = np.vecdot(lines, lines)
        plain = min(listed := scatter.tolist()) > 1e-280 and sum(listed) < 1e280
        if not plain or (self.source.dtype.kind in "iu" and np.abs(mean[0]).max() > 2.0**45):
            return None
        self.passes += 1
        self._columns = Columns.of(
            mean[0, :, 0], mean[1, :, 0], scatter, self._freedom, self._scale
        )
        return self._over_scale(lines).T

    def sample(self, count: int) -> Array:
        """About `count` rows, centred on their own mean and weighted, on the host."""
        return centred_sample(*sample_rows(self.source, self.weights, count), self._center)

    def preview(self, count: int) -> Preview | None:
        """From about `count` rows, and the survey that the next Gram of digits begins with."""
        source, weights = self.source, self.weights
        rows, shares = sample_rows(source, weights, max(count, glance_size(*self.shape)))
        self._glance_at(rows, shares)
        pivot = self._next_pivot()
        self._surveys = source.surveys(self._about(pivot))
        found = host(self.backend.xp.stack([*self._surveys.values()])) if self._surveys else None
        sample = centred_sample(rows, shares, self._center)
        if shares is not None:  # from shares of the heaviest row's weight
            sample *= (weights.total / self.shape[0] / shares.mean()) ** 0.5
        seen = self._glance._replace(pivot=pivot)
        return Preview.of(seen, sample, found, weights, self.shape[0], self._center, self._scale)

    def _glance_at(self, rows: Array, weights: Vector | None) -> None:
        if not self._has_glanced:
            self._glance = glance(self.source, rows, weights, self._center)
            self._varies, self._has_glanced = self._glance.spread > 0, True

    def _next_pivot(self) -> Array:
        if self._columns is not None:
            return self._recentred.pivot
        if not self._has_glanced:
            self._glance_at(*sample_rows(self.source, self.weights, glance_size(*self.shape)))
        return self._glance.pivot

    def _about(self, pivot: Array) -> Shift:
        return Shift(pivot if self._center and self._is_set(pivot) else None, self.weights.roots)

    def _survey(self, read: Callable[[Shift], Sums], precision: DType) -> Sums:
        """Make a pass that also finds the columns. A pivot that proves poor costs a second one."""
        pivot = self._next_pivot()
        for _ in range(2):
            self.passes += 1
            try:
                sums = read(self._about(pivot))
            finally:
                self._surveys = None
            self._varies = self._varies | (sums.sums != 0)
            self._check(sums.squares, precision)
            remainder = sums.sums * (self._center / self.weights.total)
            scatter = centred_squares(sums.squares, sums.sums, remainder)
            self._columns = Columns.of(pivot, remainder, scatter, self._freedom, self._scale)
            self._epsilon, self._checked = EPS[precision], {precision, FLOAT64}
            for name in _DERIVED:
                self.__dict__.pop(name, None)
            if (sums.squares / MOST_CANCELLATION <= scatter).all():
                break
            pivot = self._recentred.pivot
        return sums

    @cached_property
    def unit(self) -> float:
        return self.columns.unit()

    @cached_property
    def norm(self) -> float:
        """That of all of A, over `unit`."""
        return math.sqrt((self.columns.squares() / self.unit / self.unit).sum())

    @cached_property
    def _recentred(self) -> Columns:
        """The columns, with the pivot as near to the mean as the data's dtype allows."""
        return self.columns.rounded(self.dtype)

    @cached_property
    def _has_small_mean(self) -> bool:
        """Within three deviations it costs a product two bits, and BLAS can read X in place."""
        columns = self._recentred
        return bool((columns.pivot**2 * (self.weights.total / 9) <= columns.scatter).all())

    def _is_set(self, pivot: Array) -> bool:
        return not self.source.column_home.is_synchronous or bool(pivot.any())

    def _check(self, squares: Vector, precision: DType) -> None:
        try:
            check_range(squares, self._varies, self.shape[0], precision, self._scale)
        except RangeError:
            if not squares.max() < np.inf:
                self.source.require_finite(self._names)
            raise

    def _shift(self, precision: DType, optional_pivot: bool = False) -> Shift:
        """The shift for one more pass over columns that are already known."""
        columns = self._recentred
        if precision not in self._checked:
            self._check(columns.scatter, precision)
            self._checked.add(precision)
        self.passes += 1
        small = optional_pivot and self._has_small_mean
        return Shift(columns.pivot if self._center and not small else None, self.weights.roots)

    def _centre(self, block: Array) -> Array:
        """Project √weight out of each column, which removes whatever mean the pivot left."""
        if not self._center:
            return block
        backend = backend_of(block)
        if self.weights.roots is None:
            return block - (backend.xp.ones(len(block)) @ block) / len(block)
        unit = backend.asarray(self.weights.roots) / self.weights.total**0.5
        return block - unit[:, None] * (unit @ block)

    def _over_scale(self, block: Array) -> Array:
        scale = self.columns.scale
        return block if scale is None else block / backend_of(block).asarray(scale)[:, None]

    def _plain_gram(self, arithmetic: Arithmetic, probed: bool) -> Gram:
        precision, sizes, probes = _range_of(arithmetic), np.empty(0), None

        def read(shift: Shift) -> Sums:
            nonlocal sizes, probes
            if probed:  # any sizes give a valid measure, and the true ones the sharpest
                known = self._columns
                sizes = self._glance.sizes() if known is None else np.sqrt(known.scatter)
                probes = sized_probes(sizes, precision)
            surveyed = arithmetic._replace(surveys=self._surveys)
            return self.source.gram(shift, surveyed, 0, None, probes)

        sums = self._survey(read, precision)
        gram = self._less_mean(_checked(sums, precision, sizes, probes), sums)
        if (scale := self.columns.scale) is not None:
            gram = gram.scaled(1 / scale)
        return gram if probed or arithmetic.digits else self._measurable(gram, 0)

    def _less_mean(self, gram: Gram, sums: Sums) -> Gram:
        if self._center:
            matrix = gram.matrix
            root = backend_of(matrix).asarray(sums.sums / self.weights.total**0.5)
            matrix -= root[:, None] * root
        return gram

    def _measurable(self, gram: Gram, axis: int) -> Gram:
        """float64 seldom needs probes, so they wait until a solver asks for their pass."""

        def measure() -> Gram:
            sizes = np.sqrt(gram.squares)
            probes = sized_probes(sizes, FLOAT64)
            return with_misses(gram, sizes, probes, host(self.gram_times(probes, FLOAT64, axis)))

        return gram._replace(measure=measure)


def _range_of(arithmetic: Arithmetic) -> DType:
    """Digits are scaled to each column, so they reach as far as float64 does."""
    return FLOAT64 if arithmetic.digits else arithmetic.precision


def _checked(sums: Sums, precision: DType, sizes: Vector, probes: Vector | None) -> Gram:
    if sums.digits is not None:
        return digit_gram(sums.gram, sums.squares, sums.digits, sums.diagonal)
    gram = checked_gram(sums.gram, sums.squares, precision)
    if probes is None or sums.images is None:
        return gram
    return with_misses(gram, sizes, probes, sums.images)
