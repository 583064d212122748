"""Recognise what the user passed, and refuse what is not a real matrix."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends import backend_named, backend_of
from ..backends.base import FLOAT64, Array
from ..backends.sparse_formats import home_of, is_sparse, read_sparse
from .base import Source
from .dense import DenseSource
from .frames import frame_values, is_frame
from .masks import MaskedError, unwrap_unmasked
from .sparse import SparseSource


class Input(NamedTuple):
    source: Source
    library: str  # the one that results come back in
    names: tuple[str, ...] | None = None
    leading: tuple[int, ...] | None = None  # the dimensions that were flattened into rows


def open_input(
    X: Any,
    device: str | None = None,
    progress: bool | None = None,
    *,
    select: Sequence[str] | None = None,
    flatten: bool = False,
) -> Input:
    """X as a `Source`.

    `select` picks a DataFrame's columns by name. `flatten` allows any leading dimensions.
    """
    names = leading = None
    if is_frame(X):
        X, names = frame_values(X, select)
    if is_sparse(X):
        return _open_sparse(X, device, progress, flatten, names)
    values, library = read_array(X)
    if flatten and values.ndim not in (0, 2):
        leading = values.shape[:-1]
        with backend_of(values).active():
            values = values.reshape(math.prod(leading), values.shape[-1])
    check_shape(values.shape)
    backend = backend_named(device, backend_of(values))
    return Input(DenseSource(values, backend, progress), library, names, leading)


def _open_sparse(
    X: Any, device: str | None, progress: bool | None, flatten: bool, names: tuple[str, ...] | None
) -> Input:
    leading = None
    if flatten and X.ndim != 2:
        leading, X = X.shape[:-1], X.reshape((-1, X.shape[-1]))
    check_shape(X.shape)
    check_dtype(X.dtype)
    home = home_of(X)
    source = SparseSource(read_sparse(X, backend_named(device, home)), home, progress)
    return Input(source, home.xp.__name__, names, leading)


def read_array(X: Any) -> tuple[Array, str]:
    """A NumPy or CuPy array of real numbers, and the library that it came from."""
    if type(X) is not np.ndarray and isinstance(X, Iterator):
        raise TypeError("Only fit takes an iterator. Loop over it, and pass each batch in turn.")
    try:
        values, library = unwrap_unmasked(X, "X")
    except MaskedError:
        raise
    except ValueError as error:
        raise ValueError(f"X is not a matrix: give every row the same length. ({error})") from None
    if values.dtype.kind == "O":
        values = _from_objects(values)
    check_dtype(values.dtype)
    return values, library


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.kind in "biuf" or dtype.name == "bfloat16":
        return
    if dtype.kind == "c":
        raise ValueError(
            "Complex data not supported. Pass the real and imaginary parts as separate columns."
        )
    what = "text" if dtype.kind in "SUT" else f"values of type {dtype}"
    raise TypeError(f"X holds {what}, not numbers. Convert it to a numeric type first.")


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        remedy = "X.reshape(-1, 1) for one feature" if len(shape) < 2 else "X.reshape(len(X), -1)"
        raise ValueError(
            f"X must have 2 dimensions (rows × features), but has {len(shape)}: shape {shape}. "
            f"Reshape your data, for example with {remedy}."
        )
    if not shape[1]:
        raise ValueError(
            f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def _from_objects(values: Array) -> Array:
    for place, value in np.ndenumerate(values):
        if isinstance(value, str | bytes):
            raise TypeError(
                f"X holds text, not numbers: {value!r} at {place}. Convert or drop that column."
            )
    return values.astype(FLOAT64)
