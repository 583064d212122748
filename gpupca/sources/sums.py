"""Add up tiles' results in float64, in a fixed order."""

from collections.abc import Iterable
from functools import reduce
from operator import add

from ..backends.base import FLOAT64, Array


def add_into(total: Array | None, term: Array) -> Array:
    """total + term, in place. The first term is copied, since a tile's buffer is reused."""
    if total is None:
        return term.astype(FLOAT64)
    total += term
    return total


def pairwise_sum(terms: Iterable[Array]) -> Array:
    """A sum whose rounding grows with the logarithm of the number of terms. That of none is 0.

    A running sum of equal terms rounds the same way each time, which would show in the mean.
    """
    partials: list[Array] = []
    for count, term in enumerate(terms, 1):
        for _ in range((count & -count).bit_length() - 1):  # the carries of a binary counter
            term = partials.pop() + term
        partials.append(term)
    return reduce(add, reversed(partials)) if partials else 0  # `sum` would launch one more kernel
