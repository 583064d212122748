"""What a device does for a stack of small matrices, all in float64.

The data comes as (count, rows, columns). Every result has the matrices along its *last* axis. So
long loops are innermost, and formulas that were written for one matrix apply to a stack unchanged.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from .base import Array, Backend

TILE_ROWS = 64  # each sum is taken this many rows at a time, which bounds its drift
MOST_SWEEPS = 60  # Jacobi's method takes about ten. If it has not converged, its values are NaN
_RANGE = 1e-280, 1e280  # sums of squares between these leave room to work


class Rows(NamedTuple):
    """How to centre and weigh the rows of each matrix."""

    center: bool
    totals: Array  # of the weights
    roots: Array | None = None  # √weight: count × rows, C-contiguous
    heaviest: Array | None = None  # int64: the row that is subtracted as a pivot, else the first


class Moments(NamedTuple):
    """Of each column, less its pivot. That is one of its values, so a constant leaves zeros."""

    pivot: Array
    sums: Array  # weighted, and compensated if the data is float64
    squares: Array
    magnitudes: Array  # zero only for a constant column, even where squares underflow

    def scatter(self, rows: Rows) -> Array:
        return self.squares - self.sums * (self.sums / rows.totals) if rows.center else self.squares

    def in_range(self) -> Array:
        """Which matrices are finite, and can be squared."""
        is_resolved = (self.squares > _RANGE[0]) | (self.magnitudes == 0)
        return (is_resolved & (self.squares < _RANGE[1])).all(axis=0)


class Stacks(ABC):
    """One device's routines. A matrix's results do not depend on the others in its stack."""

    jacobi_order = 0  # up to here Jacobi's method is quicker than `eigh`

    def __init__(self, backend: Backend) -> None:
        self.backend, self.xp = backend, backend.xp

    @abstractmethod
    def suits(self, count: int, rows: int, columns: int) -> bool:
        """False if the matrices are so large that each alone keeps the device busy."""

    @abstractmethod
    def room(self, size: int) -> int:
        """The bytes that each worker may use, on an input of this size."""

    @abstractmethod
    def in_blocks(self, count: int, most: int, task: Callable[[slice], None], alone: bool) -> None:
        """Run `task` on spans of at most `most` matrices, with every worker unless `alone`."""

    @abstractmethod
    def reads_in_place(self, stack: Array) -> bool:
        """Whether `gram` needs no copy of this stack."""

    @abstractmethod
    def gram(self, stack: Array, rows: Rows) -> tuple[Moments, Array]:
        """One read: the moments, and the weighted Gram about the pivot."""

    @abstractmethod
    def jacobi(self, grams: Array) -> tuple[Array, Array]:
        """As `eigh`, and as accurate among small columns as among large ones."""

    @abstractmethod
    def eigh(self, grams: Array) -> tuple[Array, Array]:
        """Descending eigenvalues, and eigenvectors as rows. It may overwrite `grams`."""

    @abstractmethod
    def orthonormal(self, vectors: Array) -> Array:
        """Householder's Q for the rows of each count × k × n matrix, which it may overwrite."""

    def spectra(
        self, stack: Array, rows: Rows, scaled: bool, graded: bool
    ) -> tuple[Moments, Array, Array]:
        """The moments, and the eigenpairs of the centred Gram of the columns over `divisors`.

        `graded` asks for Jacobi's method. A matrix that is not `in_range` gives no useful pairs.
        """
        moments, grams = self.gram(stack, rows)
        if rows.center:
            grams -= moments.sums[:, None] * (moments.sums / rows.totals)
        factors = 1 / self.divisors(moments, rows, scaled)
        grams *= factors
        grams *= factors[:, None]
        grams = self.xp.where(self.xp.isfinite(grams), grams, 0.0)
        by_jacobi = graded or len(grams) <= self.jacobi_order
        return moments, *(self.jacobi if by_jacobi else self.eigh)(grams)

    def divisors(self, moments: Moments, rows: Rows, scaled: bool) -> Array:
        """Each column's norm, or else the largest in its matrix. One stands in for zero."""
        squares = moments.scatter(rows) if scaled else moments.squares.max(axis=0, keepdims=True)
        return self.xp.sqrt(squares + (squares == 0))
