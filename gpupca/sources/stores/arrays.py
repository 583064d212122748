"""Anything with a shape, a dtype and slicing, such as an array of h5py, Zarr or netCDF4."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import backend_of
from ...backends.base import is_instance, spans
from ...backends.sparse_formats import is_sparse
from ..inputs import check_dtype
from .store import Block, Store, Strip, block_values

_LARGEST_STRIP = 2  # in blocks. Up to here, reading it at once is worth the memory
_RESIDENT_BLOCKS = 16  # each cut across a sparse matrix's lines scans all of it, so they are few
_NETCDF = threading.RLock()


class ArrayStore(Store):
    def __init__(self, X: Any, chunks: Sequence[int] | None = None) -> None:
        self.origin, (*leading, columns) = X, map(int, X.shape)
        self.shape, self._inner = (math.prod(leading), columns), math.prod(leading[1:]) or 1
        self.leading = tuple(leading) if leading[1:] else None
        nothing = self._slice(slice(0, 0), slice(0, 0))
        # netCDF4 unpacks integers as it reads them, which its `dtype` does not show.
        self.dtype, self.may_mask = nothing.dtype, np.ma.isMaskedArray(nothing)
        check_dtype(self.dtype)
        chunks = chunks or chunks_of(X)
        sizes = chunks[0] * self._inner, chunks[-1]
        self._chunk = [max(min(pair), 1) for pair in zip(sizes, self.shape, strict=True)]
        self._room = max(block_values(self.dtype), math.prod(self._chunk))

    def has_lines(self, axis: int) -> bool:
        size = self._chunk[axis] * self.shape[1 - axis]
        return size <= max(_LARGEST_STRIP * block_values(self.dtype), self._room)

    def strips(self, axis: int) -> Iterator[Strip]:
        for span in spans(0, self.shape[axis], self._length(axis, self.shape[1 - axis])):
            yield Strip(span, self._blocks_of(span, axis))

    def around(self, rows: NDArray[Any]) -> Iterator[Block]:
        height = self._chunk[0]
        for top in np.unique(rows // height * height).tolist():
            yield from self._blocks_of(slice(top, min(top + height, self.shape[0])), 0)

    def _length(self, axis: int, across: int) -> int:
        """As many whole chunks along `axis` as fit in a block that is so long across it."""
        step = self._chunk[axis]
        return max(self._room // max(across * step, 1), 1) * step

    def _blocks_of(self, span: slice, axis: int) -> Iterator[Block]:
        extent = self.shape[1 - axis]
        length = extent if self.has_lines(axis) else self._length(1 - axis, self._chunk[axis])
        for across in spans(0, extent, length):
            rows, columns = (across, span) if axis else (span, across)
            yield Block(rows, columns, self._slice(rows, columns))

    def _slice(self, rows: slice, columns: slice) -> Any:
        first = slice(rows.start // self._inner, rows.stop // self._inner)
        between = [slice(None)] * (len(self.origin.shape) - 2)
        with turn_at(self.origin):
            values = self.origin[first, *between, columns]
            values = values if is_sparse(values) else np.asanyarray(values)
        return values.reshape(rows.stop - rows.start, values.shape[-1]) if between else values


class ResidentStore(ArrayStore):
    """A dense or sparse matrix in memory, on any device, to take parts of without a whole copy."""

    is_resident = True

    def __init__(self, X: Any) -> None:
        by_columns = is_sparse(X) and X.format == "csc"
        super().__init__(X, (max(X.shape[0] // _RESIDENT_BLOCKS, 1) if by_columns else 1, 1))
        self.entries = int(X.nnz) if is_sparse(X) else None
        self._room = max(self._room, math.prod(self.shape) // _RESIDENT_BLOCKS)

    def empty(self) -> Any:
        home = backend_of(self.origin.data if is_sparse(self.origin) else self.origin)
        with home.active():
            return home.xp.empty((0, self.shape[1]), self.dtype)

    def _slice(self, rows: slice, columns: slice) -> Any:
        X = self.origin
        with backend_of(X.data if is_sparse(X) else X).active():
            return X[rows, columns]


def chunks_of(X: Any) -> Sequence[int]:
    """The shape of what X reads as a unit. Any slice of an array that has none is as good."""
    found = X.chunking() if is_instance(X, "netCDF4", "Variable") else getattr(X, "chunks", None)
    if isinstance(found, tuple | list) and all(isinstance(size, Integral) for size in found):
        return [int(size) for size in found]
    return [1] * len(X.shape)


def turn_at(X: object) -> AbstractContextManager[Any]:
    """The netCDF library crashes if one thread reads ahead while another writes, to any file."""
    may_be_netcdf = is_instance(X, "netCDF4", "Variable") or is_instance(X, "xarray", "Variable")
    return _NETCDF if may_be_netcdf else nullcontext()
