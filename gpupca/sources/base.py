"""What a kind of input must offer: a few passes over its shifted values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..backends import CPU
from ..backends.base import FLOAT64, Arithmetic, Array, Backend, DType, Shift, Surveys, Vector
from .costs import Costs
from .gaps import Fill, Prior

# One number for each row, from its scores and from a row as long as the residual that they leave.
Measure = Callable[[Array, Array], Array]
Fault = tuple[int, int, float]  # a row, a column and the value there
MISSING_REMEDY = "fit with missing='mean' or missing='iterative'"


class NonFiniteError(ValueError):
    """The row, column and value of the first NaN or infinity, and the columns' names or None."""

    def __str__(self) -> str:
        row, column, value, names = self.args
        name = "" if names is None else f" ({names[column]!r})"
        what, option = ("NaN", f", or {MISSING_REMEDY}") if np.isnan(value) else ("infinity", "")
        return (
            f"X contains {what}, first at row {row}, column {column}{name}. "
            f"Drop or impute those values{option}."
        )


class Sums(NamedTuple):
    """What one pass learns about the columns of a shifted matrix P."""

    sums: Vector  # Pᵀ·row_scale
    squares: Vector  # of each column, summed apart from the Gram
    gram: Array | None = None  # PᵀP in float64, where `Backend.settle` put it
    images: Vector | None = None  # Pᵀ(P·probes), which rounds otherwise than the Gram
    digits: Vector | None = None  # from digits: the diagonal, summed apart, then `Gram.digit_noise`
    diagonal: Vector | None = None  # the Gram's, if it came to the host with the rest

    @classmethod
    def of(cls, gram: Array, moments: Vector, arithmetic: Arithmetic) -> Self:
        """From the totals of what `Tile.gram` gave."""
        sums, squares, rest = moments[0], moments[1], moments[2:]
        if not arithmetic.digits:
            return cls(sums, squares, gram, rest.T)
        # Tiles round independently, so their bounds have added up in squares.
        return cls(sums, squares, gram, rest[:0].T, np.vstack([rest[0], np.sqrt(rest[1:])]))


class Rotation(NamedTuple):
    """Turns X − pivot into (X − pivot)·basis − offset before rows are scaled, or Pᵀ to Pᵀ·basis."""

    basis: Array
    offset: Vector | None = None


class Source(ABC):
    """An m × n matrix as the user stores it. P below is that matrix after a `Shift`.

    Operands may be on any device. A pass may work in more than the precision asked for. An `axis`
    is the one that is summed over.
    """

    shape: tuple[int, int]
    dtype: DType  # as stored
    costs: Costs
    backend: Backend  # computes
    home: Backend  # holds the values, and the row scale
    fill: Fill | None = None  # what its gaps hold
    column_home: Backend = CPU  # holds vectors of a value for each column, `moments` among them

    @abstractmethod
    def rows(self, indices: NDArray[Any]) -> Vector:
        """A few rows, dense, in float64 on the host."""

    def keep_long_vectors(self) -> None:  # noqa: B027 (only some sources can)
        """Make the device that holds wide data its `column_home`."""

    def usable(self, vector: Array) -> Array:
        """A vector of a value for each column, where this source's passes can use it."""
        return CPU.asarray(vector)

    def rows_at_column_home(self, indices: NDArray[Any]) -> Array:
        return self.rows(indices)

    @abstractmethod
    def first_non_finite(self) -> Fault | None:
        """The first NaN or infinity. It is called with the backend active."""

    def require_finite(self, names: Sequence[str] | None = None) -> None:
        with self.backend.active():
            if fault := self.first_non_finite():
                raise NonFiniteError(*fault, names) from None

    @property
    def exact_dtype(self) -> DType:
        """One that holds every value unrounded, with those that fill its gaps."""
        return self.dtype if self.fill is None else FLOAT64

    def may_have_gaps(self) -> bool:
        """False only if that is known without a pass. A gap reads as NaN until it is filled."""
        return True

    @abstractmethod
    def filled(self, fill: Fill) -> Source:
        """The same values, not copied, with `fill` in their gaps."""

    @abstractmethod
    def observed(self, shift: Shift) -> Vector:
        """4 × n: `moments` of the values that are there, their rows' weight, and their count.

        Rows of no weight do not count.
        """

    def factors(self, prior: Prior) -> Array:
        """Each row's, m × k in float64, while the gaps are not filled. Zero for a complete row."""
        out = self.backend.xp.empty((self.shape[0], len(prior.ridge)))
        self.map_rows(Shift(prior.mean.high), FLOAT64, prior.factors_on(self.backend), out)
        return out

    @abstractmethod
    def moments(self, shift: Shift, precision: DType) -> Sums:
        """The sums and squares of P's columns."""

    def surveys(self, shift: Shift) -> Surveys | None:
        """The first half of a pass in digits, if making it beforehand costs no further read."""
        return None

    @abstractmethod
    def gram(
        self,
        shift: Shift,
        arithmetic: Arithmetic,
        axis: int,
        turn: Rotation | None,
        probes: Vector | None,
    ) -> Sums:
        """PᵀP, or PPᵀ if `axis` is 1, with the moments. `turn` first rotates each line."""

    def gram_times(
        self, shift: Shift, precision: DType, block: Array, axis: int, mean: Vector | None
    ) -> Array:
        """Cᵀ(C·block) for C = P − row_scale·meanᵀ, or P(Pᵀ·block) if `axis` is 1.

        It is float64 on the backend. This takes two reads, where a source has no better way.
        """
        backend = self.backend
        image = self.product(shift, precision, block, 1 - axis)
        if mean is None:
            return self.product(shift, precision, image, axis)
        roots = backend.xp.ones(len(image)) if shift.row_scale is None else shift.row_scale
        roots, centre = backend.asarray(roots), backend.asarray(mean)
        image -= roots[:, None] * (centre @ backend.asarray(block))
        return self.product(shift, precision, image, 0) - centre[:, None] * (roots @ image)

    @abstractmethod
    def residual_squares(
        self, shift: Shift, precision: DType, remainder: Vector, basis: Array, axis: int
    ) -> Vector:
        """Partial sums of the squares of P − row_scale·remainderᵀ outside an orthonormal basis.

        The basis is among P's rows, or among its columns if `axis` is 1.
        """

    @abstractmethod
    def product(self, shift: Shift, precision: DType, operand: Array, axis: int) -> Array:
        """Pᵀ·operand, or P·operand if `axis` is 1, in float64 on the backend."""

    @abstractmethod
    def map_rows(
        self, shift: Shift, precision: DType, function: Callable[[Array], Array], out: Array
    ) -> None:
        """Fill `out` with `function` of each dense tile of P's rows."""

    def copy_into(self, out: Array) -> None:
        """Fill `out`, which is at home, with the rows in its own dtype."""
        with self.backend.active():
            self.map_rows(Shift(), out.dtype, lambda tile: tile, out)

    def map_residuals(
        self, shift: Shift, components: Array, remainder: Array, measure: Measure, out: Array
    ) -> None:
        """Fill `out` with `measure` of the rows of P − remainder, in `components`' precision."""

        def of_tile(tile: Array) -> Array:
            # Subtracting squared norms instead would cancel exactly where the fit is good.
            residual = tile - remainder
            scores = self.backend.matmul(residual, components.T)
            residual -= self.backend.matmul(scores, components)
            return measure(scores, residual)

        self.map_rows(shift, components.dtype, of_tile, out)

    def project(self, pivot: Vector | None, weights: Array, offset: Array, out: Array) -> None:
        """Fill `out` with (X − pivot)·weights − offset, in the precision of `weights`.

        `weights` and `offset` (or None) are on the backend. Nothing here waits for a device that
        also holds X and `out`. A lazy input needs none: each of its batches is projected alone.
        """
        raise NotImplementedError
