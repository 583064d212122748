"""What some components leave unexplained: by difference, or by a pass where that cancels."""

import math

import numpy as np

from ..backends.algebra import orthonormal
from ..backends.base import EPS, FLOAT64, Array, Vector
from ..contract import Contract, Tail
from ..matrix.centred import MOST_CANCELLATION, CentredMatrix
from . import estimate
from .spectrum import Request, Spectrum

_SQUARES_ROUNDING = 4 * EPS[FLOAT64] * MOST_CANCELLATION  # of a column's pairwise sum, once centred


def tail_by_trace(matrix: CentredMatrix, request: Request, sigma: Vector, doubt: float) -> Tail:
    """From the columns' squares, less those of the kept σ, whose sum is off by `doubt`²."""
    total = estimate.norm(np.sqrt(matrix.columns.squares()))
    doubt = math.hypot(doubt, _SQUARES_ROUNDING**0.5 * total)
    return estimate.tail_of_trace(total, sigma, doubt)._replace(length=request.limit - len(sigma))


def with_measured_tail(
    found: Spectrum, matrix: CentredMatrix, contract: Contract, basis: Array
) -> Spectrum:
    """One more pass, if the tail alone misses the contract and that pass could mend it.

    `basis` has the kept singular vectors of the matrix's shorter side as its columns.
    """
    sigma, tail = found.singular_values[: len(found.errors)], found.tail
    if not contract.is_met(sigma, found.errors) or contract.holds_tail(tail, sigma[0]):
        return found
    total = estimate.norm(sigma) + tail.norm

    def given(residual: float) -> Spectrum:
        measured = estimate.tail_of_residual(residual, found.leak, total)
        return found._replace(tail=measured._replace(length=tail.length))

    if not given(tail.norm + tail.error).meets(contract):
        return found
    return given(matrix.residual_norm(orthonormal(basis)))
