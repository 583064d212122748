"""A few components of a large matrix by block Krylov iteration, stopped by residuals."""

import math

import numpy as np
from numpy.typing import NDArray

from ...backends.algebra import column_norms, orthonormal, random_block
from ...backends.base import EPS, FLOAT32, FLOAT64, DType, Vector
from ...matrix.centred import CentredMatrix
from ...matrix.columns import RangeError
from ...matrix.gram import LIKE_TERMS_DRIFT
from ...sources.costs import Costs
from .. import estimate
from ..problem import Problem
from ..spectrum import Request, Spectrum
from ..tail import tail_by_trace, with_measured_tail
from .basis import Bidiagonalisation, Ritz
from .stopping import is_hopeless

_FEWEST_BLOCKS, _MOST_BLOCKS = 3, 8
MOST_PASSES = 10_000  # after which, with no other route, the answer comes with its large errors
# A direction is off by at most residual/gap, and the contract allows it 10 allowances/gap.
_DIRECTION_ALLOWANCES = 8
# To converge when σᵢ goes as 1/√i, to each precision's contract.
_TYPICAL_PASSES = {FLOAT32: 16, FLOAT64: 25}
# Fitted to benchmarks/routes.py. Operations in each pass: for each entry of the bases' new blocks,
# in all and for each vector; then on the host, for the small SVD and the interpreter.
_BASIS_ENTRY, _BASIS_VECTOR = 2000, 60
_SVD_CUBE, _SVD_SQUARE, _INTERPRETER = 2500, 200_000, 1e8
_WAITS = 4


def suits(problem: Problem) -> bool:
    return block_count(problem.order, block_width(problem.needed, problem.costs)) > 0


def typical_passes(problem: Problem) -> float:
    return _TYPICAL_PASSES[problem.dtype] * problem.costs.pass_factor


def pass_cost(problem: Problem) -> float:
    """In seconds."""
    width, rates = block_width(problem.needed, problem.costs), problem.rates
    product = problem.costs.product(problem.rows * problem.columns, width, problem.dtype, rates)
    bases = (problem.rows + problem.columns) * width * (_BASIS_ENTRY + _BASIS_VECTOR * width)
    on_host = _SVD_CUBE * width**3 + _SVD_SQUARE * width**2 + _INTERPRETER
    return product + bases / rates.float32 + on_host / rates.host + _WAITS * rates.wait


def block_width(k: int, costs: Costs) -> int:
    """Wider than k, so that a repeated σ is found as often as it occurs."""
    return math.ceil((k + max(4, k // 8)) / costs.width_step) * costs.width_step


def block_count(order: int, width: int) -> int:
    """How many blocks each basis holds, or 0 if a matrix with this shorter side is too small."""
    # The small SVD's cost grows as the cube of the basis, so wide blocks restart sooner.
    blocks = min(_MOST_BLOCKS, max(512 // width, 5), order // (2 * width))
    return blocks if blocks >= _FEWEST_BLOCKS else 0


def solve(matrix: CentredMatrix, request: Request, budget: float) -> Spectrum | None:
    """The leading components, or None if the direct route, worth `budget` passes, is better."""
    assert request.count is not None
    width = block_width(request.count, matrix.source.costs)
    blocks = block_count(request.limit, width)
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
    narrow = request.is_within_reach(FLOAT32) and matrix.source.costs.has_float32_products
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
        resolution = EPS[FLOAT32] * ritz.sigma[0] if precision == FLOAT32 else 0.0
        unsettled = ritz.residuals[:k] > resolution
        excess = _errors(ritz, request)[:k] / allowance
        is_done = not (excess[unsettled] > 1).any()
        if is_done and _leaves_the_tail(ritz, unsettled, matrix, request):
            return ritz
        if matrix.passes >= MOST_PASSES:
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
    return Spectrum(
        sigma[order], directions, errors[order], tail, leak, "randomized", precision.name
    )
