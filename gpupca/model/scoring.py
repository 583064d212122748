"""Apply a fitted record to new rows, wherever they live."""

from functools import partial
from typing import Any

import numpy as np

from ..backends import CPU, backend_of
from ..backends.base import FLOAT32, FLOAT64, Array, Backend, DType, result_dtype
from ..backends.libraries import unwrap, wrap, writable_view
from ..sources.base import Source
from ..sources.opening import open_input
from ..sources.stores.writing import is_store, write_rows
from .gaps import filled
from .projection import Projection
from .record import Record

_FEW_VALUES = 2**15


class Scorer:
    def __init__(self, record: Record) -> None:
        self._record = record
        k, self._n = record.components.shape
        self._width = self._n if record.whiten == "zca" else k
        self._projections: dict[tuple[object, DType], Projection] = {}
        self._direct: dict[DType, tuple[Array, Array, Array]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Scorer, (self._record.on(CPU),)  # a Dask worker makes its own projections

    def transform(self, X: Any, out: Any, device: str | None, progress: bool | None) -> Any:
        if type(X) is np.ndarray and out is None and device is None and X.size <= _FEW_VALUES:
            scores = self._transform_few(X)
            if scores is not None:
                return scores
        return self.apply("transform", X, out, device, progress)

    def _transform_few(self, X: Array) -> Array | None:
        """A few host rows take less time than the general path's set-up. None defers to it."""
        direct = self._direct.get(X.dtype)
        if direct is None:
            if X.dtype not in (FLOAT32, FLOAT64):
                return None
            projection = self._projection(CPU, X.dtype)
            pivot, weights, offset = projection.forward
            pivot = None if pivot is None else pivot.astype(projection.dtype)
            direct = self._direct[X.dtype] = pivot, weights, offset
        # The dot product is finite only if X is, and unlike a ufunc it raises no warning.
        if X.shape[-1:] != (self._n,) or not np.vdot(X, X) < np.inf:
            return None
        pivot, weights, offset = direct
        scores = (X if pivot is None else X - pivot) @ weights
        if offset is not None:
            scores -= offset
        return scores

    def _projection(self, backend: Backend, stored: DType) -> Projection:
        dtype = np.promote_types(result_dtype(stored), self._record.components.dtype)
        key = backend.queue(), dtype
        if key not in self._projections:
            self._projections[key] = Projection(self._record, backend, dtype)
        return self._projections[key]

    def apply(
        self,
        method: str,
        X: Any,
        out: Any = None,
        device: str | None = None,
        progress: bool | None = None,
    ) -> Any:
        """One of `Projection`'s maps, of each of the input's rows."""
        of_scores = method == "inverse_transform"
        imputes = method == "impute"
        gaps = imputes or (self._record.missing != "error" and not of_scores)
        width = self._n if of_scores or imputes else self._width if method == "transform" else None
        names = None if of_scores else self._record.feature_names
        given = open_input(X, device, progress, select=names, flatten=True, gaps=gaps)
        if given.is_lazy:
            if out is not None:
                raise ValueError("out cannot go with Dask input. Store the lazy result with Dask.")
            return given.map_rows(partial(self.apply, method, device=device, progress=False))
        source = given.source
        check_width(source.shape[1], self._width if of_scores else self._n, of_scores)
        if width and is_store(out):
            apply = partial(self.apply, method, device=device, progress=False)
            write_rows(X, given, apply, out, width)
            return out
        rows, trailing = source.shape[0], () if width is None else (width,)
        shape = (*((rows,) if given.leading is None else given.leading), *trailing)
        with source.home.active(), source.backend.active():
            projection = self._projection(source.backend, source.dtype)
            if out is None:
                size = rows * (width or 1) * projection.dtype.itemsize
                source.home.require(size, "The result", "Pass out=, or fewer rows at a time.")
                with source.home.active():
                    result = source.home.xp.empty(shape, projection.dtype)
            else:
                result = _checked_out(out, shape, source)
            if rows:
                flat = result.reshape(rows, *trailing)
                source = filled(source, self._record) if gaps else source
                getattr(projection, method)(source, flat)
                # A NaN or infinity spoils every result of its row, so one column shows it.
                is_ready = source.backend.is_synchronous and backend_of(flat).is_synchronous
                if is_ready and not np.isfinite(
                    (flat[:, 0] if width and not imputes else flat).sum()
                ):
                    source.require_finite(given.names)
            if out is None:
                return given.with_values(result) if imputes else wrap(result, given.library)
            wrap(result, unwrap(out)[1])  # makes the stream of out's library wait for the scores
            return out


def check_width(found: int, width: int, scores: bool) -> None:
    if found == width:
        return
    if scores:
        raise ValueError(f"Z has {found} columns, but this model's scores have {width}.")
    raise ValueError(
        f"X has {found} features, but the model is expecting {width} features as input. "
        "Pass the columns that it was fitted on."
    )


def _checked_out(out: Any, shape: tuple[int, ...], source: Source) -> Array:
    target = writable_view(out)
    if target is None or target.shape != shape or target.dtype.kind != "f":
        raise ValueError(f"out must be a writable floating-point array of shape {shape}.")
    if len(shape) > 2 and not target.flags.c_contiguous:
        raise ValueError("out must be C-contiguous when X has more than 2 dimensions.")
    values = getattr(source, "values", None)
    home = backend_of(target)
    if values is not None and home.holds(values) and home.xp.may_share_memory(target, values):
        raise ValueError("out overlaps X, which is never written to. Pass another array.")
    return target
