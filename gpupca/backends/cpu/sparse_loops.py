"""Loops over compressed lines as they are stored. Importing this loads Numba.

Each takes the `data`, `indices`, `starts` and `stops` of a `SparseMatrix`. Subscripts are unsigned,
which spares Numba a test for negative ones.

A long running sum of like terms rounds the same way each time. So terms gather in a short sum,
which `_carry` moves into the total.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy import uintp

from ..base import Array
from ..sparse import MALFORMED, TIDY, UNTIDY
from .compiling import compiled
from .lanes import load_like, multiply_add, splat_like, store, zeros

# Terms in a short sum. A Gram's is no longer than BLAS's, which its error estimate allows for.
_PRODUCT_RUN, _GRAM_RUN = 32, 255
LANES, _WIDE = 4, 16  # columns of a product that are summed at once: one AVX register, or four
_MIRROR_SIDE = 32  # of the squares that are transposed within the cache


@compiled
def _carry(total: Any, recent: Any) -> tuple[Any, Any]:
    """The new total, and what rounding kept out of it."""
    joined = total + recent
    return joined, recent - (joined - total)


@compiled
def _find(indices: Array, start: Any, stop: Any, index: Any) -> Any:
    place, left = uintp(start), uintp(stop - start)
    while left > uintp(1):  # with no branch to mispredict
        half = left >> uintp(1)
        place += half * uintp(indices[place + half - uintp(1)] < index)
        left -= half
    return place + uintp(left > uintp(0) and indices[place] < index)


@compiled
def tidiness(indices: Array, starts: Array, stops: Array, extent: int) -> int:
    found = TIDY
    for line in range(len(starts)):
        start, stop = starts[line], stops[line]
        if not 0 <= start <= stop <= len(indices):
            return MALFORMED
        falls = 0
        for entry in range(uintp(start + 1), uintp(stop)):
            falls += indices[entry] <= indices[entry - uintp(1)]
        if falls:
            found = UNTIDY
            for entry in range(start, stop):
                if not 0 <= indices[entry] < extent:
                    return MALFORMED
        elif start < stop and (indices[start] < 0 or indices[stop - 1] >= extent):
            return MALFORMED
    return found


@compiled
def search(indices: Array, starts: Array, stops: Array, index: int, out: Array) -> None:
    for line in range(len(starts)):
        out[line] = _find(indices, starts[line], stops[line], index)


@compiled
def spread(
    data: Array, indices: Array, starts: Array, stops: Array, first: int, out: Array
) -> None:
    for line in range(len(starts)):
        for entry in range(uintp(starts[line]), uintp(stops[line])):
            out[line, uintp(indices[entry] - first)] = data[entry]


@compiled
def pick(data: Array, indices: Array, starts: Array, stops: Array, at: Array, out: Array) -> None:
    for line in range(len(starts)):
        for column in range(len(at)):
            entry = _find(indices, starts[line], stops[line], np.intp(at[column]))
            if entry < uintp(stops[line]) and indices[entry] == at[column]:
                out[line, column] = data[entry]


@compiled
def transpose(
    data: Array, indices: Array, starts: Array, stops: Array, first: int, out: tuple[Array, ...]
) -> None:
    """A counting sort into the data, indices and indptr of `out`, whose indptr begins as zeros."""
    values, lines, ends = out
    for line in range(len(starts)):
        for entry in range(uintp(starts[line]), uintp(stops[line])):
            ends[uintp(indices[entry] - first + 1)] += 1
    total = 0
    for row in range(1, len(ends)):
        ends[row], total = total, total + ends[row]
    for line in range(len(starts)):
        for entry in range(uintp(starts[line]), uintp(stops[line])):
            index = uintp(indices[entry] - first + 1)
            place = uintp(ends[index])
            values[place], lines[place] = data[entry], line
            ends[index] += 1


@compiled
def gather(
    data: Array, indices: Array, starts: Array, stops: Array, first: int, dense: Array, out: Array
) -> None:
    """out = lines·dense, for a width that is a multiple of `LANES`."""
    width = dense.shape[1]
    wide = width - width % _WIDE
    for line in range(len(starts)):
        start, stop, own = starts[line], stops[line], line * width
        for at in range(0, wide, _WIDE):
            store(
                out,
                own + at,
                _line_times(data, indices, start, stop, first, dense, at, zeros(_WIDE)),
            )
        own += wide
        if width - wide == 4:
            store(out, own, _line_times(data, indices, start, stop, first, dense, wide, zeros(4)))
        elif width - wide == 8:
            store(out, own, _line_times(data, indices, start, stop, first, dense, wide, zeros(8)))
        elif width - wide == 12:
            store(out, own, _line_times(data, indices, start, stop, first, dense, wide, zeros(12)))


@partial(compiled, forceinline=True)
def _line_times(
    data: Array, indices: Array, start: int, stop: int, first: int, dense: Array, at: int, zero: Any
) -> Any:
    total = recent = zero
    while start < stop:
        end = min(start + _PRODUCT_RUN, stop)
        for entry in range(uintp(start), uintp(end)):
            row = load_like(dense, (indices[entry] - first) * dense.shape[1] + at, zero)
            recent = multiply_add(splat_like(data[entry], zero), row, recent)
        total, recent = _carry(total, recent)
        start = end
    return total


@compiled
def scatter(
    data: Array,
    indices: Array,
    starts: Array,
    stops: Array,
    first: int,
    dense: Array,
    recent: Array,
    totals: Array,
    counts: Array,
) -> None:
    """recent + totals = linesᵀ·dense, for a width as in `gather`. All three begin as zeros."""
    width, like = dense.shape[1], zeros(LANES)
    for line in range(len(starts)):
        leading = load_like(dense, line * width, like)
        for entry in range(uintp(starts[line]), uintp(stops[line])):
            value, own = splat_like(data[entry], like), (indices[entry] - first) * width
            store(recent, own, multiply_add(value, leading, load_like(recent, own, like)))
            for at in range(LANES, width, LANES):
                row, sums = (
                    load_like(dense, line * width + at, like),
                    load_like(recent, own + at, like),
                )
                store(recent, own + at, multiply_add(value, row, sums))
            index = uintp(indices[entry] - first)
            counts[index] += 1
            if counts[index] == _PRODUCT_RUN:
                counts[index] = 0
                for at in range(width):
                    totals[index, at], recent[index, at] = _carry(
                        totals[index, at], recent[index, at]
                    )


@compiled
def moments(
    data: Array,
    indices: Array,
    starts: Array,
    stops: Array,
    first: int,
    scale: Array,
    across: bool,
    out: Array,
) -> None:
    """Σ scale²·x, Σ (scale·x)² and their rounding, for each line or, if `across`, each index."""
    for line in range(len(starts)):
        for entry in range(uintp(starts[line]), uintp(stops[line])):
            index = uintp(indices[entry] - first)
            own, factor = (index, scale[line]) if across else (uintp(line), scale[index])
            value = factor * data[entry]
            out[own, 0], out[own, 2] = _carry(out[own, 0], out[own, 2] + factor * value)
            out[own, 1], out[own, 3] = _carry(out[own, 1], out[own, 3] + value * value)


@compiled
def add_pairs(
    data: Array,
    indices: Array,
    starts: Array,
    stops: Array,
    scale: Array,
    low: int,
    recent: Array,
    counts: Array,
    gram: Array,
) -> None:
    """Add the scaled lines' products to the upper triangle, in a band of rows from `low`.

    `recent` is the band's short sums from column `low` on. It and `counts` begin as zeros.
    """
    high = low + len(recent)
    for line in range(len(starts)):
        stop, factor = uintp(stops[line]), scale[line]
        for entry in range(_find(indices, starts[line], stops[line], low), stop):
            if indices[entry] >= high:
                break
            row, value = uintp(indices[entry] - low), factor * (factor * data[entry])
            for other in range(entry, stop):
                recent[row, uintp(indices[other] - low)] += value * data[other]
            counts[row] += 1
            if counts[row] == _GRAM_RUN:
                counts[row] = 0
                _carry_row(gram, recent, low, np.intp(row))
    for own in range(len(recent)):
        if counts[own]:
            _carry_row(gram, recent, low, own)


@compiled
def _carry_row(gram: Array, recent: Array, low: int, row: int) -> None:
    totals, sums = gram[low + row, low + row :], recent[row, row:]
    for at in range(len(sums)):
        totals[at], sums[at] = _carry(totals[at], sums[at])


@compiled
def finish_gram(gram: Array, scale: Array, a: Array, b: Array) -> None:
    """Scale the upper triangle on both sides, take off a·bᵀ + b·aᵀ, and mirror it."""
    order = len(gram)
    for top in range(0, order, _MIRROR_SIDE):
        for left in range(top, order, _MIRROR_SIDE):
            for i in range(top, min(top + _MIRROR_SIDE, order)):
                for j in range(max(left, i), min(left + _MIRROR_SIDE, order)):
                    value = gram[i, j] * scale[i] * scale[j] - (a[i] * b[j] + b[i] * a[j])
                    gram[i, j] = gram[j, i] = value
