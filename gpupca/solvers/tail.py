"""Measure what some components leave unexplained, where the trace less their variances cancels."""

from ..backends.algebra import orthonormal
from ..backends.base import Array
from ..contract import Contract
from ..matrix.centred import CentredMatrix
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

    def given(residual: float) -> Spectrum:
        measured = estimate.tail_of_residual(residual, found.leak, total)
        return found._replace(tail=measured._replace(length=tail.length))

    if not given(tail.norm + tail.error).meets(contract):
        return found
    return given(matrix.residual_norm(orthonormal(basis), axis))
