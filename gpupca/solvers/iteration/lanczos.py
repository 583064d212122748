"""A few components of a sparse matrix by Lanczos iteration on its Gram, in narrow blocks.

A sparse product costs in proportion to its width, and narrow blocks converge in far fewer vectors.
But they can miss copies of a repeated σ, and the Gram squares κ. This watches for both, and then
leaves the answer to the bidiagonalisation.
"""

import math
from collections.abc import Callable

import numpy as np

from ...backends.algebra import cholesky_basis, descending_eigh, orthonormal, random_block
from ...backends.base import FLOAT64, Vector
from ...backends.cpu.threads import blas_threads
from ...matrix.centred import CentredMatrix
from .. import estimate
from ..estimate import root_error
from ..problem import Problem
from ..spectrum import Request, Spectrum
from ..tail import tail_by_trace
from .stopping import is_hopeless

WIDTH = 4
_MOST_PASSES = 4000
# Three close values may hide a fifth that the block has no room for. It would leave a residual as
# large as their spread, times an overlap that is under 1/100 for one start in 10,000 at worst.
_RESOLUTION = 100
# Fitted to benchmarks/routes.py. A narrow product is this much slower for each vector. Then, in
# operations: for each entry of a block, for each of the basis and each vector, and for a pass.
_NARROWNESS, _BLOCK_ENTRY, _BASIS_ENTRY, _INTERPRETER = 1.3, 600, 20, 7e7


class NeedsWideBlockError(Exception):
    """Narrow blocks cannot settle this spectrum."""


def pass_cost(problem: Problem) -> float:
    """In seconds."""
    rows, columns, rates = problem.rows, problem.columns, problem.rates
    product = _NARROWNESS * problem.costs.product(rows * columns, WIDTH, FLOAT64, rates)
    basis = problem.order * basis_size(problem.needed)
    operations = WIDTH * (_BLOCK_ENTRY * (rows + columns) + _BASIS_ENTRY * basis) + _INTERPRETER
    return product + operations / rates.float32


def pass_factor(problem: Problem) -> float:
    """Its passes over a wide block's. Counts often end in a flat spectrum, so this errs high."""
    return 1.2 + problem.needed / 9


def basis_size(k: int) -> int:
    return 2 * WIDTH * max(-(-k // 2), 10)


def solve(matrix: CentredMatrix, request: Request, budget: float) -> Spectrum | None:
    """The leading components, or None if the direct route, worth `budget` passes, is better."""
    assert request.count is not None
    k, order, wide = request.count, request.limit, matrix.shape[1] > matrix.shape[0]
    if 2 * (room := basis_size(k)) > order:
        raise NeedsWideBlockError
    size = 12 * room * order + 24 * k * matrix.shape[1]
    matrix.backend.require(size, f"Iterating for {k} components", "Ask for fewer.")
    unit = matrix.columns.unit()
    first = matrix.transposed_product if wide else matrix.product
    second = matrix.product if wide else matrix.transposed_product

    def times_gram(block: Vector) -> Vector:
        image: Vector = second(first(block / unit, FLOAT64) / unit, FLOAT64)
        return image

    start = random_block(matrix.backend, order, WIDTH, np.random.default_rng(request.seed))
    space, shortfalls = _Lanczos(times_gram, orthonormal(start), room), []
    with blas_threads().single():  # BLAS's threads would spin on through every product
        while matrix.passes < _MOST_PASSES and (ritz := space.refine(k)):
            values, residuals = ritz
            sigma, spreads = np.sqrt(values[:k]), _spreads(values, k)
            allowed = request.contract.allowance(sigma) * sigma
            rounding = estimate.product_error(sigma, max(matrix.shape), matrix.passes, squared=True)
            goal = np.maximum(request.goal(sigma) * sigma - rounding, rounding)
            if (residuals > goal).any():
                shortfalls.append(math.log((residuals / goal).max()))
                # Narrow blocks stall for longer than wide ones, and then speed up more.
                if is_hopeless(shortfalls, 1.5 * budget / _stride(k)):
                    return None
            elif (2 * rounding > allowed).any() or (spreads <= allowed).any():
                break
            elif (_RESOLUTION * residuals <= spreads).all():
                leak = estimate.leak(sigma, root_error(sigma, residuals), values[k] ** 0.5)
                doubt = math.hypot(leak, rounding.sum() ** 0.5)
                tail = tail_by_trace(matrix, request, sigma * unit, doubt * unit)
                if not request.contract.holds_tail(tail, sigma[0] * unit):
                    break
                found = space.vectors(k)
                found = orthonormal(first(found / unit, FLOAT64)) if wide else found
                errors = root_error(sigma, residuals + rounding)
                return Spectrum(sigma * unit, found.T, errors * unit, tail, solver="randomized")
    raise NeedsWideBlockError


def _stride(k: int) -> int:
    """Blocks between eigensolves, each of which costs more than a block's products for large k."""
    return 1 + k // 16


def _spreads(values: Vector, k: int) -> Vector:
    """For each of the first k values, the least range of three neighbours that include it."""
    ranges = np.append([np.inf, np.inf], values[:k] - values[2 : k + 2])
    least: Vector = np.minimum.reduce([ranges[:-2], ranges[1:-1], ranges[2:]])
    return least


class _Lanczos:
    """An orthonormal basis of a Krylov space, and the operator within it, with thick restarts."""

    def __init__(self, times: Callable[[Vector], Vector], start: Vector, room: int) -> None:
        self._times, self._next = times, start
        self._basis = np.empty((len(start), room), order="F")
        self._core = np.zeros((room, room))  # its lower triangle
        self._used = 0
        self._coupled = 0  # but for rounding, the next image overlaps no column before this

    def refine(self, k: int) -> tuple[Vector, Vector] | None:
        """Grow, then give the Ritz values and the first k's residuals; None if the space ends."""
        room = len(self._core)
        if self._used == room:
            self._restart(room // 2)
        goal = min(max(self._used + WIDTH * _stride(k), 2 * k + WIDTH), room)
        while self._used < goal:
            if not self._grow():
                return None
        values, rotation = descending_eigh(self._core[: self._used, : self._used])
        self._values, self._rotation = values, rotation.copy()
        residuals = np.linalg.norm(self._outflow @ rotation[-WIDTH:, :k], axis=0)
        return np.maximum(values, 0.0), residuals

    def vectors(self, count: int) -> Vector:
        vectors: Vector = self._basis[:, : self._used] @ self._rotation[:, :count]
        return vectors

    def _grow(self) -> bool:
        new = slice(self._used, self._used + WIDTH)
        recent = slice(self._coupled, new.stop)
        self._basis[:, new], self._used, self._coupled = self._next, new.stop, new.start
        image = self._times(self._next)
        overlap = self._basis[:, recent].T @ image
        self._core[new, recent] = overlap.T
        if (block := cholesky_basis(image - self._basis[:, recent] @ overlap)) is None:
            return False
        basis = self._basis[:, : new.stop]
        if np.linalg.norm(overlap := basis.T @ block) > 0.5:  # nothing was left but rounding
            return False
        self._next = orthonormal(block - basis @ overlap)
        self._outflow = self._next.T @ image
        return True

    def _restart(self, kept: int) -> None:
        self._basis[:, :kept] = self.vectors(kept)
        self._core[:] = 0
        self._core[:kept, :kept] = np.diag(self._values[:kept])
        self._used, self._coupled = kept, 0
