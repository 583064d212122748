"""A sparse matrix in compressed rows, and what each device must be able to do with one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import backend_of
from .base import FLOAT64, Array, Backend, DType, Shift, Sweep, T, Tile, Vector

# Longer rows are multiplied in pieces: a long running sum of like terms rounds the same way each
# time, and on a GPU it would keep one thread busy while the rest wait.
_LONGEST_RUN = 512


class SparseMatrix(ABC):
    """Each row's columns ascend and are distinct. The arrays may be the user's: never write."""

    def __init__(self, data: Array, indices: Array, indptr: NDArray[Any], columns: int) -> None:
        self.data, self.indices = data, indices
        self.indptr = indptr  # on the host, so that slicing never waits for a device
        self.shape, self.dtype = (len(indptr) - 1, columns), data.dtype
        self.backend: Backend = backend_of(data)

    @cached_property
    def transposed(self) -> Self:
        return self._transpose()

    def __getitem__(self, key: slice | tuple[slice, slice]) -> Array:
        """A dense tile, `[rows]` or `[:, columns]`, as a sweep cuts it."""
        if isinstance(key, slice):
            return self._dense_rows(key)
        return self.transposed[key[1]].T

    def with_data(self, data: Array) -> Self:
        return type(self)(data, self.indices, self.indptr, self.shape[1])

    def select(self, rows: NDArray[Any]) -> Self:
        starts = self.indptr[rows].astype(np.int64)
        lengths = self.indptr[rows + 1] - starts
        places = self.backend.asarray(_count_up(lengths) + np.repeat(starts, lengths))
        indptr = np.append(0, np.cumsum(lengths)).astype(self.indptr.dtype)
        return type(self)(self.data[places], self.indices[places], indptr, self.shape[1])

    def first_non_finite(self) -> tuple[int, int] | None:
        finite = self.backend.xp.isfinite(self.data)
        if finite.all():
            return None
        place = int(finite.argmin())
        return int(np.searchsorted(self.indptr, place, "right")) - 1, int(self.indices[place])

    def times(self, dense: Array) -> Array:
        """self·dense, both in float64."""
        dense = self.backend.xp.ascontiguousarray(dense, FLOAT64)
        if self._pieces is None:
            return self._times(dense)
        pieces, joiner = self._pieces
        return joiner.times(pieces._times(dense))

    def gram(self, precision: DType) -> Array:
        """selfᵀ·self in float64, if the rates say `has_sparse_gram`. Tiles are in `precision`."""
        raise NotImplementedError

    @cached_property
    def _pieces(self) -> tuple[Self, Self] | None:
        """This matrix with its long rows cut up, and the matrix that adds them together again."""
        counts = -(-np.diff(self.indptr) // _LONGEST_RUN)
        if counts.max(initial=0) <= 1:
            return None
        starts = np.repeat(self.indptr[:-1], counts) + _count_up(counts) * _LONGEST_RUN
        index, kind, xp = self.indptr.dtype, type(self), self.backend.xp
        cuts = np.append(starts, self.indptr[-1]).astype(index)
        owners = np.append(0, np.cumsum(counts)).astype(index)
        joiner = kind(
            xp.ones(len(starts)), xp.arange(len(starts), dtype=index), owners, len(starts)
        )
        return kind(self.data, self.indices, cuts, self.shape[1]), joiner

    @abstractmethod
    def sweep(self, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]) -> list[T]:
        """`Backend.sweep` over dense tiles of this matrix."""

    @abstractmethod
    def by_row(self, vector: Array) -> Array:
        """Each entry's row's element of `vector`."""

    @abstractmethod
    def row_sums(self, terms: Array) -> Vector:
        """The sum in each row of one float64 term per entry, with no long running sum."""

    @abstractmethod
    def column_sums(self, terms: Array | None) -> Vector:
        """Roughly the sum in each column of one term per entry. None counts the entries."""

    @abstractmethod
    def minus(self, pivot: Vector) -> Self:
        """self − pivot, in float64. The columns where the pivot is not zero fill up."""

    @abstractmethod
    def _transpose(self) -> Self: ...

    @abstractmethod
    def _dense_rows(self, span: slice) -> Array: ...

    @abstractmethod
    def _times(self, dense: Array) -> Array: ...

    def _halves(self) -> list[Array]:
        """float64 arrays that add up to the data exactly. Large 64-bit integers need two."""
        data = self.data
        integers = data.dtype.kind in "iu" and data.itemsize == 8 and data.size
        if not integers or max(int(data.max()), -int(data.min())) <= 2**53:
            return [data.astype(FLOAT64, copy=False)]
        low = data & 0xFFFFFFFF
        return [(data - low).astype(FLOAT64), low.astype(FLOAT64)]


def _count_up(lengths: NDArray[Any]) -> NDArray[Any]:
    """0 to length − 1 for each of `lengths`, end to end."""
    ends = np.cumsum(lengths)
    steps: NDArray[Any] = np.arange(lengths.sum()) - np.repeat(ends - lengths, lengths)
    return steps
