"""The textbook SVD of the centred matrix, wholly in one precision."""

from ...backends.algebra import host
from ...backends.base import EPS
from ...matrix.centred import CentredMatrix
from ..estimate import norm, textbook_svd_error
from ..spectrum import Request, Spectrum


def solve(matrix: CentredMatrix, request: Request) -> Spectrum:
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
    errors = textbook_svd_error(sigma, norm(matrix.columns.squares() ** 0.5), EPS[precision])
    found = request.select(sigma, directions, errors)
    kept = directions[: len(found.errors)]
    return found._replace(directions=kept, solver="full", precision=precision.name)
