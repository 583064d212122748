"""Singular values and directions from one Gram matrix, with their errors."""

from typing import NamedTuple

import numpy as np

from ...backends.algebra import descending_eigh, host, right_svd, square_root
from ...backends.base import Array, Vector
from ...matrix.gram import Gram
from .. import estimate
from ..estimate import GramError
from ..iteration.operators import leading_eigenpairs
from ..spectrum import Request, Spectrum


class Eigenpairs(NamedTuple):
    values: Vector  # descending: all of them, or one more than those to be kept
    directions: Array  # rows
    errors: Vector  # the eigensolver's own, in each value


def decompose(gram: Gram, request: Request, whole: bool = False) -> Spectrum:
    """The cheapest decomposition that loses no more than the contract allows, if any does.

    Unless `whole` is set, it may leave out directions that are not kept.
    """
    # Working at unit size keeps errors, which are squares of small numbers, from underflowing.
    size = float(gram.squares.max()) or 1.0
    if not 1e-100 < size < 1e100:
        unit = gram.scaled(np.full(len(gram.squares), size**-0.5))
        return decompose(unit, request, whole).times(size**0.5)

    leading = None if whole else leading_eigenpairs(gram.matrix, gram.squares, request)
    if leading:
        pairs = Eigenpairs(*leading)
    else:
        values, vectors = descending_eigh(gram.matrix)
        pairs = Eigenpairs(values, vectors.T, estimate.eigensolver_bound(values, len(values)))
    forming = estimate.gram_error(gram, pairs.values, pairs.directions)
    found, contract = assess(gram, forming, pairs, request), request.contract
    is_met = found.meets(contract)
    exactly = pairs._replace(errors=np.zeros(len(pairs.values)))

    def would_do(forming: GramError, pairs: Eigenpairs) -> bool:
        return assess(gram, forming, pairs, request).meets(contract)

    # So far, what was not measured has been taken at its worst. Measure it if that could help.
    if not is_met and would_do(forming._replace(shared=exactly.errors), exactly):
        if not leading:
            pairs = pairs._replace(errors=estimate.eigensolver_error(gram.matrix, *pairs[:2]))
        if gram.measure and not would_do(forming, pairs):
            gram = gram.measure()
            forming = estimate.gram_error(gram, pairs.values, pairs.directions)
        found = assess(gram, forming, pairs, request)
        is_met = found.meets(contract)
    if leading and not is_met and would_do(forming, exactly):
        return decompose(gram, request, whole=True)
    if _hides_small_values(gram, found, request) or (not is_met and would_do(forming, exactly)):
        by_factor = request.select(*factor_spectrum(gram, square_root(gram.matrix, gram.squares)))
        if not is_met or by_factor.meets(contract):
            return by_factor
    return found


def assess(gram: Gram, forming: GramError, pairs: Eigenpairs, request: Request) -> Spectrum:
    """The spectrum that these eigenpairs of the Gram stand for."""
    values = np.maximum(pairs.values, 0.0)  # a negative eigenvalue is a lost σ
    sigma = np.sqrt(values)
    is_whole = len(values) == len(gram.squares)
    k = request.kept(sigma) if is_whole else len(values) - 1
    of_gram = np.maximum(forming.likely + forming.shared, 0.0)
    errors = of_gram + pairs.errors
    # Rounding may have pushed a value that belongs among the kept ones down out of them.
    reach = float((values + errors)[k:].max(initial=0.0))
    kept_errors = np.maximum(errors[:k], reach - values[:k]) if is_whole else errors[:k]
    spectrum = Spectrum(sigma, pairs.directions, estimate.root_error(sigma[:k], kept_errors))
    if k >= request.rank:
        return spectrum

    # The trace is the sum of all the eigenvalues, where they are known.
    trace = pairs.values.sum() if is_whole else host(gram.matrix.diagonal()).sum()
    solving = pairs.errors[k:] if is_whole else pairs.errors[:k]
    doubt = of_gram[:k].sum() + solving.sum() + estimate.trace_error(gram)
    tail = estimate.tail_of_trace(max(trace, 0.0) ** 0.5, sigma[:k], doubt**0.5)
    if is_whole:
        rest = slice(k, request.rank)
        each = estimate.root_error(sigma[rest], errors[rest])
        tail = min(estimate.tail_of_values(sigma[rest], each), tail, key=lambda tail: tail.error)
    # An error along v reaches directions among larger columns in proportion to their size.
    reaching = np.sqrt(gram.squares.max()) / np.sqrt(np.maximum(forming.exposures[:k], 1e-300))
    residuals = estimate.root_error(sigma[:k], of_gram[:k] * reaching + pairs.errors[:k])
    leak = estimate.leak(sigma[:k], residuals, reach**0.5)
    return spectrum._replace(tail=tail._replace(length=request.limit - k), leak=leak)


def factor_spectrum(gram: Gram, factor: Array) -> tuple[Vector, Array, Vector]:
    """Every σ, direction and error, from the SVD of the Gram's square root.

    An eigensolver's error is ε·σ₁² in σ². This one's is ε·σ₁ in σ, so it keeps all that a Gram
    with columns of very different sizes knows about its small values.
    """
    sigma, directions = right_svd(factor)
    return sigma, directions, estimate.factor_error(gram, factor, sigma, directions)


def _hides_small_values(gram: Gram, found: Spectrum, request: Request) -> bool:
    first, last = found.singular_values[[0, len(found.errors) - 1]] ** 2
    smallest = gram.squares.min(where=gram.squares > 0, initial=np.inf)
    largest, tol = gram.squares.max(), request.contract.relative
    return bool(estimate.blurs_small_columns(first, last, smallest, largest, tol))
