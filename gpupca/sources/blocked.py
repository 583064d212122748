"""Passes over a matrix that comes in blocks, each of which is opened as a source of its own."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import backend_of
from ..backends.base import Arithmetic, Array, DType, Shift, Vector
from .base import Rotation, Source, Sums
from .gaps import Fill

# A pass's arguments after the shift, for a block with this span of the axis that is summed over.
Arguments = Callable[[slice], tuple[Any, ...]]
Parts = tuple[Array, ...]  # a pass's results, vectors first


class BlockedSource(Source):
    @abstractmethod
    def has_lines(self, axis: int) -> bool:
        """Whether blocks come as whole rows, or as whole columns if `axis` is 1."""

    @abstractmethod
    def reduce(
        self, method: str, shift: Shift, over: int, arguments: Arguments, whole: bool = False
    ) -> list[Parts]:
        """Run a pass on every block, and add up along the axis `over`: one sum for each band.

        With `whole`, blocks span the other axis, so there is one band.
        """

    def portable(self, operand: Array) -> Array:
        """`operand`, where the work on any block can reach it."""
        return operand

    def filled(self, fill: Fill) -> Source:
        filled = copy.copy(self)
        filled.fill = fill.on_host()
        return filled

    def observed(self, shift: Shift) -> Vector:
        return np.hstack([part for (part,) in self.reduce("observed", shift, 0, lambda _: ())])

    def moments(self, shift: Shift, precision: DType) -> Sums:
        parts = self.reduce("moments", shift, 0, lambda _: (precision,))
        return Sums(*(np.concatenate(moment) for moment in zip(*parts, strict=True)))

    def gram(
        self,
        shift: Shift,
        arithmetic: Arithmetic,
        axis: int,
        turn: Rotation | None,
        probes: Vector | None,
    ) -> Sums:
        rest = arithmetic, axis, turn and turn._replace(basis=self.portable(turn.basis)), probes
        ((sums, squares, gram, *images),) = self.reduce("gram", shift, axis, lambda _: rest, True)
        return Sums(sums, squares, self.backend.settle(self.backend.asarray(gram)), *images)

    def gram_times(
        self, shift: Shift, precision: DType, block: Array, axis: int, mean: Vector | None
    ) -> Array:
        if not self.has_lines(axis):
            return super().gram_times(shift, precision, block, axis, mean)
        rest = precision, self.portable(block), axis, mean
        ((image,),) = self.reduce("gram_times", shift, axis, lambda _: rest, True)
        return self.backend.asarray(image)

    def residual_squares(
        self, shift: Shift, precision: DType, remainder: Vector, basis: Array, axis: int
    ) -> Vector:
        basis = self.portable(basis)

        def arguments(span: slice) -> tuple[Any, ...]:
            return precision, remainder[span] if axis else remainder, basis, axis

        squares: Vector = self.reduce("residual_squares", shift, axis, arguments, True)[0][0]
        return squares

    def product(self, shift: Shift, precision: DType, operand: Array, axis: int) -> Array:
        whole = self.portable(operand)
        parts = self.reduce("product", shift, axis, lambda span: (precision, whole[span], axis))
        bands = [band for (band,) in parts]
        return self.backend.asarray(backend_of(bands[0]).xp.concatenate(bands))


def shift_within(shift: Shift, rows: slice, columns: slice) -> Shift:
    spans = columns, rows, columns  # of the pivot and the two scales
    return Shift(*(v if v is None else v[span] for v, span in zip(shift, spans, strict=True)))


def run_pass(source: Source, method: str, shift: Shift, rest: tuple[Any, ...]) -> Parts:
    """One block's share of a pass."""
    if shift.row_scale is not None:
        with source.home.active():
            shift = shift._replace(row_scale=source.home.asarray(shift.row_scale))
    with source.backend.active():
        result = getattr(source, method)(shift, *rest)
    return tuple(p for p in result if p is not None) if isinstance(result, Sums) else (result,)
