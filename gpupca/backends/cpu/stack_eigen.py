"""The eigenpairs of small symmetric matrices, with a matrix in each lane of a vector.

Entry (i, j) of a group starts at i·line + j·WIDTH. Only the upper triangle is kept. A matrix that
has converged is turned by exactly zero, so its results do not depend on its neighbours.
"""

from typing import Any

import numpy as np

from ..base import EPS, FLOAT64, Array
from ..stacks import MOST_SWEEPS
from .compiling import compiled, inlined
from .lanes import WIDTH, aligned, any_positive, if_positive, load, multiply_add, root, splat, store

_EPS, _NEGLIGIBLE = EPS[FLOAT64], 1e-200  # the largest entry is about one


@compiled
def by_jacobi(grams: Array, values: Array, vectors: Array) -> None:
    """Cyclic Jacobi, which is as accurate among small columns as among large ones."""
    n = len(grams)
    line, a, v, unsettled = _workspace(n)
    for first in range(0, grams.shape[2], WIDTH):
        _gather(grams, first, line, a, v)
        for _ in range(MOST_SWEEPS):
            turned = splat(0.0)
            for p in range(n):
                for q in range(p + 1, n):
                    turned = turned + _rotate(a, v, n, line, p, q)
            store(unsettled, 0, turned)
            if not any_positive(turned):
                break
        _scatter(a, v, line, unsettled, first, values, vectors)


@compiled
def by_tridiagonal(grams: Array, values: Array, vectors: Array) -> None:
    """Householder's reduction, then the QL iteration with implicit shifts: a fifth of the work."""
    n = len(grams)
    line, a, v, unsettled = _workspace(n)
    off, image = aligned(n * WIDTH), aligned(n * WIDTH)
    for first in range(0, grams.shape[2], WIDTH):
        _gather(grams, first, line, a, v)
        _reduce(a, v, n, line, off, image)
        size = failed = splat(0.0)
        for i in range(n):
            entry = abs(load(a, i * (line + WIDTH))) + abs(load(off, i * WIDTH))
            size = if_positive(entry - size, entry, size)
        negligible = size * splat(_EPS / 2)
        for top in range(n - 1):
            for _ in range(MOST_SWEEPS):
                if not any_positive(abs(load(off, top * WIDTH)) - negligible):
                    break
                _chase(a, v, n, line, off, top, negligible)
            failed = if_positive(abs(load(off, top * WIDTH)) - negligible, splat(1.0), failed)
        store(unsettled, 0, failed)
        _scatter(a, v, line, unsettled, first, values, vectors)


@inlined
def _workspace(n: int) -> tuple[int, Array, Array, Array]:
    line = (n | 1) * WIDTH  # odd, so that a column spreads over the cache's sets
    return line, aligned(n * line), aligned(n * line), aligned(WIDTH)


@compiled
def _gather(grams: Array, first: int, line: int, a: Array, v: Array) -> None:
    """A group of matrices into `a`, and the identity into `v`."""
    lanes = min(WIDTH, grams.shape[2] - first)
    for i in range(len(grams)):
        for j in range(len(grams)):
            store(v, i * line + j * WIDTH, splat(1.0 if i == j else 0.0))
            store(a, i * line + j * WIDTH, splat(0.0))
            for lane in range(lanes if i <= j else 0):
                a[i * line + j * WIDTH + lane] = grams[i, j, first + lane]


@compiled
def _scatter(
    a: Array, v: Array, line: int, unsettled: Array, first: int, values: Array, vectors: Array
) -> None:
    """A group's diagonals and the rows of `v`, in descending order. A failure gives NaN."""
    n = len(values)
    for lane in range(min(WIDTH, values.shape[1] - first)):
        trace = np.nan if unsettled[lane] else 0.0
        for i in range(n):
            trace += a[i * (line + WIDTH) + lane]
        for i in range(n):
            value, place = a[i * (line + WIDTH) + lane], 0
            for j in range(n):
                other = a[j * (line + WIDTH) + lane]
                place += (other > value) | ((other == value) & (j < i))
            if np.isnan(trace):
                value, place = np.nan, i
            values[place, first + lane] = value
            for j in range(n):
                vectors[place, j, first + lane] = v[i * line + j * WIDTH + lane]


@compiled
def _reduce(a: Array, v: Array, n: int, line: int, off: Array, image: Array) -> None:
    """Reflect `a` until only its diagonal and `off` are left. Each row keeps its reflector u."""
    zero, end = splat(0.0), n * WIDTH
    for k in range(n - 1):
        u, start, squares = k * line, (k + 1) * WIDTH, zero
        for j in range(start, end, WIDTH):
            squares = multiply_add(load(a, u + j), load(a, u + j), squares)
        lead, norm = load(a, u + start), root(squares)
        signed = if_positive(lead, norm, zero - norm)
        factor = splat(1.0) / root(norm * (norm + abs(lead)))
        factor = if_positive(squares - splat(_NEGLIGIBLE), factor, zero)
        store(off, k * WIDTH, zero - signed)
        store(a, u + start, lead + signed)
        for j in range(start, end, WIDTH):
            store(a, u + j, load(a, u + j) * factor)
            store(image, j, zero)
        half = zero
        for i in range(start, end, WIDTH):  # image = A·u
            row, own = i // WIDTH * line, load(a, u + i)
            total = load(a, row + i) * own
            for j in range(i + WIDTH, end, WIDTH):
                entry = load(a, row + j)
                total = multiply_add(entry, load(a, u + j), total)
                store(image, j, multiply_add(entry, own, load(image, j)))
            store(image, i, load(image, i) + total)
            half = multiply_add(load(image, i), own * splat(0.5), half)
        for j in range(start, end, WIDTH):
            store(image, j, load(image, j) - half * load(a, u + j))
        for i in range(start, end, WIDTH):
            row, own, seen = i // WIDTH * line, load(a, u + i), load(image, i)
            for j in range(i, end, WIDTH):
                change = multiply_add(own, load(image, j), seen * load(a, u + j))
                store(a, row + j, load(a, row + j) - change)
    for k in range(n - 2, -1, -1):
        u, start = k * line, (k + 1) * WIDTH
        for row in range(u + line, n * line, line):
            along = zero
            for j in range(start, end, WIDTH):
                along = along - load(v, row + j) * load(a, u + j)
            for j in range(start, end, WIDTH):
                store(v, row + j, multiply_add(along, load(a, u + j), load(v, row + j)))


@inlined
def _chase(a: Array, v: Array, n: int, line: int, off: Array, top: int, negligible: Any) -> None:
    """One QL step on each lane's block from `top` down to its first negligible `off`."""
    zero, one, step = splat(0.0), splat(1.0), line + WIDTH
    bottom, last = splat(n - 1), load(a, (n - 1) * step)
    for i in range(n - 2, top - 1, -1):
        excess = abs(load(off, i * WIDTH)) - negligible
        bottom = if_positive(excess, bottom, splat(i))
        last = if_positive(excess, last, load(a, i * step))
    upper, coupling = load(a, top * step), load(off, top * WIDTH)
    shift = upper - coupling * _tangent(upper, load(a, (top + 1) * step), coupling)
    bulge, sine, cosine, moved = last - shift, one, one, zero
    for i in range(n - 2, top - 1, -1):
        is_inside = bottom - splat(i)
        if not any_positive(is_inside):
            continue
        across, along = sine * load(off, i * WIDTH), cosine * load(off, i * WIDTH)
        square = multiply_add(across, across, bulge * bulge)
        length = root(if_positive(square - splat(1e-290), square, splat(np.nan)))
        store(
            off, (i + 1) * WIDTH, if_positive(is_inside - one, length, load(off, (i + 1) * WIDTH))
        )
        s, c = (
            if_positive(is_inside, across / length, zero),
            if_positive(is_inside, bulge / length, one),
        )
        lower = load(a, (i + 1) * step) - moved
        mixed = (load(a, i * step) - lower) * s + splat(2.0) * c * along
        moved = s * mixed
        store(a, (i + 1) * step, lower + moved)
        bulge = if_positive(is_inside, c * mixed - along, bulge)
        sine, cosine = if_positive(is_inside, s, one), c
        for j in range(i * line, i * line + n * WIDTH, WIDTH):
            _turn(v, j, j + line, c, s)
    store(a, top * step, upper - moved)
    store(off, top * WIDTH, if_positive(bottom - splat(top), bulge, coupling))


@inlined
def _tangent(upper: Any, lower: Any, off: Any) -> Any:
    """Of the smaller angle that diagonalises a symmetric 2 × 2 matrix."""
    half = (lower - upper) * splat(0.5)
    return if_positive(half, off, splat(0.0) - off) / (abs(half) + root(half * half + off * off))


@inlined
def _rotate(a: Array, v: Array, n: int, line: int, p: int, q: int) -> Any:
    """Clear a[p, q], in the upper triangle alone. It returns one in each lane that needed it."""
    pp, qq, pq = p * (line + WIDTH), q * (line + WIDTH), p * line + q * WIDTH
    upper, lower, off = load(a, pp), load(a, qq), load(a, pq)
    zero, one = splat(0.0), splat(1.0)
    excess = off * off - (splat(_EPS**2) * abs(upper * lower) + splat(_NEGLIGIBLE))
    if any_positive(excess):
        tangent = if_positive(excess, _tangent(upper, lower, off), zero)
        cosine = one / root(one + tangent * tangent)
        sine = tangent * cosine
        store(a, pp, upper - tangent * off)
        store(a, qq, lower + tangent * off)
        store(a, pq, if_positive(excess, zero, off))
        for i in range(p):
            _turn(a, i * line + p * WIDTH, i * line + q * WIDTH, cosine, sine)
        for i in range(p + 1, q):
            _turn(a, p * line + i * WIDTH, i * line + q * WIDTH, cosine, sine)
        for i in range(q + 1, n):
            _turn(a, p * line + i * WIDTH, q * line + i * WIDTH, cosine, sine)
        for i in range(n):
            _turn(v, p * line + i * WIDTH, q * line + i * WIDTH, cosine, sine)
    return if_positive(excess, one, zero)


@inlined
def _turn(array: Array, first: int, second: int, cosine: Any, sine: Any) -> None:
    x, y = load(array, first), load(array, second)
    store(array, first, multiply_add(cosine, x, (splat(0.0) - sine) * y))
    store(array, second, multiply_add(sine, x, cosine * y))
