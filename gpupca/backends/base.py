"""The protocol that a device implements. Everything above it is written once."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = Any  # of NumPy or CuPy
Vector: TypeAlias = NDArray[np.float64]  # always on the host
DType: TypeAlias = np.dtype[Any]
T = TypeVar("T")

FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
EPS = {FLOAT32: 2.0**-23, FLOAT64: 2.0**-52}
# Mean squares between these leave room to form and sum products in each precision.
SQUARES_RANGE = {FLOAT32: (1e-26, 1e26), FLOAT64: (1e-304, 1e304)}
UNASKED_BYTES = 2**27  # less is not worth asking the system about


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: a library that is not loaded has made no objects."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


# Fitted to LAPACK, and to cuSOLVER in the "tuning" benchmarks: operations for each cube of the
# order, and a GPU's latency for each column, in waits.
_EIGH_CUBE, _EIGH_WAITS = 20, 0.045
_SLOW_FLOAT64 = 8  # times slower than float32, from which a few more passes in that are cheaper


def result_dtype(stored: DType) -> DType:
    """float32 for float32 and the half types, float64 for everything else."""
    return FLOAT32 if stored.kind in "fV" and stored.itemsize <= 4 else FLOAT64


def stored_epsilon(stored: DType) -> float:
    """The relative spacing of a dtype's values. Whole numbers are exact."""
    if stored.kind in "biu":
        return 0.0
    if stored.itemsize == 2:
        return 2.0**-10 if stored.kind == "f" else 2.0**-7
    return EPS[result_dtype(stored)]


class Rates(NamedTuple):
    """How fast a device works. They are fixed figures: a timing would make fits unrepeatable."""

    float32: float  # operations a second, in a large matrix product
    float64: float
    gram_pair: float  # a Gram's operations for each row and pair of columns: 2 without symmetry
    read: float  # bytes a second, through tiles of its own memory
    transfer: float  # bytes a second, from another device's
    reload: float  # values a second, from chunks that are loaded or computed again
    host: float  # operations a second, in its host's LAPACK
    wait: float  # seconds lost each time that the host waits for it
    has_sparse_gram: bool  # without it, a sparse matrix's Gram is formed from dense tiles
    int8: float = 0.0  # operations a second, if it forms Grams from integer digits

    @property
    def has_slow_float64(self) -> bool:
        return self.float32 >= _SLOW_FLOAT64 * self.float64

    def of(self, precision: DType) -> float:
        return self.float64 if precision == FLOAT64 else self.float32

    def eigh(self, order: int) -> float:
        """The seconds for every eigenpair of a float64 matrix."""
        return _EIGH_CUBE * order**3 / self.float64 + _EIGH_WAITS * order * self.wait


Surveys = dict[tuple[int, int], Array]  # `Tile.survey`, by each tile's first and last rows


class Arithmetic(NamedTuple):
    """A way to form a Gram."""

    name: str  # for the report
    precision: DType  # of its tiles and probes
    speedup: float = 1.0  # about how many times faster it is than float64
    digits: int = 0  # if it rounds each value at random to int8 digits, and multiplies exactly
    seed: int = 0  # for that rounding
    surveys: Surveys | None = None  # those that were already made, under this pass's shift


DOUBLE = Arithmetic("float64", FLOAT64)
FINE_DIGITS = 4  # so many hide no more of float32 data than a float64 Gram does


class Shift(NamedTuple):
    """Turns stored values X into diag(row_scale)·(X − pivot)·diag(column_scale).

    The pivot must be exact in X's result dtype, so that it means the same in either precision.
    """

    pivot: Vector | None = None
    row_scale: Array | None = None  # float64, on the device that holds X
    column_scale: Vector | None = None


class Sweep(NamedTuple):
    """How to cut a matrix into tiles for one read of it."""

    precision: DType
    axis: int = 0  # 0 cuts between rows, 1 between columns
    width: int = 0  # each tile's long side is multiplied into this many columns
    only: Arithmetic | str | None = None  # the task calls just `gram` in this, or just "times"
    advance: Callable[[int], object] | None = None  # told the length of each finished tile
    amid_blas: bool = False  # it alternates with large products of BLAS's own


class Tile(ABC):
    """A shifted block of a matrix. Its results are valid until the sweep's next tile."""

    span: slice

    @abstractmethod
    def values(self) -> Array:
        """The block in the sweep's precision. It may be the caller's own memory: never write."""

    @abstractmethod
    def moments(self) -> Array:
        """Each column's sum (weighted by `row_scale` once more) and sum of squares: 2 × n float64.

        They are summed apart from `gram`, so that comparing the two measures its rounding.
        """

    @abstractmethod
    def gram(self, arithmetic: Arithmetic, probes: Array | None = None) -> tuple[Array, Array]:
        """valuesᵀ·values, and `moments` with a row (values·z)ᵀ·values for each probe z.

        Digits take no probes, and add three rows instead: the Gram's diagonal, s² and s·(t + s).
        There s bounds the variance of a rounding error in the column, and t sums their squares.
        """

    def survey(self) -> Array:
        """`moments` and each column's peak, with which a Gram of digits begins: 3 × n."""
        raise NotImplementedError

    def row_gram(self, arithmetic: Arithmetic) -> tuple[Array, Array]:
        """`gram` of the transpose, for a backend that offers digits: a tile would round first."""
        raise NotImplementedError

    @abstractmethod
    def times(self, weights: Array, out: Array | None = None, offset: Array | None = None) -> Array:
        """values·weights − offset, into the C-contiguous `out` if there is one."""


class Backend(ABC):
    """One device: its tiles, factorisations and transfers."""

    name: str  # "cpu" or "cuda:N"
    xp: Any
    rates: Rates
    batch_rows = 2**17  # the most that a stream gathers into one block
    library: str  # the name of `xp`
    is_synchronous: bool  # results are ready when a call returns, so looking at them costs no wait
    batch_values: int  # so many are worth gathering before their Gram is formed

    @abstractmethod
    def active(self) -> AbstractContextManager[Any]:
        """A context in which `xp` works on this device."""

    def queue(self) -> object:
        """Identifies the device and its current stream. Work on one queue runs in order."""
        return self.name

    @abstractmethod
    def holds(self, array: Array) -> bool:
        """Whether `array` lives on this device."""

    @abstractmethod
    def asarray(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        """`array` on this device, from wherever it lives."""

    def publish(self, array: Array) -> Array:
        """`array` on this device, from wherever it lives, and ready for use on any stream."""
        return self.asarray(array)

    @abstractmethod
    def arithmetics(self, order: int, stored: DType) -> tuple[Arithmetic, ...]:
        """The ladder for a Gram of this order, from the cheapest up. It ends with `DOUBLE`."""

    def settle_with(self, square: Array, rows: Array) -> tuple[Array, Vector, Vector]:
        """`settle`, with the square's diagonal and `rows` on the host, in one wait."""
        return square, square.diagonal(), rows

    def settle(self, square: Array) -> Array:
        """`square` on the device that factorises a matrix of its order sooner: here or the host."""
        return square

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def sweep(
        self, values: Array, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]
    ) -> list[T]:
        """Read `values` once. Each worker runs `task` on its own tiles, in a fixed order."""

    @abstractmethod
    def tile(self, values: Array, shift: Shift, precision: DType) -> Tile:
        """All of `values` as one tile."""

    def matmul(self, a: Array, b: Array) -> Array:
        """a·b in the operands' full precision. For float64, `a @ b` is the same."""
        return a @ b

    @abstractmethod
    def combination(self, shares: Array, rows: Array) -> Array:
        """shares·rows, with faint rows summed apart as in faint.py: on a GPU, only in float64."""

    @abstractmethod
    def eigh(self, a: Array) -> tuple[Array, Array]:
        """Ascending eigenvalues, and eigenvectors as columns, computed in a's precision."""

    @abstractmethod
    def svd(self, a: Array) -> tuple[Array, Array, Array]:
        """The thin SVD, computed in a's precision."""

    @abstractmethod
    def qr(self, a: Array) -> tuple[Array, Array]:
        """The thin Householder QR, computed in a's precision."""

    @abstractmethod
    def triangle(self, a: Array) -> Array:
        """The R of `qr`, without forming Q. It may overwrite `a`."""

    @abstractmethod
    def cholesky(self, a: Array) -> Array | None:
        """The lower factor of a float64 matrix, or None if it is not positive definite."""

    @abstractmethod
    def divided_by_factor(self, columns: Array, gram: Array) -> tuple[Array, Array]:
        """columns·L⁻ᵀ and L, for the Cholesky factor L of a small Gram. It checks nothing."""

    def with_own_threads(self) -> AbstractContextManager[Any]:
        """A context in which only sweeps' workers fill the cores, and BLAS's threads rest."""
        return nullcontext()

    def in_this_thread(self) -> AbstractContextManager[Any]:
        """A context in which sweeps start no workers."""
        return nullcontext()

    def library_for(self, library: str) -> str:
        """The library of results that move here. torch and JAX span devices, so they stay."""
        return self.library if library in ("numpy", "cupy") else library

    def require(self, size: float, purpose: str, remedy: str) -> None:
        """Refuse, before allocating them, `size` bytes that do not fit."""
        if size > UNASKED_BYTES and size > self.free_bytes():
            raise self.shortage(size, purpose, remedy)

    def shortage(self, size: float, purpose: str, remedy: str) -> MemoryError:
        unit, scale = ("GB", 1e9) if size >= 1e8 else ("MB", 1e6)
        return MemoryError(
            f"{purpose} needs {size / scale:,.1f} {unit}, but {self.name} has "
            f"{self.free_bytes() / scale:,.1f} {unit} free. {remedy}"
        )


def spans(start: int, stop: int, length: int) -> Iterator[slice]:
    return (slice(first, min(first + length, stop)) for first in range(start, stop, length))


def cut(values: Array, shift: Shift, span: slice, axis: int) -> tuple[Array, Shift]:
    """One span of rows or columns, with its part of the shift."""
    return values[:, span] if axis else values[span], cut_shift(shift, span, axis)


def cut_shift(shift: Shift, span: slice, axis: int) -> Shift:
    pivot, row_scale, column_scale = shift
    if axis == 0:
        return Shift(pivot, _part(row_scale, span), column_scale)
    return Shift(_part(pivot, span), row_scale, _part(column_scale, span))


def _part(vector: Array | None, span: slice) -> Array | None:
    return None if vector is None else vector[span]


def is_column_major(block: Array) -> bool:
    rows, columns = block.shape
    return bool(rows > 1 and columns > 1 and abs(block.strides[0]) < abs(block.strides[1]))
