"""The float64 Grams of many small matrices, for which a call to BLAS is mostly overhead."""

import numpy as np

from ...base import Array
from ...stacks import TILE_ROWS
from ..compiling import compiled
from ..lanes import WIDTH, aligned, load, load_within, multiply_add, prefetch, splat, store
from .tiles import add_block, write_gram

_PANEL = TILE_ROWS * WIDTH


@compiled
def form_grams(
    x: Array,
    m: int,
    center: bool,
    totals: Array,
    roots: Array,
    heaviest: Array,
    moments: Array,
    grams: Array,
    is_done: Array,
) -> None:
    """Fill `moments` and `grams` from the flat `x`, for the matrices that are not done.

    Without weights, `roots` and `heaviest` are empty.
    """
    count, n, _ = grams.shape
    side = -(-n // WIDTH) * WIDTH
    tile, gram = aligned(side * TILE_ROWS), aligned(side * side)
    pivot, sums, lost, magnitudes = aligned(side), aligned(side), aligned(side), aligned(side)
    zero = splat(0.0)
    for matrix in range(count):
        if is_done[matrix]:
            continue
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
                shift, part = load(pivot, j), zero
                total, error, magnitude = load(sums, j), load(lost, j), load(magnitudes, j)
                for row in range(height):
                    weight = splat(roots[np.uintp(top + row)] if len(roots) else 1.0)
                    at = (top + row) * n + j
                    prefetch(x, at + TILE_ROWS * n)
                    value = (load_within(x, at, zero) - shift) * weight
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
                left = i // WIDTH * _PANEL + i % WIDTH, WIDTH, 1
                for j in range(0, i + 1, WIDTH):
                    right = j * TILE_ROWS, WIDTH
                    add_block(tile, left, right, height, zero, gram, i * side + j, side)
        for i in range(n):
            moments[0, i, matrix], moments[1, i, matrix] = pivot[i], sums[i]
            moments[2, i, matrix], moments[3, i, matrix] = gram[i * side + i], magnitudes[i]
        write_gram(gram, side, sums, center / totals[matrix], grams, matrix)
