"""Sums of rows that keep the faint ones apart.

A running sum drops each term that is under half of its last place, and always the same way. Many
faint rows along one direction can hold a real share of its variance. If the probes dropped them as
the Gram does, they would show no error.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .base import FLOAT32, FLOAT64, Array, DType

# A square is dropped from a sum of 384 others once its root is 2^8 times smaller, or 2^22 times.
_FAINT = {FLOAT32: 2.0**-6, FLOAT64: 2.0**-20}


def faint_rows(shares: Array, precision: DType) -> Array:
    """Which columns of a host array are faint beside the largest, but not zero."""
    sizes = np.dot(np.ones(len(shares), shares.dtype), abs(shares))
    limit = _FAINT[precision] * sizes.max(initial=0)
    if not sizes.min(initial=np.inf) < limit < np.inf:
        return np.empty(0, np.intp)
    return np.flatnonzero((sizes < limit) & (sizes > 0))


def host_combination(matmul: Callable[..., Array], shares: Array, rows: Array) -> Array:
    """shares·rows. Rows with faint shares are summed apart, and so on among those."""
    if not len(faint := faint_rows(shares, rows.dtype)):
        return matmul(shares, rows)
    clear = shares.copy()
    clear[:, faint] = 0
    rest = host_combination(matmul, shares[:, faint], rows[faint])
    return matmul(clear, rows).astype(FLOAT64) + rest


def device_combination(xp: Any, matmul: Callable[..., Array], shares: Array, rows: Array) -> Array:
    """The same in two groups, with one read of the rows and no wait."""
    sizes = abs(shares).sum(axis=0)
    faint = shares * (sizes < _FAINT[rows.dtype] * sizes.max())
    both = matmul(xp.concatenate([shares - faint, faint]), rows)
    return both[: len(shares)].astype(FLOAT64, copy=False) + both[len(shares) :]
