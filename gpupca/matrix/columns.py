"""Each column's mean and spread, and the checks that they make possible."""

import math
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from ..backends import backend_of
from ..backends.base import EPS, FLOAT32, FLOAT64, SQUARES_RANGE, Array, DType, stored_epsilon


class RangeError(ValueError):
    """The values are too large or too small to be squared in the precision that was tried."""


class Columns(NamedTuple):
    """The mean is pivot + remainder: rounded to one number, a large mean would spoil the scores."""

    pivot: Array
    remainder: Array
    scatter: Array  # the weighted sum of squared deviations from the mean
    scale: Array | None  # what each column is divided by

    @classmethod
    def of(
        cls, pivot: Array, remainder: Array, scatter: Array, freedom: float, scaled: bool
    ) -> Self:
        """`freedom` is the total weight less ddof. A constant column keeps scale 1."""
        if not scaled:
            return cls(pivot, remainder, scatter, None)
        xp = backend_of(scatter).xp
        deviation = xp.sqrt(scatter) / np.sqrt(freedom)
        return cls(pivot, remainder, scatter, xp.where(scatter > 0, deviation, 1.0))

    def squares(self) -> Array:
        """The squared norm of each centred, scaled column."""
        return self.scatter if self.scale is None else self.scatter / self.scale / self.scale

    def unit(self) -> float:
        """The largest column's norm. Dividing by it keeps squares in range."""
        return math.sqrt(self.squares().max()) or 1.0

    def storage_noise(self, stored: DType, weight: float) -> Array:
        """The norm of each column's rounding, when its rows weigh this much in all."""
        xp = backend_of(self.scatter).xp
        return grain(stored) * xp.hypot(xp.sqrt(self.scatter), self.pivot * weight**0.5)

    def rounded(self, dtype: DType) -> Self:
        """The same mean, with the nearest pivot that `dtype` can hold."""
        pivot = (self.pivot + self.remainder).astype(dtype).astype(FLOAT64)
        return self._replace(pivot=pivot, remainder=(self.pivot - pivot) + self.remainder)


@cache
def grain(stored: DType) -> float:
    """The most noise that storing values in this dtype adds, relative to their size.

    One rounding measures 0.21 of the spacing. Values in full precision have been through several.
    """
    return stored_epsilon(stored) * (0.35 if stored.itemsize == 2 else 2.0)


def centred_squares(squares: Array, sums: Array, remainder: Array) -> Array:
    """The scatter about the mean. What is left of a constant column is only rounding."""
    scatter = squares - sums * remainder
    return backend_of(scatter).xp.where(scatter <= 8 * EPS[FLOAT64] * squares, 0.0, scatter)


def check_range(squares: Array, varies: Array, rows: int, precision: DType, scaled: bool) -> None:
    """Refuse sums of squares that overflowed, or underflowed where it matters."""
    low, high = SQUARES_RANGE[precision]
    largest = float(squares.max())
    # Unscaled, a column that is tiny beside the largest falls under the contract's floor.
    smallest = largest
    if scaled:
        smallest = float(backend_of(squares).xp.where(varies, squares, np.inf).min())
    if not largest / rows <= high or (largest * len(squares) == np.inf and squares.sum() == np.inf):
        size = "large"
    elif smallest / rows < low and varies.any():
        size = "small"
    else:
        return
    remedy = "Use precision='auto'" if precision == FLOAT32 else "Bring X within 1e±150"
    raise RangeError(
        f"X varies by amounts too {size} to square in {precision}. {remedy}, or change its units."
    )
