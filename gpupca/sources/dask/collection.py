"""A Dask array or DataFrame as an input."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from ..base import Source
from ..costs import ChunkedCosts
from ..inputs import Check, Input, Reading, T, check_shape
from . import chunks
from .folding import fold_chunks
from .source import DaskSource


class DaskInput(Input):
    is_lazy, costs = True, ChunkedCosts()

    def __init__(self, X: Any, reading: Reading) -> None:
        if not chunks.is_dask_frame(X):
            X = chunks.with_sizes(X) if X.ndim and math.isnan(X.shape[-1]) else X
            if not reading.flatten:
                check_shape(X.shape)
        self._X, self._reading = X, reading
        # It shows the columns, dtype and home. The device may be one that only the workers have.
        self._empty = empty = reading._replace(device=None).open(chunks.no_rows(X))
        self.library, self.names = empty.library, empty.names
        self.shape = (
            X.size // X.shape[-1] if chunks.has_sizes(X) else math.inf,
            empty.source.shape[1],
        )

    @staticmethod
    def recognises(X: object) -> bool:
        return chunks.is_dask(X)

    @staticmethod
    def labelled(X: Any) -> Any:
        return chunks.no_rows(X) if chunks.is_dask_frame(X) else None

    @cached_property
    def source(self) -> Source:  # type: ignore[override]
        return DaskSource(chunks.with_sizes(self._X), self._empty.source, self._reading)

    def fold(self, tally: T, sample_weight: Any, kept: bool, check: Check[T] = None) -> T:
        self._empty.names = self.names  # an array's come from the labels that were around it
        tally = tally.admit(self._empty)
        if check:
            check(tally)
        # A chunk with fewer rows than columns is cheaper to move than its own summary.
        X = chunks.joined(self._X, 1, self.shape[1])
        return fold_chunks(X, self._reading._replace(select=tally.names), tally, sample_weight)

    def map_rows(self, function: Callable[[Any], Any]) -> Any:
        X = self._X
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
        return function(chunk)
    except ValueError as error:
        error.add_note("This is in one Dask chunk, and rows count from its start.")
        raise
