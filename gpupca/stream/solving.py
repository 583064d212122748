"""Singular values and directions from a one-pass summary, with their errors."""

from __future__ import annotations

import numpy as np

from ..backends import backend_of
from ..backends.algebra import right_svd
from ..backends.base import EPS, FLOAT64, Array, Vector
from ..matrix.gram import LIKE_TERMS_DRIFT, Gram
from ..solvers.direct.eigen import decompose
from ..solvers.estimate import batch_error, exposure, root_error, svd_error
from ..solvers.spectrum import Request, Spectrum
from .summary import Summary

_EPS = EPS[FLOAT64]


def solve(summary: Summary, scale: Vector | None, request: Request) -> Spectrum:
    """`scale` divides the columns."""
    backend = backend_of(summary.matrix)
    with backend.active():
        if scale is not None:
            summary = _scaled(summary, scale)
        if summary.factored:
            found = _from_factor(summary, request)
        else:
            found = _from_gram(summary.matrix, summary, request)
    return found._replace(solver="stream_factor" if summary.factored else "stream_gram")


def _scaled(summary: Summary, scale: Vector) -> Summary:
    divisor = backend_of(summary.matrix).asarray(scale)
    matrix = summary.matrix / divisor
    if not summary.factored:
        matrix /= divisor[:, None]
    scatter, noise = summary.scatter / scale / scale, summary.noise / scale / scale
    return summary._replace(matrix=matrix, scatter=scatter, noise=noise)


def _from_gram(matrix: Array, summary: Summary, request: Request) -> Spectrum:
    adding = 1 + summary.depth**0.5 / 2 + summary.factored * (4 + summary.depth**0.5)
    shared = _EPS * LIKE_TERMS_DRIFT * summary.factored
    noise = 2 * _EPS * summary.noise
    gram = Gram(matrix, summary.scatter, _EPS * adding, shared=shared, noise=noise)
    found = decompose(gram, request)
    if not (found.meets(request.contract) or summary.factored or found.is_whole):
        found = decompose(gram, request, whole=True)
    drift = summary.drift * found.singular_values[: len(found.errors)]
    return found._replace(errors=found.errors + drift)


def _from_factor(summary: Summary, request: Request) -> Spectrum:
    factor, backend = summary.matrix, backend_of(summary.matrix)
    columns = factor.shape[1]
    if request.count and 4 * request.count <= columns <= len(factor):
        # A few large components survive squaring, and then come far sooner than from an SVD.
        found = _from_gram(factor.T @ factor, summary, request)
        if found.meets(request.contract):
            return found
    if (missing := request.limit - len(factor)) > 0:
        factor = backend.xp.concatenate([factor, backend.xp.zeros((missing, columns))])
    sigma, directions = right_svd(factor)
    return request.select(sigma, directions, _factor_errors(summary, sigma, directions))


def _factor_errors(summary: Summary, sigma: Vector, directions: Array) -> Vector:
    """Rounding in the batches' Grams moves σ². Rounding in the factors and the SVD moves σ."""
    size = float(sigma[0]) or 1.0
    unit, shares = sigma / size, summary.scatter / size / size
    exposures = exposure(directions, summary.noise / size / size)
    squaring = root_error(unit, batch_error(2 * _EPS * exposures, unit**2))
    merging = (2 + summary.depth**0.5) * (np.sqrt(exposure(directions, shares)) + 2 * unit)
    errors: Vector = size * (squaring + _EPS * (merging + np.sqrt(shares.sum()) / 4))
    return errors + summary.drift * sigma + svd_error(sigma, len(shares))
