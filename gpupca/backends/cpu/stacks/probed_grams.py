"""The float32 Grams of many long matrices, each with the probes that measure its rounding.

Each tile's products are added up in float64. The probes' images Xᵀ(X·Z) are four more rows of the
Gram, below the last.
"""

import numpy as np

from ...base import Array
from ...stacks import STACK_PROBES, TILE_ROWS
from ..compiling import compiled, inlined
from ..lanes import (
    add_to,
    aligned,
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
    zeros,
)
from .glance import glance, has_eigenvalues, is_in_range, tile_order
from .tiles import add_block, write_gram

_WIDTH, _HALF = 16, 8
_PANEL = TILE_ROWS * _WIDTH
_RUN, _TILE_RUN = 16, 4  # the rows, and the tiles' Grams, that are added up in float32


def _corner_places() -> Array:
    """For each entry of a corner, which of `_add_corner`'s sums holds it, and in which lane."""
    places = np.zeros((_HALF, _HALF, 2), np.intp)
    for part, lane in np.ndindex(7, _HALF):
        left, right = lane % 4 if part < 4 else lane, lane // 4 * 4 + (lane + part) % 4
        places[left, right] = places[right, left] = part, lane
    return places


_CORNER = _corner_places()


@compiled
def form_probed_grams(
    x: Array,
    m: int,
    center: bool,
    totals: Array,
    roots: Array,
    heaviest: Array,
    moments: Array,
    grams: Array,
    is_done: Array,
    resolved: int,
    draws: Array,
    misses: Array,
    sizes: Array,
) -> None:
    """As `form_grams`, for the matrices that seem to have `resolved` eigenvalues within reach.

    It sets their `is_done`, `misses` and `sizes`. `draws` are the n × 4 probes, before sizing.
    """
    count, n, _ = grams.shape
    side = -(-n // _WIDTH) * _WIDTH
    tile = aligned((side + STACK_PROBES) * TILE_ROWS, np.float32)
    pivot, probes = aligned(side, np.float32), aligned(side * STACK_PROBES, np.float32)
    gram, sums, spread = aligned((side + STACK_PROBES) * side), aligned(side), aligned(side)
    recent = aligned(len(gram), np.float32)
    factor, (tops, sampled) = aligned(side * side), tile_order(m, n)
    for matrix in range(count):
        first = matrix * m
        base = first + (heaviest[matrix] if len(heaviest) else 0)
        if not glance(x, first, m, n, center, roots, base, pivot, spread):
            continue
        for j in range(n):
            for probe in range(STACK_PROBES):
                probes[_place(j, probe)] = draws[j, probe] / spread[j]
        gram[:], sums[:], seen = 0.0, 0.0, 0
        for index in range(len(tops) - 1):
            top, height = first + tops[index], min(TILE_ROWS, m - tops[index])
            _shift(x, top, height, n, roots, pivot, tile, sums)
            _probe(tile, height, n, probes)
            _multiply(tile, height, n, recent, x, (first + tops[index + 1]) * n)
            seen += height
            if seen == m or (index + 1 - sampled) % _TILE_RUN == 0:
                _carry(recent, gram, side)
            if index + 1 == sampled and not has_eigenvalues(
                gram, side, seen, m, n, resolved, factor
            ):
                break
        if seen < m or not is_in_range(gram, side, m, n):
            continue
        for j in range(n):
            moments[0, j, matrix], moments[1, j, matrix] = pivot[j], sums[j]
            moments[2, j, matrix] = moments[3, j, matrix] = gram[j * side + j]
            sizes[j, matrix] = spread[j]
        write_gram(gram, side, sums, center / totals[matrix], grams, matrix)
        _write_misses(gram, n, probes, factor, misses, matrix)
        is_done[matrix] = True


@inlined
def _place(column: int, probe: int) -> int:
    """Four columns' entries in each of the four probes make one vector."""
    return column // 4 * _WIDTH + probe * 4 + column % 4


@inlined
def _shift(
    x: Array,
    top: int,
    height: int,
    n: int,
    roots: Array,
    pivot: Array,
    tile: Array,
    sums: Array,
) -> None:
    zero = singles(_WIDTH)
    is_plain = not len(roots) and height == TILE_ROWS and (top + height) * n + _WIDTH <= len(x)
    for j in range(0, n, _WIDTH):
        shift = load_like(pivot, j, zero)
        for start in range(0, height, _RUN):
            part = other = zero  # they take turns, which halves each one's drift
            if is_plain:
                for row in range(start, start + _RUN):
                    value = load_like(x, (top + row) * n + j, zero) - shift
                    store(tile, j * TILE_ROWS + row * _WIDTH, value)
                    part, other = other, part + value
            else:
                for row in range(start, min(start + _RUN, height)):
                    weight = splat_like(roots[np.uintp(top + row)] if len(roots) else 1.0, zero)
                    value = (load_within(x, (top + row) * n + j, zero) - shift) * weight
                    store(tile, j * TILE_ROWS + row * _WIDTH, value)
                    part, other = other, multiply_add(value, weight, part)
            add_to(sums, j, part + other)


@inlined
def _probe(tile: Array, height: int, n: int, probes: Array) -> None:
    """Put the tile times the probes after its last panel, four rows at a time."""
    zero, end = singles(_WIDTH), len(probes) // STACK_PROBES * TILE_ROWS
    for row in range(0, height, 4):
        s0 = s1 = s2 = s3 = zero
        for j in range(0, n, _WIDTH):
            for four in range(0, _WIDTH, 4):
                at = j * TILE_ROWS + row * _WIDTH + four
                entries = load_like(probes, STACK_PROBES * (j + four), zero)
                s0 = multiply_add(load_fours(tile, at, zero), entries, s0)
                s1 = multiply_add(load_fours(tile, at + _WIDTH, zero), entries, s1)
                s2 = multiply_add(load_fours(tile, at + 2 * _WIDTH, zero), entries, s2)
                s3 = multiply_add(load_fours(tile, at + 3 * _WIDTH, zero), entries, s3)
        store(tile, end + row * STACK_PROBES, pair_sums(pair_sums(s0, s1), pair_sums(s2, s3)))


@inlined
def _multiply(tile: Array, height: int, n: int, gram: Array, x: Array, following: int) -> None:
    """Add the tile's Gram and images, and fetch the tile that starts at x[following]."""
    zero, side, end = singles(_WIDTH), -(-n // _WIDTH) * _WIDTH, following + TILE_ROWS * n
    blocks = 0
    for j in range(_HALF, n, _WIDTH):
        blocks += (n - j + 3) // 4
    share = -(-TILE_ROWS * n // (max(blocks, 1) * _WIDTH)) * _WIDTH  # to fetch before each block
    for j in range(0, n, _WIDTH):
        right = j * TILE_ROWS, _WIDTH
        products = side * TILE_ROWS, STACK_PROBES
        add_block(tile, products, right, height, zero, gram, side * side + j, side)
        _add_corner(tile, right[0], height, gram, j * side + j, side)
        for i in range(j + _HALF, n, 4):
            for at in range(following, min(following + share, end), _WIDTH):
                prefetch(x, at)
            following += share
            left = i // _WIDTH * _PANEL + i % _WIDTH, _WIDTH
            add_block(tile, left, right, height, zero, gram, i * side + j, side)


@inlined
def _add_corner(tile: Array, panel: int, height: int, gram: Array, corner: int, side: int) -> None:
    """The first half of a panel times itself, in the order of `_CORNER`.

    Rolling the lanes takes two loads for each row, where `add_block`'s way would take nine.
    """
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = zero = singles(_HALF)
    for at in range(panel, panel + height * _WIDTH, _WIDTH):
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
def _carry(recent: Array, gram: Array, side: int) -> None:
    """Move the float32 sums into the float64 ones, and put the corners' in their places."""
    zero = singles(_WIDTH)
    for j in range(0, side, _WIDTH):
        corner = j * side + j
        for row in range(_HALF):
            for column in range(row + 1):
                part, lane = _CORNER[row, column, 0], _CORNER[row, column, 1]
                gram[np.uintp(corner + row * side + column)] += recent[
                    np.uintp(corner + part * side + lane)
                ]
        for at in range(corner, corner + _HALF * side, side):
            store(recent, at, zero)
        for at in range(corner + _HALF * side, len(recent), side):
            add_to(gram, at, load_like(recent, at, zero))
            store(recent, at, zero)


@inlined
def _write_misses(
    gram: Array, n: int, probes: Array, room: Array, misses: Array, matrix: int
) -> None:
    """G·Z, less the images."""
    zero, side = zeros(STACK_PROBES), len(probes) // STACK_PROBES
    found = n * STACK_PROBES  # `room` holds Z, and the result from here on
    for j in range(n):
        for probe in range(STACK_PROBES):
            room[j * STACK_PROBES + probe] = probes[_place(j, probe)]
            room[found + j * STACK_PROBES + probe] = -gram[(side + probe) * side + j]
    for i in range(n):
        own = load_like(room, i * STACK_PROBES, zero)
        total = splat_like(gram[i * side + i], zero) * own
        for j in range(i):
            entry = splat_like(gram[np.uintp(i * side + j)], zero)
            total = multiply_add(entry, load_like(room, j * STACK_PROBES, zero), total)
            add_to(room, found + j * STACK_PROBES, entry * own)
        add_to(room, found + i * STACK_PROBES, total)
    for j in range(n):
        for probe in range(STACK_PROBES):
            misses[probe, j, matrix] = room[found + j * STACK_PROBES + probe]
