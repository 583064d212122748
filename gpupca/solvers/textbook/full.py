"""The textbook SVD of the centred matrix, wholly in one precision."""

from __future__ import annotations

import numpy as np

from ...backends.algebra import host
from ...backends.base import EPS
from ...matrix.centred import CentredMatrix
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

    # The σ² must add up to the known sum of squares, so their miss measures long sums' rounding.
    size = float(sigma[0]) or 1.0
    total = float((matrix.columns.squares() / size / size).sum())
    drift = abs(float(np.sum((sigma / size) ** 2)) / total - 1) if total else 0.0
    relative = 2 * drift + EPS[precision] * (4 + request.limit**0.5)
    found = request.select(sigma, directions, relative * sigma + EPS[precision] / 2 * sigma[0])
    kept = directions[: len(found.errors)]
    return found._replace(directions=kept, solver="full", precision=precision)
