"""Guess whether a float32 Gram will meet the contract. A wrong guess costs time, never accuracy."""

from __future__ import annotations

import numpy as np

from ...backends import CPU
from ...backends.base import EPS, FLOAT32, Array, Vector
from ...backends.cpu.sparse_costs import FLOAT32_DENSITY
from ...backends.cpu.threads import blas_threads
from ...matrix.centred import CentredMatrix
from ..spectrum import Request

_TRIVIAL_WORK = 4e6  # multiplications, below which float64 costs less than guessing
_SAMPLE_VALUES = 2**20
_VERY_LONG = 1024  # rows for each column, from which a sample's eigenvalues cost 3% of the pass
_LEAST_TAIL = 1e-3  # the trace is good to about 2e-6, and the tail's norm must be to 1e-3


def float32_may_do(matrix: CentredMatrix, request: Request) -> bool:
    rows, columns = matrix.shape
    order, length = min(rows, columns), max(rows, columns)
    speedup = matrix.backend.float32_speedup(order)
    if request.contract.relative < 8 * EPS[FLOAT32] or speedup <= 1:
        return False
    if request.n_components == "mle":
        return False  # it weighs the values that it drops too, whose errors nobody checks
    if matrix.source.entries < FLOAT32_DENSITY * rows * columns:
        return False
    if length * order * max(order, 32) < _TRIVIAL_WORK:
        return False
    if speedup > 8:
        return True  # a wasted pass is little beside the one that follows
    k, is_long = request.count, length >= 32 * order
    if k is None or (4 * k <= order and (order > 256 or not is_long)):
        return True
    if columns > rows or not (is_long or (length >= 8 * order and 2 * k <= order)):
        return False  # a sample would cost a good part of the pass
    # The estimate is about 3ε over the kth eigenvalue, which a sample puts a little low.
    needed = 2.5 * EPS[FLOAT32] / request.contract.relative
    with blas_threads().single():  # BLAS's threads would spin on into the pass
        count = min(rows // 32, 8 * columns, _SAMPLE_VALUES // columns)
        sample = matrix.sample(max(count, 2 * columns) + 64)
        if not _has_eigenvalues(sample, k, needed, is_long):
            return False
        return k == order or length < _VERY_LONG * order or _has_tail(sample, k)


def _has_tail(sample: Vector, count: int) -> bool:
    """Whether the components that are not kept hold enough variance for float32 to measure."""
    values = np.linalg.eigvalsh(sample.T @ sample)
    return bool(values[:-count].sum() > _LEAST_TAIL * values.sum())


def _has_eigenvalues(sample: Vector, count: int, size: float, thorough: bool) -> bool:
    """Whether so many eigenvalues of the varying columns' correlation matrix exceed `size`."""
    squares = np.einsum("ij,ij->j", sample, sample)
    if not np.isfinite(squares).all():
        return False
    live = np.flatnonzero(squares)

    def excess(chosen: Array) -> Vector:
        unit = sample.take(chosen, axis=1)
        unit /= np.sqrt(squares[chosen])
        shifted: Vector = unit.T @ unit - size * np.eye(len(chosen))
        return shifted

    # Eigenvalues interlace, so it is enough that some `count` columns have them.
    some = live[:: max(len(live) // count, 1)][:count]
    if CPU.cholesky(excess(some)) is not None:
        return True
    return thorough and count < len(live) and bool(np.linalg.eigvalsh(excess(live))[-count] > 0)
