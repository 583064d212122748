"""Every error formula: how rounding and residuals reach the singular values, and the tail.

Those that `many` uses also take arrays on any device, with a further, last axis of matrices.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..backends import backend_of, stacks_on
from ..backends.algebra import host
from ..backends.base import EPS, FLOAT32, FLOAT64, Array, Vector
from ..backends.probes import random_probes
from ..backends.stacks import TILE_ROWS, Probed
from ..contract import Tail
from ..matrix.columns import Columns
from ..matrix.gram import (
    FLOAT32_SHARE,
    PROBE_MARGIN,
    PROBES,
    UNDER_THE_FLOOR,
    Gram,
    root_misses,
    sized_probes,
)

# Probing a matrix that is in hand costs little, and with 32 a margin of 2 fails once in 200,000.
_MANY_PROBES, _MANY_PROBES_MARGIN = 32, 2
_FEW_PROBES_MARGIN = 12  # with four, it fails once in 10,000 times
_DEVIATIONS = 7  # Hoeffding's bound on passing so many is 5e-11
_GRADED = 1e-4  # columns whose squares differ by more are in different units
_VAGUE = 0.01  # a relative error that only the floor allows, and not far from making σ null


def exposure(directions: Array, squares: Vector) -> Vector:
    """Σⱼ vᵢⱼ²·squaresⱼ: the size of the sums that cancel to give each eigenvalue."""
    if directions.ndim > 2:
        return _along(directions, squares, is_squared=True)
    return host((directions * directions) @ backend_of(directions).asarray(squares))


def _along(rows: Array, weights: Array, is_squared: bool = False) -> Vector:
    sums: Vector = stacks_on(backend_of(rows)).along(rows, weights, is_squared)
    return sums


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
    if gram.digit_noise is not None:
        diagonals = np.hstack([diagonals, gram.digit_noise.T])
    if misses is None:
        linear = abs(directions) @ backend.asarray(np.sqrt(squares)[:, None])
    else:
        linear = directions @ backend.asarray(misses.values)
    quadratic = (directions * directions) @ backend.asarray(diagonals)
    both = host(backend.xp.concatenate([quadratic, linear], axis=1))  # in one wait for the device
    sums, linear = np.hsplit(both, [diagonals.shape[1]])
    exposures, likely, sizes, *digits = sums.T
    likely = batch_error(likely, eigenvalues) + _rounded(gram.rounding, exposures, eigenvalues)
    if misses is not None:
        likely += _measured(PROBE_MARGIN, linear.T, sizes)
    if digits:
        likely += digit_error(eigenvalues, sums.T[3:], len(squares))
    return GramError(likely, gram.shared * linear[:, 0] ** 2, exposures)


def digit_bound(sigma: Any, s: Any, b: Any, cluster: Any = 1, above: Any = 0) -> Any:
    """The error in σ² from rounding at random to digits, for numbers or vectors.

    Along v, with errors E, it is 2·(A·v)ᵀ(E·v) and what is left of ‖E·v‖² once its mean is taken
    off. Those have deviations of at most 2σ·√s and 2b, and seven of each are allowed. Among a
    `cluster` of equal σ the eigensolver finds the worst direction, which adds a random matrix's
    norm. The directions `above` σ each absorb a little of E.
    """
    linear = 2 * (_DEVIATIONS + 2 * (cluster**0.5 - 1)) * sigma * s**0.5
    return linear + (2 * _DEVIATIONS + 2 * cluster**0.5 + above**0.5) * b + cluster * s


def digit_error(eigenvalues: Vector, noise: Vector, order: int) -> Vector:
    """`digit_bound` for the leading eigenvalues, with `Gram.digit_noise` along each direction."""
    sigma, above = np.sqrt(np.maximum(eigenvalues, 0.0)), np.arange(len(eigenvalues))
    reach = digit_bound(sigma, noise[0], noise[1], order, above)
    first = np.searchsorted(-eigenvalues, -eigenvalues - reach)
    last = np.searchsorted(-eigenvalues, reach - eigenvalues, "right")
    last[last == len(eigenvalues)] = order  # those that were not found may be as near
    errors: Vector = digit_bound(sigma, noise[0], noise[1], last - first, first)
    return errors


def digits_suit_any_fit(noise: Vector, scatter: Vector, floor: float) -> bool:
    """Whether a batch's digits leave even a zero σ within `floor`·σ₁, with room for float64's part.

    σ₁² is at least each column's scatter, however they are scaled. Batches add up their `noise`
    and their scatter alike, so this stays true whatever rows are added.
    """
    s, b = (noise / np.maximum(scatter, 1e-300)).max(axis=1)
    return bool(digit_bound(floor, s, b, len(scatter), len(scatter)) <= floor**2 / 2)


def stack_drift(length: int, probed: Probed | None = None) -> Array:
    """The most that a stack's sums of so many terms can be off, relative to the terms' sizes."""
    drift = EPS[FLOAT64] / 2 * (min(length, TILE_ROWS) + length // TILE_ROWS)
    return drift if probed is None else drift + EPS[FLOAT32] / 2 * TILE_ROWS * probed.is_single


def stack_gram_error(
    drift: float, squares: Array, values: Array, directions: Array, probed: Probed | None = None
) -> Vector:
    """`gram_error` for a stack. Unless it was probed, every entry is off by `drift`, the worst way.

    The probes cannot see float32 round the values themselves, in shifting and in weighing them.
    """
    if probed is None:
        errors = _rounded(EPS[FLOAT64], exposure(directions, squares), values)
    else:
        exposures, sizes = exposure(directions, np.stack([squares, probed.sizes**2]))
        rounding = np.where(probed.is_single, EPS[FLOAT32], EPS[FLOAT64])
        errors = _rounded(rounding, exposures, values)
        errors += 2 * EPS[FLOAT32] * probed.is_single * values
        margin = _FEW_PROBES_MARGIN if len(probed.misses) < PROBES else PROBE_MARGIN
        errors += _measured(margin, _along(directions, probed.misses), sizes)
        if probed.is_single.all():
            return errors
        drift = drift * ~probed.is_single
    errors += drift * _along(abs(directions), np.sqrt(squares)) ** 2
    return errors


def _measured(margin: float, misses: Vector, sizes: Vector) -> Vector:
    """A bound on vᵀ·E·v, from each probe's zᵀ·E·v and the squared sizes of the columns along v."""
    errors: Vector = margin * np.linalg.norm(misses, axis=0) * np.sqrt(sizes)
    return errors


def _rounded(rounding: Array, exposures: Vector, eigenvalues: Vector) -> Vector:
    errors: Vector = rounding * (2 * exposures + eigenvalues / 2)
    return errors


def batch_error(noise: Vector, eigenvalues: Vector) -> Vector:
    """A stream's noise along each direction, or the most that its batches were allowed."""
    allowed = UNDER_THE_FLOOR * float(eigenvalues[0]) + FLOAT32_SHARE * np.abs(eigenvalues)
    return np.minimum(noise, allowed)


def eigensolver_drift(order: int) -> float:
    """Where entries repeat, LAPACK was measured at up to √n·ε·λ₁. This allows four times that."""
    return 4 * (1 + math.sqrt(order)) * EPS[FLOAT64]


def eigensolver_bound(eigenvalues: Vector, order: int) -> Vector:
    bound = np.empty_like(eigenvalues)
    bound[:] = eigensolver_drift(order) * eigenvalues[0]
    return bound


def blurs_small_columns(first: Array, last: Array, least: Array, most: Array, tol: float) -> Array:
    """Whether an eigensolver blurs components that columns in small units make real.

    The arguments are the first and last kept σ², and the extremes of the columns' nonzero squares.
    """
    return (8 * EPS[FLOAT64] * first > tol * last) & is_graded(least, most)


def is_graded(least: Array, most: Array) -> Array:
    """Whether columns whose nonzero squares reach these extremes are in different units."""
    return least < _GRADED * most


def leaves_small_columns_unresolved(
    sigma: Vector, errors: Vector, rank: int, tol: float, columns: Columns
) -> bool:
    """Whether a σ is vague that must come from columns in small units, as the large are too few."""
    is_vague = (errors > max(_VAGUE, tol) * sigma)[:rank]
    if not is_vague.any():
        return False
    squares = columns.squares()
    large, live = (int((squares > least).sum()) for least in (_GRADED * squares.max(), 0))
    return bool(is_vague[large:live].any())


def eigensolver_error(matrix: Array, eigenvalues: Vector, directions: Array) -> Vector:
    """‖G·v − λ·v‖, by probes. It is a few ε·λ₁ as a rule."""
    backend = backend_of(matrix)
    probes = backend.asarray(random_probes(len(matrix), _MANY_PROBES))
    scaled = backend.asarray(eigenvalues)[:, None]
    residuals = host(directions @ (matrix @ probes) - scaled * (directions @ probes))
    norms: Vector = np.linalg.norm(residuals, axis=1)
    return _MANY_PROBES_MARGIN * norms + EPS[FLOAT64] * float(eigenvalues[0])


def digit_trace_error(squares: Vector, noise: Vector) -> float:
    """Columns round independently."""
    s, b = noise
    return float(2 * _DEVIATIONS * (norm(np.sqrt(squares) * np.sqrt(s)) + norm(b)))


def trace_error(gram: Gram) -> float:
    noise = 0.0 if gram.noise is None else float(gram.noise.sum())
    if gram.digit_noise is not None:
        noise += digit_trace_error(gram.squares, gram.digit_noise)
    return 4 * gram.rounding * float(gram.squares.sum()) + noise


def factor_error(gram: Gram, root: Array, sigma: Vector, directions: Array) -> Vector:
    """The error in each σ of a Gram's square root. Probes measure the root's own."""
    likely, shared, exposures = gram_error(gram, sigma**2, directions)
    probes = sized_probes(np.sqrt(gram.squares), FLOAT64, _MANY_PROBES)
    misses = backend_of(root).asarray(root_misses(gram.matrix, root, probes))
    own = _MANY_PROBES_MARGIN * np.linalg.norm(host(directions @ misses), axis=1) * exposures**0.5
    return root_error(sigma, likely + shared + own) + svd_error(sigma, len(sigma))


def rotation_error(directions: Array, squares: Vector, epsilon: float) -> Vector:
    """The error in each σ from rotating or reflecting columns with these sums of squares."""
    errors: Vector = np.sqrt(exposure(directions, squares)) + np.sqrt(squares.sum(axis=0)) / 4
    return epsilon * errors


def svd_error(singular_values: Vector, order: int) -> Vector:
    """A float64 SVD's own error. cuSOLVER's rotations pile up, and columns' scales round too."""
    errors: Vector = EPS[FLOAT64] * (8 * singular_values[0] + (order + 16) * singular_values)
    return errors


def textbook_svd_error(singular_values: Vector, total: float, epsilon: float) -> Vector:
    """The σ must have the known norm `total`, so their miss measures long sums' rounding."""
    drift = abs((norm(singular_values) / total) ** 2 - 1) if total else 0.0
    relative = 2 * drift + epsilon * (4 + math.sqrt(len(singular_values)))
    return relative * singular_values + epsilon / 2 * float(singular_values[0])


def merged_rounding(depth: int, factored: bool) -> float:
    """`Gram.rounding` after a chain of so many merges, of Grams or else of factors."""
    return EPS[FLOAT64] * (1 + math.sqrt(depth) / 2 + factored * (4 + math.sqrt(depth)))


def merged_factor_error(
    sigma: Vector, directions: Array, squares: Vector, noise: Vector, depth: int
) -> Vector:
    """Rounding in a stream's Grams moves σ². That in its merges and its SVD moves σ."""
    size = float(sigma[0]) or 1.0
    unit, epsilon = sigma / size, EPS[FLOAT64] * (2 + math.sqrt(depth))
    squaring = root_error(unit, batch_error(exposure(directions, noise / size / size), unit**2))
    shares = squares / size / size
    merging = epsilon * (np.sqrt(exposure(directions, shares)) + 2 * unit)
    last = EPS[FLOAT64] * (8 * float(unit[0]) + math.sqrt(shares.sum()) / 4)
    return size * (squaring + merging + last) + svd_error(sigma, len(shares))


def factor_digit_error(sigma: Vector, directions: Array, noise: Vector) -> Vector:
    """The error in each σ of a stream's factor, from the `Gram.digit_noise` of its batches."""
    size = float(sigma[0]) or 1.0
    along, unit = exposure(directions, noise.T / size / size).T, sigma / size
    return size * root_error(unit, digit_error(unit**2, along, noise.shape[1]))


def iteration_error(sigma: Vector, residuals: Vector, order: int) -> Vector:
    """The error in each of a block's σ, for a matrix whose shorter side is `order`.

    It is about r²/gap where the block reaches clearly below σ. Elsewhere σ may lie in a cluster
    wider than the block. Some true value is then within r, but a larger one may still be hiding:
    a random start holds only 1/√order of its direction, so it adds that little to r. One as large
    as 2σ cannot hide, since each pass doubles its share.
    """
    gaps = sigma - (sigma + residuals).min()
    hidden = np.minimum(2 * order**0.5 * residuals, sigma + residuals)
    return np.where(gaps > 2 * residuals, _second_order(residuals, gaps), hidden)


def product_errors(
    ritz: tuple[Vector, Vector, Vector, Vector, int], epsilon: float, order: int, length: int
) -> tuple[Vector, Vector]:
    """What rounding in an iteration's products does to each σ, and to its residual.

    The operator is symmetric, so the asymmetry that its products show in the basis measures their
    rounding. The terms in ε are for what that cannot see: centring, scaling, and a common drift.
    σ is in units of the largest column's norm, and the sums have up to `length` terms.
    """
    sigma, _, asymmetry, solving, steps = ritz
    drift = 2 * (math.sqrt(length) + steps) if epsilon == EPS[FLOAT64] else 4.0
    unseen = epsilon * sigma * (drift * sigma + min(float(sigma[0]), 1.0))
    values = root_error(sigma, 2 * asymmetry + solving + unseen) + svd_error(sigma, 0)
    in_all = 2 * asymmetry * np.sqrt(order / np.arange(len(sigma), 0, -1))  # of the directions
    return values, root_error(sigma, in_all) + 2 * EPS[FLOAT64] * sigma[0]


def root_residuals(gram: Array, root: Array, directions: Array) -> Vector:
    """How far vᵀ·G·v is from σ², for each right vector v of a small Gram's square root."""
    misses = ((directions @ (root.T @ root - gram)) * directions).sum(axis=1)
    return np.abs(host(misses))


def root_error(singular_values: Vector, eigenvalue_errors: Vector) -> Vector:
    """The error in σ from an error δ in σ². It is below δ/σ, and never above √δ."""
    divisor = np.maximum(singular_values, np.sqrt(eigenvalue_errors))
    return eigenvalue_errors / np.maximum(divisor, 1e-300)


def norm(values: Vector) -> Array:
    """The Euclidean norm, without squaring out of range. A stack's values are in range."""
    if values.ndim > 1:
        return np.sqrt((values * values).sum(axis=0))
    return float(np.hypot.reduce(values, initial=0.0))


def tail_of_values(singular_values: Vector, errors: Vector) -> Tail:
    """From the σ that are not kept, and their errors."""
    size = norm(singular_values)
    in_squares = norm(np.sqrt(errors) * np.sqrt(2 * singular_values + errors))
    smaller: Any = min if errors.ndim == 1 else np.minimum
    return Tail(size, smaller(norm(errors), _over(size, in_squares)))


def tail_of_trace(total: float, singular_values: Vector, doubt: float) -> Tail:
    """From the norm of all σ, and those kept. The squares' difference is off by `doubt`²."""
    kept = norm(singular_values)
    size = max(total - kept, 0.0) ** 0.5 * (total + kept) ** 0.5
    return Tail(size, _over(size, doubt))


def tail_of_residual(residual: float, leak: float, total: float) -> Tail:
    """From the norm of the residual that some directions leave, and their `leak`."""
    return Tail(residual, _over(residual, leak) + 8 * EPS[FLOAT64] * total)


def float32_residual_error(residual: float, total: float, count: int) -> float:
    """What float32 adds to that: it rounds each value, its `count` terms, and the squares' sum."""
    return EPS[FLOAT32] * (1.5 + math.sqrt(count) / 2) * total + 2e-4 * residual


def leak(singular_values: Vector, residuals: Vector, following: float) -> float:
    """The root of the variance that directions with these residuals fail to take from the tail.

    It is of second order for each σ that is clear of the largest one not kept, `following`.
    """
    gaps = np.maximum(singular_values - following, np.maximum(residuals, 1e-300))
    return 2 * float(norm(residuals * np.sqrt((singular_values + residuals) / gaps)))


def _over(size: Array, doubt: Array) -> Array:
    """`root_error` for one value whose square is off by `doubt`²."""
    if not isinstance(size, float):
        return root_error(size, doubt * doubt)
    return doubt * (doubt / max(size, doubt)) if doubt else 0.0


def _second_order(residuals: Vector, gaps: Vector) -> Vector:
    """r²/(2·gap), with a margin of eight, and without squaring r out of range."""
    errors: Vector = 4 * residuals * (residuals / np.maximum(gaps, 1e-300))
    return errors
