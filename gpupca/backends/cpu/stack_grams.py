"""The Grams of small matrices, for which a call to BLAS is mostly overhead."""

import numpy as np

from ..base import Array
from ..stacks import TILE_ROWS
from .compiling import compiled, inlined
from .lanes import (
    WIDTH,
    aligned,
    if_positive,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
)

_PANEL = TILE_ROWS * WIDTH  # a tile is held as panels of WIDTH columns


@compiled
def form_grams(
    x: Array, m: int, center: bool, roots: Array, heaviest: Array, moments: Array, grams: Array
) -> None:
    """Fill `moments` and `grams` from the flat `x`. Without weights, the next two are empty."""
    n, count = len(grams), grams.shape[2]
    side = -(-n // WIDTH) * WIDTH
    tile, gram, last = aligned(side * TILE_ROWS), aligned(side * side), aligned(WIDTH)
    pivot, is_column = aligned(side), aligned(side)
    sums, lost, magnitudes = aligned(side), aligned(side), aligned(side)
    for j in range(n):
        is_column[j] = 1.0
    zero = splat(0.0)
    for matrix in range(count):
        first = (matrix * m + (heaviest[matrix] if len(heaviest) else 0)) * n
        for j in range(n if center else 0):
            pivot[j] = x[first + j]
        for j in range(0, side * side, WIDTH):
            store(gram, j, zero)
        for j in range(0, side, WIDTH):
            store(sums, j, zero)
            store(lost, j, zero)
            store(magnitudes, j, zero)
        for top in range(matrix * m, (matrix + 1) * m, TILE_ROWS):
            height = min(TILE_ROWS, (matrix + 1) * m - top)
            for j in range(0, side, WIDTH):
                shift, is_kept = load(pivot, j), load(is_column, j)
                total, error, magnitude = load(sums, j), load(lost, j), load(magnitudes, j)
                part = zero
                for row in range(height):
                    weight = splat(roots[np.uintp(top + row)] if len(roots) else 1.0)
                    at = (top + row) * n + j
                    if at + WIDTH <= len(x):  # lanes that run into the next row are dropped
                        stored = load(x, at)
                    else:
                        for lane in range(len(x) - at):
                            last[lane] = x[at + lane]
                        stored = load(last, 0)
                    prefetch(x, at + TILE_ROWS * n)
                    value = if_positive(is_kept, stored - shift, zero) * weight
                    store(tile, j * TILE_ROWS + row * WIDTH, value)
                    magnitude = magnitude + abs(value)
                    if x.itemsize == 8:  # Kahan's compensation
                        term = value * weight - error
                        total, error = total + term, ((total + term) - total) - term
                    else:
                        part = multiply_add(value, weight, part)
                store(sums, j, total + part)
                store(lost, j, error)
                store(magnitudes, j, magnitude)
            for i in range(0, n, 4):
                left = i // WIDTH * _PANEL + i % WIDTH
                for j in range(0, i + 1, WIDTH):
                    _add_block(tile, left, j * TILE_ROWS, height, gram, i * side + j, side)
        for i in range(n):
            moments[0, i, matrix], moments[1, i, matrix] = pivot[i], sums[i]
            moments[2, i, matrix], moments[3, i, matrix] = gram[i * side + i], magnitudes[i]
            for j in range(i + 1):
                grams[i, j, matrix] = grams[j, i, matrix] = gram[i * side + j]


@inlined
def _add_block(
    tile: Array, left: int, right: int, height: int, gram: Array, corner: int, side: int
) -> None:
    """Add the products of four columns and a panel to the Gram. Eight AVX registers hold them."""
    s0 = s1 = s2 = s3 = splat(0.0)
    for row in range(height):
        values, at = load(tile, right + row * WIDTH), left + row * WIDTH
        s0 = multiply_add(splat(tile[np.uintp(at)]), values, s0)
        s1 = multiply_add(splat(tile[np.uintp(at + 1)]), values, s1)
        s2 = multiply_add(splat(tile[np.uintp(at + 2)]), values, s2)
        s3 = multiply_add(splat(tile[np.uintp(at + 3)]), values, s3)
    store(gram, corner, load(gram, corner) + s0)
    store(gram, corner + side, load(gram, corner + side) + s1)
    store(gram, corner + 2 * side, load(gram, corner + 2 * side) + s2)
    store(gram, corner + 3 * side, load(gram, corner + 3 * side) + s3)
