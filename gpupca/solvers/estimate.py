"""How rounding reaches the singular values, and what they leave unexplained."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backends import backend_of
from ..backends.algebra import host
from ..backends.base import EPS, FLOAT64, Array, Vector
from ..contract import Tail
from ..matrix.gram import (
    FLOAT32_SHARE,
    PROBE_MARGIN,
    UNDER_THE_FLOOR,
    Gram,
    random_probes,
    root_misses,
)

# Probing a matrix that is in hand costs little, and with 32 a margin of 2 fails once in 200,000.
_MANY_PROBES, _MANY_PROBES_MARGIN = 32, 2


def exposure(directions: Array, squares: Vector) -> Vector:
    """Σⱼ vᵢⱼ²·squaresⱼ: the size of the sums that cancel to give each eigenvalue."""
    return host((directions * directions) @ backend_of(directions).asarray(squares))


class GramError(NamedTuple):
    """The error from forming a Gram, along each of some directions."""

    likely: Vector
    shared: Vector  # what it might be besides, until probes rule that out
    exposures: Vector


def gram_error(gram: Gram, eigenvalues: Vector, directions: Array) -> GramError:
    """`directions` has an eigenvector v in each row.

    Columns of the same few values round alike, so that their errors E add up. Probes measure ‖E·v‖,
    which bounds that. Without probes, every entry is taken to err as far as it can, the worst way.
    """
    backend, squares, misses = backend_of(directions), gram.squares, gram.misses
    noise = np.zeros_like(squares) if gram.noise is None else gram.noise
    diagonals = np.stack([squares, noise, squares if misses is None else misses.sizes**2], axis=1)
    if misses is None:
        linear = abs(directions) @ backend.asarray(np.sqrt(squares)[:, None])
    else:
        linear = directions @ backend.asarray(misses.values)
    quadratic = (directions * directions) @ backend.asarray(diagonals)
    both = host(backend.xp.concatenate([quadratic, linear], axis=1))  # in one wait for the device
    exposures, likely, sizes = both[:, :3].T
    likely = batch_error(likely, eigenvalues) + gram.rounding * (2 * exposures + eigenvalues / 2)
    if misses is not None:
        likely += PROBE_MARGIN * np.linalg.norm(both[:, 3:], axis=1) * np.sqrt(sizes)
    return GramError(likely, gram.shared * both[:, 3] ** 2, exposures)


def batch_error(noise: Vector, eigenvalues: Vector) -> Vector:
    """A stream's noise along each direction, or the most that its batches were allowed."""
    allowed = UNDER_THE_FLOOR * float(eigenvalues[0]) + FLOAT32_SHARE * np.abs(eigenvalues)
    return np.minimum(noise, allowed)


def eigensolver_bound(eigenvalues: Vector, order: int) -> Vector:
    """Where entries repeat, LAPACK was measured at up to √n·ε·λ₁. This allows four times that."""
    return np.full(len(eigenvalues), 4 * (1 + order**0.5) * EPS[FLOAT64] * eigenvalues[0])


def eigensolver_error(matrix: Array, eigenvalues: Vector, directions: Array) -> Vector:
    """‖G·v − λ·v‖, by probes. It is a few ε·λ₁ as a rule."""
    backend = backend_of(matrix)
    probes = backend.asarray(random_probes(len(matrix), _MANY_PROBES))
    scaled = backend.asarray(eigenvalues)[:, None]
    residuals = host(directions @ (matrix @ probes) - scaled * (directions @ probes))
    norms: Vector = np.linalg.norm(residuals, axis=1)
    return _MANY_PROBES_MARGIN * norms + EPS[FLOAT64] * float(eigenvalues[0])


def factor_error(gram: Gram, root: Array, directions: Array) -> Vector:
    """The error in each eigenvalue from taking `root` for the Gram's square root, by probes."""
    sizes = np.sqrt(gram.squares)
    probes = random_probes(len(sizes), _MANY_PROBES) / np.where(sizes > 0, sizes, np.inf)[:, None]
    misses = backend_of(root).asarray(root_misses(gram.matrix, root, probes))
    norms: Vector = np.linalg.norm(host(directions @ misses), axis=1)
    return _MANY_PROBES_MARGIN * norms * np.sqrt(exposure(directions, gram.squares))


def svd_error(singular_values: Vector, order: int) -> Vector:
    """A float64 SVD's own error. cuSOLVER's rotations pile up, and columns' scales round too."""
    errors: Vector = EPS[FLOAT64] * (8 * singular_values[0] + (order + 16) * singular_values)
    return errors


def root_error(singular_values: Vector, eigenvalue_errors: Vector) -> Vector:
    """The error in σ from an error δ in σ². It is below δ/σ, and never above √δ."""
    divisor = np.maximum(singular_values, np.sqrt(eigenvalue_errors))
    return eigenvalue_errors / np.maximum(divisor, 1e-300)


def norm(values: Vector) -> float:
    """The Euclidean norm, without squaring out of range."""
    return float(np.hypot.reduce(values, initial=0.0))


def tail_of_values(singular_values: Vector, errors: Vector) -> Tail:
    """From the σ that are not kept, and their errors."""
    size = norm(singular_values)
    in_squares = norm(np.sqrt(errors) * np.sqrt(2 * singular_values + errors))
    return Tail(size, min(norm(errors), _over(size, in_squares)))


def tail_of_trace(total: float, singular_values: Vector, doubt: float) -> Tail:
    """From the norm of all σ, and those kept. The squares' difference is off by `doubt`²."""
    kept = norm(singular_values)
    size = max(total - kept, 0.0) ** 0.5 * (total + kept) ** 0.5
    return Tail(size, _over(size, doubt))


def tail_of_residual(residual: float, leak: float, total: float) -> Tail:
    """From the norm of the residual that some directions leave, and their `leak`."""
    return Tail(residual, _over(residual, leak) + 8 * EPS[FLOAT64] * total)


def leak(singular_values: Vector, residuals: Vector, following: float) -> float:
    """The root of the variance that directions with these residuals fail to take from the tail.

    It is of second order for each σ that is clear of the largest one not kept, `following`.
    """
    gaps = np.maximum(singular_values - following, np.maximum(residuals, 1e-300))
    return 2 * norm(residuals * np.sqrt((singular_values + residuals) / gaps))


def _over(size: float, doubt: float) -> float:
    """`root_error` for one value whose square is off by `doubt`²."""
    return doubt * (doubt / max(size, doubt)) if doubt else 0.0
