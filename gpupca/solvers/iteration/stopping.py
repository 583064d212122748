"""What residuals say: how far off an approximate singular triplet is, and whether to go on."""

from __future__ import annotations

import numpy as np

from ...backends.base import Vector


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


def rounding_error(sigma: Vector, rounding: Vector) -> Vector:
    """The error in ‖A·v‖ for the leading v, found with products that were off by `rounding`."""
    steps = -np.diff(sigma, prepend=np.inf, append=0.0)
    gaps = np.minimum(steps[:-1], steps[1:])[: len(rounding)]
    return np.minimum(rounding, _second_order(rounding, gaps))


def is_hopeless(shortfalls: list[float], budget: float) -> bool:
    """From the log of each step's residual over its goal: whether to take the direct route now."""
    steps = len(shortfalls)
    if steps < 4:
        return False
    span = max(steps // 4, 2)
    per_pass = (shortfalls[-1 - span] - shortfalls[-1]) / (2 * span)
    # Convergence stalls early and then speeds up, so the recent rate understates the coming one.
    remaining = shortfalls[-1] / (2 * max(per_pass, 1 / steps))
    return remaining > budget or 2 * steps > 2 * budget + 8


def _second_order(residuals: Vector, gaps: Vector) -> Vector:
    """r²/(2·gap), with a margin of eight, and without squaring r out of range."""
    errors: Vector = 4 * residuals * (residuals / np.maximum(gaps, 1e-300))
    return errors
