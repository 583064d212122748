"""A batch of (..., n) whose weights, such as an attention mask, mark some positions as padding."""

from typing import Any

from ..backends import backend_of
from ..backends.base import Array
from .dense import DenseInput, DenseSource
from .inputs import Input, Reading
from .masks import unwrap_unmasked
from .sample_weight import checked_weights


def without_padding(X: Any, sample_weight: Any, reading: Reading) -> tuple[Input, Array | None]:
    """The positions of positive weight as rows, and their weights. The rest may hold anything."""
    given = DenseInput(X, reading._replace(flatten=True))
    if sample_weight is None:
        return given, None
    mask, _ = unwrap_unmasked(sample_weight, "sample_weight")
    if mask.shape != given.leading:
        raise ValueError(
            f"sample_weight has shape {mask.shape}, but X has positions of shape {given.leading}. "
            "Give one weight for each."
        )
    source = given.source
    assert isinstance(source, DenseSource)
    with backend_of(mask).active():
        mask = mask.ravel()
    weights, _ = checked_weights(mask, source.shape[0], source.home)
    with source.home.active():
        real = source.home.xp.flatnonzero(weights)
        if len(real) < len(weights):
            # Gathered as plain bits, which needs no support for the dtype.
            rows = source.values.view(f"u{source.dtype.itemsize}")[real].view(source.dtype)
            given.source, weights = (
                DenseSource(rows, source.backend, reading.progress),
                weights[real],
            )
        return given, None if (weights == 1).all() else weights
