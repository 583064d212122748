"""Summarise one batch of rows that is in hand, and so can be read twice."""

from collections.abc import Iterator

import numpy as np

from ..backends import backend_of
from ..backends.algebra import column_norms, descending_eigh, host, random_probes, right_svd
from ..backends.base import DOUBLE, EPS, FLOAT64, Array, Backend, DType, Vector, result_dtype
from ..contract import Contract
from ..matrix.centred import CentredMatrix
from ..matrix.gram import FLOAT32_SHARE, PROBES, UNDER_THE_FLOOR, Gram, norm_bounds
from ..matrix.weights import Weights
from ..solvers.direct.rotation import is_still_squared, rotated_root
from ..sources.base import Source
from .summary import Summary

# n × n matrices held at once by the summaries, their merge and the final decomposition.
_GRAM_COPIES, _FACTOR_COPIES = 8, 16


def factor_accuracy(stored: DType, precision: DType | None, tol: float | None) -> float | None:
    """The relative error that a factor may have, or None where a float64 Gram meets the contract.

    A Gram loses the singular values below about 1e-8·σ₁, which float32 data does not have.
    """
    if (precision or result_dtype(stored)) != FLOAT64:
        return None
    return min(Contract.of(FLOAT64, tol).relative, FLOAT32_SHARE)


def require_room(backend: Backend, columns: int, factored: bool) -> None:
    backend.require(
        8 * columns**2 * (_FACTOR_COPIES if factored else _GRAM_COPIES),
        f"A one-pass summary of {columns:,} features",
        "Give gpupca.fit a memory map, sparse matrix or Dask array instead, with a count as "
        "n_components: it then iterates, in O(n·k) memory.",
    )


def summarise(source: Source, weights: Weights, accuracy: float | None) -> Summary:
    """A Gram, or a factor if `accuracy` (see `factor_accuracy`) or the rounding asks for one."""
    if not weights.total:
        source.require_finite()
        return Summary.weightless(*source.shape)
    rows, columns = source.shape
    matrix = CentredMatrix(source, weights, center=True, scale=False, ddof=0)
    with source.backend.active():
        if rows < 2 * columns:  # so few rows are their own best factor
            return _summary(matrix, matrix.backend.settle(matrix.materialise(FLOAT64)))
        gram = matrix.gram(DOUBLE)
        if (noise := _harmless_noise(matrix, gram, accuracy)) is None:
            return _rotated_factor(matrix, gram)
        summary = _summary(matrix, gram.matrix)._replace(noise=noise, factored=False)
        return summary if accuracy is None else summary.as_factor()


def _summary(matrix: CentredMatrix, factor: Array) -> Summary:
    columns = matrix.columns.rounded(FLOAT64)
    return Summary.of(factor, columns, matrix.weights, matrix.shape[0], matrix.source.dtype)


def _inverse_norms(matrix: CentredMatrix) -> Vector:
    norms: Vector = np.sqrt(matrix.columns.scatter)
    return np.divide(1.0, norms, out=np.zeros_like(norms), where=norms > 0)


def _harmless_noise(matrix: CentredMatrix, gram: Gram, accuracy: float | None) -> Vector | None:
    """The `Summary.noise` of this Gram, or None if it might break the contract of a later fit.

    It is harmless if it moves no σ by over a quarter of `accuracy`, however the columns are scaled.
    That stays true whatever rows are added, since they only raise each σ. For float32
    data it is also harmless if it is under the contract's floor.
    """
    inverse = _inverse_norms(matrix)
    unit = gram.scaled(inverse)
    backend, live = backend_of(unit.matrix), inverse > 0
    for bound in _error_bounds(matrix, gram, unit):
        smallest = 2 * bound / (accuracy or FLOAT32_SHARE)
        is_harmless = False
        if smallest < 1:
            shift = backend.xp.diag(backend.asarray(np.where(live, -smallest, 1.0)))
            is_harmless = backend.cholesky(unit.matrix + shift) is not None
        if is_harmless or (accuracy is None and bound <= UNDER_THE_FLOOR * _dominance(gram)):
            return host(matrix.columns.scatter) * (bound / (2 * EPS[FLOAT64]))
    return None


def _dominance(gram: Gram) -> float:
    """At most the largest eigenvalue over the largest column's squares, by the power method."""
    backend, unit = backend_of(gram.matrix), float(gram.squares.max()) or 1.0
    block = backend.asarray(random_probes(len(gram.squares), PROBES))
    for _ in range(4):
        before, block = block, gram.matrix @ block / unit
    return max(float(column_norms(block).max() / (column_norms(before).max() or 1.0)), 1.0)


def _error_bounds(matrix: CentredMatrix, gram: Gram, unit: Gram) -> Iterator[float]:
    """Ever closer bounds on the norm of the error in `unit`, the Gram of columns of norm one.

    The first is the worst that could be. Each of the others reads the rows again.
    """
    yield 2 * unit.rounding * float(unit.squares.max()) + unit.shared * float(unit.squares.sum())

    def misses(block: Vector) -> Vector:
        products = gram.matrix @ backend_of(gram.matrix).asarray(block)
        return host(products) - host(matrix.gram_times(block))

    yield from norm_bounds(misses, np.sqrt(matrix.columns.scatter))


def _rotated_factor(matrix: CentredMatrix, gram: Gram) -> Summary:
    """Step 3, on columns of norm one, since a later fit may scale them."""
    backend = backend_of(gram.matrix)
    inverse = _inverse_norms(matrix)
    values, axes = descending_eigh(gram.scaled(inverse).matrix)
    sigma, directions = np.sqrt(np.maximum(values, 0.0)), axes.T

    def form(basis: Array) -> Gram:
        return matrix.gram(DOUBLE, basis * backend.asarray(inverse)[:, None])

    rotated, root = rotated_root(form, sigma, directions, EPS[FLOAT64])
    if is_still_squared(rotated, root):
        shares, turned = right_svd(root)
        sigma, directions = sigma[0] * shares, backend.asarray(turned) @ directions
        rotated, root = rotated_root(form, sigma, directions, EPS[FLOAT64])
    factor = backend.asarray(root) @ directions
    factor *= backend.asarray(sigma[0] * np.sqrt(matrix.columns.scatter))
    return _summary(matrix, factor)._replace(drift=rotated.shared)
