"""The eigenvectors of groups of tridiagonal matrices, from their eigenvalues, in O(n) each.

T − λ is factored from both ends, and the vector is solved for outwards from the row where the two
factors meet with the least pivot (Parlett and Dhillon, 1997). Vectors that are found apart like
this are orthogonal only to about ε·‖T‖ over the gap between their eigenvalues.
"""

from typing import Any

import numpy as np

from ...base import Array
from ..compiling import compiled, inlined
from ..lanes import WIDTH, if_positive, load, multiply_add, root, splat, store

_NUDGE = 1e-100  # it moves no pivot but zero


@inlined
def least_gap(values: Array, n: int) -> Any:
    least = splat(np.inf)
    for i in range(n):
        value, nearest = load(values, i * WIDTH), splat(np.inf)
        for j in range(i):
            gap = abs(value - load(values, j * WIDTH))
            nearest = if_positive(nearest - gap, gap, nearest)
        least = if_positive(least - nearest, nearest, least)
    return least


@compiled
def twist(
    diagonal: Array, off: Array, values: Array, v: Array, n: int, line: int, room: Array
) -> None:
    """Fill the rows of `v`. `room` holds four rows."""
    zero, one, nudge, end = splat(0.0), splat(1.0), splat(_NUDGE), n * WIDTH
    lower, upper, above, below = 0, end, 2 * end, 3 * end  # two multipliers, and two pivots
    for k in range(n):
        value, row = load(values, k * WIDTH), k * line
        top, bottom = load(diagonal, 0) - value, load(diagonal, end - WIDTH) - value
        for i in range(0, end - WIDTH, WIDTH):
            j = end - 2 * WIDTH - i
            store(room, above + i, top)
            store(room, below + j + WIDTH, bottom)
            down = (zero - load(off, i)) / (top + nudge)
            up = (zero - load(off, j)) / (bottom + nudge)
            store(room, lower + i, down)
            store(room, upper + j + WIDTH, up)
            top = multiply_add(down, load(off, i), load(diagonal, i + WIDTH) - value)
            bottom = multiply_add(up, load(off, j), load(diagonal, j) - value)
        store(room, below, bottom)
        store(room, lower + end - WIDTH, zero)
        store(room, upper, zero)

        least, meeting = abs(top), splat(end - WIDTH)
        for i in range(0, end - WIDTH, WIDTH):
            pivots = load(room, above + i) + load(room, below + i)
            pivot = abs(pivots - (load(diagonal, i) - value))
            meeting = if_positive(least - pivot, splat(i), meeting)
            least = if_positive(least - pivot, pivot, least)

        rising = falling = squares = zero
        for i in range(0, end, WIDTH):  # each half is zero on the far side of the meeting
            j = end - WIDTH - i
            rising = multiply_add(load(room, lower + j), rising, _is_zero(meeting - splat(j)))
            falling = multiply_add(load(room, upper + i), falling, _is_zero(meeting - splat(i)))
            store(room, above + j, rising)
            store(room, below + i, falling)
            squares = squares + multiply_add(rising, rising, falling * falling)
        factor = one / root(squares - one)
        for i in range(0, end, WIDTH):
            entry = if_positive(meeting - splat(i), load(room, above + i), load(room, below + i))
            store(v, row + i, entry * factor)


@inlined
def _is_zero(lanes: Any) -> Any:
    return if_positive(abs(lanes), splat(0.0), splat(1.0))
