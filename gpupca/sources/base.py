"""What a kind of input must offer: a few passes over its shifted values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ..backends.base import Array, Backend, DType, Shift, Vector

# One number for each row, from its scores and from a row as long as the residual that they leave.
Measure = Callable[[Array, Array], Array]


class Sums(NamedTuple):
    """What one pass learns about the columns of a shifted matrix P."""

    sums: Vector  # Pᵀ·row_scale
    squares: Vector  # of each column, summed apart from the Gram
    gram: Array | None = None  # PᵀP in float64, where `Backend.settle` put it
    images: Vector | None = None  # Pᵀ(P·probes), which rounds otherwise than the Gram


class Rotation(NamedTuple):
    """Replaces X − pivot by (X − pivot)·basis − offset, before rows are scaled."""

    basis: Array
    offset: Vector


class Source(ABC):
    """An m × n matrix as the user stores it. P below is that matrix after a `Shift`.

    Operands may be on any device. A pass may work in more than the precision asked for.
    """

    kind: str  # "dense", "sparse" or "dask"
    shape: tuple[int, int]
    dtype: DType  # as stored
    entries: int  # how many values are stored
    backend: Backend  # computes
    home: Backend  # holds the values, and the row scale

    @abstractmethod
    def rows(self, indices: NDArray[Any]) -> Vector:
        """A few rows, dense, in float64 on the host."""

    @abstractmethod
    def first_non_finite(self) -> tuple[int, int] | None:
        """The row and column of the first NaN or infinity."""

    @abstractmethod
    def moments(self, shift: Shift, precision: DType) -> Sums:
        """The sums and squares of P's columns."""

    @abstractmethod
    def gram(
        self, shift: Shift, precision: DType, rotation: Rotation | None, probes: Vector | None
    ) -> Sums:
        """PᵀP, with the moments."""

    @abstractmethod
    def row_gram(
        self, shift: Shift, precision: DType, basis: Array | None, probes: Vector | None
    ) -> Sums:
        """The Gram of Pᵀ, or of Pᵀ·basis, with its squares."""

    @abstractmethod
    def gram_times(self, shift: Shift, block: Vector, axis: int) -> Vector:
        """Pᵀ(P·block) in float64, or P(Pᵀ·block) if `axis` is 1."""

    @abstractmethod
    def residual_squares(self, shift: Shift, remainder: Vector, basis: Array, axis: int) -> Vector:
        """Sums of the squares of P − row_scale·remainderᵀ outside an orthonormal basis.

        The basis is among P's rows, or among its columns if `axis` is 1.
        """

    @abstractmethod
    def product(self, shift: Shift, precision: DType, right: Array) -> Array:
        """P·right, in float64 on the backend."""

    @abstractmethod
    def transposed_product(self, shift: Shift, precision: DType, left: Array) -> Array:
        """Pᵀ·left, in float64 on the backend."""

    @abstractmethod
    def map_rows(
        self, shift: Shift, precision: DType, function: Callable[[Array], Array], out: Array
    ) -> None:
        """Fill `out` with `function` of each dense tile of P's rows."""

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

    @abstractmethod
    def project(self, pivot: Vector | None, weights: Array, offset: Array, out: Array) -> None:
        """Fill `out` with (X − pivot)·weights − offset, in the precision of `weights`.

        `weights` and `offset` (or None) are on the backend. Nothing here waits for a device that
        also holds X and `out`.
        """
