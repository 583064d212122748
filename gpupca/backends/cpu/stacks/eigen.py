"""The eigenpairs of groups of matrices, by way of their tridiagonal form."""

import numpy as np

from ...base import EPS, FLOAT64, Array
from ..compiling import compiled
from ..lanes import WIDTH, aligned, any_positive, if_positive, load, splat, store
from .groups import Spaced, gather, scatter, set_identity, workspace
from .ql import diagonalise, notebook
from .tridiagonal import reduce, reflect
from .twisted import least_gap, twist

_EPS = EPS[FLOAT64]


@compiled
def by_tridiagonal(
    grams: Array, factors: Array, values: Array, vectors: Spaced, gap: float
) -> None:
    """A matrix whose eigenvalues are all `gap` of its norm apart takes the quicker, twisted way.

    With a `gap` of one, none does.
    """
    count, n, _ = grams.shape
    line, a, v, failed = workspace(n)
    diagonal, off, left = aligned(n * WIDTH), aligned(n * WIDTH), aligned(n * WIDTH)
    found, room, twisted = aligned(n * WIDTH), aligned(4 * n * WIDTH), aligned(len(v) * (gap < 1))
    scales, notes, ends = notebook(n)
    zero, one = splat(0.0), splat(1.0)
    no_line, no, yes = np.intp(0), np.bool_(0), np.bool_(1)  # Numba compiles again for a literal
    for first in range(0, count, WIDTH):
        gather(grams, factors, first, line, a, room)
        reduce(a, n, line, diagonal, off, room)
        size = is_apart = zero
        for i in range(n):
            entry = abs(load(diagonal, i * WIDTH)) + abs(load(off, i * WIDTH))
            size = if_positive(entry - size, entry, size)
        negligible = size * splat(_EPS / 2)
        if gap < 1:
            diagonalise(diagonal, off, negligible, found, left, v, no_line, scales, notes, ends)
            is_apart = if_positive(least_gap(found, n) - size * splat(gap), one, zero)
        if any_positive(is_apart):
            twist(diagonal, off, found, twisted, n, line, room)
            reflect(a, twisted, n, line, no, room)
        chosen = twisted
        if any_positive(one - is_apart):
            chosen = v
            set_identity(v, n, line)
            reflect(a, v, n, line, yes, room)
            diagonalise(diagonal, off, negligible, found, left, v, line, scales, notes, ends)
            for at in range(0, len(v) if any_positive(is_apart) else 0, WIDTH):
                store(v, at, if_positive(is_apart, load(twisted, at), load(v, at)))
        unsettled = zero
        for i in range(n):
            store(a, i * (line + WIDTH), load(found, i * WIDTH))
            unsettled = if_positive(abs(load(left, i * WIDTH)) - negligible, one, unsettled)
        store(failed, 0, unsettled)
        scatter(a, chosen, line, failed, first, values, vectors)
