"""Which columns of a sparse matrix are cheaper to multiply as dense tiles, on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base import DType

# In float32 operations at the speed of a large matrix product. The first three double in float64.
_DENSE_PAIR = 1.15  # for each row and each ordered pair of dense columns
_DENSE_VALUE = 100.0  # to write a value of a tile
_MIXED_PAIR = 35.0  # for each sparse entry and each dense column
_SPARSE_PAIR = 3500.0  # for each ordered pair of sparse entries in one row
PRODUCT_ENTRY = 120.0  # for each entry and each column of a dense operand
TRANSPOSED_ENTRY = 8000.0

# Below this share of entries, a Gram's time goes on sparse products, which float32 does not speed.
FLOAT32_DENSITY = 0.02


def gram_cost(rows: float, dense: Any, sparse_entries: Any, precision: DType) -> Any:
    """The cost of a Gram matrix with this many dense columns, and entries in the others."""
    tiles = dense * (rows * (_DENSE_PAIR * dense + _DENSE_VALUE) + sparse_entries * _MIXED_PAIR)
    return tiles * precision.itemsize / 4 + _SPARSE_PAIR * sparse_entries * (sparse_entries / rows)


def busy_columns(counts: NDArray[Any], rows: int, precision: DType) -> NDArray[np.bool_]:
    """From each column's number of entries, those that the cheapest Gram matrix makes dense."""
    order = np.argsort(-counts, kind="stable")
    left = counts.sum() - np.cumsum(np.append(0.0, counts[order]))
    costs = gram_cost(rows, np.arange(len(left), dtype=float), left, precision)
    busy = np.zeros(len(counts), bool)
    busy[order[: costs.argmin()]] = True
    return busy
