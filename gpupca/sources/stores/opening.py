"""A store as an input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import backend_of
from ...backends.base import is_instance
from ..dask.chunks import is_dask
from ..frames import FrameInput
from ..inputs import Check, Input, Reading, T, check_dtype, check_shape
from ..sample_weight import checked_weights
from ..sparse_arrays import SparseInput
from .arrays import ArrayStore, ResidentStore
from .compressed import CompressedStore, is_compressed
from .datasets import DatasetStore
from .source import StoreSource
from .store import Store
from .views import Selected, Unmasked

_IN_MEMORY = "__dlpack__", "__array_interface__", "__cuda_array_interface__"


class StoreInput(Input):
    source: StoreSource

    def __init__(self, X: Any, reading: Reading) -> None:
        store = Unmasked(_store_of(X, reading.select), reading.gaps)
        if store.leading is not None and not reading.flatten:
            check_shape((*store.leading, store.shape[1]))
        check_shape(store.shape)
        check_dtype(store.dtype)
        self.source, self._reading = StoreSource(store, reading), reading._replace(progress=False)
        self.shape, self.costs, self.library = (
            store.shape,
            self.source.costs,
            self.source.home.library,
        )
        self.names, self.leading = store.names, store.leading

    @staticmethod
    def recognises(X: object) -> bool:
        return is_sliced(X) or isinstance(X, Store) or _is_dataset(X)

    @staticmethod
    def labelled(X: Any) -> Any:
        return X.schema.empty_table() if _is_dataset(X) else None

    def fold(self, tally: T, sample_weight: Any, kept: bool, check: Check[T] = None) -> T:
        tally = tally.admit(self)
        if check:
            check(tally)
        if sample_weight is not None:
            sample_weight, _ = checked_weights(
                sample_weight, self.source.shape[0], self.source.home
            )
        for rows, _, values in self.source.row_blocks():
            weights = None if sample_weight is None else sample_weight[rows]
            tally = tally.add(self._reading.open(values), weights, kept)
            del values  # or it would be held while two more are read
        return tally


def is_sliced(X: Any) -> bool:
    """Whether X has a shape, a dtype and slicing, and is no array of a library that we know."""
    kind = type(X)
    if any(hasattr(kind, name) for name in _IN_MEMORY) or not hasattr(kind, "__getitem__"):
        return False
    if backend_of(X).holds(X) or is_instance(X, "xarray", "DataArray"):
        return False
    if is_dask(X) or FrameInput.recognises(X) or SparseInput.recognises(X):
        return False
    return hasattr(X, "dtype") and len(getattr(X, "shape", None) or ()) > 1


def select_columns(X: Any, columns: NDArray[Any]) -> Any:
    """An input of these ascending columns of a matrix of any kind. It copies nothing."""
    if len(columns) == X.shape[1]:
        return X
    if is_dask(X):
        return X[:, columns]
    if isinstance(X, np.ndarray) and not np.ma.isMaskedArray(X):
        X = np.asarray(X)  # a subclass might index otherwise
    return Selected(_store_of(X, None) if is_sliced(X) else ResidentStore(X), columns)


def _is_dataset(X: object) -> bool:
    return is_instance(X, "pyarrow.dataset", "Dataset")


def _store_of(X: Any, select: Sequence[str] | None) -> Store:
    if isinstance(X, Store):
        return X
    if _is_dataset(X):
        return DatasetStore(X, select)
    return CompressedStore(X) if is_compressed(X) else ArrayStore(X)
