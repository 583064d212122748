"""Passes over a Dask array, for the solvers that need several. Each is one Dask reduction."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import CPU, backend_named
from ...backends.algebra import host
from ...backends.base import Arithmetic, Array, DType, Shift, Vector
from ..base import Fault, Rotation, Source, Sums
from ..costs import ChunkedCosts
from ..gaps import Fill, Prior
from ..inputs import Reading
from . import chunks
from .chunks import Node, task

# A pass's arguments after the shift, for a chunk with this span of the axis that is summed over.
_Arguments = Callable[[slice], tuple[Any, ...]]


class _Grid:
    """The chunks of one chunking that hold any values, with the rows and columns of each."""

    def __init__(self, X: Any) -> None:
        heights, widths = (np.flatnonzero(sizes) for sizes in X.chunks)
        self.nodes = chunks.grid(X)[np.ix_(heights, widths)]
        self.rows, self.columns = (_spans(sizes) for sizes in X.chunks)

    def __iter__(self) -> Iterator[tuple[Node, slice, slice]]:
        for (i, j), node in np.ndenumerate(self.nodes):
            yield node, self.rows[i], self.columns[j]


class DaskSource(Source):
    """The client holds only what has a short side: operands, and the sums of the tasks' results."""

    costs = ChunkedCosts()

    def __init__(self, X: Any, like: Source, reading: Reading) -> None:
        self.shape, self.dtype = X.shape, X.dtype
        self.home, self.backend = like.home, backend_named(reading.device, like.home)
        self._X, self._grid, self._progress = X, _Grid(X), reading.progress
        self._reading = reading._replace(progress=False)  # for a chunk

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

    def filled(self, fill: Fill) -> Source:
        filled = copy.copy(self)
        filled.fill = fill.on_host()
        return filled

    def observed(self, shift: Shift) -> Vector:
        parts = self._reduce(self._grid, "observed", shift, 0, lambda _: ())
        return np.hstack([part for (part,) in parts])

    def factors(self, prior: Prior) -> Array:
        nodes = _Grid(chunks.joined(self._X, 1)).nodes[:, 0]
        leaves = [task(_factors, node, prior=prior.on_host(), on=self._reading) for node in nodes]
        return np.concatenate(chunks.compute(leaves, leaves, self._progress))

    def moments(self, shift: Shift, precision: DType) -> Sums:
        parts = self._reduce(self._grid, "moments", shift, 0, lambda _: (precision,))
        return Sums(*(np.concatenate(moment) for moment in zip(*parts, strict=True)))

    def gram(
        self,
        shift: Shift,
        arithmetic: Arithmetic,
        axis: int,
        turn: Rotation | None,
        probes: Vector | None,
    ) -> Sums:
        rest = arithmetic, axis, turn and turn._replace(basis=host(turn.basis)), probes
        sums, squares, gram, *images = self._over_lines("gram", shift, axis, lambda _: rest)
        return Sums(sums, squares, self.backend.settle(self.backend.asarray(gram)), *images)

    def gram_times(
        self, shift: Shift, precision: DType, block: Array, axis: int, mean: Vector | None
    ) -> Array:
        if self._grid.nodes.shape[1 - axis] > 1:  # no chunk has whole lines
            return super().gram_times(shift, precision, block, axis, mean)
        rest = precision, host(block), axis, mean
        ((image,),) = self._reduce(self._grid, "gram_times", shift, axis, lambda _: rest)
        return self.backend.asarray(image)

    def residual_squares(
        self, shift: Shift, precision: DType, remainder: Vector, basis: Array, axis: int
    ) -> Vector:
        basis = host(basis)

        def arguments(span: slice) -> tuple[Any, ...]:
            return precision, remainder[span] if axis else remainder, basis, axis

        return self._over_lines("residual_squares", shift, axis, arguments)[0]

    def product(self, shift: Shift, precision: DType, operand: Array, axis: int) -> Array:
        whole = CPU.asarray(operand, precision)
        parts = self._reduce(
            self._grid, "product", shift, axis, lambda s: (precision, whole[s], axis)
        )
        return self.backend.asarray(np.concatenate([part for (part,) in parts]))

    def map_rows(
        self, shift: Shift, precision: DType, function: Callable[[Array], Array], out: Array
    ) -> None:
        """Only the textbook solvers, which copy X anyway, want its rows in one place."""
        whole = self._reading._replace(progress=self._progress).open(self._X.compute())
        source = whole.source if self.fill is None else whole.source.filled(self.fill)
        source.map_rows(shift, precision, function, out)

    def _over_lines(
        self, method: str, shift: Shift, over: int, arguments: _Arguments
    ) -> tuple[Vector, ...]:
        """Add up a pass that needs whole rows, or whole columns if `over` is 1."""
        grid = _Grid(chunks.joined(self._X, 1 - over, self.shape[1 - over]))
        return self._reduce(grid, method, shift, over, arguments)[0]

    def _reduce(
        self, grid: _Grid, method: str, shift: Shift, over: int, arguments: _Arguments
    ) -> list[tuple[Vector, ...]]:
        """Run a pass on every chunk, and add up the results along the axis `over`."""
        shift = Shift(*(None if vector is None else host(vector) for vector in shift))
        leaves = []
        for node, rows, columns in grid:
            spans = columns, rows, columns  # of the pivot and the two scales
            part = Shift(*(v if v is None else v[s] for v, s in zip(shift, spans, strict=True)))
            rest = arguments((rows, columns)[over])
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
    if shift.row_scale is not None:
        with source.home.active():
            shift = shift._replace(row_scale=source.home.asarray(shift.row_scale))
    with source.backend.active():
        result = getattr(source if fill is None else source.filled(fill), method)(shift, *rest)
        parts = result if isinstance(result, Sums) else (result,)
        return tuple(host(part) for part in parts if part is not None)


def _add(*results: tuple[Vector, ...]) -> tuple[Vector, ...]:
    with CPU.active():
        return tuple(sum(terms[1:], terms[0]) for terms in zip(*results, strict=True))
