"""Passes over a store. Each reads it once, and reads the next block during the work on the last."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import backend_named, backend_of
from ...backends.algebra import put
from ...backends.base import Array, DType, Shift, Vector
from ..base import Fault, Measure, Source
from ..blocked import Arguments, BlockedSource, Parts, run_pass, shift_within
from ..inputs import Reading
from ..progress import Progress
from ..sums import add_into, pairwise_sum
from .costs import StoreCosts
from .lines import lines
from .store import Block, Store


class StoreSource(BlockedSource):
    def __init__(self, store: Store, reading: Reading) -> None:
        self.store, self.shape, self.dtype = store, store.shape, store.dtype
        self.home = backend_of(store.empty())
        self.backend, self.costs = backend_named(reading.device, self.home), StoreCosts(store)
        self._progress, self._reading = reading.progress, reading._replace(progress=False)

    def has_lines(self, axis: int) -> bool:
        return self.store.has_lines(axis)

    def may_have_gaps(self) -> bool:
        return self.store.may_mask or self.dtype.kind not in "biu"

    def row_blocks(self) -> Iterator[Block]:
        return self._read(lines(self.store, 0))

    def rows(self, indices: NDArray[Any]) -> Vector:
        out, reading = np.empty((len(indices), self.shape[1])), self._reading._replace(device=None)
        for rows, columns, values in self.store.around(indices):
            if len(held := np.flatnonzero((rows.start <= indices) & (indices < rows.stop))):
                out[held, columns] = reading.open(values).source.rows(indices[held] - rows.start)
        if self.fill is not None:
            self.fill.part(indices).write(out)
        return out

    def first_non_finite(self) -> Fault | None:
        faults: list[Fault] = []
        for block in self._read(self.store.blocks(0)):
            if faults and min(faults)[0] < block.rows.start:
                break
            if fault := self._open(block).first_non_finite():
                row, column, value = fault
                faults.append((block.rows.start + row, block.columns.start + column, value))
        return min(faults, default=None)

    def reduce(
        self, method: str, shift: Shift, over: int, arguments: Arguments, whole: bool = False
    ) -> list[Parts]:
        def run(block: Block) -> tuple[int, Parts]:
            part, rest = shift_within(shift, block.rows, block.columns), arguments(block.span(over))
            return block.span(1 - over).start, run_pass(self._open(block), method, part, rest)

        if whole:
            blocks = lines(self.store, over)
        else:  # either way, the blocks of one band come together
            long = int(self.shape[1] > self.shape[0])
            axis = next((a for a in (long, 1 - long) if self.has_lines(a)), 1 - over)
            blocks = self.store.blocks(axis)
        bands = groupby(map(run, self._read(blocks)), lambda result: result[0])
        return [_total(parts for _, parts in band) for _, band in bands]

    def map_rows(
        self, shift: Shift, precision: DType, function: Callable[[Array], Array], out: Array
    ) -> None:
        self._fill(
            shift, out, lambda block, part, to: block.map_rows(part, precision, function, to)
        )

    def map_residuals(
        self, shift: Shift, components: Array, remainder: Array, measure: Measure, out: Array
    ) -> None:
        rest = components, remainder, measure
        self._fill(shift, out, lambda block, part, to: block.map_residuals(part, *rest, to))

    def project(self, pivot: Vector | None, weights: Array, offset: Array, out: Array) -> None:
        if self.has_lines(0) or self.shape[0] >= self.shape[1]:
            self._fill(Shift(), out, lambda block, _, to: block.project(pivot, weights, offset, to))
            return
        scores = self.product(Shift(pivot), weights.dtype, weights, 1)  # which needs no whole rows
        put(out, slice(None), scores if offset is None else scores - offset)

    def _fill(self, shift: Shift, out: Array, fill: Callable[[Source, Shift, Array], None]) -> None:
        for block in self.row_blocks():
            fill(self._open(block), shift_within(shift, *block[:2]), out[block.rows])
            del block  # or it would be held while two more are read

    def _open(self, block: Block) -> Source:
        source = self._reading.open(block.values).source
        return source if self.fill is None else source.filled(self.fill.part(*block[:2]))

    def _read(self, blocks: Iterator[Block]) -> Iterator[Block]:
        size = self.shape[0] * self.shape[1]
        with Progress(self._progress, size, "values", size) as advance:
            # Only this thread knows the stream that a GPU's values are ready on.
            for block in blocks if self.store.is_resident else _read_ahead(blocks):
                height, width = block.values.shape
                yield block
                del block
                if advance:
                    advance(height * width)


def _read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    with ThreadPoolExecutor(1, "gpupca-read") as reader:
        coming = reader.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = reader.submit(next, blocks, None)
            yield block


def _total(results: Iterable[Parts]) -> Parts:
    """Vectors are added pairwise, as a mean needs. Matrices are large, and are added in place."""
    matrices: dict[int, Array] = {}

    def vectors_of(parts: Parts) -> Vector:
        for place, part in enumerate(parts):
            if part.ndim > 1:
                matrices[place] = add_into(matrices.get(place), part)
        return np.array([part for part in parts if part.ndim == 1])

    vectors = pairwise_sum(map(vectors_of, results))
    return *vectors, *matrices.values()
