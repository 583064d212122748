"""One method per file, each written once against the centred matrix."""

import math
from dataclasses import replace

from ..backends.base import FLOAT32, FLOAT64, UNASKED_BYTES
from ..contract import Contract
from ..matrix.centred import CentredMatrix
from .choice import Problem, direct_seconds, iteration_budget, routes
from .direct import small, steps
from .estimate import leaves_small_columns_unresolved
from .iteration import operators
from .spectrum import Request, Spectrum
from .textbook import by_covariance, by_svd

_SOLVERS = {"svd": small.solve, "covariance_eigh": by_covariance, "full": by_svd}


def solve(matrix: CentredMatrix, request: Request, svd_solver: str) -> Spectrum:
    """A Gram of columns keeps each one's own precision. Iteration and a Gram of rows do not.

    They stop at float32's floor, under which a large column can put all the others' components.
    Those would pass for null, so they are found again, to float64's floor.
    """
    found, contract = _first_answer(matrix, request, svd_solver), request.contract
    if not found.solver.startswith(("randomized", "row_gram")) or request.precision == FLOAT32:
        return found
    finer, k = contract._replace(floor=Contract.of(FLOAT64).floor), len(found.errors)
    if finer == contract or not leaves_small_columns_unresolved(
        found.singular_values[:k], found.errors, request.rank, contract.relative, matrix.columns
    ):
        return found
    again = _first_answer(matrix, replace(request, contract=finer, precision=FLOAT64), svd_solver)
    return again if again.meets(contract) else found


def _first_answer(matrix: CentredMatrix, request: Request, svd_solver: str) -> Spectrum:
    """The answer of the first route that does not give way. "stream" was the caller's to take."""
    is_large = steps.gram_bytes(request.limit) > UNASKED_BYTES
    problem = Problem(
        *matrix.shape,
        request.n_components,
        matrix.dtype == FLOAT64,
        svd_solver,
        request.precision,
        request.contract.relative,
        matrix.weights.roots is not None,
        matrix.source.costs,
        matrix.backend.rates,
        matrix.backend.free_bytes() if is_large else math.inf,
    )
    for route in routes(problem):
        if route in _SOLVERS and (spectrum := _SOLVERS[route](matrix, request)):
            return spectrum
        if route == "randomized":
            seconds = iteration_budget(problem), direct_seconds(problem)
            spectrum = operators.solve(matrix, request, problem, *seconds)
            if spectrum:
                return spectrum
    return steps.solve(matrix, request)
