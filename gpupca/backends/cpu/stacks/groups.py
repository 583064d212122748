"""Groups of small symmetric matrices, with a matrix in each lane of a vector.

Entry (i, j) of a group starts at i·line + j·WIDTH, and only the upper triangle of `a` is kept.
A matrix that has converged is turned by exactly zero, so its results do not depend on the others.
"""

from typing import Any

import numpy as np

from ...base import Array
from ..compiling import compiled, inlined
from ..lanes import WIDTH, aligned, if_positive, load, root, splat, store

Spaced = tuple[Array, tuple[int, int, int]]  # flat, with the steps of a row, an entry and a matrix
NEGLIGIBLE = 1e-200  # the largest entry is about one


@inlined
def workspace(n: int) -> tuple[int, Array, Array, Array]:
    """`line`, the matrices `a`, their eigenvectors `v`, and two vectors: the first for failures."""
    side = n + n % 2  # the rows and columns of `v` are taken in pairs
    line = (side + 1) * WIDTH  # odd, so that a column spreads over the cache's sets
    return line, aligned(n * line), aligned(side * line), aligned(2 * WIDTH)


@compiled
def gather(grams: Array, factors: Array, first: int, line: int, a: Array, room: Array) -> None:
    """The lower triangles of a group of count × n × n matrices, times their columns' `factors`."""
    count, n, _ = grams.shape
    for i in range(n):
        for lane in range(WIDTH):  # spare lanes repeat the last matrix
            matrix = np.uintp(min(first + lane, count - 1))
            room[np.uintp(i * WIDTH + lane)] = factors[np.uintp(min(i, len(factors) - 1)), matrix]
            for j in range(i + 1):
                a[np.uintp(j * line + i * WIDTH + lane)] = grams[matrix, np.uintp(i), np.uintp(j)]
        for j in range(i + 1):
            at = j * line + i * WIDTH
            store(a, at, load(a, at) * load(room, i * WIDTH) * load(room, j * WIDTH))


@inlined
def set_identity(v: Array, n: int, line: int) -> None:
    for i in range(n):
        for j in range(n):
            store(v, i * line + j * WIDTH, splat(1.0 if i == j else 0.0))


@compiled
def scatter(
    a: Array, v: Array, line: int, failed: Array, first: int, values: Array, vectors: Spaced
) -> None:
    """A group's diagonals and the rows of `v`, in descending order. A failure gives NaN."""
    out, (down, across, apart) = vectors
    n, step = len(values), line + WIDTH
    zero, one = splat(0.0), splat(1.0)
    trace = if_positive(load(failed, 0), splat(np.nan), zero)
    for i in range(n):
        trace = trace + load(a, i * step)
    is_sound = one + (trace - trace)  # or NaN
    for i in range(n):
        value, place = load(a, i * step), zero
        for j in range(i):
            place = place + if_positive(value - load(a, j * step), zero, one)
        for j in range(i + 1, n):
            place = place + if_positive(load(a, j * step) - value, one, zero)
        store(failed, WIDTH, if_positive(is_sound, place, splat(i)))
        store(failed, 0, value * is_sound)
        for lane in range(min(WIDTH, values.shape[1] - first)):
            row, matrix = int(failed[WIDTH + lane]), first + lane
            values[np.uintp(row), np.uintp(matrix)] = failed[lane]
            source, target = i * line + lane, row * down + matrix * apart
            for j in range(n):
                out[np.uintp(target + j * across)] = v[np.uintp(source + j * WIDTH)]


@inlined
def tangent(upper: Any, lower: Any, off: Any) -> Any:
    """Of the smaller angle that diagonalises a symmetric 2 × 2 matrix."""
    half = (lower - upper) * splat(0.5)
    return if_positive(half, off, splat(0.0) - off) / (abs(half) + root(half * half + off * off))
