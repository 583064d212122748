"""One tile's part in a float32 Gram: its shift, its probes and its products.

The probes' images Xᵀ(X·Z) are further rows of the Gram, below the last.
"""

import numpy as np

from ...base import Array
from ...stacks import FEW_PROBES, TILE_ROWS
from ..compiling import inlined
from ..lanes import (
    add_to,
    load_fours,
    load_like,
    load_within,
    multiply_add,
    pair_sums,
    prefetch,
    rolled,
    singles,
    splat_like,
    store,
    store_fours,
)
from .tiles import add_block

PANEL_WIDTH, _HALF = 16, 8
_PANEL = TILE_ROWS * PANEL_WIDTH
_RUN = 16  # rows whose sum is taken in float32


def _corner_places() -> Array:
    """For each entry of a corner, which of `_add_corner`'s sums holds it, and in which lane."""
    places = np.zeros((_HALF, _HALF, 2), np.intp)
    for part, lane in np.ndindex(7, _HALF):
        left, right = lane % 4 if part < 4 else lane, lane // 4 * 4 + (lane + part) % 4
        places[left, right] = places[right, left] = part, lane
    return places


_CORNER = _corner_places()


@inlined
def place_of(column: int, probe: int, side: int) -> int:
    """Four columns' entries in each of four probes make one vector."""
    return probe // 4 * 4 * side + column // 4 * PANEL_WIDTH + probe % 4 * 4 + column % 4


@inlined
def put_shifted(
    x: Array,
    top: int,
    height: int,
    n: int,
    roots: Array,
    pivot: Array,
    tile: Array,
    sums: Array,
) -> None:
    zero = singles(PANEL_WIDTH)
    is_plain = not len(roots) and height == TILE_ROWS and (top + height) * n + PANEL_WIDTH <= len(x)
    for j in range(0, n, PANEL_WIDTH):
        shift = load_like(pivot, j, zero)
        for start in range(0, height, _RUN):
            part = other = zero  # they take turns, which halves each one's drift
            if is_plain:
                for row in range(start, start + _RUN):
                    value = load_like(x, (top + row) * n + j, zero) - shift
                    store(tile, j * TILE_ROWS + row * PANEL_WIDTH, value)
                    part, other = other, part + value
            else:
                for row in range(start, min(start + _RUN, height)):
                    weight = splat_like(roots[np.uintp(top + row)] if len(roots) else 1.0, zero)
                    value = (load_within(x, (top + row) * n + j, zero) - shift) * weight
                    store(tile, j * TILE_ROWS + row * PANEL_WIDTH, value)
                    part, other = other, multiply_add(value, weight, part)
            add_to(sums, j, part + other)


@inlined
def put_probes(tile: Array, height: int, side: int, probes: Array, first: int) -> None:
    """Put the tile times four of the probes after its last panel, column by column."""
    zero, end = singles(PANEL_WIDTH), (side + first) * TILE_ROWS
    for row in range(0, height, 4):
        s0 = s1 = s2 = s3 = zero
        for j in range(0, side, PANEL_WIDTH):
            for four in range(0, PANEL_WIDTH, 4):
                at = j * TILE_ROWS + row * PANEL_WIDTH + four
                entries = load_like(probes, first * side + FEW_PROBES * (j + four), zero)
                s0 = multiply_add(load_fours(tile, at, zero), entries, s0)
                s1 = multiply_add(load_fours(tile, at + PANEL_WIDTH, zero), entries, s1)
                s2 = multiply_add(load_fours(tile, at + 2 * PANEL_WIDTH, zero), entries, s2)
                s3 = multiply_add(load_fours(tile, at + 3 * PANEL_WIDTH, zero), entries, s3)
        store_fours(tile, end + row, TILE_ROWS, pair_sums(pair_sums(s0, s1), pair_sums(s2, s3)))


@inlined
def put_row_sizes(tile: Array, height: int, side: int, row_sizes: Array, first: int) -> None:
    """Each row's size is the sum of its first four probes' magnitudes, or zero past the end."""
    zero = singles(PANEL_WIDTH)
    for row in range(0, TILE_ROWS, PANEL_WIDTH):
        sizes = zero
        for column in range(side, side + FEW_PROBES):
            sizes = sizes + abs(load_like(tile, column * TILE_ROWS + row, zero))
        store(row_sizes, first + row, sizes)
    for row in range(height, TILE_ROWS):
        row_sizes[first + row] = 0.0


@inlined
def add_products(tile: Array, height: int, n: int, gram: Array, x: Array, following: int) -> None:
    """Add the tile's Gram and images, and fetch the tile that starts at x[following]."""
    zero, side, end = (
        singles(PANEL_WIDTH),
        -(-n // PANEL_WIDTH) * PANEL_WIDTH,
        following + TILE_ROWS * n,
    )
    blocks = 0
    for j in range(_HALF, n, PANEL_WIDTH):
        blocks += (n - j + 3) // 4
    share = (
        -(-TILE_ROWS * n // (max(blocks, 1) * PANEL_WIDTH)) * PANEL_WIDTH
    )  # to fetch before each block
    for j in range(0, n, PANEL_WIDTH):
        right = j * TILE_ROWS, PANEL_WIDTH
        for i in range(side, len(gram) // side, FEW_PROBES):
            left = i * TILE_ROWS, 1, TILE_ROWS
            add_block(tile, left, right, height, zero, gram, i * side + j, side)
        _add_corner(tile, right[0], height, gram, j * side + j, side)
        for i in range(j + _HALF, n, 4):
            for at in range(following, min(following + share, end), PANEL_WIDTH):
                prefetch(x, at)
            following += share
            left = i // PANEL_WIDTH * _PANEL + i % PANEL_WIDTH, PANEL_WIDTH, 1
            add_block(tile, left, right, height, zero, gram, i * side + j, side)


@inlined
def _add_corner(tile: Array, panel: int, height: int, gram: Array, corner: int, side: int) -> None:
    """The first half of a panel times itself, in the order of `_CORNER`.

    Rolling the lanes takes two loads for each row, where `add_block`'s way would take nine.
    """
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = zero = singles(_HALF)
    for at in range(panel, panel + height * PANEL_WIDTH, PANEL_WIDTH):
        values, first = load_like(tile, at, zero), load_fours(tile, at, zero)
        once, twice = rolled(values, 1), rolled(values, 2)
        s0, s4 = multiply_add(first, values, s0), multiply_add(values, values, s4)
        s1, s5 = multiply_add(first, once, s1), multiply_add(values, once, s5)
        s2, s6 = multiply_add(first, twice, s2), multiply_add(values, twice, s6)
        s3 = multiply_add(first, rolled(values, 3), s3)
    add_to(gram, corner, s0)
    add_to(gram, corner + side, s1)
    add_to(gram, corner + 2 * side, s2)
    add_to(gram, corner + 3 * side, s3)
    add_to(gram, corner + 4 * side, s4)
    add_to(gram, corner + 5 * side, s5)
    add_to(gram, corner + 6 * side, s6)


@inlined
def carry(recent: Array, gram: Array, side: int) -> None:
    """Move the float32 sums into the float64 ones, and put the corners' in their places."""
    zero = singles(PANEL_WIDTH)
    for j in range(0, side, PANEL_WIDTH):
        corner = j * side + j
        for row in range(_HALF):
            for column in range(row + 1):
                at = corner + _CORNER[row, column, 0] * side + _CORNER[row, column, 1]
                gram[np.uintp(corner + row * side + column)] += recent[np.uintp(at)]
        for at in range(corner, corner + _HALF * side, side):
            store(recent, at, zero)
        for at in range(corner + _HALF * side, len(recent), side):
            add_to(gram, at, load_like(recent, at, zero))
            store(recent, at, zero)
