"""Apply a function of rows to a Dask collection, lazily."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from . import chunks


def map_rows(function: Callable[[Any], Any], X: Any) -> Any:
    """The Dask array of `function` of each chunk. It takes (..., n) to (..., k) or to (...)."""
    X = chunks.with_known_width(X)
    empty = function(chunks.no_rows(X))  # refuses the wrong columns now, and shows the type
    apply = partial(chunks.on_one_core, _apply, function)
    if chunks.is_dask_frame(X):
        return X.map_partitions(apply, meta=empty)
    X = chunks.joined(X, X.ndim - 1)
    if empty.ndim < X.ndim:
        return X.map_blocks(apply, drop_axis=X.ndim - 1, meta=empty)
    return X.map_blocks(apply, chunks=(*X.chunks[:-1], empty.shape[-1:]), meta=empty)


def _apply(function: Callable[[Any], Any], chunk: Any) -> Any:
    try:
        return function(chunks.readable(chunk))
    except ValueError as error:
        error.add_note("This is in one Dask chunk, and rows count from its start.")
        raise
