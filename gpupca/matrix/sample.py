"""A few rows from all through the data, to choose a pivot and to predict the conditioning."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends.algebra import host
from ..backends.base import FLOAT64, Array, Vector, result_dtype
from ..sources.base import Source
from .weights import Weights

_GOLDEN = (5**0.5 - 1) / 2
_SMALL_MEAN = 0.75  # of the spread, which is 0.8 to 3 deviations
FEW_ROWS = 256  # too few for rounding to pile up
_MOST_COLUMNS = 2**15  # beyond which no Gram of the columns is formed


def sample_rows(source: Source, weights: Weights, count: int) -> tuple[Array, Vector | None]:
    """Up to `count` rows and their weights. The first is the heaviest row of all."""
    rows = source.shape[0]
    if count >= rows and weights.roots is None:
        return source.rows_at_column_home(np.arange(rows)), None
    indices = _spread(min(count, rows), rows)
    if weights.roots is None:
        return source.rows_at_column_home(indices), None
    indices = np.append(weights.heaviest, indices[1:])
    with source.home.active():
        roots = host(weights.roots[source.home.asarray(indices)])
    kept = roots > 0
    return source.rows_at_column_home(indices[kept]), (roots[kept] / roots[0]) ** 2


@lru_cache(maxsize=16)
def _spread(count: int, rows: int) -> NDArray[np.int64]:
    """Steps of the golden ratio spread evenly, and cannot lock on to a period in the data."""
    return (np.arange(count) * _GOLDEN % 1 * rows).astype(np.int64)


class Glance(NamedTuple):
    """What a few rows suggest about each column."""

    pivot: Array  # near its mean, and exactly a constant column's
    spread: Array  # its mean distance from one of the rows: zero unless it was seen to vary
    rows: Array

    def sizes(self) -> Vector:
        """About each column's spread. One that is seldom seen to differ is given a typical one."""
        seen = self.spread[self.spread > 0]
        is_rare = (self.spread == 0) | (2 * np.count_nonzero(self.rows, axis=0) < len(self.rows))
        sizes: Vector = np.maximum(self.spread, is_rare * (seen.mean() if len(seen) else 1.0))
        return sizes


def centred_sample(rows: Vector, weights: Vector | None, center: bool) -> Vector:
    """What `sample_rows` gave, centred on its own mean and weighted."""
    if center:
        rows = rows - rows[0]
        rows -= np.average(rows, axis=0, weights=weights)
    return rows if weights is None else rows * np.sqrt(weights)[:, None]


def glance_size(rows: int, columns: int) -> int:
    return min(max(2**16 // columns, 16 if rows >= columns else 2), 64)


def glance(source: Source, sample: Array, row_weights: Vector | None, center: bool) -> Glance:
    """From the first of the rows that `sample_rows` gave."""
    (rows, columns), home = source.shape, source.column_home
    xp, few = home.xp, slice(glance_size(rows, columns))
    sample, row_weights = sample[few], None if row_weights is None else row_weights[few]
    if not center:
        return Glance(xp.zeros(columns), xp.abs(sample).mean(axis=0), sample)
    anchor = sample[0]
    offsets = sample - anchor
    count = len(sample)
    shares = np.full(count, 1 / count) if row_weights is None else row_weights / row_weights.sum()
    shares = home.asarray(shares)
    pivot = anchor + shares @ offsets
    spread = shares @ xp.abs(offsets, out=offsets)
    # Means within the spread cost under two bits, and without a pivot BLAS can read X in place.
    if home.is_synchronous and rows >= columns and (abs(pivot) <= _SMALL_MEAN * spread).all():
        return Glance(np.zeros(columns), spread, sample)
    if source.costs.keeps_zeros:  # zero is near enough for a column that is mostly zero
        pivot[shares @ (sample != 0) <= 0.5] = 0.0
    if rows > FEW_ROWS and columns <= _MOST_COLUMNS:
        # A pivot of few bits leaves counts and indicators few bits too, so they multiply exactly.
        step = xp.ldexp(0.0625, xp.frexp(spread)[1])
        coarse = xp.rint(pivot / step) * step
        pivot = xp.where((spread > 0) & xp.isfinite(coarse), coarse, pivot)
    return Glance(pivot.astype(result_dtype(source.dtype)).astype(FLOAT64), spread, sample)
