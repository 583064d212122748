"""The mean of the values that each column has, for a matrix with gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends.base import FLOAT64, Shift, Vector, result_dtype
from ..sources.base import Source
from ..sources.gaps import Fill
from .columns import centred_squares
from .sample import sample_rows
from .weights import Weights

_SAMPLED_VALUES, _FEWEST_ROWS, _MOST_ROWS = 2**18, 4, 64
# A pivot within 100 deviations of the mean leaves it wrong by about 100·ε deviations.
_MOST_CANCELLATION = 100**2


class Means(NamedTuple):
    fill: Fill  # zero for an empty column
    empty: NDArray[np.bool_]  # the columns with no value in any row that has weight
    gaps: int  # in rows that have weight
    passes: int


def column_means(source: Source, weights: Weights, names: Sequence[str] | None) -> Means:
    """It takes one pass, or two if a sample of the rows misleads. The backend must be active."""
    pivot, dtype, passes = _rough_means(source, weights), result_dtype(source.dtype), 0
    while True:
        pivot = pivot.astype(dtype).astype(FLOAT64)
        sums, squares, weight, counts = source.observed(Shift(pivot, weights.roots))
        passes += 1
        if not np.isfinite(sums).all():
            source.filled(Fill.zeros(len(pivot))).require_finite(names)
        remainder = np.divide(sums, weight, out=np.zeros_like(sums), where=weight > 0)
        scatter = centred_squares(squares, sums, remainder)
        if passes == 2 or not (squares / _MOST_CANCELLATION > scatter).any():
            break
        pivot = pivot + remainder
    # A constant column must stay exactly constant, or scaling would magnify its gaps' rounding.
    varies = scatter > 0
    fill = Fill(np.where(varies, pivot, pivot + remainder), remainder * varies)
    return Means(fill, counts == 0, int((weights.rows - counts).sum()), passes)


def _rough_means(source: Source, weights: Weights) -> Vector:
    """From a few rows: exact for a constant column, and zero for one that they do not show."""
    count = min(max(_SAMPLED_VALUES // source.shape[1], _FEWEST_ROWS), _MOST_ROWS)
    sample, _ = sample_rows(source, weights, count)
    seen = np.isfinite(sample)
    anchor = np.where(seen, sample, 0.0)[seen.argmax(axis=0), np.arange(source.shape[1])]
    means: Vector = anchor + (sample - anchor).sum(axis=0, where=seen) / seen.sum(axis=0).clip(1)
    return means
