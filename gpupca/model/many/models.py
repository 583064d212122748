"""Many fitted PCAs of one shape: their results, and what can be done with them."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ...backends import CPU, backend_named, stacks_on
from ...backends.base import FLOAT64, Array, Backend, DType, result_dtype
from ...backends.libraries import wrap
from ...sources.base import NonFiniteError
from ...sources.stacks import Blocks, open_stack
from .. import migrations
from ..model import Model
from ..projection import backward_weights, forward_weights
from ..record import variance_ratios
from ..scoring import check_width
from .record import Records

# As `model.TRACERS`. The second function takes a map in operators alone, the models and X.
STACK_TRACERS: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = []
_MAPPING_BYTES = 48  # for each value: three float64 copies, and as much again to stay cached


class Models:
    """The result of `gpupca.fit_many`, for n features and k components. It never changes.

    Arrays are in the library and on the device of the data that was fitted, and start with its
    leading dimensions. `len`, iteration and indexing follow those, as in NumPy. An index that picks
    one matrix gives a `Model`, and any other gives `Models`.

    Attributes
    ----------
    components : (..., k, n)
    singular_values, explained_variance, explained_variance_ratio : (..., k)
    mean, scale : (..., n)
    shape : the leading dimensions.
    n_components, n_features, whiten : as in `Model`.
    """

    __module__ = "gpupca"  # the name that pickles hold

    def __init__(self, records: Records, shape: tuple[int, ...], library: str = "numpy") -> None:
        self.records, self.shape, self.library = records, shape, library
        self.n_components, self.n_features = map(int, records.record.components.shape[:2])
        self.whiten, self._home = records.record.whiten, records.record.backend

    def __getstate__(self) -> dict[str, Any]:
        from .storage import to_arrays

        place = {"library": self.library, "device": self._home.name}
        return {**migrations.CURRENT, "arrays": to_arrays(self.records, self.shape), **place}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from .storage import from_arrays

        state = migrations.upgraded("Models", state)
        try:
            home = backend_named(state["device"])
        except (RuntimeError, ValueError):  # this machine lacks that GPU
            home = CPU
        records, shape = from_arrays(state["arrays"])
        Models.__init__(self, moved(records, home), shape, home.library_for(state["library"]))

    def __repr__(self) -> str:
        return (
            f"<gpupca.Models: {' × '.join(map(str, self.shape or (1,)))} of "
            f"{self.n_components} components of {self.n_features} features>"
        )

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        picked = self._positions[index]
        if not picked.ndim:
            return Model(self.records.one(int(picked)), self.library, self._home.name)
        with self._home.active():
            positions = self._home.asarray(picked.ravel())
            records = moved(self.records.changed(lambda array: array[..., positions]), self._home)
        return Models(records, picked.shape, self.library)

    @cached_property
    def components(self) -> Any:
        return self._export(lambda record: record.components)

    @cached_property
    def singular_values(self) -> Any:
        return self._export(lambda record: record.singular_values)

    @cached_property
    def explained_variance(self) -> Any:
        return self._export(lambda record: record.singular_values**2 / record.freedom)

    @cached_property
    def explained_variance_ratio(self) -> Any:
        return self._export(variance_ratios)

    @cached_property
    def mean(self) -> Any:
        return self._export(lambda record: record.mean_high + record.mean_low)

    @cached_property
    def scale(self) -> Any:
        return self._export(lambda record: record.scale)

    def transform(self, X: Any) -> Any:
        """Each matrix's scores under its own model, (..., rows, n) → (..., rows, k).

        They are in X's library and on its device. ZCA gives n columns.
        """
        return self._apply(X, inverse=False)

    def inverse_transform(self, Z: Any) -> Any:
        """The points, (..., rows, k) → (..., rows, n), that have scores Z."""
        return self._apply(Z, inverse=True)

    def to(self, device: str) -> "Models":
        """The same models with their arrays on `device`."""
        backend = backend_named(device)
        return Models(moved(self.records, backend), self.shape, backend.library_for(self.library))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write them, atomically, as one `.npz` file that `gpupca.load` opens anywhere."""
        from ..storage import write_arrays
        from .storage import to_arrays

        write_arrays(to_arrays(self.records, self.shape), path)

    def terms(self, formula: object, backend: Backend, dtype: DType = FLOAT64) -> list[Array]:
        """For `STACK_TRACERS`: what a map takes after X, as new arrays on the active `backend`."""
        weights, high, low = self._terms(slice(None), backend, formula is _backward)
        pivot = (high + low).astype(dtype)
        parts = weights.astype(dtype), pivot, ((high - pivot) + low).astype(dtype)
        return [part.reshape(*self.shape, *part.shape[1:]) for part in parts]

    @cached_property
    def _positions(self) -> Array:
        return np.arange(len(self.records.route)).reshape(self.shape)

    def _export(self, find: Callable[[Any], Array]) -> Any:
        """A copy in the result dtype, with the matrices first."""
        record, home = self.records.record, self._home
        with home.active():
            array = home.xp.moveaxis(find(record), -1, 0).astype(record.components.dtype, order="C")
            return wrap(home.publish(array.reshape(*self.shape, *array.shape[1:])), self.library)

    def _apply(self, X: Any, inverse: bool) -> Any:
        formula, narrow = _backward if inverse else _forward, self.records.record.components.dtype
        for is_recorded, apply in STACK_TRACERS:
            if is_recorded(X):
                self._check(tuple(X.shape), inverse)
                return apply(formula, self, X)
        given, library = open_stack(X)
        backend, size = given.home, given.values.nbytes
        width = self._check(given.values.shape, inverse)
        rows, n = given.shape[0], self.n_features
        dtype = np.promote_types(narrow, result_dtype(given.values.dtype))
        with backend.active():
            needed = given.count * rows * width * dtype.itemsize
            backend.require(needed, "The result", "Pass fewer rows at a time.")
            out = backend.xp.empty((given.count, rows, width), dtype)

            def task(span: slice) -> None:
                block = given.take(span, backend)
                out[span] = image = formula(
                    block.astype(FLOAT64), *self._terms(span, backend, inverse)
                )
                if backend.is_synchronous and not np.isfinite(image.sum()):
                    _require_finite(block, span, given)

            if out.size:
                stacks = stacks_on(backend)
                each = (
                    _MAPPING_BYTES * n * (rows + (n if self.whiten == "zca" else self.n_components))
                )
                plan = stacks.plan(size, each)
                if self._home is not backend:  # only this thread knows the stream that they are on
                    plan = plan._replace(workers=1)
                stacks.in_blocks(given.count, plan, task)
            return wrap(out.reshape(*self.shape, rows, width), library)

    def _check(self, shape: tuple[int, ...], inverse: bool) -> int:
        """The result's width, if the input's shape suits."""
        if len(shape) < 2 or shape[:-2] != self.shape:
            wanted = ", ".join(map(str, (*self.shape, "rows", "columns")))
            raise ValueError(
                f"These models take an array of shape ({wanted}), not {shape}. For one row in "
                "each matrix, pass X[..., None, :]."
            )
        scores = self.n_features if self.whiten == "zca" else self.n_components
        check_width(shape[-1], scores if inverse else self.n_features, inverse)
        return self.n_features if inverse else scores

    def _terms(self, span: slice, backend: Backend, inverse: bool) -> list[Array]:
        """The weights and the two parts of the mean, in float64, with the matrices first."""
        record = self.records.changed(lambda array: backend.asarray(array[..., span])).record
        weights = backward_weights(record) if inverse else forward_weights(record, record.whiten)
        return [weights.copy(), record.mean_high.T[:, None], record.mean_low.T[:, None]]


def _forward(X: Any, weights: Any, high: Any, low: Any) -> Any:
    centred = X - high
    centred -= low
    return centred @ weights


def _backward(Z: Any, weights: Any, high: Any, low: Any) -> Any:
    return (Z @ weights + low) + high


def _require_finite(block: Array, span: slice, given: Blocks) -> None:
    for matrix, row, column in np.argwhere(~np.isfinite(block))[:1]:
        fault = NonFiniteError(row, column, float(block[matrix, row, column]), None)
        raise ValueError(given.naming(span.start + matrix, fault))


def moved(records: Records, backend: Backend) -> Records:
    """On `backend`, and ready for use on any stream."""
    with backend.active():
        records = records.changed(backend.asarray)
        backend.publish(records.route)
    return records
