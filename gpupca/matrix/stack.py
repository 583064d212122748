"""A block of centred, scaled, weighted matrices, as the solver for many matrices sees it."""

from typing import NamedTuple

from ..backends.base import FLOAT64, Array
from ..backends.stacks import Moments, Probed, Rows, Stacks
from ..options import Options
from .columns import Columns

_EXACT_INTEGERS = 2.0**53  # beyond it, float64 rounds them


class Tall(NamedTuple):
    """Each matrix, or its transpose if it is wide, as (values − pivot)·factors under `rows`."""

    values: Array
    rows: Rows
    pivot: Array | None
    factors: Array  # they bring the largest column's norm to one or less
    unit: Array  # what its σ are multiplied by, to be the matrix's

    def rotated(self, which: Array, directions: Array) -> tuple[Array, Rows]:
        """Some of the matrices, along these directions."""
        values = self.values[which].astype(FLOAT64, copy=False)
        if self.pivot is not None:
            values -= self.pivot.T[which][:, None]
        if self.rows.roots is not None:  # a sentinel in an ignored row would overflow
            values *= self.rows.roots[which][..., None] > 0
        basis = (directions * self.factors[:, which]).T.copy()
        center, *parts = self.rows
        return values @ basis, Rows(center, *(p if p is None else p[which] for p in parts))


class Survey(NamedTuple):
    """What one read tells of a block. The last axis of each array counts the matrices."""

    tall: Tall
    eigenvalues: Array  # of the tall matrices' Grams, descending
    directions: Array
    summed: Array  # the Grams' diagonals, before the last of the mean was removed
    squares: Array  # and after
    columns: Columns
    totals: Array  # of the weights
    counts: Array  # of the rows with a positive weight
    center: bool
    is_usable: Array  # if not, `fit` must take the matrix, or say what is wrong with it
    probed: Probed | None
    is_rough: bool  # as in `Stacks.eigh`


def survey(
    stacks: Stacks, block: Array, weights: Array | None, options: Options, resolved: int
) -> Survey:
    """`block` is count × m × n, and `weights` count × m. `resolved` is as in `Stacks.gram`."""
    xp, (count, m, n) = stacks.xp, block.shape
    if weights is None:
        counts = xp.full(count, float(m))
        rows = Rows(options.center, counts)
    else:
        weights = xp.ascontiguousarray(weights, FLOAT64)
        counts = xp.sign(weights) @ xp.ones(m)
        rows = Rows(options.center, weights.sum(axis=1), xp.sqrt(weights), weights.argmax(axis=1))
    freedom = rows.totals - options.ddof

    if m >= n:
        moments, *pairs = stacks.spectra(block, rows, options.scale, resolved)
        remainder = moments.sums * (options.center / rows.totals)
        columns = Columns.of(
            moments.pivot, remainder, moments.scatter(rows), freedom, options.scale
        )
        columns = columns.rounded(FLOAT64)
        divisors = stacks.divisors(moments, rows, options.scale)
        unit = xp.sqrt(freedom) if options.scale else divisors[0]
        tall = Tall(block, rows, columns.pivot if options.center else None, 1 / divisors, unit)
        is_usable, squares = moments.in_range(), columns.scatter
    else:
        values, found = _centred(stacks, block, weights, rows)
        remainder = found.sums / rows.totals
        columns = Columns.of(found.pivot, remainder, found.squares, freedom, options.scale)
        if columns.scale is not None:
            values /= columns.scale.T[:, None]
        lines, plain = values.swapaxes(1, 2), Rows(False, rows.totals)
        moments, *pairs = stacks.spectra(lines, plain, False, resolved)
        divisors = stacks.divisors(moments, plain, scaled=False)
        tall = Tall(lines, plain, None, 1 / divisors, divisors[0])
        is_usable, squares = found.in_range(), moments.squares

    is_usable &= (freedom > 0) & xp.isfinite(freedom)
    if block.dtype.kind in "iu" and block.dtype.itemsize == 8:
        is_usable &= (abs(columns.pivot) + xp.sqrt(columns.scatter) < _EXACT_INTEGERS).all(axis=0)
    shares = tall.factors * tall.factors
    diagonals = moments.squares * shares, squares * shares
    weighing = rows.totals, counts, options.center
    probed = moments.probed and moments.probed.times(tall.factors)
    return Survey(
        tall, pairs[0], pairs[1], *diagonals, columns, *weighing, is_usable, probed, resolved > 0
    )


def _centred(
    stacks: Stacks, block: Array, weights: Array | None, rows: Rows
) -> tuple[Array, Moments]:
    """A centred, weighted copy of wide matrices, and their moments about the mean."""
    xp, (count, m, n) = stacks.xp, block.shape
    values = block.astype(FLOAT64, order="C")
    pivot = sums = xp.zeros((count, 1, n))
    ones = xp.ones((count, 1, m))
    if rows.center:
        totals = rows.totals[:, None, None]
        heaviest = xp.zeros(count, int) if rows.heaviest is None else rows.heaviest
        first = values[xp.arange(count), heaviest][:, None]  # a constant column leaves exact zeros
        pivot = first + (ones if weights is None else weights[:, None]) @ (values - first) / totals
        values -= pivot
        sums = _pairwise_sums(values if weights is None else values * weights[..., None])
        values -= sums / totals
    if rows.roots is not None:
        values *= rows.roots[..., None]
    squares = ones @ (values * values)
    may_underflow = block.dtype.itemsize > 4
    magnitudes = ones @ abs(values) if may_underflow else squares
    return values, Moments(*(part[:, 0].T for part in (pivot, sums, squares, magnitudes)))


def _pairwise_sums(values: Array) -> Array:
    """Of each matrix's rows. A running sum of like terms would drift."""
    if (half := values.shape[1] // 2) == 0:
        return values.copy()
    pairs = values[:, :half] + values[:, half : 2 * half]
    if values.shape[1] % 2:
        pairs[:, -1] += values[:, -1]
    return _pairwise_sums(pairs)
