"""One method per file, each written once against the centred matrix."""

import math

from ..backends.base import FLOAT64, UNASKED_BYTES
from ..matrix.centred import CentredMatrix
from .choice import Problem, iteration_budget, routes
from .direct import small, steps
from .iteration import operators
from .spectrum import Request, Spectrum
from .textbook import by_covariance, by_svd

_SOLVERS = {"svd": small.solve, "covariance_eigh": by_covariance, "full": by_svd}


def solve(matrix: CentredMatrix, request: Request, svd_solver: str) -> Spectrum:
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
            spectrum = operators.solve(matrix, request, problem, iteration_budget(problem))
            if spectrum:
                return spectrum
    return steps.solve(matrix, request)
