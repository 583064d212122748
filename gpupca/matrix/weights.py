"""Frequency weights: a weight of 2 equals the row twice."""

from typing import Any, NamedTuple

from ..backends.base import Array, Backend
from ..sources.sample_weight import checked_weights


class Weights(NamedTuple):
    total: float
    rows: int  # how many have a positive weight
    roots: Array | None = None  # √weight of each row, on the device that holds X
    heaviest: int = 0


def read_weights(sample_weight: Any, rows: int, home: Backend) -> Weights:
    """Validate `sample_weight` for a matrix of `rows` rows that lives on `home`."""
    if sample_weight is None:
        return Weights(float(rows), rows)
    weights, total = checked_weights(sample_weight, rows, home)
    if not rows:
        return Weights(0.0, 0)
    with home.active():
        return Weights(
            total, int((weights > 0).sum()), home.xp.sqrt(weights), int(weights.argmax())
        )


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
