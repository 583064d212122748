"""A few components of a large matrix by block Krylov iteration, stopped by residuals."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from ...backends.algebra import column_norms, orthonormal, random_block
from ...backends.base import EPS, FLOAT32, FLOAT64, DType, Vector
from ...matrix.centred import CentredMatrix
from ...matrix.columns import RangeError
from ...matrix.gram import LIKE_TERMS_DRIFT
from .. import estimate
from ..spectrum import Request, Spectrum
from ..tail import tail_by_trace, with_measured_tail
from .basis import Bidiagonalisation, Ritz
from .stopping import is_hopeless

_FEWEST_BLOCKS, _MOST_BLOCKS = 3, 8
_MOST_PASSES = 10_000  # after which, with no other route, the answer comes with its large errors
# A direction is off by at most residual/gap, and the contract allows it 10 allowances/gap.
_DIRECTION_ALLOWANCES = 8


def block_width(k: int, sparse: bool = False) -> int:
    """Wider than k, so that a repeated σ is found as often as it occurs.

    BLAS multiplies 8 columns at a time, so rounding up to that costs dense data nothing.
    """
    multiple = 4 if sparse else 8
    return -(-(k + max(4, k // 8)) // multiple) * multiple


def block_count(order: int, width: int) -> int:
    """How many blocks each basis holds, or 0 if a matrix with this shorter side is too small."""
    # The small SVD's cost grows as the cube of the basis, so wide blocks restart sooner.
    blocks = min(_MOST_BLOCKS, max(512 // width, 5), order // (2 * width))
    return blocks if blocks >= _FEWEST_BLOCKS else 0


def solve(matrix: CentredMatrix, request: Request, budget: float) -> Spectrum | None:
    """The leading components, or None if the direct route, worth `budget` passes, is better."""
    assert request.count is not None
    width = block_width(request.count, matrix.source.kind == "sparse")
    if not (blocks := block_count(request.limit, width)):
        return None
    size = 8 * (1.5 * blocks + 4) * width * sum(matrix.shape)
    matrix.backend.require(size, f"Iterating for {request.count} components", "Ask for fewer.")
    rng = np.random.default_rng(request.seed)
    start = orthonormal(random_block(matrix.backend, matrix.shape[1], width, rng))
    precisions = _precisions(matrix, request)
    for precision in precisions:
        space = Bidiagonalisation(matrix, start, blocks, precision, rng)
        try:
            ritz = _iterate(space, matrix, request, precision, budget)
        except RangeError:
            if precision == precisions[-1]:
                raise
            continue
        if ritz is None:
            return None
        spectrum = _finish(space, ritz, matrix, request, precision)
        if not spectrum.meets(request.contract):
            is_wide = matrix.shape[1] > matrix.shape[0]
            basis = (space.left_vectors if is_wide else space.right_vectors)(request.count)
            spectrum = with_measured_tail(spectrum, matrix, request.contract, basis)
        if spectrum.meets(request.contract):
            break
        start = space.right_vectors(width)
        del space  # before the next one takes as much room
    return spectrum


def _precisions(matrix: CentredMatrix, request: Request) -> list[DType]:
    if request.precision is not None:
        return [request.precision]
    narrow = request.contract.relative >= 8 * EPS[FLOAT32] and matrix.source.kind != "sparse"
    return [FLOAT32, FLOAT64] if narrow else [FLOAT64]


def _iterate(
    space: Bidiagonalisation,
    matrix: CentredMatrix,
    request: Request,
    precision: DType,
    budget: float,
) -> Ritz | None:
    """Step until the errors fit in half of the allowance, which leaves the rest to rounding."""
    k, shortfalls = request.count, []
    while True:
        ritz = space.step()
        allowance = np.maximum(request.goal(ritz.sigma)[:k] / 2, 1e-300)
        # float32 products cannot resolve a residual below their own rounding.
        unsettled = ritz.residuals[:k] > (precision == FLOAT32) * EPS[FLOAT32] * ritz.sigma[0]
        excess = _errors(ritz, request)[:k] / allowance
        is_done = not (excess[unsettled] > 1).any()
        if is_done and _leaves_the_tail(ritz, unsettled, matrix, request):
            return ritz
        if matrix.passes >= _MOST_PASSES:
            return ritz
        shortfalls.append(math.log((ritz.residuals[:k] / allowance).max()))
        if is_hopeless(shortfalls, budget):
            return None


def _leaves_the_tail(
    ritz: Ritz, unsettled: NDArray[np.bool_], matrix: CentredMatrix, request: Request
) -> bool:
    """Whether the directions leak too little to matter, beside the least that the tail can be."""
    k = len(unsettled)
    sigma, rest = ritz.sigma[:k], ritz.sigma[k:]
    leak = 2 * estimate.leak(sigma, ritz.residuals[:k] * unsettled, rest[0])
    tail = tail_by_trace(matrix, request, sigma, leak)
    least = max(tail.norm - tail.error, estimate.norm(rest))
    at_least = estimate.tail_of_residual(least, leak, 0.0)._replace(length=tail.length)
    return request.contract.holds_tail(at_least, sigma[0])


def _errors(ritz: Ritz, request: Request) -> Vector:
    """Each σ's error, raised where its direction is the further from meeting the contract."""
    of_values = estimate.iteration_error(ritz.sigma, ritz.residuals, request.limit)
    return np.maximum(of_values, ritz.residuals / _DIRECTION_ALLOWANCES)


def _finish(
    space: Bidiagonalisation, ritz: Ritz, matrix: CentredMatrix, request: Request, precision: DType
) -> Spectrum:
    """Add the products' rounding, which residuals cannot see, to the errors."""
    k = request.kept(ritz.sigma)
    sigma, right = ritz.sigma[:k], space.right_vectors(k)
    errors, residuals = _errors(ritz, request)[:k], ritz.residuals[:k]
    direct = estimate.product_error(sigma, max(matrix.shape), matrix.passes)  # of the first order
    if precision == FLOAT64:
        errors, residuals = errors + direct, residuals + 4 * EPS[FLOAT64] * sigma[0]
    else:
        # One more product measures it. In float64 it also gives σ all but free of that rounding.
        size = float(sigma[0]) or 1.0
        image = matrix.product(right, request.precision or FLOAT64) / size
        miss = image - space.left_vectors(k) * matrix.backend.asarray(sigma / size)
        sigma, rounding = size * column_norms(image), 2 * size * column_norms(miss)
        # It does not see the transposed products, whose sums may be of like terms.
        residuals = residuals + rounding + LIKE_TERMS_DRIFT * EPS[FLOAT32] * size
        if request.precision is None:
            errors += np.maximum(
                estimate.rounding_error(ritz.sigma, rounding), rounding / _DIRECTION_ALLOWANCES
            )
        else:
            errors, direct = errors + rounding, rounding
    leak = estimate.leak(sigma, residuals, ritz.sigma[k])
    doubt = math.hypot(leak, estimate.norm(np.sqrt(2 * sigma) * np.sqrt(direct)))
    order = np.argsort(-sigma, kind="stable")
    directions = right.T[matrix.backend.asarray(order)]
    tail = tail_by_trace(matrix, request, sigma, doubt)
    return Spectrum(sigma[order], directions, errors[order], tail, leak, "randomized", precision)
