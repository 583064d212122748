"""One method per file, each written once against the centred matrix."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

from ..backends.base import FLOAT64
from ..contract import Contract
from ..matrix.centred import CentredMatrix
from .choice import Problem, choose, gram_bytes, iteration_budget, starts_narrow
from .direct import small
from .direct import steps as gram
from .iteration import krylov, lanczos
from .spectrum import Request, Spectrum
from .textbook import covariance, full


def solve(matrix: CentredMatrix, request: Request, svd_solver: str) -> Spectrum:
    """Run the solver that was asked for, or the one that `choose` picks."""
    if svd_solver == "covariance_eigh":
        return covariance.solve(matrix, request)
    if svd_solver == "full":
        return full.solve(matrix, request)
    if svd_solver == "auto" and (spectrum := small.solve(matrix, request)):
        return spectrum
    source = matrix.source
    problem = Problem(
        *matrix.shape,
        k=request.count,
        double=(request.precision or matrix.dtype) == FLOAT64,
        kind=source.kind,
        entries=source.entries,
        gpu=matrix.backend.name != "cpu",
        streamed=source.home is not matrix.backend,
        memory=matrix.backend.free_bytes() if gram_bytes(request.limit) > 2**27 else math.inf,
    )
    forced = svd_solver != "auto"
    if forced or choose(problem) == "randomized":
        spectrum = _iterate(matrix, request, problem, forced)
        if spectrum is not None:
            return spectrum
    return gram.solve(matrix, request)


def _iterate(
    matrix: CentredMatrix, request: Request, problem: Problem, forced: bool
) -> Spectrum | None:
    # Those who ask for iteration in float64 compare it with ARPACK, which goes on to rounding.
    request = replace(request, thorough=forced and request.contract == Contract.of(FLOAT64))
    if starts_narrow(problem):
        with suppress(lanczos.NeedsWideBlockError):
            return lanczos.solve(matrix, request, iteration_budget(problem, forced, narrow=True))
    return krylov.solve(matrix, request, iteration_budget(problem, forced))
