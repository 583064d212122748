"""A model's linear maps, rounded once and kept on the device that applies them."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ..backends.base import FLOAT64, Array, Backend, DType, Vector
from . import likelihood
from .record import Record, deviations


def whitening(record: Record) -> Vector:
    """One over each deviation, but zero for a null component, which would only amplify noise."""
    return np.divide(1.0, deviations(record), out=np.zeros(len(record.null)), where=~record.null)


def split_mean(record: Record, dtype: DType) -> tuple[Vector, Vector]:
    """The nearest point to the mean that `dtype` can hold, and the rest of the mean."""
    pivot = (record.mean_high + record.mean_low).astype(dtype).astype(FLOAT64)
    return pivot, (record.mean_high - pivot) + record.mean_low


def forward_weights(record: Record, whiten: bool | str) -> Vector:
    """W in scores = (X − mean)·W."""
    components = record.components.astype(FLOAT64)
    weights: Vector = components.T / record.scale[:, None]
    if whiten:
        weights = weights * whitening(record)
    return weights @ components if whiten == "zca" else weights


def backward_weights(record: Record) -> Vector:
    """W in X ≈ scores·W + mean."""
    components = record.components.astype(FLOAT64)
    weights: Vector = components * record.scale
    if record.whiten:
        weights = weights * np.where(record.null, 0.0, deviations(record))[:, None]
    return components.T @ weights if record.whiten == "zca" else weights


class Projection:
    """The maps of one record in one precision on one device, each made at its first use."""

    def __init__(self, record: Record, backend: Backend, dtype: DType) -> None:
        self._record, self._backend, self.dtype = record, backend, dtype
        self.pivot, self._remainder = split_mean(record, dtype)

    @cached_property
    def forward(self) -> tuple[Vector | None, Array, Array | None]:
        """The pivot, weights and offset of `Source.project`."""
        return self._split(forward_weights(self._record, self._record.whiten))

    @cached_property
    def whitened(self) -> tuple[Vector | None, Array, Array | None]:
        return self._split(forward_weights(self._record, True))

    @cached_property
    def backward(self) -> tuple[None, Array, Array]:
        mean = self._record.mean_high + self._record.mean_low
        return None, self._place(backward_weights(self._record)), self._place(-mean)

    @cached_property
    def residual(self) -> tuple[Array, Array]:
        """The components, and the scaled part of the mean that the pivot leaves."""
        record = self._record
        return self._place(record.components), self._place(self._remainder / record.scale)

    @cached_property
    def density(self) -> tuple[float, Array, float]:
        peak, along, across = likelihood.density(self._record)
        return peak, self._place(along), across

    def _split(self, weights: Vector) -> tuple[Vector | None, Array, Array | None]:
        """Subtract the mean before the product only if it is large enough to cost digits after."""
        record = self._record
        mean = record.mean_high + record.mean_low
        explained = np.hypot.reduce(record.components * deviations(record)[:, None], axis=0)
        spread = np.hypot(explained, record.dropped / (record.freedom * len(mean)) ** 0.5)
        if (np.abs(mean) <= spread * record.scale / 2).all():
            offset = self._place(mean @ weights) if mean.any() else None
            return None, self._place(weights), offset
        return self.pivot, self._place(weights), self._place(self._remainder @ weights)

    def _place(self, array: Any) -> Array:
        return self._backend.asarray(np.ascontiguousarray(array, self.dtype))
