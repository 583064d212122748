"""A dense array or memory map, and passes over it, tile by tile, on any backend."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import CPU, Backend, backend_named, backend_of
from ..backends.algebra import host, put
from ..backends.base import (
    FLOAT32,
    FLOAT64,
    Arithmetic,
    Array,
    DType,
    Shift,
    Surveys,
    Sweep,
    T,
    Tile,
    Vector,
    cut_shift,
)
from .base import Fault, Rotation, Source, Sums
from .costs import Costs, FilledCosts
from .gaps import Fill, zeroed
from .inputs import Input, Reading, check_dtype, check_shape
from .masks import split_mask, unwrap_unmasked
from .progress import Progress
from .sums import add_into, pairwise_sum
from .unreadable import require_array_like

_AT_HOME, _STREAMED = Costs(), Costs(streamed=True)


class DenseInput(Input):
    def __init__(self, X: Any, reading: Reading) -> None:
        X, mask = split_mask(X) if reading.gaps else (X, None)
        values, self.library = read_array(X)
        home = backend_of(values)
        if reading.flatten and values.ndim not in (0, 2):
            self.leading = values.shape[:-1]
            with home.active():
                values = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
        check_shape(values.shape)
        source = DenseSource(values, backend_named(reading.device, home), reading.progress)
        if mask is not None:
            source.mask = mask.reshape(values.shape)
        self.source = source


def read_array(X: Any) -> tuple[Array, str]:
    """A NumPy or CuPy array of real numbers, and the library that it came from."""
    if type(X) is not np.ndarray:
        require_array_like(X)
    values, library = unwrap_unmasked(X, "X")
    if values.dtype.kind == "O":
        for place, value in np.ndenumerate(values):
            if isinstance(value, str | bytes):
                raise TypeError(
                    f"X holds text, not numbers: {value!r} at {place}. Convert or drop that column."
                )
        values = values.astype(FLOAT64)
    check_dtype(values.dtype)
    return values, library


class DenseSource(Source):
    mask: Array | None = None  # true at the gaps, besides any NaN

    def __init__(self, values: Array, backend: Backend, progress: bool | None = None) -> None:
        self.values, self.backend, self.home = values, backend, backend_of(values)
        self.shape, self.dtype = values.shape, values.dtype
        self.costs = _AT_HOME if self.home is backend else _STREAMED
        self._progress = progress
        self._long_axis = int(self.shape[1] > 2 * self.shape[0])

    def rows(self, indices: NDArray[Any]) -> Vector:
        rows = self._stored_rows(indices)
        if self.mask is not None:
            rows[CPU.asarray(self.mask[indices])] = np.nan
        if self.fill is not None:
            self.fill.part(indices).on_host().write(rows)
        return rows

    def _stored_rows(self, indices: NDArray[Any]) -> Vector:
        if self.home.is_synchronous:
            return host(self.values[indices])
        return host(CPU.asarray(self._bits(indices)).view(self.dtype))

    def keep_long_vectors(self) -> None:
        if self.shape[1] > self.shape[0] and self.backend.holds(self.values):
            self.column_home = self.backend

    def usable(self, vector: Array) -> Array:
        return vector if self.backend.holds(self.values) else super().usable(vector)

    def rows_at_column_home(self, indices: NDArray[Any]) -> Array:
        if self.column_home.is_synchronous:
            return self.rows(indices)
        return self.backend.tile(self._bits(indices).view(self.dtype), Shift(), FLOAT64).values()

    def _bits(self, indices: NDArray[Any]) -> Array:
        with self.home.active():  # gathering plain bits needs no support for the dtype
            return self.values.view(f"u{self.dtype.itemsize}")[self.home.asarray(indices)]

    def first_non_finite(self) -> Fault | None:
        def search(tiles: Iterator[Tile]) -> Fault | None:
            for tile in tiles:
                finite = self.backend.xp.isfinite(values := tile.values())
                if not finite.all():
                    row, column = divmod(int(finite.ravel().argmin()), self.shape[1])
                    return tile.span.start + row, column, float(values[row, column])
            return None

        return next(filter(None, self._sweep(Shift(), search, FLOAT64)), None)

    def may_have_gaps(self) -> bool:
        return self.mask is not None or self.dtype.kind not in "biu"

    def filled(self, fill: Fill) -> Source:
        if not self.may_have_gaps():
            return self
        filled = copy.copy(self)
        filled.fill = fill
        if self.costs.is_at_hand:
            filled.costs = FilledCosts(self.costs.streamed)
        return filled

    def observed(self, shift: Shift) -> Vector:
        backend, xp = self.backend, self.backend.xp

        def census(tile: Tile) -> Array:
            values, roots = tile.values(), shift.row_scale
            if roots is not None:
                roots = backend.asarray(roots if self._long_axis else roots[tile.span])
            weights = xp.ones(len(values)) if roots is None else roots * roots
            totals = xp.stack([weights, xp.sign(weights)]) @ (values == values).astype(FLOAT64)
            moments = backend.tile(zeroed(xp, values), Shift(None, roots), FLOAT64).moments()
            return xp.concatenate([moments, totals])

        return host(self._by_column(Shift(shift.pivot), census, FLOAT64))

    def moments(self, shift: Shift, precision: DType) -> Sums:
        both = self.column_home.asarray(self._by_column(shift, lambda t: t.moments(), precision))
        return Sums(both[0], both[1])

    def surveys(self, shift: Shift) -> Surveys | None:
        if not self.backend.holds(self.values) or self.mask is not None or self.fill is not None:
            return None

        def survey(tiles: Iterator[Tile]) -> Surveys:
            return {(tile.span.start, tile.span.stop): tile.survey() for tile in tiles}

        return self._run(shift, Sweep(FLOAT32), survey)[0]

    def gram(
        self,
        shift: Shift,
        arithmetic: Arithmetic,
        axis: int,
        turn: Rotation | None,
        probes: Vector | None,
    ) -> Sums:
        backend, precision, scales = self.backend, arithmetic.precision, shift.row_scale
        placed = None if probes is None else backend.asarray(probes, precision)
        basis = offset = None
        if turn is not None:
            basis = backend.asarray(turn.basis, precision)
            if turn.offset is not None:
                offset = turn.offset.astype(precision).astype(FLOAT64)
            if not axis and scales is not None:
                # Weights follow the rotation, which a sentinel in an ignored row would overflow.
                with (home := backend_of(scales)).active():
                    shift = shift._replace(row_scale=home.xp.sign(scales))

        def lines(tile: Tile) -> Tile:
            if axis:
                values = tile.values().T
                values = values if basis is None else backend.matmul(values, basis)
                return backend.tile(values, Shift(), precision)
            if basis is None:
                return tile
            row_scale = None if scales is None else backend.asarray(scales[tile.span])
            return backend.tile(tile.times(basis), Shift(offset, row_scale), precision)

        def add_up(tiles: Iterator[Tile]) -> tuple[Array, Array]:
            total = None

            def add(tile: Tile) -> Array:
                nonlocal total
                if axis and arithmetic.digits:
                    gram, moments = tile.row_gram(arithmetic)
                else:
                    gram, moments = lines(tile).gram(arithmetic, placed)
                total = add_into(total, gram)
                return moments

            moments = pairwise_sum(map(add, tiles))
            return total, moments

        only = None if (axis and not arithmetic.digits) or turn else arithmetic
        parts = self._sweep(shift, add_up, precision, axis, self.shape[1 - axis], only)
        gram, *others = (part for part, _ in parts if part is not None)
        for other in others:
            gram += other
        if arithmetic.digits:  # a GPU's sweep has one part
            gram, diagonal, totals = backend.settle_with(gram, parts[0][1])
            return Sums.of(gram, totals, arithmetic)._replace(diagonal=diagonal)
        moments: Array = sum(host(part) for _, part in parts)
        return Sums.of(backend.settle(gram), moments, arithmetic)

    def gram_times(
        self, shift: Shift, precision: DType, block: Array, axis: int, mean: Vector | None
    ) -> Array:
        backend, scales, width = self.backend, shift.row_scale, block.shape[1]
        centre = None if mean is None else backend.asarray(mean)
        rows = backend.xp.ascontiguousarray(backend.asarray(block).T, precision)  # BLAS likes rows
        offset = None if centre is None else (rows @ centre).astype(precision)[:, None]

        def add_up(tiles: Iterator[Tile]) -> tuple[Array, Array]:
            total, sums = None, 0.0
            for tile in tiles:
                lines = tile.values().T if axis else tile.values()
                image = backend.matmul(rows, lines.T)
                if offset is not None:
                    # The sums are zero in all, but for rounding, which the mean would magnify.
                    if scales is None:
                        image -= offset
                        sums = sums + image.sum(axis=1, dtype=FLOAT64)
                    else:
                        roots = backend.asarray(scales[tile.span])
                        image -= offset * roots.astype(precision)
                        sums = sums + image @ roots
                total = add_into(total, backend.combination(image, lines))
            return total, sums

        # Four times the width, for tiles that spread the cost of adding up their results.
        parts = self._sweep(shift, add_up, precision, axis, 4 * width)
        first, *others = (part for part, _ in parts if part is not None)
        total = sum(others, first).T
        return total if centre is None else total - centre[:, None] * sum(sums for _, sums in parts)

    def residual_squares(
        self, shift: Shift, precision: DType, remainder: Vector, basis: Array, axis: int
    ) -> Vector:
        backend, row_scale = self.backend, shift.row_scale
        placed, mean = backend.asarray(basis, precision), backend.asarray(remainder, precision)

        def squares(tile: Tile) -> Array:
            rows, columns = (slice(None), tile.span) if axis else (tile.span, slice(None))
            roots = 1.0
            if row_scale is not None:
                roots = backend.asarray(row_scale[rows], precision)[:, None]
            lines = tile.values() - roots * mean[columns]
            lines = lines.T if axis else lines
            # The rounding of float32's long sums lies along the basis, so a second turn removes it.
            for _ in range(1 if precision == FLOAT64 else 2):
                lines -= backend.matmul(backend.matmul(lines, placed), placed.T)
            lines *= lines
            return lines.sum(axis=1).sum(dtype=FLOAT64, keepdims=True)

        return host(self._add_up(shift, squares, precision, axis, basis.shape[1]))

    def product(self, shift: Shift, precision: DType, operand: Array, axis: int) -> Array:
        backend, cut, width = self.backend, self._long_axis, operand.shape[1]
        operand = backend.asarray(operand, precision)

        def times(tile: Tile, part: Array) -> Array:
            return tile.times(part) if axis else backend.matmul(tile.values().T, part)

        def add_up(tiles: Iterator[Tile]) -> Array:
            total = None
            for tile in tiles:
                total = add_into(total, times(tile, operand[tile.span]))
            return total

        def fill(tiles: Iterator[Tile]) -> None:
            for tile in tiles:
                out[tile.span] = times(tile, operand)

        if cut == axis:
            first, *others = self._sweep(shift, add_up, precision, cut, width, amid_blas=True)
            return sum(others, first)
        out = backend.xp.empty((self.shape[cut], width), FLOAT64)
        self._sweep(shift, fill, precision, cut, width, amid_blas=True)
        return out

    def map_rows(
        self, shift: Shift, precision: DType, function: Callable[[Array], Array], out: Array
    ) -> None:
        def fill(tiles: Iterator[Tile]) -> None:
            for tile in tiles:
                put(out, tile.span, function(tile.values()))

        self._sweep(shift, fill, precision, width=32)

    def copy_into(self, out: Array) -> None:
        if self.dtype == out.dtype:
            out[...] = self.values
        else:  # converting needs no trip to another device
            Source.copy_into(DenseSource(self.values, self.home), out)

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

    def _by_column(self, shift: Shift, term: Callable[[Tile], Array], precision: DType) -> Array:
        """A few sums for each column, from those of each tile."""

        def line_up(tiles: Iterator[Tile]) -> Array:
            return self.backend.xp.concatenate([term(tile) for tile in tiles], axis=1)

        if not self._long_axis:
            return self._add_up(shift, term, precision)
        parts = self._sweep(shift, line_up, precision, axis=1)
        return parts[0] if len(parts) == 1 else np.hstack(parts)  # only the host has workers

    def _add_up(
        self, shift: Shift, term: Callable[[Tile], Array], precision: DType, *plan: Any
    ) -> Array:
        """The sum of a small float64 result of each tile."""
        parts = self._sweep(shift, lambda tiles: pairwise_sum(map(term, tiles)), precision, *plan)
        return sum(parts[1:], parts[0])

    def _sweep(
        self,
        shift: Shift,
        task: Callable[[Iterator[Tile]], T],
        precision: DType,
        axis: int = 0,
        width: int = 0,
        only: Arithmetic | str | None = None,
        amid_blas: bool = False,
    ) -> list[T]:
        unit, size = ("rows", "columns")[axis], self.shape[0] * self.shape[1]
        with Progress(self._progress, self.shape[axis], unit, size) as advance:
            plan = Sweep(precision, axis, width, only, advance, amid_blas)
            if self.mask is None and self.fill is None:
                return self._run(shift, plan, task)
            if shift.pivot is None:  # with a pivot, no tile is X's own memory
                shift = shift._replace(pivot=np.zeros(self.shape[1]))
            mend = partial(self._mended, shift, plan)
            plain = plan._replace(only=None, amid_blas=False)
            return self._run(Shift(shift.pivot), plain, lambda tiles: task(map(mend, tiles)))

    def _mended(self, shift: Shift, plan: Sweep, tile: Tile) -> Tile:
        """A tile of X − pivot with its gaps marked or filled, and then the rest of the shift."""
        backend, values = self.backend, tile.values()
        rows, columns = (slice(None), tile.span) if plan.axis else (tile.span, slice(None))
        pivot, *scales = cut_shift(shift, tile.span, plan.axis)
        if self.mask is not None:
            backend.xp.copyto(values, np.nan, where=backend.asarray(self.mask[rows, columns]))
        if self.fill is not None:
            self.fill.part(rows, columns).write(values, pivot, backend)
        rest = Shift(None, *(None if part is None else backend.asarray(part) for part in scales))
        mended = backend.tile(values, rest, plan.precision)
        mended.span = tile.span
        return mended

    def _run(self, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]) -> list[T]:
        return self.backend.sweep(self.values, shift, plan, task)
