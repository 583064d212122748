"""Frequency weights: a weight of 2 equals the row twice."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..backends.base import FLOAT64, Array, Backend
from ..sources.masks import unwrap_unmasked


class Weights(NamedTuple):
    total: float
    rows: int  # how many have a positive weight
    roots: Array | None = None  # √weight of each row, on the device that holds X
    heaviest: int = 0


def read_weights(sample_weight: Any, rows: int, home: Backend) -> Weights:
    """Validate `sample_weight` for a matrix of `rows` rows that lives on `home`."""
    if sample_weight is None:
        return Weights(float(rows), rows)
    given, _ = unwrap_unmasked(sample_weight, "sample_weight")
    if given.dtype.kind not in "biuf" and given.dtype.name != "bfloat16":
        raise TypeError(f"sample_weight must hold real numbers, not {given.dtype}.")
    if given.shape != (rows,):
        raise ValueError(
            f"sample_weight has shape {given.shape}, but X has {rows} rows. Give one per row."
        )
    if not rows:
        return Weights(0.0, 0)
    with home.active():
        xp, weights = home.xp, home.asarray(given, FLOAT64)
        total = float(weights.sum())
        if not (total < xp.inf and float(weights.min()) >= 0):
            row = int((xp.isfinite(weights) & (weights >= 0)).argmin())
            raise ValueError(
                "sample_weight must be finite and not negative, with a finite sum, "
                f"but row {row} has {float(weights[row])}."
            )
        return Weights(total, int((weights > 0).sum()), xp.sqrt(weights), int(weights.argmax()))


def check_freedom(weights: Weights, rows: int, ddof: float) -> None:
    """Refuse data whose variances would divide by zero or less."""
    if not rows:
        raise ValueError("X has no rows (0 samples). PCA needs more rows than ddof.")
    if weights.total > ddof:
        return
    if weights.total == rows:
        raise ValueError(
            f"X has {rows} sample{'s' * (rows != 1)}, too few rows for ddof={ddof}. "
            "Give more rows, or lower ddof."
        )
    raise ValueError(
        f"sample_weight sums to {weights.total:g}, which is not above ddof={ddof}. Weights are "
        "counts of rows and cannot all be zero: scale them up, or use ddof=0."
    )
