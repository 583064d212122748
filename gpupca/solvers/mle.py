"""Minka's choice of the number of components: the rank with the most Bayesian evidence.

T. P. Minka, "Automatic choice of dimensionality for PCA", NIPS 2000.
"""

import math

import numpy as np

from ..backends.base import Vector

_TIE = 1e-10  # variances this close are equal


def likeliest_rank(variances: Vector, samples: float, floor: float = 1e-28) -> int:
    """From all n variances, largest first: a count from 1 to n − 1, whatever their unit.

    Those below `floor` times the largest are only rounding. They count as equal noise, and a rank
    that would part equal variances is no candidate, so rank-deficient data gets its rank.
    """
    if len(variances) == 1:
        return 1
    variances = np.maximum(variances / variances[0], floor)
    distinct = variances[1:] < (1 - _TIE) * variances[:-1]
    return int(np.argmax(np.where(distinct, log_evidence(variances, samples), -np.inf))) + 1


def log_evidence(variances: Vector, samples: float) -> Vector:
    """Laplace's approximation, for each rank from 1 to n − 1."""
    n = len(variances)
    ranks = np.arange(1, n)
    noise = np.cumsum(variances[::-1])[-2::-1] / (n - ranks)
    halves = (n + 1 - ranks) / 2
    log_gammas = np.array([math.lgamma(half) for half in halves])
    prior = np.cumsum(log_gammas - halves * math.log(math.pi) - math.log(2))
    fit = -samples / 2 * (np.cumsum(np.log(variances[:-1])) + (n - ranks) * np.log(noise))
    parameters = n * ranks - ranks * (ranks - 1) / 2  # of the directions and their variances
    volume = parameters * math.log(2 * math.pi / samples) - _log_curvature(variances, noise)
    evidence: Vector = prior + fit + volume / 2
    return evidence


def _log_curvature(variances: Vector, noise: Vector) -> Vector:
    """For each rank r, Σ log (λᵢ − λⱼ)(1/λ̂ⱼ − 1/λ̂ᵢ) over i < r and j > i.

    λ̂ is λ with the noise variance from r on. Each rank adds O(n) terms to those before it.
    """
    n, logs = len(variances), np.log(variances)
    curvature, settled = np.empty(n - 1), 0.0
    for i in range(n - 1):
        settled += _log_gaps(variances[i], variances[i + 1 :]).sum()
        settled += (_log_gaps(variances[:i], variances[i]) - logs[:i] - logs[i]).sum()
        to_noise = _log_gaps(variances[: i + 1], noise[i]) - logs[: i + 1] - math.log(noise[i])
        curvature[i] = settled + (n - 1 - i) * to_noise.sum()
    return curvature


def _log_gaps(larger: Vector, smaller: Vector) -> Vector:
    """An exact tie would give infinite evidence, so no gap is quite zero."""
    gaps: Vector = np.log(np.maximum(larger - smaller, _TIE * larger))
    return gaps
