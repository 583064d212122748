"""A view of compressed rows or columns, and what each device must be able to do with one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

from numpy.typing import NDArray

from . import backend_of
from .base import Array, Backend, DType, Shift, Sweep, T, Tile

Choice: TypeAlias = slice | NDArray[Any]  # of rows or columns, on the host
ALL = slice(None)


@dataclass(frozen=True, eq=False)
class SparseMatrix(ABC):
    """Transposing it or taking some of its rows copies no entries. Never write to its arrays.

    A line is a row of CSR or a column of CSC. Its entries lie from its start to its stop, and their
    indices ascend strictly, within `first` to `first + extent`.
    """

    data: Array
    indices: Array
    starts: Array
    stops: Array
    extent: int
    entries: int  # in a part of a matrix, only its likely share
    by_columns: bool = False
    first: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        lines = len(self.starts)
        return (self.extent, lines) if self.by_columns else (lines, self.extent)

    @property
    def backend(self) -> Backend:
        return backend_of(self.data)

    @property
    def transposed(self) -> Self:
        return replace(self, by_columns=not self.by_columns)

    def rows(self, span: slice) -> Self:
        return self._across(span) if self.by_columns else self._lines(span)

    def dense(self, rows: Choice, columns: Choice) -> Array:
        """These rows and columns, in the stored dtype."""
        lines, places = (columns, rows) if self.by_columns else (rows, columns)
        part = self._lines(lines)
        if isinstance(places, slice):
            tile = part._across(places)._spread()
        else:
            tile = part._pick(self.backend.asarray(places + self.first, self.indices.dtype))
        return tile.T if self.by_columns else tile

    def _lines(self, chosen: Choice) -> Self:
        key = chosen if isinstance(chosen, slice) else self.backend.asarray(chosen)
        starts, stops = self.starts[key], self.stops[key]
        entries = self.entries * len(starts) // max(len(self.starts), 1)
        return replace(self, starts=starts, stops=stops, entries=entries)

    def _across(self, span: slice) -> Self:
        low, high, _ = span.indices(self.extent)
        if high - low == self.extent:
            return self
        first, entries = self.first + low, self.entries * (high - low) // self.extent
        starts, stops = self._search(first), self._search(self.first + high)
        return replace(
            self, starts=starts, stops=stops, extent=high - low, entries=entries, first=first
        )

    @abstractmethod
    def operand(self, dense: Array, precision: DType) -> Array:
        """`dense` as `times` reads it, for many spans of rows. It may gain columns of zeros."""

    @abstractmethod
    def times(self, dense: Array, precision: DType) -> Array:
        """self·dense as float64, worked out in at least `precision`, with no long running sum."""

    @abstractmethod
    def moments(self, scale: Array | None, precision: DType) -> Array:
        """Σ scale²·x and Σ (scale·x)² along each row, as the two columns of a float64 array."""

    def gram(self, row_scale: Array | None, column_scale: Array | None, less: Array) -> Array:
        """The scaled matrix's float64 Gram, minus a·bᵀ + b·aᵀ for the two rows of `less`.

        Only a device whose rates say `has_sparse_gram` offers it.
        """
        raise NotImplementedError

    @abstractmethod
    def share_rows(self, width: int, task: Callable[[Iterator[slice]], T]) -> list[T]:
        """Each worker's `task` of its spans of rows, which suit products of this width."""

    @abstractmethod
    def sweep(
        self, tiles: "DenseView", shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]
    ) -> list[T]:
        """`Backend.sweep` over a view of this matrix."""

    @abstractmethod
    def _search(self, index: int) -> Array:
        """The place in each line of the first entry at or after this index."""

    @abstractmethod
    def _spread(self) -> Array:
        """The lines as dense rows."""

    @abstractmethod
    def _pick(self, indices: Array) -> Array:
        """Each line's values at these indices."""


class DenseView:
    """Chosen rows and columns of a sparse matrix. Each tile is made dense as a sweep cuts it."""

    def __init__(self, matrix: SparseMatrix, rows: Choice = ALL, columns: Choice = ALL) -> None:
        self.matrix, self.dtype, self._chosen = matrix, matrix.data.dtype, (rows, columns)
        self.shape = tuple(
            size if isinstance(chosen, slice) else len(chosen)
            for size, chosen in zip(matrix.shape, self._chosen, strict=True)
        )

    def __getitem__(self, key: Choice | tuple[Choice, Choice]) -> Array:
        keys = key if isinstance(key, tuple) else (key, ALL)
        rows, columns = (
            key if isinstance(chosen, slice) else chosen[key]
            for key, chosen in zip(keys, self._chosen, strict=True)
        )
        return self.matrix.dense(rows, columns)


def malformed() -> ValueError:
    return ValueError(
        "X is not a valid sparse matrix: its indptr or indices point outside it. "
        "Check the arrays and the shape that it was built from."
    )


# What a look at the indices finds. The worst of all lines counts.
TIDY, UNTIDY, MALFORMED = range(3)
