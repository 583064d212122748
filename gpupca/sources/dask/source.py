"""Passes over a Dask array, for the solvers that need several. Each is one Dask reduction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import CPU, backend_named
from ...backends.algebra import host
from ...backends.base import Array, DType, Shift, Vector
from ..base import Rotation, Source, Sums
from ..opening import Input, open_input
from . import chunks
from .chunks import Node, task

# A pass's arguments after the shift, for a chunk with this span of the axis that is summed over.
_Arguments = Callable[[slice], tuple[Any, ...]]


def open_collection(X: Any, device: str | None, progress: bool | None) -> Input:
    X = chunks.with_known_width(X)
    described = chunks.describe(X)
    source = DaskSource(chunks.with_sizes(X), described.source, device, progress)
    return described._replace(source=source)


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

    kind = "dask"

    def __init__(self, X: Any, like: Source, device: str | None, progress: bool | None) -> None:
        self.shape, self.dtype, self.entries = X.shape, X.dtype, int(X.size)
        self.home, self.backend = like.home, backend_named(device, like.home)
        self._X, self._device, self._progress = X, device, progress
        self._grid = _Grid(X)

    def rows(self, indices: NDArray[Any]) -> Vector:
        places, nodes = [], []
        for node, rows, columns in self._grid:
            inside = np.flatnonzero((rows.start <= indices) & (indices < rows.stop))
            if len(inside):
                places.append((inside, columns))
                nodes.append(task(_rows, node, indices=indices[inside] - rows.start))
        out = np.empty((len(indices), self.shape[1]))
        for place, part in zip(places, chunks.compute(nodes, nodes, self._progress), strict=True):
            out[place] = part
        return out

    def first_non_finite(self) -> tuple[int, int] | None:
        found = chunks.compute([task(chunks.inspect, node) for node, _, _ in self._grid])
        places = (
            (rows.start + place[0], columns.start + place[1])
            for (_, rows, columns), (_, place) in zip(self._grid, found, strict=True)
            if place is not None
        )
        return min(places, default=None)

    def moments(self, shift: Shift, precision: DType) -> Sums:
        parts = self._reduce(self._grid, "moments", shift, 0, lambda _: (precision,))
        return Sums(*(np.concatenate(moment) for moment in zip(*parts, strict=True)))

    def gram(
        self, shift: Shift, precision: DType, rotation: Rotation | None, probes: Vector | None
    ) -> Sums:
        if rotation is not None:
            rotation = rotation._replace(basis=host(rotation.basis))
        return self._gram("gram", shift, 0, precision, rotation, probes)

    def row_gram(
        self, shift: Shift, precision: DType, basis: Array | None, probes: Vector | None
    ) -> Sums:
        return self._gram("row_gram", shift, 1, precision, _on_host(basis), probes)

    def gram_times(self, shift: Shift, block: Vector, axis: int) -> Vector:
        return self._over_lines("gram_times", shift, axis, lambda _: (block, axis))[0]

    def residual_squares(self, shift: Shift, remainder: Vector, basis: Array, axis: int) -> Vector:
        basis = host(basis)

        def arguments(span: slice) -> tuple[Any, ...]:
            return remainder[span] if axis else remainder, basis, axis

        return self._over_lines("residual_squares", shift, axis, arguments)[0]

    def product(self, shift: Shift, precision: DType, right: Array) -> Array:
        return self._multiply("product", shift, precision, right, over=1)

    def transposed_product(self, shift: Shift, precision: DType, left: Array) -> Array:
        return self._multiply("transposed_product", shift, precision, left, over=0)

    def map_rows(
        self, shift: Shift, precision: DType, function: Callable[[Array], Array], out: Array
    ) -> None:
        self._gathered().map_rows(shift, precision, function, out)

    def project(self, pivot: Vector | None, weights: Array, offset: Array, out: Array) -> None:
        self._gathered().project(pivot, weights, offset, out)

    def _gathered(self) -> Source:
        """Only the textbook solvers, which copy X anyway, want its rows in one place."""
        return open_input(chunks.readable(self._X.compute()), self._device, self._progress).source

    def _gram(self, method: str, shift: Shift, over: int, *arguments: Any) -> Sums:
        sums, squares, gram, *images = self._over_lines(method, shift, over, lambda _: arguments)
        return Sums(sums, squares, self.backend.settle(self.backend.asarray(gram)), *images)

    def _over_lines(
        self, method: str, shift: Shift, over: int, arguments: _Arguments
    ) -> tuple[Vector, ...]:
        """Add up a pass that needs whole rows, or whole columns if `over` is 1."""
        grid = _Grid(chunks.joined(self._X, 1 - over, self.shape[1 - over]))
        return self._reduce(grid, method, shift, over, arguments)[0]

    def _multiply(
        self, method: str, shift: Shift, precision: DType, operand: Array, over: int
    ) -> Array:
        operand = CPU.asarray(operand, precision)
        parts = self._reduce(self._grid, method, shift, over, lambda s: (precision, operand[s]))
        return self.backend.asarray(np.concatenate([part for (part,) in parts]))

    def _reduce(
        self, grid: _Grid, method: str, shift: Shift, over: int, arguments: _Arguments
    ) -> list[tuple[Vector, ...]]:
        """Run a pass on every chunk, and add up the results along the axis `over`."""
        pivot, row_scale, column_scale = map(_on_host, shift)
        leaves = []
        for node, rows, columns in grid:
            part = Shift(_cut(pivot, columns), _cut(row_scale, rows), _cut(column_scale, columns))
            rest = arguments((rows, columns)[over])
            leaves.append(task(_pass, node, method=method, shift=part, rest=rest, on=self._device))
        width = len(grid.columns)
        if over:
            lines = [leaves[start : start + width] for start in range(0, len(leaves), width)]
        else:
            lines = [leaves[start::width] for start in range(width)]
        return chunks.compute([chunks.tree(_add, line) for line in lines], leaves, self._progress)


def _spans(sizes: tuple[int, ...]) -> list[slice]:
    stops = np.cumsum(sizes).tolist()
    return [slice(stop - size, stop) for size, stop in zip(sizes, stops, strict=True) if size]


def _on_host(array: Array | None) -> Array | None:
    return None if array is None else host(array)


def _cut(vector: Vector | None, span: slice) -> Vector | None:
    return None if vector is None else vector[span]


def _rows(chunk: Any, indices: NDArray[Any]) -> Vector:
    return open_input(chunks.readable(chunk)).source.rows(indices)


def _pass(
    chunk: Any, method: str, shift: Shift, rest: tuple[Any, ...], on: str | None
) -> tuple[Vector, ...]:
    source = open_input(chunks.readable(chunk), on, progress=False).source
    if shift.row_scale is not None:
        with source.home.active():
            shift = shift._replace(row_scale=source.home.asarray(shift.row_scale))
    with source.backend.active():
        result = getattr(source, method)(shift, *rest)
        parts = result if isinstance(result, Sums) else (result,)
        return tuple(host(part) for part in parts if part is not None)


def _add(*results: tuple[Vector, ...]) -> tuple[Vector, ...]:
    with CPU.active():
        return tuple(sum(terms[1:], terms[0]) for terms in zip(*results, strict=True))
