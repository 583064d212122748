"""The few largest eigenpairs of a large Gram matrix, by Chebyshev-filtered subspace iteration.

It is nearly all matrix products, where a full eigensolver spends its time reading the matrix.
"""

import math

import numpy as np

from ...backends import backend_of
from ...backends.algebra import column_norms, descending_eigh, orthonormal, random_block
from ...backends.base import EPS, FLOAT64, Array, Vector
from ..spectrum import Request

# Costs in products of the matrix with one vector, per unit of its order and of the block's width.
_FULL_EIGH_COST, _ROUND_COST = 5.0, 3.0
# Filtering makes the block's columns nearly parallel: stop while they can still be told apart.
_LARGEST_GROWTH = math.log(1e9)


def leading_eigenpairs(matrix: Array, request: Request) -> tuple[Vector, Array, Vector] | None:
    """k + 1 eigenvalues, eigenvectors as rows and residuals, or None if `eigh` is faster."""
    order, k = len(matrix), request.count
    if k is None or order < backend_of(matrix).large_order:
        return None
    width = -(-(k + max(k // 2, 16)) // 16) * 16
    budget = _FULL_EIGH_COST * order / width
    if budget < 28:
        return None
    rng = np.random.default_rng(request.seed)
    block = matrix @ random_block(backend_of(matrix), order, width, rng)
    for rounds in range(100):
        values, block, image = _ritz_pairs(matrix, orthonormal(block))
        if not values[k - 1] > values[-1] > 1e-10 * values[0]:
            return None
        scaled = backend_of(matrix).asarray(values[: k + 1])
        residuals = column_norms(image[:, : k + 1] - block[:, : k + 1] * scaled)
        sigma = np.sqrt(values[:k])
        excess = float((residuals[:k] / (request.contract.allowance(sigma) * sigma / 4)).max())
        if excess <= 1:
            return values[: k + 1], block[:, : k + 1].T, residuals + 4 * EPS[FLOAT64] * values[0]
        first, last = (math.acosh(2 * values[i] / values[-1] - 1) for i in (0, k - 1))
        needed = math.ceil(math.log(4 * excess) / last)
        degree = max(1, min(needed, int(_LARGEST_GROWTH / first), 12 if rounds else 6))
        budget -= degree + _ROUND_COST
        if budget < (needed - degree if rounds else 0):  # the first Ritz values predict nothing
            return None
        block = _filter(matrix, block, image, float(values[-1]), degree)
    return None


def _ritz_pairs(matrix: Array, basis: Array) -> tuple[Vector, Array, Array]:
    image = matrix @ basis
    values, rotation = descending_eigh(basis.T @ image)
    rotation = rotation.copy()  # a reversed view would keep the products from BLAS
    return values, basis @ rotation, image @ rotation


def _filter(matrix: Array, block: Array, image: Array, cut: float, degree: int) -> Array:
    """The Chebyshev polynomial that stays within ±1 on [0, cut] and grows fastest beyond it."""
    previous, current = block, image * (2 / cut) - block
    for _ in range(degree - 1):
        following = matrix @ current
        following *= 4 / cut
        following -= 2 * current + previous
        previous, current = current, following
    return current
