"""Refuse what is no matrix, by its type. NumPy would try each of its items first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

from ..backends.base import is_instance
from .inputs import Input, Reading

_PROTOCOLS = "__array__", "__array_interface__", "__array_struct__", "__dlpack__"
_GROUPS = ("zarr", "Group"), ("netCDF4", "Dataset")  # h5py's and xarray's are mappings


class ContainerInput(Input):
    """What holds matrices without being one. Many such can be looped over, but not for batches."""

    def __init__(self, X: Any, reading: Reading) -> None:
        if is_instance(X, "anndata", "AnnData"):
            raise _refusal(X, "Use gpupca.fit_anndata(adata), or pass adata.X.")
        raise _refusal(X, "Pass one of the arrays in it, such as X[name].")

    @staticmethod
    def recognises(X: object) -> bool:
        return isinstance(X, Mapping) or any(
            is_instance(X, *kind) for kind in (("anndata", "AnnData"), *_GROUPS)
        )


def require_array_like(X: Any) -> None:
    if any(hasattr(X, name) for name in _PROTOCOLS) or isinstance(X, Sequence | Number):
        return
    try:
        memoryview(X)
    except TypeError:
        remedy = "Pass an array, sparse matrix or DataFrame, or an array on disk such as h5py's."
        raise _refusal(X, remedy) from None


def _refusal(X: object, remedy: str) -> TypeError:
    kind = type(X)
    name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")
    return TypeError(f"X is of type {name}, which cannot be read as a matrix. {remedy}")
