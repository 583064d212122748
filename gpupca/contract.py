"""The accuracy that a fit promises."""

from functools import lru_cache
from typing import NamedTuple, Self

from .backends.base import EPS, FLOAT32, Array, DType, Vector


class AccuracyWarning(UserWarning):
    """A fit's own error estimate misses the accuracy contract, or `tol`."""


TAIL_RELATIVE = 1e-3


class Tail(NamedTuple):
    """What the components leave unexplained."""

    norm: float = 0.0  # of the σ that were not kept
    error: float = 0.0
    length: int = 0  # how many of them there are


class Contract(NamedTuple):
    """Each returned σᵢ is within `relative`·σᵢ + `floor`·σ₁ of the exact one."""

    relative: float
    floor: float
    storage: float  # the relative error of rounding a result to its dtype

    @classmethod
    @lru_cache(maxsize=8)
    def of(cls, dtype: DType, tol: float | None = None) -> Self:
        relative, floor = (1e-5, 1e-7) if dtype == FLOAT32 else (1e-10, 1e-14)
        return cls(relative if tol is None else tol, floor, EPS[dtype] / 2)

    def allowance(self, singular_values: Vector) -> Vector:
        """The absolute error that a solver may leave in each value."""
        bound: Vector = (self.relative - self.storage) * singular_values
        bound += self.floor * singular_values[0]
        return bound

    def is_met(self, singular_values: Vector, errors: Vector) -> bool:
        return bool((errors <= self.allowance(singular_values)).all())

    def resolves(self, singular_values: Vector, errors: Vector) -> Array:
        """The floor would let a tiny, real component pass for noise. This test of each does not."""
        zero = singular_values <= 1e-14 * singular_values[0]  # from a constant column
        return zero | (errors <= 100 * self.relative * singular_values)

    def holds_tail(self, tail: Tail, largest: float) -> bool:
        return bool(tail.error <= self.tail_allowance(tail, largest))

    def tail_allowance(self, tail: Tail, largest: Array) -> Array:
        """0.1%, and the floor in each of its directions. `largest` is σ₁."""
        allowed = max(TAIL_RELATIVE, self.relative) * tail.norm
        return allowed + self.floor * largest * tail.length**0.5
