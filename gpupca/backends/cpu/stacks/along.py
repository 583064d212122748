"""Short sums along the rows of many matrices, which would cost BLAS a call for each matrix."""

from ...base import Array
from ..compiling import reassociated


@reassociated
def add_along(rows: Array, weights: Array, is_squared: bool, sums: Array) -> None:
    """sums[w, i, matrix] is rows[matrix, i], or its square, times weights[matrix, w]."""
    for matrix in range(len(rows)):
        for i in range(rows.shape[1]):
            for w in range(len(sums)):
                total = 0.0
                for j in range(rows.shape[2]):
                    entry = rows[matrix, i, j]
                    total += (entry * entry if is_squared else entry) * weights[matrix, w, j]
                sums[w, i, matrix] = total
