"""Stores that change the blocks of another as they are read."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import backend_of
from ..base import MISSING_REMEDY
from .store import Block, Store, Strip, inside


class _View(Store):
    def __init__(self, whole: Store) -> None:
        self._whole, self.origin = whole, whole.origin
        self.shape, self.dtype, self.leading = whole.shape, whole.dtype, whole.leading
        self.names, self.entries, self.surplus = whole.names, whole.entries, whole.surplus
        self.is_resident, self.may_mask = whole.is_resident, whole.may_mask

    @abstractmethod
    def _changed(self, block: Block) -> Block | None: ...

    def has_lines(self, axis: int) -> bool:
        return self._whole.has_lines(axis)

    def strips(self, axis: int) -> Iterator[Strip]:
        return (Strip(span, self._all(blocks)) for span, blocks in self._whole.strips(axis))

    def around(self, rows: NDArray[Any]) -> Iterator[Block]:
        return self._all(self._whole.around(rows))

    def empty(self) -> Any:
        home = backend_of(self._whole.empty())
        with home.active():
            return home.xp.empty((0, self.shape[1]), self.dtype)

    def _all(self, blocks: Iterable[Block]) -> Iterator[Block]:
        return filter(None, map(self._changed, blocks))


class Selected(_View):
    """Some of the columns, in their order."""

    def __init__(self, whole: Store, columns: NDArray[Any]) -> None:
        super().__init__(whole)
        self._columns, self.shape = columns, (whole.shape[0], len(columns))
        self.surplus *= whole.shape[1] / len(columns)
        self.entries = whole.entries and whole.entries * len(columns) // whole.shape[1]
        self._home = backend_of(whole.empty())

    def strips(self, axis: int) -> Iterator[Strip]:
        for span, blocks in super().strips(axis):
            kept = inside(self._columns, span) if axis else span
            if kept.start < kept.stop:
                yield Strip(kept, blocks)

    def _changed(self, block: Block) -> Block | None:
        kept = inside(self._columns, block.columns)
        if kept.start == kept.stop:
            return None
        with self._home.active():
            places = self._home.asarray(self._columns[kept] - block.columns.start)
            return Block(block.rows, kept, block.values[:, places])


class Unmasked(_View):
    """Masked entries, as netCDF's fill values are read, are refused, unless they are `gaps`."""

    def __init__(self, whole: Store, gaps: bool) -> None:
        super().__init__(whole)
        self._gaps = gaps

    def _changed(self, block: Block) -> Block:
        values = block.values
        if self._gaps or not np.ma.isMaskedArray(values):
            return block
        if np.ma.is_masked(values):
            row, column = map(int, np.unravel_index(values.mask.argmax(), values.shape))
            raise ValueError(
                f"X has masked entries (fill values), one of them at row {block.rows.start + row}, "
                f"column {block.columns.start + column}. Drop or impute them, or {MISSING_REMEDY}."
            )
        return block._replace(values=values.data)
