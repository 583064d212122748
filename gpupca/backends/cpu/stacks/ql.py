"""The QL iteration with implicit shifts, on groups of tridiagonal matrices.

Most of it is in turning the eigenvectors. So the rotations of a few sweeps are noted first, and
then applied to a strip of `v` while that stays in the cache. Each row's cosines are kept apart, in
its scale, until then (Gentleman's fast rotations), which halves the multiplications.
"""

from typing import Any

import numpy as np

from ...base import Array
from ...stacks import MOST_SWEEPS
from ..compiling import compiled, inlined
from ..lanes import (
    WIDTH,
    aligned,
    any_positive,
    if_positive,
    load,
    multiply_add,
    root,
    splat,
    store,
)
from .groups import tangent

# A row meets two cosines in a sweep, so its scale stays above 1e-272.
_NOTED_SWEEPS, _LEAST_COSINE = 8, 1e-17
_NOTE = 2 * WIDTH  # a rotation adds a multiple of each of two rows to the other


@inlined
def notebook(n: int) -> tuple[Array, Array, Array]:
    """Room for the rows' scales, the rotations, and each sweep's first and last row."""
    scales = aligned(n * WIDTH)
    scales[:] = 1.0
    return scales, aligned(_NOTED_SWEEPS * n * _NOTE), np.empty(2 * _NOTED_SWEEPS, np.intp)


@compiled
def diagonalise(
    diagonal: Array,
    off: Array,
    negligible: Any,
    values: Array,
    left: Array,
    v: Array,
    line: int,
    scales: Array,
    notes: Array,
    ends: Array,
) -> None:
    """Find `values`, and what is `left` beside them. Unless `line` is zero, turn `v`'s rows."""
    n, done = len(diagonal) // WIDTH, 0
    noted: Any = np.intp(0)  # Numba compiles again for a literal
    for at in range(0, n * WIDTH, WIDTH):
        store(values, at, load(diagonal, at))
        store(left, at, load(off, at))
    for _ in range(MOST_SWEEPS * n):
        while done < n - 1 and not any_positive(abs(load(left, done * WIDTH)) - negligible):
            done += 1
        if done == n - 1:
            break
        page = noted * n * _NOTE if line else -1
        ends[2 * noted + 1] = _sweep(values, left, done, negligible, scales, notes, page)
        ends[2 * noted] = done
        noted += line > 0
        if noted == _NOTED_SWEEPS:
            _turn(v, n, line, scales, notes, ends, noted)
            noted = 0
    if noted:
        _turn(v, n, line, scales, notes, ends, noted)


@inlined
def _first_block(diagonal: Array, off: Array, done: int, negligible: Any) -> tuple[Any, Any, Any]:
    """Each lane's first unreduced block: its top row, its bottom one, and that less the shift."""
    n = len(diagonal) // WIDTH
    top = bottom = upper = second = coupling = last = splat(0.0)
    end, below = splat(n - 1), load(diagonal, (n - 1) * WIDTH)
    at_end = below
    for i in range(n - 2, done - 1, -1):
        entry, beside = load(diagonal, i * WIDTH), load(off, i * WIDTH)
        excess = abs(beside) - negligible
        end, at_end = if_positive(excess, end, splat(i)), if_positive(excess, at_end, entry)
        top, bottom = if_positive(excess, splat(i), top), if_positive(excess, end, bottom)
        upper, last = if_positive(excess, entry, upper), if_positive(excess, at_end, last)
        second, coupling = if_positive(excess, below, second), if_positive(excess, beside, coupling)
        below = entry
    return top, bottom, last - (upper - coupling * tangent(upper, second, coupling))


@inlined
def _sweep(
    diagonal: Array, off: Array, done: int, negligible: Any, scales: Array, notes: Array, page: int
) -> int:
    """One step on each lane's first block. It returns the last row that it turned.

    The rotations are noted at `page`, unless that is negative.
    """
    zero, one, least = splat(0.0), splat(1.0), splat(_LEAST_COSINE)
    top, bottom, bulge = _first_block(diagonal, off, done, negligible)
    end = len(diagonal) // WIDTH - 1
    while not any_positive(bottom - splat(end - 1)):
        end -= 1
    sine, cosine, lost, lower = one, one, zero, load(diagonal, end * WIDTH)
    for i in range(end - 1, done - 1, -1):
        at, below = i * WIDTH, (i + 1) * WIDTH
        is_inside = if_positive(top - splat(i), zero, bottom - splat(i))
        beside, upper = load(off, at), load(diagonal, at)
        across, along = sine * beside, cosine * beside
        square = multiply_add(across, across, bulge * bulge)
        length = root(square)
        lost = if_positive(splat(1e-290) - square, lost + if_positive(is_inside, one, zero), lost)
        s = if_positive(is_inside, across / length, zero)
        c = if_positive(is_inside, bulge / length, one)
        mixed = multiply_add(upper - lower, s, (along + along) * c)
        store(diagonal, below, multiply_add(s, mixed, lower))
        lower = upper - s * mixed
        bulge = if_positive(is_inside, multiply_add(c, mixed, zero - along), bulge)
        sine, cosine = if_positive(is_inside, s, one), c
        store(off, below, if_positive(is_inside - one, length, load(off, below)))
        store(off, at, if_positive(is_inside, bulge, beside))
        if page < 0:
            continue
        c = if_positive(abs(c) - least, c, least)
        mine, theirs = load(scales, at), load(scales, below)
        store(notes, page + i * _NOTE, (zero - s) * theirs / (c * mine))
        store(notes, page + i * _NOTE + WIDTH, s * mine / (c * theirs))
        store(scales, at, c * mine)
        store(scales, below, c * theirs)
    store(diagonal, done * WIDTH, if_positive(lost, splat(np.nan), lower))  # to underflow
    return end


@compiled
def _turn(
    v: Array, n: int, line: int, scales: Array, notes: Array, ends: Array, noted: int
) -> None:
    """Apply the noted rotations and then the scales, and clear both.

    A store costs as much as the arithmetic, so a second sweep follows one row behind the first.
    """
    for left in range(0, n * WIDTH, 2 * WIDTH):
        right = left + WIDTH
        for sweep in range(0, noted, 2):
            top, end = ends[2 * sweep], ends[2 * sweep + 1]
            if sweep + 1 < noted:
                end = max(end, ends[2 * sweep + 3])
            first, second = sweep * n * _NOTE, (sweep + 1) * n * _NOTE
            row, note = (end - 1) * line, first + (end - 1) * _NOTE
            a0, b0 = _shear(load(v, row + left), load(v, row + line + left), notes, note)
            a1, b1 = _shear(load(v, row + right), load(v, row + line + right), notes, note)
            for i in range(end - 2, top - 1, -1):
                row, note, behind = i * line, first + i * _NOTE, second + (i + 1) * _NOTE
                a0, passed0 = _shear(load(v, row + left), a0, notes, note)
                a1, passed1 = _shear(load(v, row + right), a1, notes, note)
                b0, finished0 = _shear(passed0, b0, notes, behind)
                b1, finished1 = _shear(passed1, b1, notes, behind)
                store(v, row + 2 * line + left, finished0)
                store(v, row + 2 * line + right, finished1)
            a0, b0 = _shear(a0, b0, notes, second + top * _NOTE)
            a1, b1 = _shear(a1, b1, notes, second + top * _NOTE)
            store(v, row + left, a0)
            store(v, row + right, a1)
            store(v, row + line + left, b0)
            store(v, row + line + right, b1)
        for i in range(ends[0], n):
            scale = load(scales, i * WIDTH)
            store(v, i * line + left, load(v, i * line + left) * scale)
            store(v, i * line + right, load(v, i * line + right) * scale)
    for i in range(n):
        store(scales, i * WIDTH, splat(1.0))
    for at in range(0, noted * n * _NOTE, WIDTH):
        store(notes, at, splat(0.0))


@inlined
def _shear(upper: Any, lower: Any, notes: Array, note: int) -> tuple[Any, Any]:
    up, down = load(notes, note), load(notes, note + WIDTH)
    return multiply_add(up, lower, upper), multiply_add(down, upper, lower)
