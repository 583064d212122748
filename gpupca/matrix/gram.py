"""A Gram matrix together with the rounding that was measured in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..backends import backend_of
from ..backends.algebra import host
from ..backends.base import EPS, FLOAT64, Array, DType, Vector
from ..backends.probes import random_probes

PROBES = 8  # BLAS multiplies this many columns in the time of one
PROBE_MARGIN = 4  # eight probes make a norm too small by this factor once in 8,000 times
# What a stream's batches may leave in each σ²: this share of σ₁², which puts even a zero σ within
# float32's floor of 1e-7·σ₁, or else this share of σ² itself.
UNDER_THE_FLOOR, FLOAT32_SHARE = 24 * EPS[FLOAT64], 1e-6


def sized_probes(sizes: Vector, precision: DType, count: int = PROBES) -> Vector:
    """Probes that weigh columns of these sizes alike, and that `precision` holds exactly."""
    probes = random_probes(len(sizes), count) / np.where(sizes > 0, sizes, np.inf)[:, None]
    return probes.astype(precision).astype(FLOAT64)


def norm_bounds(error_times: Callable[[Vector], Vector], sizes: Vector) -> Iterator[float]:
    """Two bounds on the norm of a symmetric error E, once divided on both sides by `sizes`.

    Each is a step of the power method, so the second is the closer.
    """
    inverse = 1 / np.where(sizes > 0, sizes, np.inf)[:, None]
    block = random_probes(len(sizes), PROBES)
    for power in 1, 2:
        block = error_times(block * inverse) * (inverse / EPS[FLOAT64])
        yield EPS[FLOAT64] * (2 + (PROBE_MARGIN * float(np.linalg.norm(block, 2))) ** (1 / power))


def root_misses(gram: Array, root: Array, block: Vector) -> Vector:
    """(RᵀR − G)·block, for a square root R of G."""
    placed = backend_of(gram).asarray(block)
    return host(root.T @ (root @ placed) - gram @ placed)


class Misses(NamedTuple):
    """E·Z, for a Gram's error E and the `sized_probes` Z of `sizes`."""

    values: Vector
    sizes: Vector


class Gram(NamedTuple):
    """BᵀB for some B, and what is known of its error. solvers/estimate.py weighs that."""

    matrix: Array
    squares: Vector  # the diagonal as it was summed, before the last of the mean was removed
    rounding: float  # ε, and the largest relative error on the diagonal
    misses: Misses | None = None  # the error off the diagonal, where that was measured
    measure: Callable[[], Gram] | None = None  # reads B again for `misses`
    shared: float = 0.0  # until then, the relative error that all entries might have in common
    noise: Vector | None = None  # a diagonal matrix that bounds the error of a stream's batches
    digit_noise: Vector | None = None  # 2 × n: each column's s and b, for `estimate.digit_bound`

    def scaled(self, factors: Vector) -> Gram:
        """The Gram of B·diag(factors)."""
        placed = backend_of(self.matrix).asarray(factors)
        matrix = self.matrix * placed
        matrix *= placed[:, None]
        misses, measure, digits = self.misses, self.measure, self.digit_noise
        return self._replace(
            matrix=matrix,
            squares=self.squares * factors * factors,
            misses=misses and Misses(misses.values * factors[:, None], misses.sizes * factors),
            measure=measure and (lambda: measure().scaled(factors)),
            noise=None if self.noise is None else self.noise * factors * factors,
            digit_noise=None if digits is None else digits * factors * factors,
        )


# In units of ε, the most that one of BLAS's running sums, of up to 384 like terms, can drift.
LIKE_TERMS_DRIFT = 128
# Longer sums, as on a GPU, show on the diagonal, though it may not hold the worst of them.
_DIAGONAL_MARGIN = 4


def checked_gram(
    matrix: Array, squares: Vector, precision: DType, diagonal: Vector | None = None
) -> Gram:
    """Compare the diagonal with `squares`, which were summed in another order."""
    gaps = np.abs((host(matrix.diagonal()) if diagonal is None else diagonal) - squares)
    drift, epsilon = float((gaps / np.maximum(np.abs(squares), 1e-290)).max()), EPS[precision]
    shared = LIKE_TERMS_DRIFT * epsilon + _DIAGONAL_MARGIN * drift
    return Gram(matrix, squares, epsilon + drift, shared=shared)


def digit_gram(
    matrix: Array, squares: Vector, digits: Vector, diagonal: Vector | None = None
) -> Gram:
    """From `Sums.digits`. The products are exact, so float64 rounds only in adding them up."""
    rounding = checked_gram(matrix, digits[0], FLOAT64, diagonal).rounding + EPS[FLOAT64]
    return Gram(matrix, squares, rounding, digit_noise=digits[1:])


def with_misses(gram: Gram, sizes: Vector, probes: Vector, images: Vector) -> Gram:
    """Compare the Gram's products with `images`, which are Bᵀ(B·probes) and round otherwise."""
    products = host(gram.matrix @ backend_of(gram.matrix).asarray(probes))
    return gram._replace(misses=Misses(products - images, sizes), measure=None, shared=0.0)
