"""Products with a shifted sparse matrix, which is never formed.

Subtracting a pivot would fill every column, so it is taken out of each product afterwards. That
would cancel in a crowded column, such as a timestamp, so those few are read as dense tiles instead.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import backend_of
from ..backends.algebra import put
from ..backends.base import FLOAT64, Array, DType, Shift, spans
from ..backends.faint import faint_rows
from ..backends.sparse import ALL, SparseMatrix
from .sums import add_into, pairwise_sum

_CROWDED_VALUES = 2**18  # that are dense at a time on a CPU. A GPU takes a span's worth


class Crowded(NamedTuple):
    columns: NDArray[Any]
    shift: Shift  # of those columns alone


class _Part(NamedTuple):
    span: slice
    rows: SparseMatrix
    dense: Array | None  # the crowded columns, shifted
    image: Array


class Shifted(NamedTuple):
    """diag(row_scale)·matrix·diag(column_scale) − down·acrossᵀ, plus any crowded columns.

    The vectors are float64 on the matrix's device, and None stands for ones.
    """

    matrix: SparseMatrix
    row_scale: Array | None
    column_scale: Array | None  # zero in the crowded columns
    down: Array | None
    across: Array | None
    crowded: Crowded | None = None

    @property
    def transposed(self) -> "Shifted":
        """That of all but the crowded columns."""
        matrix, row_scale, column_scale, down, across, _ = self
        return Shifted(matrix.transposed, column_scale, row_scale, across, down)

    def fill(self, out: Array, block: Array, precision: DType, offset: Array | None) -> None:
        """Write self·block to `out`, on any device, with `offset` in place of acrossᵀ·block."""

        def run(parts: Iterator[_Part]) -> None:
            for part in parts:
                put(out, part.span, part.image)

        self._pass(block, precision, offset, run)

    def product(self, block: Array, precision: DType) -> Array:
        backend = self.matrix.backend
        out = backend.xp.empty((self.matrix.shape[0], block.shape[1]), FLOAT64)
        block = backend.asarray(block)
        self.fill(out, block, precision, _summed(block, self.across))
        return out

    def gram_times(self, block: Array, precision: DType) -> Array:
        """selfᵀ(self·block), with both products on a span of rows while it is at hand."""

        def add_up(parts: Iterator[_Part]) -> tuple[Array, Array, Array]:
            total, along, crowded = None, 0.0, 0.0
            for span, rows, dense, image in parts:
                term = _combination(rows, image, self.row_scale, span, precision)
                total = term if total is None else add_into(total, term)
                along = along + _summed(image, self.down, span)
                if dense is not None:
                    shares = image.astype(dense.dtype, copy=False).T
                    crowded = crowded + backend.combination(shares, dense).T.astype(FLOAT64)
            return total, along, crowded

        backend = self.matrix.backend
        block = backend.asarray(block)
        sums = zip(*self._pass(block, precision, _summed(block, self.across), add_up), strict=True)
        total, along, crowded = (sum(others, first) for first, *others in sums)
        total = _scaled(total, self.column_scale)
        total -= _outer(self.across, along)
        if self.crowded:
            total[backend.asarray(self.crowded.columns)] += crowded
        return total

    def _pass(
        self,
        block: Array,
        precision: DType,
        offset: Array | None,
        task: Callable[[Iterator[_Part]], Any],
    ) -> list[Any]:
        matrix, backend, crowded = self.matrix, self.matrix.backend, self.crowded
        scaled = matrix.operand(_scaled(block, self.column_scale), precision)
        longest, width = matrix.shape[0], block.shape[1]
        if crowded:
            weights = block[backend.asarray(crowded.columns)].astype(precision)
            if backend.is_synchronous:
                longest = _CROWDED_VALUES // len(crowded.columns) + 1
            else:
                width += len(crowded.columns)

        def parts(given: Iterator[slice]) -> Iterator[_Part]:
            for span in (
                part for whole in given for part in spans(whole.start, whole.stop, longest)
            ):
                rows, dense = matrix.rows(span), None
                image = rows.times(scaled, precision)[:, : block.shape[1]]
                image = _scaled(image, self.row_scale, span)
                if offset is not None:
                    image -= _outer(self.down, offset, span)
                if crowded:
                    roots = None if self.row_scale is None else self.row_scale[span]
                    shift = crowded.shift._replace(row_scale=roots)
                    dense = backend.tile(
                        rows.dense(ALL, crowded.columns), shift, precision
                    ).values()
                    image += backend.matmul(dense, weights)
                yield _Part(span, rows, dense, image)

        return matrix.share_rows(width, lambda given: task(parts(given)))


def column_moments(matrix: SparseMatrix, row_scale: Array | None, precision: DType) -> Array:
    """Σ row_scale²·x and Σ (row_scale·x)² in each column, as the rows of a 2 × n array."""
    if matrix.by_columns:
        out = matrix.backend.xp.empty((matrix.shape[1], 2), FLOAT64)

        def fill(given: Iterator[slice]) -> None:
            for span in given:
                out[span] = matrix.transposed.rows(span).moments(row_scale, precision)

        matrix.transposed.share_rows(1, fill)
        return out.T

    def of_rows(span: slice) -> Array:
        scale = None if row_scale is None else row_scale[span]
        return matrix.rows(span).transposed.moments(scale, precision)

    return pairwise_sum(matrix.share_rows(2, lambda given: pairwise_sum(map(of_rows, given)))).T


def _combination(
    rows: SparseMatrix, image: Array, row_scale: Array | None, span: slice, precision: DType
) -> Array:
    """rowsᵀ·diag(row_scale)·image. The host sums in float64, and keeps faint rows apart."""
    shares = _scaled(image, row_scale, span)
    if not rows.backend.is_synchronous or not len(faint := faint_rows(image.T, FLOAT64)):
        return rows.transposed.times(shares, precision)
    apart = np.zeros_like(shares)
    apart[faint] = shares[faint]
    return rows.transposed.times(shares - apart, precision) + rows.transposed.times(
        apart, precision
    )


def _scaled(block: Array, scale: Array | None, span: slice = ALL) -> Array:
    return block if scale is None else block * scale[span, None]


def _outer(column: Array | None, row: Array, span: slice = ALL) -> Array:
    return row if column is None else column[span, None].dot(row[None])


def _summed(block: Array, weights: Array | None, span: slice = ALL) -> Array:
    """A product, as `sum` down a narrow array is slow and drifts."""
    xp = backend_of(block).xp
    return (xp.ones(len(block)) if weights is None else weights[span]) @ block
