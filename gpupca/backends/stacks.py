"""What a device does for a stack of small matrices. Every result is float64.

The data comes as (count, rows, columns). Every result has the matrices along its *last* axis. So
long loops are innermost, and formulas that were written for one matrix apply to a stack unchanged.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from .base import Array, Backend

TILE_ROWS = 64  # each sum is taken this many rows at a time, which bounds its drift
MOST_SWEEPS = 60  # Jacobi's method takes about ten. If it has not converged, its values are NaN
ROUGHNESS = 3e-8  # how far from orthogonal vectors may be, if they are to be stored in float32
FEW_PROBES = 4  # a float32 Gram of a stack has these, or twice as many
_RANGE = 1e-280, 1e280  # sums of squares between these leave room to work


class Rows(NamedTuple):
    """How to centre and weigh the rows of each matrix."""

    center: bool
    totals: Array  # of the weights
    roots: Array | None = None  # √weight: count × rows, C-contiguous
    heaviest: Array | None = None  # int64: the row that is subtracted as a pivot, else the first


class Probed(NamedTuple):
    """The Grams whose products were float32. Each array is zero for the others."""

    is_single: Array
    misses: Array  # E·Z, for a Gram's error E and each probe in Z
    sizes: Array  # each column's, which the probes were divided by

    def times(self, factors: Array) -> "Probed":
        """For the columns multiplied by `factors`."""
        return Probed(self.is_single, self.misses * factors, self.sizes * factors)


class Moments(NamedTuple):
    """Of each column, less its pivot. A constant column leaves zeros."""

    pivot: Array
    sums: Array  # weighted, and compensated if the data is float64
    squares: Array
    magnitudes: Array  # zero only for a constant column, even where squares underflow
    probed: Probed | None = None

    def scatter(self, rows: Rows) -> Array:
        return self.squares - self.sums * (self.sums / rows.totals) if rows.center else self.squares

    def in_range(self) -> Array:
        """Which matrices are finite, and can be squared."""
        is_resolved = (self.squares > _RANGE[0]) | (self.magnitudes == 0)
        return (is_resolved & (self.squares < _RANGE[1])).all(axis=0)


class Plan(NamedTuple):
    """How a stack is worked through."""

    most: int  # matrices in a block
    most_further: int  # of a block's matrices that take a further step at once
    workers: int


class Stacks(ABC):
    """One device's routines. A matrix's results do not depend on the others in its stack."""

    gram_bytes: int  # the measured working memory for each entry of a Gram
    jacobi_order = 0  # up to here Jacobi's method is quicker than `eigh`

    def __init__(self, backend: Backend) -> None:
        self.backend, self.xp = backend, backend.xp

    @abstractmethod
    def suits(self, count: int, rows: int, columns: int) -> bool:
        """False if the matrices are so large that each alone keeps the device busy."""

    @abstractmethod
    def plan(self, size: int, each: int, further: int = 1, order: int = 0) -> Plan:
        """For an input of `size` bytes, and eigenpairs of `order`.

        A matrix needs `each` bytes, and `further` more if it takes a further step.
        """

    @abstractmethod
    def in_blocks(self, count: int, plan: Plan, task: Callable[[slice], None]) -> None:
        """Run `task` on each block, in no set order."""

    @abstractmethod
    def reads_in_place(self, stack: Array) -> bool:
        """Whether `gram` needs no copy of this stack."""

    @abstractmethod
    def gram(self, stack: Array, rows: Rows, resolved: int) -> tuple[Moments, Array]:
        """One read: the moments, and the weighted Gram about the mean, or its upper triangle.

        Unless `resolved` is zero, it may use float32 where that should find so many eigenvalues.
        """

    @abstractmethod
    def jacobi(self, grams: Array, factors: Array, slack: Array | None) -> tuple[Array, Array]:
        """As `eigh`, and as accurate among small columns as among large ones.

        It may leave entries of up to each matrix's `slack` off the diagonal, before `factors`.
        """

    @abstractmethod
    def eigh(self, grams: Array, factors: Array, is_rough: bool) -> tuple[Array, Array]:
        """Descending eigenvalues, and eigenvectors as rows. It may overwrite `grams`.

        The columns are multiplied by `factors` first, which may be one for each matrix.
        If `is_rough`, the vectors need only be orthonormal to `ROUGHNESS`. A matrix that is
        not finite harms no other.
        """

    @abstractmethod
    def orthonormal(self, vectors: Array, is_rough: bool) -> Array:
        """The Q of a QR, for the rows of each count × k × n matrix, which it may overwrite.

        They are the images of a Gram's eigenvectors, and `is_rough` is as in `eigh`.
        """

    def spectra(
        self, stack: Array, rows: Rows, scaled: bool, resolved: int = 0, slack: Array | None = None
    ) -> tuple[Moments, Array, Array]:
        """The moments, and the eigenpairs of the centred Gram of the columns over `divisors`.

        `resolved` is zero, or says that float32 results are wanted, for so many eigenvalues.
        `slack` asks for Jacobi's method. A matrix that is not `in_range` gives no useful pairs.
        """
        moments, grams = self.gram(stack, rows, resolved)
        factors = 1 / self.divisors(moments, rows, scaled)
        if slack is not None or len(grams) <= self.jacobi_order:
            return moments, *self.jacobi(grams, factors, slack)
        return moments, *self.eigh(grams, factors, is_rough=resolved > 0)

    def along(self, rows: Array, weights: Array, is_squared: bool) -> Array:
        """Each matrix's rows, or their squares, times `weights`: n × count, or several such."""
        terms = rows * rows if is_squared else rows
        return (terms * weights[..., None, :, :]).sum(axis=-2)

    def divisors(self, moments: Moments, rows: Rows, scaled: bool) -> Array:
        """Each column's norm, or else the largest in its matrix. One stands in for zero."""
        squares = moments.scatter(rows) if scaled else moments.squares.max(axis=0, keepdims=True)
        return self.xp.sqrt(squares + (squares == 0))
