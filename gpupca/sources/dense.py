"""Passes over a dense array or memory map, tile by tile, on any backend."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import CPU, backend_of
from ..backends.algebra import host, put
from ..backends.base import FLOAT64, Array, Backend, DType, Shift, Sweep, T, Tile, Vector
from .base import Rotation, Source, Sums
from .progress import Progress
from .sums import PairwiseSum, add_grams, add_into


class DenseSource(Source):
    kind = "dense"

    def __init__(self, values: Array, backend: Backend, progress: bool | None = None) -> None:
        self.values, self.backend, self.home = values, backend, backend_of(values)
        self.shape, self.dtype = values.shape, values.dtype
        self.entries = self.shape[0] * self.shape[1]
        self._progress = progress
        self._long_axis = int(self.shape[1] > 2 * self.shape[0])

    def rows(self, indices: NDArray[Any]) -> Vector:
        if self.home.is_synchronous:
            return host(self.values[indices])
        with self.home.active():  # gathered as plain bits, which needs no support for the dtype
            bits = self.values.view(f"u{self.dtype.itemsize}")[self.home.asarray(indices)]
        return host(CPU.asarray(bits).view(self.dtype))

    def first_non_finite(self) -> tuple[int, int] | None:
        def search(tiles: Iterator[Tile]) -> tuple[int, int] | None:
            for tile in tiles:
                finite = self.backend.xp.isfinite(tile.values())
                if not finite.all():
                    row, column = divmod(int(finite.ravel().argmin()), self.shape[1])
                    return tile.span.start + row, column
            return None

        return next(filter(None, self._sweep(Shift(), search, FLOAT64)), None)

    def moments(self, shift: Shift, precision: DType) -> Sums:
        def add_up(tiles: Iterator[Tile]) -> Array:
            total = PairwiseSum()
            for tile in tiles:
                total.add(tile.moments())
            return total.total()

        def line_up(tiles: Iterator[Tile]) -> Array:
            return self.backend.xp.concatenate([tile.moments() for tile in tiles], axis=1)

        if self._long_axis:
            parts = self._sweep(shift, line_up, precision, axis=1)
            return Sums(*np.hstack([host(part) for part in parts]))
        return Sums(*host(sum(self._sweep(shift, add_up, precision))))

    def gram(
        self, shift: Shift, precision: DType, rotation: Rotation | None, probes: Vector | None
    ) -> Sums:
        if rotation is None:
            return self._gram(shift, precision, 0, None, probes)
        basis = self.backend.asarray(rotation.basis, precision)
        offset = rotation.offset.astype(precision).astype(FLOAT64)

        def rotated(tile: Tile) -> Tile:
            scales = shift.row_scale
            row_scale = None if scales is None else self.backend.asarray(scales[tile.span])
            return self.backend.tile(tile.times(basis), Shift(offset, row_scale), precision)

        return self._gram(shift._replace(row_scale=None), precision, 0, rotated, probes)

    def row_gram(
        self, shift: Shift, precision: DType, basis: Array | None, probes: Vector | None
    ) -> Sums:
        basis = None if basis is None else self.backend.asarray(basis, precision)

        def transposed(tile: Tile) -> Tile:
            values = tile.values().T
            if basis is not None:
                values = self.backend.matmul(values, basis)
            return self.backend.tile(values, Shift(), precision)

        return self._gram(shift, precision, 1, transposed, probes)

    def gram_times(self, shift: Shift, block: Vector, axis: int) -> Vector:
        placed = self.backend.asarray(block)

        def image(tile: Tile) -> Array:
            lines = tile.values().T if axis else tile.values()
            return (lines @ placed).T @ lines

        return self._add_up(shift, image, axis, block.shape[1]).T

    def residual_squares(self, shift: Shift, remainder: Vector, basis: Array, axis: int) -> Vector:
        backend, row_scale = self.backend, shift.row_scale
        placed, mean = backend.asarray(basis), backend.asarray(remainder)

        def squares(tile: Tile) -> Array:
            rows, columns = (slice(None), tile.span) if axis else (tile.span, slice(None))
            roots = 1.0 if row_scale is None else backend.asarray(row_scale[rows])[:, None]
            lines = tile.values() - roots * mean[columns]
            lines = lines.T if axis else lines
            lines -= (lines @ placed) @ placed.T
            lines *= lines
            return lines.sum(axis=0)

        return self._add_up(shift, squares, axis, basis.shape[1])

    def product(self, shift: Shift, precision: DType, right: Array) -> Array:
        return self._multiply(shift, precision, right, over=1)

    def transposed_product(self, shift: Shift, precision: DType, left: Array) -> Array:
        return self._multiply(shift, precision, left, over=0)

    def map_rows(
        self, shift: Shift, precision: DType, function: Callable[[Array], Array], out: Array
    ) -> None:
        def fill(tiles: Iterator[Tile]) -> None:
            for tile in tiles:
                put(out, tile.span, function(tile.values()))

        self._sweep(shift, fill, precision, width=32)

    def project(self, pivot: Vector | None, weights: Array, offset: Array, out: Array) -> None:
        direct = self.backend.holds(out) and out.dtype == weights.dtype and out.flags.c_contiguous

        def fill(tiles: Iterator[Tile]) -> None:
            for tile in tiles:
                scores = tile.times(weights, out[tile.span] if direct else None, offset)
                if not direct:
                    put(out, tile.span, scores)

        only = "times" if direct else None
        # Only this thread knows the stream on which a GPU's `out` must be written.
        with nullcontext() if self.backend.holds(out) else self.backend.in_this_thread():
            self._sweep(Shift(pivot), fill, weights.dtype, 0, weights.shape[1], only)

    def _add_up(self, shift: Shift, term: Callable[[Tile], Array], axis: int, width: int) -> Vector:
        """The sum of a small float64 result of each tile."""

        def add_up(tiles: Iterator[Tile]) -> Array:
            total = PairwiseSum()
            for tile in tiles:
                total.add(term(tile))
            return total.total()

        return host(sum(self._sweep(shift, add_up, FLOAT64, axis, width)))

    def _gram(
        self,
        shift: Shift,
        precision: DType,
        axis: int,
        turn: Callable[[Tile], Tile] | None,
        probes: Vector | None,
    ) -> Sums:
        placed = None if probes is None else self.backend.asarray(probes, precision)

        def add_up(tiles: Iterator[Tile]) -> tuple[Array, Array] | None:
            return add_grams((turn(tile) if turn else tile).gram(placed) for tile in tiles)

        order = self.shape[1 - axis]
        first, *others = self._sweep(
            shift, add_up, precision, axis, order, None if turn else "gram"
        )
        assert first is not None
        gram, moments = first
        for other in filter(None, others):
            gram += other[0]
            moments = moments + other[1]
        moments = host(moments)
        return Sums(moments[0], moments[1], self.backend.settle(gram), moments[2:].T)

    def _multiply(self, shift: Shift, precision: DType, operand: Array, over: int) -> Array:
        """Contract the axis `over` of P with the rows of `operand`."""
        backend, axis, width = self.backend, self._long_axis, operand.shape[1]
        operand = backend.asarray(operand, precision)

        def times(tile: Tile, part: Array) -> Array:
            return tile.times(part) if over else backend.matmul(tile.values().T, part)

        def add_up(tiles: Iterator[Tile]) -> Array:
            total = None
            for tile in tiles:
                total = add_into(total, times(tile, operand[tile.span]))
            return total

        def fill(tiles: Iterator[Tile]) -> None:
            for tile in tiles:
                out[tile.span] = times(tile, operand)

        if axis == over:
            first, *others = self._sweep(shift, add_up, precision, axis, width, amid_blas=True)
            return sum(others, first)
        out = backend.xp.empty((self.shape[axis], width), FLOAT64)
        self._sweep(shift, fill, precision, axis, width, amid_blas=True)
        return out

    def _sweep(
        self,
        shift: Shift,
        task: Callable[[Iterator[Tile]], T],
        precision: DType,
        axis: int = 0,
        width: int = 0,
        only: str | None = None,
        amid_blas: bool = False,
    ) -> list[T]:
        unit, size = ("rows", "columns")[axis], self.shape[0] * self.shape[1]
        with Progress(self._progress, self.shape[axis], unit, size) as advance:
            return self._run(shift, Sweep(precision, axis, width, only, advance, amid_blas), task)

    def _run(self, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]) -> list[T]:
        return self.backend.sweep(self.values, shift, plan, task)
