"""A float64 SVD, where it is quicker than a Gram: for tiny matrices, and nearly square ones."""

from __future__ import annotations

from ...backends import CPU
from ...backends.algebra import right_svd
from ...backends.base import FLOAT32
from ...matrix.centred import CentredMatrix
from ...matrix.sample import FEW_ROWS
from ..estimate import data_svd_error
from ..spectrum import Request, Spectrum

_MOST_WORK = 20_000
_LARGEST_SQUARE = 1024


def solve(matrix: CentredMatrix, request: Request) -> Spectrum | None:
    """None if the matrix is neither, or needs the care of the general passes."""
    rows, columns = matrix.shape
    is_tiny = rows * columns * (request.limit + 4) <= _MOST_WORK
    if matrix.backend is not CPU or not (is_tiny or _would_rotate(matrix, request)):
        return None
    if request.precision is FLOAT32 or (values := matrix.at_once()) is None:
        return None
    sigma, directions = CPU.svd(values)[1:] if max(matrix.shape) <= FEW_ROWS else right_svd(values)
    return request.select(sigma, directions, data_svd_error(sigma))._replace(solver="svd")


def _would_rotate(matrix: CentredMatrix, request: Request) -> bool:
    """A square matrix's last σ is too small for a Gram to give to float64's contract."""
    is_whole = request.count == request.limit and request.contract.relative < 1e-9
    return is_whole and max(matrix.shape) <= min(1.1 * request.limit, _LARGEST_SQUARE)
