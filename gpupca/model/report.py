"""How a model was computed and how far to trust it, and its variance table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends import to_host
from ..backends.base import Vector


@dataclass(frozen=True, eq=False)
class Report:
    """
    Attributes
    ----------
    solver : the route that gave the result.
    precision : its arithmetic: "float32", "float64", or "int8" for a GPU's integer digits.
    device : "cpu" or "cuda:N".
    passes : how many times X was read.
    rank : how many of the kept components are more than rounding noise.
    condition_number : σ₁ over the smallest of those; NaN if there are none.
    error_estimate : (k,) a cautious estimate of each σ's relative error; inf if it might be zero.
    """

    solver: str
    precision: str
    device: str
    passes: int
    rank: int
    condition_number: float
    error_estimate: Any

    def __str__(self) -> str:
        errors = np.sort(to_host(self.error_estimate))
        worst = errors[: self.rank].max(initial=0.0)
        return (
            f"{self.solver} in {self.precision} on {self.device}, "
            f"{self.passes} pass{'es' * (self.passes != 1)} over the data\n"
            f"rank {self.rank} of {len(errors)}, condition number {self.condition_number:.3g}, "
            f"relative error of singular values under {worst:.1e}"
        )


def relative_errors(singular_values: Vector, errors: Vector) -> Vector:
    """Each error over the smallest value that its σ could truly have."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(errors > 0, errors / np.maximum(singular_values - errors, 0.0), 0.0)


def variance_table(deviations: Vector, ratios: Vector, limit: int | None) -> str:
    lines = [f"{'':6}{'std dev':>12}{'variance':>12}{'share':>9}{'cumulative':>12}"]
    rows = zip(deviations[:limit].tolist(), ratios, np.cumsum(ratios), strict=False)
    lines += [
        f"PC{i:<4}{deviation:12.6g}{deviation * deviation:12.6g}{share:9.2%}{total:12.2%}"
        for i, (deviation, share, total) in enumerate(rows, 1)
    ]
    if hidden := len(deviations) + 1 - len(lines):
        lines.append(f"and {hidden} more, up to {ratios.sum():.2%}")
    return "\n".join(lines)
