"""Let a caller edit a model's components, mean and variances, as scikit-learn's users do."""

from __future__ import annotations

import os
import weakref
from contextlib import nullcontext
from typing import Any

import numpy as np

from ...backends import to_host
from ...backends.base import FLOAT64, Array
from ...backends.libraries import is_compiling, run_while_compiling, unrecorded
from ...model.likelihood import noise_deviation
from ...model.model import Model
from ...model.record import Record, deviations
from ...sources.dense import read_array

_EDITED_LATE = "A PCA was edited after compiling. Edit through its attribute, not a kept reference."


class Edits:
    """The arrays lent out from a fitted model, and the model that their present values make.

    No library reports every write, so a lent array is compared with its last known values at each
    use. That ends once the caller has let go of it and of every view of it.
    """

    def __init__(
        self, fitted: Model, values: dict[str, Array] | None = None, changed: bool = False
    ) -> None:
        self._fitted, self._values = fitted, values or {}  # on the host, and never written to
        self._loans: dict[str, tuple[Any, weakref.ref[Array]]] = {}  # each with its memory's owner
        self._changed = changed
        self.model = fitted
        self.touched = True  # since `model` was last brought up to date

    def __reduce__(self) -> tuple[Any, ...]:
        self._collect()
        return Edits, (self._fitted, self._values, self._changed or self.model is not self._fitted)

    def lend(self, name: str) -> Any:
        self.touched = True
        if (loan := self._loans.get(name)) is None:
            owner = self._fitted._publish(self._known(name))
            loan = self._fitted._wrap(owner), weakref.ref(owner)
            if self._fitted._library != "jax":  # whose arrays cannot change, and may be rounded
                self._loans[name] = loan
        return loan[0]

    def assign(self, name: str, value: Any) -> None:
        self._take(name, to_host(read_array(value)[0]))
        if name in self._loans and self._loans[name][0] is not value:
            del self._loans[name]
        self.touched = True

    def update(self) -> None:
        if self._loans:
            self._collect()
        if self._changed:
            fitted = self._fitted
            record = _edited(fitted._record, self._values)
            self.model, self._changed = EditedModel(record, fitted._library, fitted._device), False
        self.touched = False

    def watch(self) -> None:
        """Compiled code skips `update`, so have its graph check the arrays that are still held."""
        if self.touched:  # reading this makes torch.compile start afresh after each `lend`
            self.update()
        if self._loans and is_compiling() and self._fitted._library != "cupy":
            from ..torch import require_equal

            for name, (lent, _) in self._loans.items():
                require_equal(lent, self._known(name), _EDITED_LATE)

    def _known(self, name: str) -> Array:
        if name not in self._values:
            self._values[name] = _fitted(self._fitted._record, name)
        return self._values[name]

    def _take(self, name: str, values: Array) -> None:
        record = self._fitted._record
        n = len(record.scale)
        if name == "mean" and not values.ndim:
            values = np.full(n, values)
        shape = {"components": (*values.shape[:1], n), "mean": (n,)}.get(name, (values.size,))
        if values.shape != shape or not 0 < len(values) <= n:
            raise ValueError(f"{name}_ cannot have shape {values.shape} with {n} features.")
        self._values[name], self._changed = values.astype(record.components.dtype), True

    def _collect(self) -> None:
        for name in list(self._loans):
            if (loan := self._loans.get(name)) is None:  # another thread ended it
                continue
            lent, owner = loan
            with unrecorded() if self._fitted._library == "torch" else nullcontext():
                values = to_host(lent)
            if not np.array_equal(values, self._known(name)):
                self._take(name, values)
            # Let go for a moment, to learn whether anything else holds the array or its memory.
            survivor = weakref.ref(lent)
            self._loans.pop(name, None)
            del loan, lent, values
            if (lent := survivor()) is not None:
                self._loans[name] = lent, owner
            elif (memory := owner()) is not None:
                self._loans[name] = self._fitted._wrap(memory), owner


class EditedModel(Model):
    """Its components need not be orthonormal, nor its variances in order."""

    _diagonal: Model | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        from ...model.storage import check_record

        try:
            check_record(self._record)
        except ValueError as error:
            raise ValueError(f"A model file cannot hold these edits: {error}. Pickle it.") from None
        super().save(path)

    @property
    def _gaussian(self) -> Model:
        _diagonalise(self)
        assert self._diagonal is not None
        return self._diagonal


@run_while_compiling
def _diagonalise(model: EditedModel) -> None:
    """Find the axes of Cᵀ·diag(variance − noise)·C + noise·I, scikit-learn's covariance."""
    if model._diagonal is not None:
        return
    record = model._record
    _check_lengths(record)
    noise, spread = noise_deviation(record), deviations(record) * ~record.null
    signal = np.sqrt(np.maximum(spread - noise, 0)) * np.sqrt(spread + noise)
    _, lengths, axes = np.linalg.svd(record.components * signal[:, None], full_matrices=False)
    spread = np.hypot(lengths, noise)
    diagonal = record._replace(
        components=axes.astype(record.components.dtype),
        singular_values=spread * record.freedom**0.5,
        null=spread <= spread[0] * len(record.scale) * np.finfo(FLOAT64).eps,
    )
    model._diagonal = Model(diagonal, model._library, model._device)


def _fitted(record: Record, name: str) -> Array:
    """An attribute as the model shows it, on the host."""
    if name == "components":
        return record.components
    with np.errstate(over="ignore"):
        if name == "mean":
            return (record.mean_high + record.mean_low).astype(record.components.dtype)
        return (record.singular_values**2 / record.freedom).astype(record.components.dtype)


def _edited(record: Record, values: dict[str, Array]) -> Record:
    """Entries that were left alone keep the digits that the attributes round away."""
    components = values.get("components", record.components)
    shown_mean, shown = _fitted(record, "mean"), _fitted(record, "explained_variance")
    mean: Array = values.get("mean", shown_mean)
    variances: Array = values.get("explained_variance", shown)
    k = len(components)
    kept = variances == np.resize(shown, len(variances))
    if not all(np.isfinite(array).all() for array in (components, mean, variances[~kept])):
        raise ValueError("components_, mean_ and explained_variance_ must stay finite.")
    if (variances < 0).any():
        raise ValueError("explained_variance_ cannot be negative.")
    sigma, null = np.full(k, np.nan), np.zeros(k, bool)  # plain scores need no variances
    if len(variances) == k:
        given = np.sqrt(variances, dtype=FLOAT64) * record.freedom**0.5
        sigma = np.where(kept, np.resize(record.singular_values, k), given)
        moved = np.isin(variances, [0, *shown[record.null]])
        null = np.where(kept, np.resize(record.null, k), moved)
    edited = record._replace(
        components=components,
        singular_values=sigma,
        errors=np.resize(record.errors, k),
        null=null,
        mean_high=np.where(mean == shown_mean, record.mean_high, mean),
        mean_low=np.where(mean == shown_mean, record.mean_low, 0.0),
    )
    if k != len(record.components):  # the noise variance stays as it was
        left = max(record.dimensions - k, 0) * record.freedom
        edited = edited._replace(dropped=noise_deviation(record) * left**0.5)
    if record.whiten:
        _check_lengths(edited)
    return edited


def _check_lengths(record: Record) -> None:
    if np.isnan(record.singular_values).any():
        raise ValueError(
            f"components_ has {len(record.components)} rows. Give explained_variance_ as many."
        )
