"""Singular values and directions from a one-pass summary, with their errors."""

from ..backends import backend_of
from ..backends.algebra import right_svd
from ..backends.base import EPS, FLOAT64, Array, Vector
from ..matrix.gram import LIKE_TERMS_DRIFT, Gram
from ..solvers import estimate
from ..solvers.direct.eigen import decompose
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
    if summary.digit_noise is not None:
        found = found._replace(precision="int8")
    return found._replace(solver="stream_factor" if summary.factored else "stream_gram")


def _scaled(summary: Summary, scale: Vector) -> Summary:
    divisor = backend_of(summary.matrix).asarray(scale)
    matrix = summary.matrix / divisor
    if not summary.factored:
        matrix /= divisor[:, None]
    scatter, noise = summary.scatter / scale / scale, summary.noise / scale / scale
    digits = None if summary.digit_noise is None else summary.digit_noise / scale / scale
    return summary._replace(matrix=matrix, scatter=scatter, noise=noise, digit_noise=digits)


def _from_gram(matrix: Array, summary: Summary, request: Request) -> Spectrum:
    rounding = estimate.merged_rounding(summary.depth, summary.factored)
    shared, noise = _EPS * LIKE_TERMS_DRIFT * summary.factored, 2 * _EPS * summary.noise
    gram = Gram(matrix, summary.scatter, rounding, shared=shared, noise=noise)
    gram = gram._replace(digit_noise=summary.digit_noise)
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
    noise = 2 * _EPS * summary.noise
    errors = estimate.merged_factor_error(sigma, directions, summary.scatter, noise, summary.depth)
    if summary.digit_noise is not None:
        errors += estimate.factor_digit_error(sigma, directions, summary.digit_noise)
    return request.select(sigma, directions, errors + summary.drift * sigma)
