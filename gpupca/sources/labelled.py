"""An xarray DataArray: the array inside it, with the labels of its last dimension as names."""

from __future__ import annotations

from typing import Any

from ..backends.base import is_instance
from .frames import places_of
from .inputs import Input, Reading
from .stores.arrays import ArrayStore


class LabelledInput(Input):
    def __new__(cls, X: Any, reading: Reading) -> Any:
        """An input of whichever kind holds the values."""
        names = _names(X)
        if names and reading.select is not None and names != tuple(reading.select):
            X, names = X[..., places_of(names, reading.select)], tuple(reading.select)
        # xarray has no public way to ask, and `data` loads a variable that is still in its file.
        if X.chunks is None and X.ndim > 1 and not X._in_memory:
            sizes = X.encoding.get("preferred_chunks", {})
            given = reading.open(ArrayStore(X.variable, [sizes.get(dim, 1) for dim in X.dims]))
        else:
            given = reading.open(X.data)
        given.names = names
        return given

    @staticmethod
    def recognises(X: object) -> bool:
        return is_instance(X, "xarray", "DataArray")


def _names(X: Any) -> tuple[str, ...] | None:
    """Only distinct texts are names. Coordinates such as wavelengths or times are not."""
    labels = X.indexes.get(X.dims[-1]) if X.ndim else None
    if labels is None or labels.inferred_type != "string" or not labels.is_unique:
        return None
    return tuple(map(str, labels))
