"""Guess whether a cheap Gram will meet the contract. A wrong guess costs time, never accuracy."""

import numpy as np

from ...backends import CPU
from ...backends.base import EPS, Arithmetic, Array, Vector
from ...backends.cpu.threads import blas_threads
from ...matrix.centred import CentredMatrix
from ..spectrum import Request, Spectrum

_TRIVIAL_WORK = 4e6  # multiplications, below which float64 costs less than guessing
_LEAST_ORDER = 32  # fewer columns take as long, since reading them is the cost
_FREE_SPEEDUP = 8  # beyond it, a wasted pass is little beside the one that follows
_SAMPLE_VALUES, _SAMPLED_ORDER = 2**20, 256
# Rows for each column. From the last, a sample's eigenvalues cost 3% of the pass.
_FAIRLY_LONG, _LONG, _VERY_LONG = 8, 32, 1024
_LEAST_TAIL = 1e-3  # the trace is good to about 2e-6, and the tail's norm must be to 1e-3


def is_trivial(shape: tuple[int, int]) -> bool:
    order, length = sorted(shape)
    return length * order * max(order, _LEAST_ORDER) < _TRIVIAL_WORK


def sample_size(rows: int, columns: int) -> int:
    """The rows that show a spectrum, or none where they would cost a good part of the pass."""
    is_cheap = columns <= _SAMPLED_ORDER and rows >= _LONG * columns
    return _rows_for_a_spectrum(rows, columns) if is_cheap else 0


def _rows_for_a_spectrum(rows: int, columns: int) -> int:
    count = min(rows // _LONG, _FAIRLY_LONG * columns, _SAMPLE_VALUES // columns)
    return max(count, 2 * columns) + 64


def float32_may_do(arithmetic: Arithmetic, matrix: CentredMatrix, request: Request) -> bool:
    (rows, columns), (order, length) = matrix.shape, sorted(matrix.shape)
    if not request.is_within_reach(arithmetic.precision) or arithmetic.speedup <= 1:
        return False
    if request.n_components == "mle":
        return False  # it weighs the values that it drops too, whose errors nobody checks
    if not matrix.source.costs.float32_gram_pays(rows * columns):
        return False
    if arithmetic.speedup > _FREE_SPEEDUP:
        return True
    k, is_long = request.count, length >= _LONG * order
    if k is None or (4 * k <= order and (order > _SAMPLED_ORDER or not is_long)):
        return True
    if columns > rows or not (is_long or (length >= _FAIRLY_LONG * order and 2 * k <= order)):
        return False  # a sample would cost a good part of the pass
    # The estimate is about 3ε over the kth eigenvalue, which a sample puts a little low.
    needed = 2.5 * EPS[arithmetic.precision] / request.contract.relative
    with blas_threads().single():  # BLAS's threads would spin on into the pass
        sample = matrix.sample(_rows_for_a_spectrum(rows, columns))
        if not _has_eigenvalues(sample, k, needed, is_long):
            return False
        return k == order or length < _VERY_LONG * order or _has_tail(sample, k)


def digits_short(found: Spectrum, request: Request) -> int:
    """How many more digits an answer that missed needs. Each divides its bound by 256."""
    sigma = found.singular_values[: len(found.errors)]
    return 1 if request.contract.is_met(sigma, found.errors / 256) else 2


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
