"""Householder's reduction of groups of matrices to tridiagonal form.

Each row of `a` is left with the u of a reflector I − u·uᵀ, which is zero up to the diagonal.
"""

from typing import Any

from ...base import Array
from ..compiling import compiled, inlined
from ..lanes import WIDTH, if_positive, load, multiply_add, root, splat, store
from .groups import NEGLIGIBLE


@compiled
def reduce(a: Array, n: int, line: int, diagonal: Array, off: Array, image: Array) -> None:
    """`off` gets the entries beside the `diagonal`. `image` is room for a row."""
    zero, end = splat(0.0), n * WIDTH
    for k in range(n - 1):
        u, start = k * line, (k + 1) * WIDTH
        store(off, k * WIDTH, _make_reflector(a, u + start, u + end))
        for j in range(start, end, WIDTH):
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
            store(image, j, half * load(a, u + j) - load(image, j))
        for i in range(end - WIDTH, start - WIDTH, -WIDTH):  # the last rows are still in the cache
            row, own, seen = i // WIDTH * line, load(a, u + i), load(image, i)
            for j in range(i, end, WIDTH):
                entry = multiply_add(seen, load(a, u + j), load(a, row + j))
                store(a, row + j, multiply_add(own, load(image, j), entry))
    for k in range(n):
        store(diagonal, k * WIDTH, load(a, k * (line + WIDTH)))
        store(a, k * (line + WIDTH), zero)


@inlined
def _make_reflector(a: Array, start: int, end: int) -> Any:
    """Replace a vector by the u that reflects it onto its first axis, and return its image."""
    zero = squares = splat(0.0)
    for j in range(start, end, WIDTH):
        squares = multiply_add(load(a, j), load(a, j), squares)
    lead, norm = load(a, start), root(squares)
    signed = if_positive(lead, norm, zero - norm)
    factor = splat(1.0) / root(norm * (norm + abs(lead)))
    factor = if_positive(squares - splat(NEGLIGIBLE), factor, zero)
    store(a, start, lead + signed)
    for j in range(start, end, WIDTH):
        store(a, j, load(a, j) * factor)
    return zero - signed


@compiled
def reflect(a: Array, v: Array, n: int, line: int, is_identity: bool, overlaps: Array) -> None:
    """Multiply `v` by the reflectors. Two meet two rows at once, which saves loads and stores."""
    zero, end = splat(0.0), n * WIDTH
    for k in range(0, n - 1, 2):
        overlap = zero
        for j in range((k + 1) * WIDTH, end, WIDTH):
            overlap = multiply_add(load(a, k * line + j), load(a, (k + 1) * line + j), overlap)
        store(overlaps, k * WIDTH, overlap)
    for i in range(0, n, 2):
        x, y, last = i * line, (i + 1) * line, (n - 2) // 2 * 2
        for k in range(min(i, last) if is_identity else last, -1, -2):
            xu = yu = xw = yw = zero
            for j in range((k + 1) * WIDTH, end, WIDTH):
                u, w = load(a, (k + 1) * line + j), load(a, k * line + j)
                xu, xw = multiply_add(load(v, x + j), u, xu), multiply_add(load(v, x + j), w, xw)
                yu, yw = multiply_add(load(v, y + j), u, yu), multiply_add(load(v, y + j), w, yw)
            overlap = load(overlaps, k * WIDTH)
            xu, xw = zero - xu, xu * overlap - xw
            yu, yw = zero - yu, yu * overlap - yw
            for j in range((k + 1) * WIDTH, end, WIDTH):
                u, w = load(a, (k + 1) * line + j), load(a, k * line + j)
                store(v, x + j, multiply_add(xw, w, multiply_add(xu, u, load(v, x + j))))
                store(v, y + j, multiply_add(yw, w, multiply_add(yu, u, load(v, y + j))))
