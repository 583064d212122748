"""What a matrix on disk must offer: its blocks, cut along its own chunks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...backends.base import DType

# A fit holds two blocks, the library's own buffers, and 32 MiB of tiles. benchmarks/stores.py
# measures the sum, which is to stay under 150 MB. Smaller blocks cost more in merges.
BLOCK_BYTES = 2**24


class Block(NamedTuple):
    rows: slice
    columns: slice
    values: Any  # dense or sparse, in memory

    def span(self, axis: int) -> slice:
        return self.columns if axis else self.rows


class Strip(NamedTuple):
    """Some whole rows or whole columns, as blocks that are read when they are asked for."""

    span: slice
    blocks: Iterator[Block]


class Store(ABC):
    shape: tuple[int, int]
    dtype: DType  # of the blocks
    origin: Any  # what the user passed
    names: tuple[str, ...] | None = None
    leading: tuple[int, ...] | None = None  # the dimensions that are flattened into rows
    entries: int | None = None  # about how many, if it is sparse
    surplus = 1.0  # values that are read, for each that is used
    is_resident = False  # it is in memory after all
    may_mask = False  # its blocks are masked arrays

    @abstractmethod
    def strips(self, axis: int) -> Iterator[Strip]:
        """The rows, or the columns if `axis` is 1, in order. No chunk is in two blocks."""

    @abstractmethod
    def has_lines(self, axis: int) -> bool:
        """Whether each of those strips is one block."""

    def around(self, rows: NDArray[Any]) -> Iterator[Block]:
        """Blocks that hold these rows, and as few others as can be."""
        return self.blocks(0)

    def blocks(self, axis: int) -> Iterator[Block]:
        for strip in self.strips(axis):
            yield from strip.blocks

    def empty(self) -> Any:
        """A dense array of no rows, on the device that blocks are read to."""
        return np.empty((0, self.shape[1]), self.dtype)


class LinedStore(Store):
    """One that can be read only as whole rows, or only as whole columns."""

    major = 0

    @abstractmethod
    def parts(self) -> Iterator[Block]: ...

    def has_lines(self, axis: int) -> bool:
        return axis == self.major

    def strips(self, axis: int) -> Iterator[Strip]:
        if axis != self.major:
            return iter([Strip(slice(0, self.shape[axis]), self.parts())])
        return (Strip(part.span(axis), iter([part])) for part in self.parts())


def block_values(dtype: DType) -> int:
    """How many values make a block. Short ones are widened as they are used."""
    return BLOCK_BYTES // max(dtype.itemsize, 4)


def lines_block(span: slice, values: Any, axis: int) -> Block:
    """The block of these whole rows, or whole columns."""
    across = slice(0, values.shape[1 - axis])
    return Block(across, span, values) if axis else Block(span, across, values)


def inside(indices: Sequence[int] | NDArray[Any], span: slice) -> slice:
    """Which of some ascending indices lie in `span`."""
    return slice(*np.searchsorted(indices, [span.start, span.stop]).tolist())
