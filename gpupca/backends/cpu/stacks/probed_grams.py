"""The float32 Grams of many long matrices, each with the probes that measure its rounding."""

import numpy as np

from ...base import Array
from ...stacks import FEW_PROBES, TILE_ROWS
from ..compiling import compiled, inlined
from ..lanes import (
    add_to,
    aligned,
    load_like,
    multiply_add,
    splat_like,
    zeros,
)
from .glance import glance, has_eigenvalues, has_faint_rows, is_sound, least_eigenvalue, tile_order
from .single_tile import (
    PANEL_WIDTH,
    add_products,
    carry,
    place_of,
    put_probes,
    put_row_sizes,
    put_shifted,
)
from .tiles import write_gram

_TILE_RUN = 4  # tiles whose Grams are added up in float32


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

    It sets their `is_done`, `misses` and `sizes`. `draws` are the probes' columns, before sizing.
    """
    count, n, _ = grams.shape
    side, probe_count = -(-n // PANEL_WIDTH) * PANEL_WIDTH, draws.shape[1]
    tile = aligned((side + probe_count) * TILE_ROWS, np.float32)
    pivot, probes = aligned(side, np.float32), aligned(side * probe_count, np.float32)
    gram, sums, spread = aligned((side + probe_count) * side), aligned(side), aligned(side)
    recent, factor = aligned(len(gram), np.float32), aligned(side * side, np.float32)
    room = aligned(2 * n * FEW_PROBES)
    (tops, sampled), least = tile_order(m, n), least_eigenvalue(m, n, probe_count)
    row_sizes = aligned((len(tops) - 1) * TILE_ROWS, np.float32)
    for matrix in range(count):
        first = matrix * m
        base = first + (heaviest[matrix] if len(heaviest) else 0)
        if not glance(x, first, m, n, center, roots, base, pivot, spread):
            continue
        for j in range(n):
            for probe in range(probe_count):
                probes[place_of(j, probe, side)] = draws[j, probe] / spread[j]
        gram[:], sums[:], seen = 0.0, 0.0, 0
        for index in range(len(tops) - 1):
            top, height = first + tops[index], min(TILE_ROWS, m - tops[index])
            put_shifted(x, top, height, n, roots, pivot, tile, sums)
            for probe in range(0, probe_count, FEW_PROBES):
                put_probes(tile, height, side, probes, probe)
            add_products(tile, height, n, recent, x, (first + tops[index + 1]) * n)
            put_row_sizes(tile, height, side, row_sizes, index * TILE_ROWS)
            seen += height
            if seen == m or (index + 1 - sampled) % _TILE_RUN == 0:
                carry(recent, gram, side)
            if index + 1 == sampled and (
                has_faint_rows(row_sizes[: sampled * TILE_ROWS])
                or not has_eigenvalues(gram, side, seen, n, resolved, least, factor)
            ):
                break
        share = center / totals[matrix]
        if seen < m or not is_sound(gram, side, sums, share, m, n) or has_faint_rows(row_sizes):
            continue
        for j in range(n):
            moments[0, j, matrix], moments[1, j, matrix] = pivot[j], sums[j]
            moments[2, j, matrix] = moments[3, j, matrix] = gram[j * side + j]
            sizes[j, matrix] = spread[j]
        write_gram(gram, side, sums, share, grams, matrix)
        for probe in range(0, probe_count, FEW_PROBES):
            _write_misses(gram, side, probes, probe, room, misses, matrix)
        is_done[matrix] = True


@inlined
def _write_misses(
    gram: Array, side: int, probes: Array, first: int, room: Array, misses: Array, matrix: int
) -> None:
    """G·Z less the images, for four of the probes."""
    zero, n = zeros(FEW_PROBES), misses.shape[1]
    found = n * FEW_PROBES  # `room` holds Z, and the result from here on
    for j in range(n):
        for probe in range(FEW_PROBES):
            room[j * FEW_PROBES + probe] = probes[place_of(j, first + probe, side)]
            room[found + j * FEW_PROBES + probe] = -gram[(side + first + probe) * side + j]
    for i in range(n):
        own = load_like(room, i * FEW_PROBES, zero)
        total = splat_like(gram[i * side + i], zero) * own
        for j in range(i):
            entry = splat_like(gram[np.uintp(i * side + j)], zero)
            total = multiply_add(entry, load_like(room, j * FEW_PROBES, zero), total)
            add_to(room, found + j * FEW_PROBES, entry * own)
        add_to(room, found + i * FEW_PROBES, total)
    for j in range(n):
        for probe in range(FEW_PROBES):
            misses[first + probe, j, matrix] = room[found + j * FEW_PROBES + probe]
