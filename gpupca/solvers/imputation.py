"""PCA of a matrix with gaps: fill them with means, and perhaps then again from each fit in turn.

The rounds end where the regularised iterative PCA of Josse and Husson (2012) does: the gaps hold
the reconstruction, with each component shrunk by 1 − noise variance / its own variance. They take
one step towards that for each fit. Solving for it instead needs a fraction of the fits.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends.base import Vector
from ..contract import Contract
from ..matrix.centred import CentredMatrix
from ..matrix.means import Means, column_means
from ..options import Options
from ..sources.gaps import Fill, Prior, ridge
from . import solve
from .spectrum import Request, Spectrum

MOST_ROUNDS = 500
# The default distance from where the rounds would end. Gaps leave σ far less certain than this.
_SETTLED = Contract(relative=1e-5, floor=1e-7, storage=0.0)
_SOLVER_SHARE = 0.1  # of `tol`, for each round's solver, whose error would pass for movement
_MARGIN = 3  # on the movement still to come, since slower modes show as the quick ones die away
_SLOWEST_RATE = 0.999


class Gaps(NamedTuple):
    """What a fit learnt of its gaps."""

    means: Means
    dimensions: float  # how many components there could be, for the noise variance
    passes: int  # besides those of the last round
    rounds: int = 1
    drift: tuple[float, float] = (0.0, 0.0)  # from the rounds' limit, as shares of σᵢ and of σ₁
    is_settled: bool = True


def solve_with_gaps(
    bare: CentredMatrix, request: Request, options: Options, names: Sequence[str] | None
) -> tuple[Spectrum, CentredMatrix, Gaps]:
    """The answer, and the filled matrix that it is the PCA of. `bare` has not been read yet."""
    weights = bare.weights
    means = column_means(bare.source, weights, names)
    if means.empty.all():
        raise ValueError("X has no values: every entry is missing.")
    rows = max(weights.total, weights.rows)
    gaps = Gaps(means, min(rows, bare.shape[1]), means.passes)
    if options.missing == "iterative":
        gaps = gaps._replace(dimensions=min(rows, int((~means.empty).sum())))
        if means.gaps > weights.rows * int(means.empty.sum()):
            return _iterate(bare, request, options, gaps)
    matrix = bare.filled(means.fill)
    return solve(matrix, request, options.svd_solver), matrix, gaps


def _iterate(
    bare: CentredMatrix, request: Request, options: Options, gaps: Gaps
) -> tuple[Spectrum, CentredMatrix, Gaps]:
    k, most = request.count, min(request.rank, int(gaps.dimensions)) - 1
    assert k is not None
    if k > most:
        raise ValueError(
            f"n_components={k} would reproduce any values at all in the gaps of X. "
            f"Use missing='mean'{f', or keep at most {most}' * (most > 0)}."
        )
    goal = _SETTLED
    if options.tol is not None:
        goal = goal._replace(relative=options.tol, floor=request.contract.floor)
        request = replace(request, contract=Contract.of(bare.dtype, _SOLVER_SHARE * options.tol))
    history: list[Vector] = []
    matrix = bare.filled(gaps.means.fill)
    while True:
        spectrum = solve(matrix, request, options.svd_solver)
        history.append(np.append(spectrum.singular_values[:k], spectrum.tail.norm))
        shortfall = _shortfall(history, goal)
        if shortfall <= 1 or len(history) == MOST_ROUNDS:
            break
        prior = _prior(matrix, spectrum, gaps.dimensions)
        gaps = gaps._replace(passes=gaps.passes + matrix.passes + 1)
        matrix = bare.filled(prior.fill(bare.source.factors(prior), bare.backend))
    drift = shortfall * goal.relative, shortfall * goal.floor
    gaps = gaps._replace(rounds=len(history), drift=drift, is_settled=shortfall <= 1)
    return spectrum, matrix, gaps


def _shortfall(history: list[Vector], goal: Contract) -> float:
    """How far the values have yet to move, in units of the goal, if their steps shrink steadily."""
    if not history[-1][0]:  # constant data
        return 0.0
    if len(history) < 4:
        return np.inf
    # A small tail hardly shrinks any component, so it is held to no less than the last of them.
    allowed = goal.allowance(np.maximum(history[-1], history[-1][-2]))
    steps = (np.abs(np.diff(history[-4:], axis=0)) / allowed).max(axis=1)
    rate = min(float((steps[1:] / steps[:-1].clip(1e-300)).max()), _SLOWEST_RATE)
    return _MARGIN * float(steps[-1]) * rate / (1 - rate)


def _prior(matrix: CentredMatrix, spectrum: Spectrum, dimensions: float) -> Prior:
    backend, columns, k = matrix.backend, matrix.columns, len(spectrum.errors)
    # A constant column's loadings are rounding, which scaling would magnify in the next round.
    components = backend.asarray(spectrum.directions[:k]) * backend.asarray(columns.scatter > 0)
    scale = np.ones(matrix.shape[1]) if columns.scale is None else columns.scale
    ridges = ridge(spectrum.singular_values[:k], spectrum.tail.norm / (dimensions - k) ** 0.5)
    return Prior(Fill(columns.pivot, columns.remainder), scale, components, ridges)
