"""Read the `sample_weight` that goes with an input."""

from typing import Any

from ..backends.base import FLOAT64, Array, Backend
from .masks import unwrap_unmasked


def checked_weights(sample_weight: Any, rows: int, home: Backend) -> tuple[Array, float]:
    """The weights of `rows` rows, in float64 on `home`, and their sum."""
    given = read_numbers(sample_weight)
    check_one_per_row(given.shape, rows)
    with home.active():
        xp, weights = home.xp, home.asarray(given, FLOAT64)
        total = float(weights.sum())
        if rows and not (total < xp.inf and float(weights.min()) >= 0):
            row = int((xp.isfinite(weights) & (weights >= 0)).argmin())
            raise ValueError(
                "sample_weight must be finite and not negative, with a finite sum, "
                f"but row {row} has {float(weights[row])}."
            )
    return weights, total


def read_numbers(sample_weight: Any) -> Array:
    given, _ = unwrap_unmasked(sample_weight, "sample_weight")
    if given.dtype.kind not in "biuf" and given.dtype.name != "bfloat16":
        raise TypeError(f"sample_weight must hold real numbers, not {given.dtype}.")
    return given


def check_one_per_row(shape: tuple[int, ...], rows: int) -> None:
    if shape != (rows,):
        raise ValueError(
            f"sample_weight has shape {shape}, but X has {rows} rows. Give one per row."
        )
