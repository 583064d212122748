"""What can be known of a Gram of digits before it is formed."""

from typing import NamedTuple, Self

import numpy as np

from ..backends.base import Vector
from .sample import Glance
from .weights import Weights

CREST = 6  # about a long Gaussian column's peak, in deviations
_HEADROOM = 1.02  # as in `digit_step` of kernels/digits.cu
_ERROR_SHARE = 2 / 3  # a rounding error's mean variance, of the most that it can be
_MOST_GROWTH = 2  # squares beyond this many times the sample's are in rows that it missed


class Preview(NamedTuple):
    squares: Vector  # of each centred column, in the units that PCA sees, over the largest
    factors: Vector  # from the stored units to those
    peaks: Vector  # tiles × columns: the largest distance from the pivot
    tile_rows: float
    whole_pivot: Vector  # NaN unless the column seems to hold whole numbers
    sample: Vector | None  # centred and weighted rows, if there are enough to show the spectrum

    @classmethod
    def of(
        cls,
        seen: Glance,
        sample: Vector,
        surveys: Vector | None,
        weights: Weights,
        rows: int,
        center: bool,
        scale: bool,
    ) -> Self | None:
        """`surveys` has each tile's sums, squares and peaks. Without them, the sample stands in."""
        if surveys is None:
            squares = (sample * sample).mean(axis=0) * rows
            peaks = np.maximum(abs(sample).max(axis=0), CREST * np.sqrt(squares / rows))[None]
        else:
            (sums, squares, _), peaks = surveys.sum(axis=0), surveys[:, 2]
            squares = np.maximum(squares - center * sums * sums / weights.total, 0.0)
        if not np.isfinite(squares).all():
            return None  # the pass will name the cause
        sizes = np.sqrt(squares if scale else np.full_like(squares, squares.max()))
        factors = 1 / np.where(sizes > 0, sizes, np.inf)
        is_whole = (seen.rows % 1 == 0).all(axis=0) & (seen.spread > 0) & (weights.roots is None)
        pivot, is_long = np.where(is_whole, seen.pivot, np.nan), len(sample) > 2 * len(squares)
        shown = sample * (factors * (rows / len(sample)) ** 0.5) if is_long else None
        return cls(squares * factors * factors, factors, peaks, rows / len(peaks), pivot, shown)

    def digit_noise(self, count: int) -> Vector:
        """What `Gram.digit_noise` will be, for so many digits."""
        steps = np.ldexp(1.0, np.frexp(self.peaks * _HEADROOM)[1] + 1 - 8 * count)
        is_exact = (self.peaks == 0) | ((steps <= 1) & (self.whole_pivot % steps == 0))
        s = np.sqrt((np.where(is_exact, 0.0, steps * self.factors / 2) ** 4).sum(axis=0))
        return np.stack([s, s * (1 + _ERROR_SHARE * self.tile_rows) ** 0.5])

    def gram(self) -> Vector:
        """The sample's, with the true diagonal. Outliers that it missed correlate with nothing."""
        assert self.sample is not None
        gram: Vector = self.sample.T @ self.sample
        seen = gram.diagonal()
        growth = np.minimum(self.squares, _MOST_GROWTH * seen) / np.where(seen > 0, seen, 1.0)
        gram *= np.sqrt(growth * growth[:, None])
        np.fill_diagonal(gram, self.squares)
        return gram
