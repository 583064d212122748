"""Passes over a Dask array, for the solvers that need several. Each is one Dask reduction."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import CPU, backend_named
from ...backends.algebra import host
from ...backends.base import Array, DType, Shift, Vector
from ..base import Fault, Source
from ..blocked import Arguments, BlockedSource, Parts, run_pass, shift_within
from ..costs import ChunkedCosts
from ..gaps import Fill, Prior
from ..inputs import Reading
from . import chunks
from .chunks import Node, task


class _Grid:
    """The chunks of one chunking that hold any values, with the rows and columns of each."""

    def __init__(self, X: Any) -> None:
        heights, widths = (np.flatnonzero(sizes) for sizes in X.chunks)
        self.nodes = chunks.grid(X)[np.ix_(heights, widths)]
        self.rows, self.columns = (_spans(sizes) for sizes in X.chunks)

    def __iter__(self) -> Iterator[tuple[Node, slice, slice]]:
        for (i, j), node in np.ndenumerate(self.nodes):
            yield node, self.rows[i], self.columns[j]


class DaskSource(BlockedSource):
    """The client holds only what has a short side: operands, and the sums of the tasks' results."""

    def __init__(self, X: Any, like: Source, reading: Reading) -> None:
        self.shape, self.dtype = X.shape, X.dtype
        self.home, self.backend = like.home, backend_named(reading.device, like.home)
        self._X, self._grid, self._progress = X, _Grid(X), reading.progress
        self._reading = reading._replace(progress=False)  # for a chunk
        self.costs = ChunkedCosts(shuffles_columns=not self.has_lines(1))

    def rows(self, indices: NDArray[Any]) -> Vector:
        places, nodes, reading = [], [], self._reading._replace(device=None)
        for node, rows, columns in self._grid:
            inside = np.flatnonzero((rows.start <= indices) & (indices < rows.stop))
            if len(inside):
                places.append((inside, columns))
                nodes.append(task(_rows, node, reading=reading, rows=indices[inside] - rows.start))
        out = np.empty((len(indices), self.shape[1]))
        for place, part in zip(places, chunks.compute(nodes, nodes, self._progress), strict=True):
            out[place] = part
        if self.fill is not None:
            self.fill.part(indices).write(out)
        return out

    def first_non_finite(self) -> Fault | None:
        return chunks.first_non_finite(self._grid.nodes, self._reading)

    def factors(self, prior: Prior) -> Array:
        nodes = _Grid(chunks.joined(self._X, 1)).nodes[:, 0]
        leaves = [task(_factors, node, prior=prior.on_host(), on=self._reading) for node in nodes]
        return np.concatenate(chunks.compute(leaves, leaves, self._progress))

    def map_rows(
        self, shift: Shift, precision: DType, function: Callable[[Array], Array], out: Array
    ) -> None:
        """Only the textbook solvers, which copy X anyway, want its rows in one place."""
        whole = self._reading._replace(progress=self._progress).open(self._X.compute())
        source = whole.source if self.fill is None else whole.source.filled(self.fill)
        source.map_rows(shift, precision, function, out)

    def has_lines(self, axis: int) -> bool:
        return bool(self._grid.nodes.shape[1 - axis] == 1)

    def portable(self, operand: Array) -> Array:
        return CPU.asarray(operand)

    def reduce(
        self, method: str, shift: Shift, over: int, arguments: Arguments, whole: bool = False
    ) -> list[Parts]:
        grid = self._grid
        # Short chunks are joined too, if each would give a Gram that is larger than itself.
        if whole and (method == "gram" or not self.has_lines(over)):
            grid = _Grid(chunks.joined(self._X, 1 - over, self.shape[1 - over]))
        shift = Shift(*(None if vector is None else host(vector) for vector in shift))
        leaves = []
        for node, rows, columns in grid:
            part, rest = shift_within(shift, rows, columns), arguments((rows, columns)[over])
            fill, on = self.fill and self.fill.part(rows, columns), self._reading
            leaves.append(task(_pass, node, method=method, shift=part, rest=rest, fill=fill, on=on))
        cells = np.fromiter(leaves, object).reshape(grid.nodes.shape)
        lines = (cells if over else cells.T).tolist()
        return chunks.compute([chunks.tree(_add, line) for line in lines], leaves, self._progress)


def _spans(sizes: tuple[int, ...]) -> list[slice]:
    stops = np.cumsum(sizes).tolist()
    return [slice(stop - size, stop) for size, stop in zip(sizes, stops, strict=True) if size]


def _rows(chunk: Any, reading: Reading, rows: NDArray[Any]) -> Vector:
    return reading.open(chunk).source.rows(rows)


def _factors(chunk: Any, prior: Prior, on: Reading) -> Vector:
    source = on.open(chunk).source
    with source.backend.active():
        return host(source.factors(prior))


def _pass(
    chunk: Any, method: str, shift: Shift, rest: tuple[Any, ...], fill: Fill | None, on: Reading
) -> tuple[Vector, ...]:
    source = on.open(chunk).source
    with source.backend.active():
        source = source if fill is None else source.filled(fill)
        return tuple(map(host, run_pass(source, method, shift, rest)))


def _add(*results: tuple[Vector, ...]) -> tuple[Vector, ...]:
    with CPU.active():
        return tuple(sum(terms[1:], terms[0]) for terms in zip(*results, strict=True))
