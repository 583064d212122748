"""Block Golub–Kahan bidiagonalisation with thick restarts.

It keeps orthonormal U and V with A·V = U·B. The singular triplets of the small B approach the
leading ones of A. It works with A and Aᵀ in turn, so κ is never squared.
"""

from typing import NamedTuple

import numpy as np

from ...backends import CPU, backend_of
from ...backends.algebra import cholesky_basis, host, orthonormal, random_block
from ...backends.base import EPS, FLOAT64, Array, DType, Vector
from ...matrix.centred import CentredMatrix


class Ritz(NamedTuple):
    """One block's worth of approximate singular values. Each has A·v = σ·u."""

    sigma: Vector
    residuals: Vector  # ‖Aᵀu − σ·v‖


class Bidiagonalisation:
    def __init__(
        self,
        matrix: CentredMatrix,
        start: Array,
        blocks: int,
        precision: DType,
        rng: np.random.Generator,
    ) -> None:
        self._matrix, self._precision, self._rng = matrix, precision, rng
        self._next, self._width = start, start.shape[1]
        room, xp = blocks * self._width, matrix.backend.xp
        self._left, self._right = (xp.empty((side, room), order="F") for side in matrix.shape)
        self._core = np.zeros((room, room))
        self._used = 0
        self._unit = matrix.columns.unit()

    def step(self) -> Ritz:
        """Add a block to each side, in two passes."""
        matrix, width, core = self._matrix, self._width, self._core
        restarted = self._used == len(core)
        if restarted:
            self._restart()
        old, used = self._used, self._used + width
        new, self._used = slice(old, used), used

        self._right[:, new] = self._next
        image = matrix.product(self._next, self._precision) / self._unit
        block, core[:used, new] = self._extend(
            self._left[:, :old], image, old if restarted else width
        )
        self._left[:, new] = block
        image = matrix.transposed_product(block, self._precision) / self._unit
        self._next, coefficients = self._extend(self._right[:, :used], image, width)

        self._p, self._sigma, self._qt = CPU.svd(core[:used, :used])
        residuals = np.linalg.norm(coefficients[used:] @ self._p[new, :width], axis=0)
        return Ritz(self._sigma[:width] * self._unit, residuals * self._unit)

    def left_vectors(self, count: int) -> Array:
        return _combine(self._left[:, : self._used], self._p[:, :count])

    def right_vectors(self, count: int) -> Array:
        return _combine(self._right[:, : self._used], self._qt[:count].T)

    def _restart(self) -> None:
        """Keep the best triplets so far, in just under half of the room."""
        kept = (len(self._core) // self._width - 1) // 2 * self._width
        self._left[:, :kept] = self.left_vectors(kept)
        self._right[:, :kept] = self.right_vectors(kept)
        self._core[:] = 0
        self._core[:kept, :kept] = np.diag(self._sigma[:kept])
        self._used = kept

    def _extend(self, basis: Array, image: Array, recent: int) -> tuple[Array, Vector]:
        """Orthonormal columns beyond `basis`, and `image`'s coefficients in the old and the new.

        But for rounding, `image` overlaps only the `recent` last columns of `basis`.
        """
        known, rest = np.zeros((basis.shape[1], self._width)), image
        if not len(known):
            block = orthonormal(image)
            return block, host(block.T @ image)
        for part in (slice(-recent, None), slice(None)):
            overlap = host(basis[:, part].T @ rest)
            known[part] += overlap
            rest = rest - _combine(basis[:, part], overlap)
        block = cholesky_basis(rest)
        if block is None:  # noise at the level of rounding turns dependent columns into random ones
            noise = EPS[FLOAT64] * (float(abs(image).max()) or 1.0) / len(image) ** 0.5
            random = random_block(self._matrix.backend, len(rest), self._width, self._rng)
            block = _beyond(basis, backend_of(rest).qr(rest + noise * random)[0])
        elif _cancelled(overlap, triangle := host(block.T @ rest)):
            block = _beyond(basis, block)
        else:
            return block, np.vstack([known, triangle])
        return block, np.vstack([known, host(block.T @ rest)])


def _combine(basis: Array, coefficients: Vector) -> Array:
    return basis @ backend_of(basis).asarray(np.ascontiguousarray(coefficients))


def _cancelled(overlap: Vector, triangle: Vector) -> bool:
    """Whether making a block orthonormal magnified the rounding left by its last projection."""
    stacked = np.vstack([overlap, triangle])
    smallest = np.linalg.svd(triangle / np.linalg.norm(stacked, axis=0), compute_uv=False)[-1]
    return not smallest > 0.05


def _beyond(basis: Array, block: Array) -> Array:
    """Project `basis` out of an orthonormal block, until nothing of it is left."""
    for _ in range(4):
        overlap = basis.T @ block
        size = float(np.linalg.norm(host(overlap)))
        if size > 1e-14:
            block = block - basis @ overlap
        if size > 1e-8:
            block = orthonormal(block)
        if size < 0.5:
            break
    return block
