"""The arithmetic of each start of the iteration.

The first start is the cheapest: narrow blocks and float32, where they pay. Two things defeat it.
A narrow block finds only so many copies of a repeated σ, and the operator squares a steep spectrum.
Each later start mends both: it is a wide float64 block of the Ritz vectors that can be trusted.

Where float64 is slow, the later starts are thrifty: they stay in float32 while they gain. A
repeated σ then gets only the wide block, and a steep spectrum the graded basis too.
"""

import math

from ...backends.base import DType
from .stopping import Verdict

_MOST_STARTS = 8  # each takes the root of the rounding that small σ suffer, so few are needed
_MOST_THRIFTY_STARTS = 4  # after the first: one for a repeated σ, and three roots of the rounding


class Starts:
    """It describes the start in progress."""

    def __init__(self, precisions: tuple[DType, DType], has_slow_float64: bool) -> None:
        self.precision, self.later = precisions
        self.attempt, self.is_graded = 0, False
        self._is_thrifty = self.precision != self.later and has_slow_float64
        self._most = _MOST_STARTS + _MOST_THRIFTY_STARTS * self._is_thrifty
        self._drift, self._worst = 0.0, math.inf

    @property
    def is_last(self) -> bool:
        return self.attempt == self._most - 1

    @property
    def drift(self) -> float:
        """A graded basis hides the rounding along its own vectors, so an earlier one's is kept."""
        return self._drift if self.is_graded else 0.0

    def ends_thrift(self, verdict: Verdict) -> bool:
        """Whether float32 has been given its chances, and float64 must follow however slow."""
        is_stuck = self.is_graded and verdict.excess > self._worst / 2
        return self._is_thrifty and (self.attempt == _MOST_THRIFTY_STARTS or is_stuck)

    def advance(self, verdict: Verdict) -> None:
        """Move on from a start that ended with `verdict`."""
        if not self._is_thrifty or self.ends_thrift(verdict):
            self.precision, self.is_graded = self.later, True
            self._is_thrifty, self._drift = False, 0.0
        else:
            self._drift = self._drift if self.is_graded else verdict.drift
            self._worst = verdict.excess
            self.is_graded |= bool(verdict.trusted() == verdict.count or verdict.excess > 1)
        self.attempt += 1
