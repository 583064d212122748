"""What the iteration runs on: the data itself, dense or sparse, or a Gram that has been formed."""

import math
from dataclasses import replace

import numpy as np

from ...backends import backend_of
from ...backends.base import FLOAT32, FLOAT64, Array, DType, Vector
from ...contract import Contract
from ...matrix.centred import CentredMatrix
from ...matrix.columns import RangeError
from ...sources.costs import FormedCosts
from ..problem import Problem
from ..spectrum import Request, Spectrum
from ..tail import with_measured_tail
from . import plan
from .lanczos import Lanczos, Operator
from .stopping import Totals, Verdict

# A Gram's eigenpairs are judged again beside its own rounding, and by residuals alone.
_GRAM_SHARE = 1 / 16


def solve(
    matrix: CentredMatrix, request: Request, problem: Problem, budget: float, direct: float
) -> Spectrum | None:
    """The leading components, or None if the direct route is better. See `Lanczos` for the rest."""
    # Those who ask for iteration in float64 compare it with ARPACK, which goes on to rounding.
    if problem.svd_solver != "auto" and request.contract == Contract.of(FLOAT64):
        request = replace(request, thorough=True)
    operator = _Data(matrix, request)
    found = Lanczos(operator, problem, request, budget, direct).solve()
    if found is None or not operator.axis:
        return found
    return found._replace(directions=matrix.axes(found.directions, np.dtype(found.precision)))


def eigenpairs_problem(order: int, k: int | float | str | None, like: Problem) -> Problem:
    return Problem(
        order, order, k, like.double, "auto", FLOAT64, costs=FormedCosts(), rates=like.rates
    )


def leading_eigenpairs(
    gram: Array, squares: Vector, request: Request
) -> tuple[Vector, Array, Vector] | None:
    """k + 1 eigenvalues, eigenvectors as rows and residuals, or None if `eigh` is faster."""
    order, rates, contract = len(gram), backend_of(gram).rates, request.contract
    like = Problem(order, order, None, not request.is_within_reach(FLOAT32), rates=rates)
    problem, budget = eigenpairs_problem(order, request.n_components, like), rates.eigh(order)
    if not plan.pays(problem, budget):
        return None
    strict = Contract(contract.relative * _GRAM_SHARE, contract.floor * _GRAM_SHARE, 0.0)
    operator = _Formed(gram, squares)
    found = Lanczos(operator, problem, replace(request, contract=strict), budget).solve()
    if found is None:
        return None
    sigma = found.singular_values
    # The last value is only a bound on those that follow, so it borrows a direction.
    directions = backend_of(gram).xp.concatenate([found.directions, found.directions[-1:]])
    return operator.unit * sigma**2, directions, operator.unit * np.append(found.errors, 0.0)


class _Data(Operator):
    """AᵀA, or AAᵀ if that is much the smaller. Each product is one pass."""

    def __init__(self, matrix: CentredMatrix, request: Request) -> None:
        self.backend, self.axis = matrix.backend, int(matrix.shape[1] > 2 * matrix.shape[0])
        self._matrix, self._request = matrix, request
        first = later = request.precision or FLOAT64
        may_narrow = request.is_within_reach(FLOAT32) and not request.precision
        if may_narrow and matrix.source.costs.has_float32_products:
            first = FLOAT32
        try:
            matrix.survey(first)
        except RangeError:  # float64 has room for the square of any float32
            matrix.survey(first := later)
        self.precisions, self._unit = (first, later), matrix.unit

    def times(self, block: Array, precision: DType) -> Array:
        self._matrix.survey(precision)
        return self._matrix.gram_times(block / self._unit, precision, self.axis) / self._unit

    def totals(self) -> Totals:
        matrix = self._matrix
        norm = matrix.norm * (matrix.unit / self._unit)
        doubt = norm * math.sqrt(matrix.squares_rounding)
        return Totals(norm, doubt, matrix.shape[1 - self.axis], max(matrix.shape))

    def finished(self, verdict: Verdict, vectors: Array) -> tuple[Spectrum, bool]:
        found, contract = verdict.spectrum(vectors.T).times(self._unit), self._request.contract
        found = with_measured_tail(found, self._matrix, contract, vectors, self.axis)
        return found, found.meets(contract)


class _Formed(Operator):
    """The Gram has squared the spectrum already, so a further start is only for repeated values."""

    precisions = FLOAT64, FLOAT64

    def __init__(self, gram: Array, squares: Vector) -> None:
        self.backend, self.unit = backend_of(gram), float(squares.max()) or 1.0
        self._gram = gram / self.unit
        self._norm = math.sqrt(max(float(self._gram.trace()), 0.0))

    def times(self, block: Array, precision: DType) -> Array:
        return (block.T @ self._gram).T  # BLAS likes rows

    def totals(self) -> Totals:
        order = len(self._gram)
        return Totals(self._norm, 0.0, order, order)

    def finished(self, verdict: Verdict, vectors: Array) -> tuple[Spectrum, bool]:
        """Its errors are those of the eigenvalues, in the first order."""
        found = verdict.spectrum(vectors.T)
        errors = np.maximum(2 * found.errors, verdict.residuals())
        return found._replace(errors=errors * np.maximum(verdict.sigma, errors)), True
