"""Add up tiles' results in float64, in a fixed order."""

from __future__ import annotations

from collections.abc import Iterable

from ..backends.base import FLOAT64, Array


def add_into(total: Array | None, term: Array) -> Array:
    """total + term, in place. The first term is copied, since a tile's buffer is reused."""
    if total is None:
        return term.astype(FLOAT64)
    total += term
    return total


class PairwiseSum:
    """A sum whose rounding grows with the logarithm of the number of terms.

    A running sum of equal terms rounds the same way each time, which would show in the mean.
    """

    def __init__(self) -> None:
        self._partials: list[Array] = []
        self._count = 0

    def add(self, term: Array) -> None:
        self._count += 1
        carries = (self._count & -self._count).bit_length() - 1
        for _ in range(carries):
            term = self._partials.pop() + term
        self._partials.append(term)

    def total(self) -> Array:
        return sum(reversed(self._partials[:-1]), self._partials[-1])


def add_grams(parts: Iterable[tuple[Array, Array]]) -> tuple[Array, Array] | None:
    """The sum of (Gram, moments) pairs, or None if there are none."""
    total, moments = None, PairwiseSum()
    for gram, part in parts:
        total = add_into(total, gram)
        moments.add(part)
    return None if total is None else (total, moments.total())
