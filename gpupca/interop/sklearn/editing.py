"""Let a caller edit a model's components, mean and variances, as scikit-learn's users do."""

import weakref
from contextlib import nullcontext
from typing import Any

import numpy as np

from ...backends import CPU, backend_of, to_host
from ...backends.base import FLOAT64, Array
from ...backends.libraries import unrecorded, unwrap
from ...model.likelihood import check_variances, noise_deviation
from ...model.model import Model
from ...model.record import Record
from ...sources.dense import read_array
from ..torch import is_compiling, require_equal, run_while_compiling

_EDITED_LATE = "A PCA was edited after compiling. Edit through its attribute, not a kept reference."


class Edits:
    """The arrays lent out from a fitted model, and the model that their present values make.

    No library reports every write, so a lent array is compared with its last known values at each
    use. That ends once the caller has let go of it and of every view of it.
    """

    def __init__(self, fitted: Model, values: dict[str, Array] | None = None) -> None:
        self._fitted, self._values = fitted, dict(values or {})  # never written to
        self._library = fitted.home.library_for(fitted.library)
        self._loans: dict[str, tuple[Any, weakref.ref[Array]]] = {}  # each with its memory's owner
        self._changed = bool(values)
        self.model = fitted
        self.touched = True  # since `model` was last brought up to date

    def state(self) -> dict[str, Array] | None:
        """The `values` that make these edits again, or None if there are no edits."""
        self._collect()
        if not self._changed and self.model is self._fitted:
            return None
        return {name: to_host(values) for name, values in self._values.items()}

    def lend(self, name: str) -> Any:
        self.touched = True
        if (loan := self._loans.get(name)) is None:
            owner = self._fitted.publish(self._known(name))
            loan = self._fitted.wrap(owner), weakref.ref(owner)
            if self._library != "jax":  # whose arrays cannot change, and may be rounded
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
            _keep_on_host(self)
            record = _edited(fitted.record.on(CPU), self._values)
            self.model = Model(record, fitted.library, fitted.device, edited=True)
            self._changed = False
        self.touched = False

    def watch(self) -> None:
        """Compiled code skips `update`, so have its graph check the arrays that are still held."""
        if self.touched:  # reading this makes torch.compile start afresh after each `lend`
            self.update()
        if self._loans and is_compiling() and self._library in ("numpy", "torch"):
            _keep_on_host(self)  # where the compiler can read them
            for name, (lent, _) in self._loans.items():
                require_equal(lent, self._known(name), _EDITED_LATE)

    def _known(self, name: str) -> Array:
        if name not in self._values:
            self._values[name] = _fitted(self._fitted.record, name)
        return self._values[name]

    def _take(self, name: str, values: Array) -> None:
        record = self._fitted.record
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
            with unrecorded() if self._library == "torch" else nullcontext():
                values = unwrap(lent)[0]
            if not _is_equal(values, self._known(name)):
                self._take(name, to_host(values))
            # Let go for a moment, to learn whether anything else holds the array or its memory.
            survivor = weakref.ref(lent)
            self._loans.pop(name, None)
            del loan, lent, values
            if (lent := survivor()) is not None:
                self._loans[name] = lent, owner
            elif (memory := owner()) is not None:
                self._loans[name] = self._fitted.wrap(memory), owner


@run_while_compiling
def _keep_on_host(edits: Edits) -> None:
    edits._values.update({name: to_host(values) for name, values in edits._values.items()})


def _is_equal(values: Array, known: Array) -> bool:
    backend = backend_of(values)
    with backend.active():
        return bool(backend.xp.array_equal(values, backend.asarray(known)))


def _fitted(record: Record, name: str) -> Array:
    """An attribute as the model shows it, on the device that holds it."""
    if name == "components":
        return record.components
    with backend_of(record.mean_high).active():
        if name == "mean":
            return (record.mean_high + record.mean_low).astype(record.components.dtype)
        return (record.singular_values**2 / record.freedom).astype(record.components.dtype)


def _edited(record: Record, values: dict[str, Array]) -> Record:
    """Entries that were left alone keep the digits that the attributes round away."""
    components: Array = values.get("components", record.components)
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
        check_variances(edited)
    return edited
