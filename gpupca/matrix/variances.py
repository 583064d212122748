"""The variance of each column alone."""

from ..backends.algebra import host
from ..backends.base import Vector
from ..sources.base import Source
from .centred import CentredMatrix
from .weights import read_weights


def column_variances(source: Source) -> Vector:
    """Over m, in float64 on the host. A large mean costs no digits."""
    rows = source.shape[0]
    weights = read_weights(None, rows, source.home)
    with source.backend.active():
        matrix = CentredMatrix(source, weights, center=True, scale=False, ddof=0)
        return host(matrix.columns.scatter) / rows
