"""Gram–Schmidt for the rows of many matrices, which are nearly orthogonal already."""

import numpy as np

from ...base import Array
from ..compiling import compiled, reassociated

_KEPT = 0.5  # a pass that leaves this share of the squares has left no overlap (Kahan and Parlett)


@compiled
def orthonormalise(stack: Array, trusted: float) -> None:
    """In place. A row whose squares are over `trusted` times the first's needs only scaling."""
    for matrix in range(len(stack)):
        rows = stack[matrix]  # which Numba knows to be contiguous, unlike what a loop yields
        enough = trusted * _dot(rows[0], rows[0])
        for i in range(len(rows)):
            squares = _dot(rows[i], rows[i])
            if not squares > enough + 1e-280:
                squares = _cleared(rows, i, squares)
            if not squares:  # any direction will do, so take the axis that is least in use
                rows[i] = 0.0
                rows[i, _freest_axis(rows, i)] = 1.0
                squares = _cleared(rows, i, 1.0)
            row, factor = rows[i], 1 / np.sqrt(squares)
            for j in range(len(row)):
                row[j] *= factor


@compiled
def _cleared(rows: Array, i: int, squares: float) -> float:
    """Take the earlier rows out of row i. Its new squares are zero if only rounding was left."""
    for _ in range(2):
        for earlier in range(i):
            _subtract(rows[i], _dot(rows[earlier], rows[i]), rows[earlier])
        before, squares = squares, _dot(rows[i], rows[i])
        if squares > _KEPT * before + 1e-280:
            return float(squares)
    return 0.0


@compiled
def _freest_axis(rows: Array, count: int) -> int:
    use = np.zeros(rows.shape[1])
    for i in range(count):
        for j in range(len(use)):
            use[j] += rows[i, j] * rows[i, j]
    return int(np.argmin(use))


@reassociated
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@reassociated
def _subtract(row: Array, share: float, other: Array) -> None:
    for j in range(len(row)):
        row[j] -= share * other[j]
