"""Whether float32 suits a matrix of a stack, from a few of its rows.

A wrong guess about the eigenvalues costs time, never accuracy.
"""

import numpy as np

from ...base import FLOAT32, SQUARES_RANGE, Array
from ...stacks import TILE_ROWS
from ..compiling import compiled
from ..lanes import (
    WIDTH,
    add_to,
    load,
    load_like,
    load_within,
    multiply_add,
    prefetch,
    singles,
    splat,
    splat_like,
    store,
)

_LEAST, _MOST = SQUARES_RANGE[FLOAT32]
_PLACES = np.arange(1, 33) * 0.6180339887 % 1  # golden steps fall in with no period of the rows
_LANES = 16
_SAMPLED_ROWS = 6  # for each column
_FAINT_OCTAVES = 9  # the square of a row so far down is one rounding of a tile of the largest
_OCTAVE = 2**23  # what doubling adds to a float32's bits
# See `least_eigenvalue`. They were measured on 32 to 250 Gaussian columns.
_FIXED_ERROR, _FOUR_PROBES_ERROR, _EIGHT_PROBES_ERROR = 0.025, 0.6, 0.2


@compiled
def glance(
    x: Array,
    first: int,
    m: int,
    n: int,
    center: bool,
    roots: Array,
    base: int,
    pivot: Array,
    spread: Array,
) -> bool:
    """Guess each column's mean and deviation. False if float32 could lose a column or a weight."""
    for row in range(first, first + m if len(roots) else 0):
        if 0 < roots[row] < _LEAST:
            return False
    zero, sums, total = splat(0.0), np.zeros(len(spread)), 0.0
    spread[:] = 0.0
    for j in range(n if center else 0):
        pivot[j] = x[base * n + j]
    for place in _PLACES:
        for j in range(0, n, 2 * WIDTH):
            prefetch(x, (first + int(place * m)) * n + j)
    for place in _PLACES:
        row = first + int(place * m)
        weight = roots[row] ** 2 if len(roots) else 1.0
        total += weight
        for j in range(0, n, WIDTH):
            value = load_within(x, row * n + j, zero) - load(pivot, j)
            add_to(sums, j, value * splat(weight))
            add_to(spread, j, value * value * splat(weight))
    for j in range(n):
        mean = sums[j] / total if center else 0.0
        variance = spread[j] / total - mean * mean
        if not _LEAST < variance < _MOST:
            return False
        pivot[j], spread[j] = pivot[j] + mean, np.sqrt(variance)
    return True


@compiled
def tile_order(m: int, n: int) -> tuple[Array, int]:
    """Each tile's first row, and then m. It starts with a sample of so many from all through."""
    tiles, step = -(-m // TILE_ROWS), max(m // (_SAMPLED_ROWS * n), 1)
    tops, sampled = np.full(tiles + 1, m), -(-tiles // step)
    for tile in range(tiles):
        place = sampled + tile - tile // step - 1 if tile % step else tile // step
        tops[place] = tile * TILE_ROWS
    return tops, sampled


@compiled
def least_eigenvalue(m: int, n: int, probe_count: int) -> float:
    """Of a correlation matrix, for float32's estimate to meet the contract."""
    error = _FOUR_PROBES_ERROR if probe_count == 4 else _EIGHT_PROBES_ERROR
    return float(_FIXED_ERROR + error * np.sqrt(n / m))


@compiled
def has_eigenvalues(
    gram: Array, side: int, rows: int, n: int, count: int, least: float, factor: Array
) -> bool:
    """Whether the sample's correlation matrix has so many that stand for more than `least`.

    They are as many as the positive pivots of L·D·Lᵀ, once the diagonal is lowered. `factor` is
    float32 room for that.
    """
    # A sample's eigenvalues spread out, which puts the last one low.
    kept = 1 - least * (1 - count / rows)
    zero, found = singles(_LANES), 0
    for i in range(n):
        for at in range(i * side, i * side + i + 1, _LANES):
            store(factor, at, load_like(gram, at, zero))
        factor[i * side + i] *= kept
    for k in range(n - 1, -1, -1):
        lead = factor[k * side + k]
        found += lead > 0
        if found == count or found + k < count:
            break
        for j in range(0, k, _LANES):
            row = load_like(factor, k * side + j, zero) * splat_like(-1 / lead, zero)
            for i in range(j, k):
                share, at = splat_like(factor[np.uintp(k * side + i)], zero), i * side + j
                store(factor, at, multiply_add(share, row, load_like(factor, at, zero)))
    return found == count


@compiled
def has_faint_rows(row_sizes: Array) -> bool:
    """Whether some rows are so small beside others that float32 sums could drop them whole.

    The probes' images would drop them too, and so show no error.
    """
    bits = row_sizes.view(np.uint32)  # they sort as the sizes do, and LLVM vectorises their loop
    least, most = np.uint32(2**32 - 1), np.uint32(0)
    for i in range(len(bits)):
        least = min(least, np.uint32(bits[i] - 1))  # zero wraps around: it has nothing to lose
        most = max(most, bits[i])
    return bool(np.int64(most) - np.int64(least) > _FAINT_OCTAVES * _OCTAVE)


@compiled
def is_sound(gram: Array, side: int, sums: Array, share: float, m: int, n: int) -> bool:
    """Whether the squares stayed in range, and most of them outlast the removal of the mean."""
    for j in range(n):
        squares = gram[j * side + j]
        if not (_LEAST < squares / m < _MOST and sums[j] * share * sums[j] < squares / 2):
            return False
    return True
