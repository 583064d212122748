"""What the Grams of both precisions are built from.

A tile is `TILE_ROWS` rows of one matrix, held as panels that are one vector wide. A Gram is summed
in the lower triangle of rows that are `side` long.
"""

from typing import Any

import numpy as np

from ...base import Array
from ..compiling import inlined
from ..lanes import add_to, load_like, multiply_add, splat_like


@inlined
def add_block(
    tile: Array,
    left: tuple[int, int, int],
    right: tuple[int, int],
    height: int,
    zero: Any,
    gram: Array,
    corner: int,
    side: int,
) -> None:
    """Add the products of four columns and a panel to the Gram. Eight AVX registers hold them.

    `left` and `right` say where each starts, and the step from row to row. `left` also has that
    from column to column.
    """
    s0 = s1 = s2 = s3 = zero
    for row in range(height):
        values, at = load_like(tile, right[0] + row * right[1], zero), left[0] + row * left[1]
        s0 = multiply_add(splat_like(tile[np.uintp(at)], zero), values, s0)
        s1 = multiply_add(splat_like(tile[np.uintp(at + left[2])], zero), values, s1)
        s2 = multiply_add(splat_like(tile[np.uintp(at + 2 * left[2])], zero), values, s2)
        s3 = multiply_add(splat_like(tile[np.uintp(at + 3 * left[2])], zero), values, s3)
    add_to(gram, corner, s0)
    add_to(gram, corner + side, s1)
    add_to(gram, corner + 2 * side, s2)
    add_to(gram, corner + 3 * side, s3)


@inlined
def write_gram(
    gram: Array, side: int, sums: Array, share: float, grams: Array, matrix: int
) -> None:
    """The lower triangle of grams[matrix], less `share` of the sums' products."""
    for i in range(grams.shape[1]):
        mean = sums[i] * share
        for j in range(i + 1):
            grams[matrix, i, j] = gram[np.uintp(i * side + j)] - mean * sums[j]
