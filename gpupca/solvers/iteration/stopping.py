"""The one stopping rule: what the Ritz values say of their own errors, and whether to go on."""

import math
from typing import NamedTuple

import numpy as np

from ...backends.base import EPS, FLOAT64, Array, DType, Vector
from ...contract import Tail
from .. import estimate
from ..spectrum import Request, Spectrum
from .basis import Ritz
from .plan import SPARE

# A direction is off by at most residual/gap, and the contract allows it 10 allowances/gap.
_DIRECTION_ALLOWANCES = 8
# Close values that fill all but one of a block's columns may hide one that it has no room for. That
# would leave a residual as large as their spread, times an overlap that is under 1/100 for one
# start in 10,000 at worst.
_RESOLUTION = 100


class Totals(NamedTuple):
    """What is known of the whole spectrum, in units of the largest column's norm."""

    norm: float  # of all the σ
    doubt: float  # the root of the error in that norm's square
    order: int
    length: int  # of the products' sums


class Verdict:
    """What the first `count` Ritz values, from blocks of `width` in `precision`, are worth.

    `drift` is a relative error in each that an earlier start measured, and this one cannot see.
    """

    def __init__(
        self,
        ritz: Ritz,
        count: int,
        width: int,
        precision: DType,
        totals: Totals,
        request: Request,
        drift: float,
    ) -> None:
        self.count, self._totals, self._request = count, totals, request
        sigma, seen = ritz.sigma[: count + SPARE], slice(count + SPARE)
        self.sigma, self._rest = sigma[:count], sigma[count:]
        residuals = estimate.root_error(sigma, ritz.residuals[seen])
        self._following = float(sigma[count] + residuals[count])
        of_values = estimate.iteration_error(sigma, residuals, totals.order)[:count]
        self._residuals = residuals[:count]
        self._iterating = np.maximum(of_values, self._residuals / _DIRECTION_ALLOWANCES)
        self._rounding, self._blur = (
            part[:count]
            for part in estimate.product_errors(ritz, EPS[precision], totals.order, totals.length)
        )
        self._rounding = np.maximum(self._rounding, drift * self.sigma)
        self._goal = np.maximum(request.goal(self.sigma) / 2, 1e-300)
        # Residuals below the products' rounding mean nothing, so where that is too much, stop.
        is_doomed = (self._rounding > self._goal) | (precision != FLOAT64)
        self._is_live = ~is_doomed | (self._residuals > self._blur)
        self._spreads = _spreads(ritz.sigma, count, width)

    @property
    def shortfall(self) -> float:
        """The log of the factor by which the residuals must yet fall, roughly."""
        return math.log(max(float((self._residuals / self._goal).max()), 1.0))

    @property
    def drift(self) -> float:
        """The largest value's rounding, relative to it."""
        return float(self._rounding[0] / max(self.sigma[0], 1e-300))

    @property
    def excess(self) -> float:
        """The factor by which rounding alone misses the contract, at worst."""
        errors = self._rounding + self._blur / _DIRECTION_ALLOWANCES
        return float((errors / (2 * self._goal)).max())

    def is_final(self) -> bool:
        """Whether more steps from this start could not help."""
        is_unsettled = self._iterating > np.maximum(self._goal, self._rounding)
        is_unresolved = (_RESOLUTION * self._residuals > self._spreads) & (
            self._spreads > self._goal
        )
        return (
            not (self._is_live & (is_unsettled | is_unresolved)).any() and self._leaves_the_tail()
        )

    def trusted(self) -> int:
        """How many of the leading values can hide no copy from a narrow block."""
        is_close = self._spreads <= np.maximum(_RESOLUTION * self.residuals(), 2 * self._goal)
        return int(is_close.argmax()) if is_close.any() else self.count

    def residuals(self) -> Vector:
        """‖Aᵀu − σ·v‖, with the rounding that the recurrence cannot see."""
        residuals: Vector = np.hypot(self._residuals, self._blur)
        return residuals

    def spectrum(self, directions: Array) -> Spectrum:
        errors = np.maximum(self._iterating, self._blur / _DIRECTION_ALLOWANCES) + self._rounding
        leak = estimate.leak(self.sigma, self.residuals(), self._following)
        doubt = math.hypot(leak, estimate.norm(np.sqrt(2 * self.sigma * self._rounding)))
        sigma = np.append(self.sigma, self._following)
        return Spectrum(sigma, directions, errors, self._tail(doubt), leak, "randomized")

    def _tail(self, doubt: float) -> Tail:
        totals = self._totals
        tail = estimate.tail_of_trace(totals.norm, self.sigma, math.hypot(doubt, totals.doubt))
        return tail._replace(length=self._request.limit - self.count)

    def _leaves_the_tail(self) -> bool:
        """Whether the directions leak too little to matter, beside the least the tail can be."""
        residuals = self._residuals * (self._residuals > self._blur)
        leak = 2 * estimate.leak(self.sigma, residuals, self._following)
        tail = self._tail(leak)
        least = max(tail.norm - tail.error, estimate.norm(self._rest))
        at_least = estimate.tail_of_residual(least, leak, 0.0)._replace(length=tail.length)
        return self._request.contract.holds_tail(at_least, self.sigma[0])


def count_needed(sigma: Vector, totals: Totals, request: Request) -> int:
    """The count that was asked for, or a guess at a fraction's, which improves with `sigma`."""
    if request.count is not None:
        return request.count
    count = request.kept(sigma, totals.norm)
    if count < len(sigma) or not totals.norm:
        return count
    # Only the first third of the Ritz values is near the truth. Later values are no larger.
    shares = (sigma[: len(sigma) // 3 + 1] / totals.norm) ** 2
    missing = (float(request.n_components) - shares.sum()) / max(shares[-1], 1e-300)
    return int(min(max(len(shares) + missing, len(sigma)), request.limit))


def is_hopeless(history: list[tuple[int, float]], typical: float, budget: float) -> bool:
    """From each look's step and shortfall: whether a route worth `budget` steps is now better."""
    steps, shortfall = history[-1]
    earlier = [look for look in history if look[0] <= steps - max(steps // 4, 2)]
    if steps < typical / 2 or not earlier:
        return False
    rate = (earlier[-1][1] - shortfall) / (steps - earlier[-1][0])
    # Convergence stalls early and then speeds up, so the recent rate understates the coming one.
    return shortfall / (3 * max(rate, 2 / steps)) > budget or steps > 2 * budget + 4


def _spreads(sigma: Vector, count: int, width: int) -> Vector:
    """For each of the first values, the least range of width − 1 neighbours that include it."""
    if width >= count + SPARE:
        return np.full(count, np.inf)
    size, padding = width - 1, np.full(width - 2, np.inf)
    ends = np.append(sigma, -padding)[size - 1 : size - 1 + count]
    ranges = np.append(padding, sigma[:count] - ends)
    least: Vector = np.lib.stride_tricks.sliding_window_view(ranges, size).min(axis=1)
    return least
