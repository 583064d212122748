"""A float64 SVD, where it is quicker than a Gram: for tiny matrices, and nearly square ones."""

from ...backends import CPU
from ...backends.algebra import right_svd
from ...backends.base import FLOAT32
from ...matrix.centred import CentredMatrix
from ...matrix.sample import FEW_ROWS
from ..estimate import svd_error
from ..problem import Problem
from ..spectrum import Request, Spectrum

# Where the SVD and the Gram were level on a CPU. Reading a value costs as much as four columns do.
_MOST_WORK, _READING = 20_000, 4
_LARGEST_SQUARE, _NEARLY_SQUARE = 1024, 1.1
_GRAM_TOL = 1e-9  # a Gram does not give a square matrix's last σ more closely than this


def suits(problem: Problem) -> bool:
    is_plain = problem.costs.is_at_hand and not problem.weighted and not problem.rates.wait
    if not is_plain or problem.precision is FLOAT32:
        return False
    order, length = sorted((problem.rows, problem.columns))
    if length * order * (order + _READING) <= _MOST_WORK:
        return True
    is_strict = problem.double if problem.tol is None else problem.tol < _GRAM_TOL
    is_square = length <= min(_NEARLY_SQUARE * order, _LARGEST_SQUARE)
    return is_strict and is_square and problem.k in (None, order)


def solve(matrix: CentredMatrix, request: Request) -> Spectrum | None:
    """None if the values need the care of the general passes."""
    if (values := matrix.at_once()) is None:
        return None
    sigma, directions = CPU.svd(values)[1:] if max(matrix.shape) <= FEW_ROWS else right_svd(values)
    errors = 2 * svd_error(sigma, 0)  # the sums are longer than a factor's, and centring rounds
    return request.select(sigma, directions, errors)._replace(solver="svd")
