"""A model's linear maps, rounded once and kept on the device that applies them."""

from functools import cached_property

import numpy as np

from ..backends import backend_of
from ..backends.algebra import host
from ..backends.base import FLOAT64, Array, Backend, DType, Shift, Vector
from ..sources.base import Measure, Source
from . import likelihood
from .record import Record, deviations


def whitening(record: Record) -> Vector:
    """One over each deviation, but zero for a null component, which would only amplify noise."""
    gains: Vector = 1 / np.where(record.null, np.inf, deviations(record))
    return gains


def split_mean(record: Record, dtype: DType) -> tuple[Array, Array]:
    """The nearest point to the mean that `dtype` can hold, and the rest of the mean."""
    pivot = (record.mean_high + record.mean_low).astype(dtype).astype(FLOAT64)
    return pivot, (record.mean_high - pivot) + record.mean_low


def forward_weights(record: Record, whiten: bool | str) -> Array:
    """W in scores = (X − mean)·W, from a record that is `on` the active backend.

    Here and below, a record's last axis of many matrices becomes W's first.
    """
    columns = record.components.astype(FLOAT64).T
    weights = columns / record.scale.T[..., None]
    if whiten:
        weights *= record.backend.asarray(whitening(record)).T[..., None, :]
    return weights @ columns.swapaxes(-1, -2) if whiten == "zca" else weights


def backward_weights(record: Record) -> Array:
    """W in X ≈ scores·W + mean."""
    components = record.components.astype(FLOAT64)
    weights = components * record.scale
    if record.whiten:
        weights *= record.backend.asarray(np.where(record.null, 0.0, deviations(record)))[:, None]
    weights = weights.T.swapaxes(-1, -2)
    return components.T @ weights if record.whiten == "zca" else weights


def _has_small_mean(record: Record) -> bool:
    """Whether each column's mean is within half of its spread."""
    backend, spreads = record.backend, deviations(record)
    unit = float(spreads.max()) or 1.0  # which keeps the squares in range
    unexplained = (record.dropped / unit) ** 2 / (record.freedom * len(record.scale))
    with backend.active():
        record = record.on(backend)
        explained = backend.asarray((spreads / unit) ** 2) @ record.components**2
        limits = (explained + unexplained) ** 0.5 * record.scale * (unit / 2)
        return bool((abs(record.mean_high + record.mean_low) <= limits).all())


def _squared_norms(rows: Array) -> Array:
    """It overwrites `rows`."""
    rows *= rows
    return rows.sum(axis=1)


class Projection:
    """The maps of one record in one precision on one queue, each made there at its first use.

    Those that `Model` has too fill `out` with their result for each of a source's rows.
    """

    def __init__(self, record: Record, backend: Backend, dtype: DType) -> None:
        self._fitted, self._record = record, record.on(backend)
        self._backend, self.dtype = backend, dtype
        self._is_shared = backend.holds(record.components)
        self._is_resident = backend.holds(record.mean_high)
        with backend_of(record.mean_high).active():
            pivot, remainder = split_mean(record, dtype)
        # A wide fit's mean is on its GPU, and stays there. Any other is on the host.
        self._pivot = backend.publish(pivot) if self._is_resident else host(pivot)
        self._remainder = backend.asarray(remainder)

    def transform(self, source: Source, out: Array) -> None:
        self._project(source, self.forward, out)

    def inverse_transform(self, source: Source, out: Array) -> None:
        source.project(*self._backward, out)

    def impute(self, source: Source, out: Array) -> None:
        source.map_rows(Shift(), self.dtype, lambda tile: tile, out)

    def hotelling_t2(self, source: Source, out: Array) -> None:
        scores = backend_of(out).xp.empty((len(out), len(self._record.components)), out.dtype)
        self._project(source, self._whitened, scores)
        out[:] = _squared_norms(scores)

    def reconstruction_error(self, source: Source, out: Array) -> None:
        self._measure(source, lambda scores, residual: _squared_norms(residual), out)

    def log_likelihood(self, source: Source, out: Array) -> None:
        peak, along, across = self._density

        def log_density(scores: Array, residual: Array) -> Array:
            scores *= along
            residual *= across
            return peak - (_squared_norms(scores) + _squared_norms(residual)) / 2

        self._measure(source, log_density, out)

    @staticmethod
    def _project(source: Source, terms: tuple[Array, Array, Array], out: Array) -> None:
        pivot, weights, offset = terms
        source.project(None if pivot is None else source.usable(pivot), weights, offset, out)

    def _measure(self, source: Source, measure: Measure, out: Array) -> None:
        scale = self._fitted.scale if self._is_resident else host(self._fitted.scale)
        shift = Shift(source.usable(self._pivot), None, source.usable(1 / scale))
        source.map_residuals(shift, *self._residual, measure, out)

    @cached_property
    def forward(self) -> tuple[Vector | None, Array, Array | None]:
        """The pivot, weights and offset of `Source.project`."""
        return self._split(forward_weights(self._record, self._record.whiten))

    @cached_property
    def _whitened(self) -> tuple[Vector | None, Array, Array | None]:
        return self._split(forward_weights(self._record, True))

    @cached_property
    def _backward(self) -> tuple[None, Array, Array]:
        mean = self._record.mean_high + self._record.mean_low
        return None, self._place(backward_weights(self._record)), self._place(-mean)

    @cached_property
    def _residual(self) -> tuple[Array, Array]:
        """The components, and the scaled part of the mean that the pivot leaves."""
        record = self._record
        return self._place(record.components), self._place(self._remainder / record.scale)

    @cached_property
    def _density(self) -> tuple[float, Array, float]:
        peak, along, across = likelihood.density(self._fitted)
        return peak, self._place(along), across

    def _split(self, weights: Array) -> tuple[Vector | None, Array, Array | None]:
        """Subtract the mean before the product only if it is large enough to cost digits after."""
        if _has_small_mean(self._record if self._is_shared else self._fitted):
            mean = self._record.mean_high + self._record.mean_low
            is_known = backend_of(self._pivot).is_synchronous  # or else looking would wait
            is_centred = not is_known or self._pivot.any() or host(self._fitted.mean_low).any()
            offset = self._place(mean @ weights) if is_centred else None
            return None, self._place(weights), offset
        return self._pivot, self._place(weights), self._place(self._remainder @ weights)

    def _place(self, array: Array) -> Array:
        placed = self._backend.asarray(array).astype(self.dtype, order="C")
        # The record's memory belongs to another stream, which may reuse it once the model is gone.
        return self._backend.publish(placed) if self._is_shared else placed
