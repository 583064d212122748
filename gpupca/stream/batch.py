"""Summarise one batch of rows that is in hand, and so can be read twice."""

from collections.abc import Iterator

import numpy as np

from ..backends import backend_of
from ..backends.algebra import column_norms, descending_eigh, host, right_svd
from ..backends.base import (
    DOUBLE,
    EPS,
    FINE_DIGITS,
    FLOAT32,
    FLOAT64,
    Arithmetic,
    Array,
    Backend,
    DType,
    Vector,
    result_dtype,
)
from ..backends.probes import random_probes
from ..contract import Contract
from ..matrix.centred import CentredMatrix
from ..matrix.gram import FLOAT32_SHARE, PROBES, UNDER_THE_FLOOR, Gram, norm_bounds
from ..matrix.weights import Weights
from ..solvers.direct.rotation import is_still_squared, rotated_root
from ..solvers.estimate import digits_suit_any_fit
from ..sources.base import Source
from .summary import Summary

# n × n matrices held at once by the summaries, their merge and the final decomposition.
_GRAM_COPIES, _FACTOR_COPIES = 8, 16
_SHORT_ROWS = 512  # squaring fewer in float64 is little beside the n × n work of a merge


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
        is_short = 2 * rows <= columns and rows < _SHORT_ROWS
        if accuracy is None and not is_short and (summary := _from_digits(matrix)):
            return summary
        if rows < 2 * columns:  # so few rows are their own best factor
            return _summary(matrix, matrix.backend.settle(matrix.materialise(FLOAT64)))
        gram = _exact_gram(matrix) or matrix.gram(DOUBLE)
        if (noise := _harmless_noise(matrix, gram, accuracy)) is None:
            return _rotated_factor(matrix, gram)
        summary = _summary(matrix, gram.matrix)._replace(noise=noise, factored=False)
        return summary if accuracy is None else summary.as_factor()


def _digit_rungs(matrix: CentredMatrix) -> list[Arithmetic]:
    ladder = matrix.backend.arithmetics(matrix.shape[1], matrix.source.dtype)
    return [rung for rung in ladder if rung.digits]


def _from_digits(matrix: CentredMatrix) -> Summary | None:
    """The Gram of float32 rows in enough digits for any later fit, if the backend has them.

    Their bound needs only the columns' sizes: no probes, and no factorisation.
    """
    floor = Contract.of(FLOAT32).floor
    for rung in _digit_rungs(matrix):
        if rung.digits < FINE_DIGITS:
            continue
        gram, scatter = matrix.gram(rung), matrix.columns.scatter
        assert gram.digit_noise is not None
        if digits_suit_any_fit(gram.digit_noise, scatter, floor):
            noise = gram.squares * (gram.rounding / EPS[FLOAT64])
            summary = _summary(matrix, gram.matrix)
            return summary._replace(noise=noise, factored=False, digit_noise=gram.digit_noise)
    return None


def _exact_gram(matrix: CentredMatrix) -> Gram | None:
    """The Gram of 8-bit integers, which three digits hold whole once a short pivot is taken off."""
    if matrix.source.dtype.itemsize > 1 or matrix.weights.roots is not None:
        return None
    grams = (matrix.gram(rung) for rung in _digit_rungs(matrix) if rung.digits < FINE_DIGITS)
    return next((gram for gram in grams if not np.any(gram.digit_noise)), None)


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
