"""The textbook methods, each wholly in one precision, to show the breakdown."""

import numpy as np

from ..backends.algebra import host
from ..backends.base import EPS, FLOAT64
from ..matrix.centred import CentredMatrix
from ..matrix.columns import check_range
from ..matrix.gram import checked_gram, sized_probes, with_misses
from .direct.eigen import Eigenpairs, assess
from .estimate import eigensolver_error, gram_error, textbook_svd_error
from .spectrum import Request, Spectrum


def by_covariance(matrix: CentredMatrix, request: Request) -> Spectrum:
    """It fails near κ = 1/√ε."""
    backend, (rows, columns) = matrix.backend, matrix.shape
    precision = request.precision or matrix.dtype
    backend.require(
        (rows + 4 * columns) * columns * precision.itemsize,
        "svd_solver='covariance_eigh', which copies X and forms its covariance,",
        "Use svd_solver='auto'.",
    )
    centred = matrix.materialise(precision)
    scatter, squares = backend.matmul(centred.T, centred), host(matrix.columns.squares())
    check_range(host(scatter.diagonal()), squares > 0, rows, precision, scaled=False)
    sizes = squares**0.5
    probes = sized_probes(sizes, precision)
    images = backend.matmul(centred.T, backend.matmul(centred, backend.asarray(probes, precision)))
    del centred
    ascending, vectors = backend.eigh(scatter)

    # The rest only estimates the error, in float64 and at unit size.
    unit = matrix.unit
    gram = checked_gram(scatter.astype(FLOAT64, copy=False), squares, precision)
    gram = with_misses(gram, sizes, probes, host(images)).scaled(np.full(columns, 1 / unit))
    values, directions = host(ascending)[::-1] / unit / unit, vectors[:, ::-1].T.astype(FLOAT64)
    pairs = Eigenpairs(values, directions, eigensolver_error(gram.matrix, values, directions))
    found = assess(gram, gram_error(gram, values, directions), pairs, request).times(unit)
    kept = directions[: len(found.errors)]
    return found._replace(directions=kept, solver="covariance_eigh", precision=precision.name)


def by_svd(matrix: CentredMatrix, request: Request) -> Spectrum:
    backend, (rows, columns) = matrix.backend, matrix.shape
    precision = request.precision or matrix.dtype
    tall = rows >= columns
    backend.require(
        ((1 if tall else 4) * rows * columns + 6 * request.limit**2) * precision.itemsize,
        "svd_solver='full', which copies X,",
        "Use svd_solver='auto'.",
    )
    # A = QR has the singular values and directions of R, so the left vectors are never formed.
    if tall:
        _, values, directions = backend.svd(backend.triangle(matrix.materialise(precision, "F")))
    else:
        basis, triangle = backend.qr(matrix.materialise(precision).T)
        left, values, _ = backend.svd(triangle)
        directions = backend.matmul(basis, left).T
    sigma = host(values)
    errors = textbook_svd_error(sigma, matrix.norm * matrix.unit, EPS[precision])
    found = request.select(sigma, directions, errors)
    kept = directions[: len(found.errors)]
    return found._replace(directions=kept, solver="full", precision=precision.name)
