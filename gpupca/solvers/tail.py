"""Measure what some components leave unexplained, where the trace less their variances cancels."""

from contextlib import suppress

from ..backends.algebra import orthonormal
from ..backends.base import FLOAT32, FLOAT64, Array, DType
from ..contract import Contract, Tail
from ..matrix.centred import CentredMatrix
from ..matrix.columns import RangeError
from . import estimate
from .spectrum import Spectrum


def with_measured_tail(
    found: Spectrum, matrix: CentredMatrix, contract: Contract, basis: Array, axis: int
) -> Spectrum:
    """One more pass, if the tail alone misses the contract and that pass could mend it.

    `basis` has the kept singular vectors as its columns: the left ones if `axis` is 1.
    """
    sigma, tail = found.singular_values[: len(found.errors)], found.tail
    if not contract.is_met(sigma, found.errors) or contract.holds_tail(tail, sigma[0]):
        return found
    total = estimate.norm(sigma) + tail.norm

    def given(residual: float, precision: DType) -> Spectrum:
        norm, error, _ = estimate.tail_of_residual(residual, found.leak, total)
        if precision == FLOAT32:
            error += estimate.float32_residual_error(residual, total, len(sigma))
        return found._replace(tail=Tail(norm, error, tail.length))

    rates, measured = matrix.backend.rates, found
    is_slow = matrix.dtype == FLOAT32 and rates.has_slow_float64
    for precision in (FLOAT32, FLOAT64) if is_slow else (FLOAT64,):
        if given(tail.norm + tail.error, precision).meets(contract):
            with suppress(RangeError):
                residual = matrix.residual_norm(orthonormal(basis), axis, precision)
                if (measured := given(residual, precision)).meets(contract):
                    break
    return measured
