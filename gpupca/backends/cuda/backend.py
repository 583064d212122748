"""The CuPy backend. All work goes on the current stream of the backend's own device."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy.typing import DTypeLike

from ..base import FLOAT64, Arithmetic, Array, Backend, DType, Shift, Sweep, T, Tile, cut, spans
from ..cpu.backend import CPU
from ..faint import device_combination
from . import memory as cuda_memory
from .rates import Peaks
from .staging import staged, uploaded
from .tile import TILE_BYTES, DeviceTile, gemm, needs_no_tile

_SMALLEST_COPY = 2**24
_HOST_ORDER = 128  # up to here LAPACK finishes before cuSOLVER has launched its kernels
_QR_VALUES = 2**27  # in each tile of a tall QR
_UNASKED_BYTES = 2**22  # less is not worth asking the driver about
# cuSOLVER counts values and workspace in 32 bits, so LAPACK takes larger matrices. svd is silently
# wrong from order 19,000 (cupy#7611). Before CUDA 13, eigh fails above about 25,000
# (NVIDIA/CUDALibrarySamples#246).
MOST_VALUES = {"svd": 18_900**2, "eigh": 23_000**2, "qr": 2**31 - 1, "cholesky": 2**31 - 1}


class CudaBackend(Backend):
    xp, library = cupy, "cupy"
    is_synchronous = False
    batch_values = 2**24

    def __init__(self, index: int) -> None:
        self.name, self._index = f"cuda:{index}", index
        attributes = cupy.cuda.Device(index).attributes
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        capability = int(cupy.cuda.Device(index).compute_capability)
        self.peaks = Peaks.of(attributes, capability)
        self.rates = self.peaks.rates()

    @contextmanager
    def active(self) -> Iterator[None]:
        # CuPy reads cuSOLVER's status only under this errstate.
        with cupy.cuda.Device(self._index), cupyx.errstate(linalg="raise"), CPU.active():
            try:
                yield
            except cupy.cuda.memory.OutOfMemoryError as error:
                # Tiles do not shrink to fit: their size sets the order of sums, and so the bits.
                raise MemoryError(
                    f"{self.name} has too little memory free for tiles of up to 256 MiB and a few "
                    f"n × n matrices. Free some, or use device='cpu'.{cuda_memory.hint()} "
                    f"CuPy says: {error}"
                ) from None

    def borrow(self, foreign: Any, wait: bool) -> Array:
        """A view of a torch or JAX array. With `wait`, dropping it waits for the work on it."""
        with self.active():  # DLPack orders the owner's stream before this device's current one
            view, stream = cupy.from_dlpack(foreign), cupy.cuda.get_current_stream()

        def release() -> None:
            with cupy.cuda.Device(self._index):
                if wait:
                    stream.synchronize()
                cuda_memory.give_back()

        weakref.finalize(view, release).atexit = False
        return view

    def queue(self) -> object:
        return self._index, cupy.cuda.get_current_stream().ptr

    def holds(self, array: Array) -> bool:
        return isinstance(array, cupy.ndarray) and array.device.id == self._index

    def asarray(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        if isinstance(array, cupy.ndarray) and not self.holds(array):
            array = CPU.asarray(array)  # which also waits for the other device's stream
        return uploaded(array, dtype)

    def publish(self, array: Array) -> Array:
        array = self.asarray(array)
        cupy.cuda.get_current_stream().synchronize()
        return array

    def arithmetics(self, order: int, stored: DType) -> tuple[Arithmetic, ...]:
        return self.peaks.ladder(order, stored)

    def settle(self, square: Array) -> Array:
        return CPU.asarray(square) if len(square) <= _HOST_ORDER else square

    def settle_with(self, square: Array, rows: Array) -> tuple[Array, Array, Array]:
        is_small = len(square) <= _HOST_ORDER
        both = CPU.asarray(
            cupy.concatenate([rows, square if is_small else square.diagonal()[None]])
        )
        rows, rest = both[: len(rows)], both[len(rows) :]
        return (rest, rest.diagonal(), rows) if is_small else (square, rest[0], rows)

    def free_bytes(self) -> int:
        with cupy.cuda.Device(self._index):
            return cuda_memory.free_bytes()

    def require(self, size: float, purpose: str, remedy: str) -> None:
        if not self._make_room(size):
            raise self.shortage(size, purpose, remedy + cuda_memory.hint())

    def sweep(
        self, values: Array, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]
    ) -> list[T]:
        extent, across = values.shape[plan.axis], values.shape[1 - plan.axis]
        resident = self.holds(values)
        digits = plan.only.digits if isinstance(plan.only, Arithmetic) else 0
        line = max(across, plan.width) * max(plan.precision.itemsize, digits)
        if not resident:
            # Large tiles copy fastest, but it takes several for copying to overlap computing.
            stored = across * values.dtype.itemsize
            length = min(
                max(extent // 8, _SMALLEST_COPY // stored), TILE_BYTES // max(line, stored)
            )
            self._make_room(min(length, extent) * (line + 2 * stored))
        elif needs_no_tile(self, values, shift, plan):
            length = 2**30  # no tile is written, so one launch can read everything
        else:
            length = TILE_BYTES // line
            self._make_room(min(length, extent) * line)
        parts = list(spans(0, extent, max(length, 1)))
        pivot, row_scale, column_scale = shift
        shift = Shift(self._vector(pivot), row_scale, self._vector(column_scale))

        def tiles() -> Iterator[Tile]:
            pieces = (cut(values, shift, span, plan.axis) for span in parts)
            for span, (block, part) in zip(
                parts, pieces if resident else staged(pieces), strict=True
            ):
                yield self._tile(span, block, part, plan.precision)
                if plan.advance:
                    plan.advance(span.stop - span.start)

        return [task(tiles())]

    def tile(self, values: Array, shift: Shift, precision: DType) -> Tile:
        return self._tile(slice(0, len(values)), values, shift, precision)

    def combination(self, shares: Array, rows: Array) -> Array:
        if rows.dtype != FLOAT64:  # the iteration's, whose work a second group would double
            return self.matmul(shares, rows)
        return device_combination(cupy, self.matmul, shares, rows)

    def matmul(self, a: Array, b: Array) -> Array:
        return gemm(a, b)

    def eigh(self, a: Array) -> Any:
        return _factorise("eigh", a)

    def svd(self, a: Array) -> Any:
        return _factorise("svd", a, full_matrices=False)

    def qr(self, a: Array) -> Any:
        return _factorise("qr", a, mode="reduced")

    def triangle(self, a: Array) -> Array:
        rows, columns = a.shape
        length = max(_QR_VALUES // columns, 4 * columns)
        # Each R is copied because it is a view that keeps the whole factorised tile alive.
        parts = [_factorise("qr", a[span], mode="r").copy() for span in spans(0, rows, length)]
        return parts[0] if len(parts) == 1 else self.triangle(cupy.concatenate(parts))

    def divided_by_factor(self, columns: Array, gram: Array) -> tuple[Array, Array]:
        from cupyx.scipy.linalg import solve_triangular  # which loads cuBLAS

        with cupyx.errstate(linalg="ignore"):  # reading cuSOLVER's status would wait
            lower = cupy.linalg.cholesky(gram)
        return solve_triangular(lower, columns.T, lower=True, check_finite=False).T, lower

    def cholesky(self, a: Array) -> Array | None:
        try:
            return _factorise("cholesky", a)
        except np.linalg.LinAlgError:
            return None

    def _make_room(self, size: float) -> bool:
        if size <= _UNASKED_BYTES:
            return True
        with cupy.cuda.Device(self._index):
            return cuda_memory.make_room(int(min(size, 2**60)))  # CuPy takes a size_t

    def _tile(self, span: slice, block: Array, shift: Shift, precision: DType) -> Tile:
        return DeviceTile(self, span, block, Shift(*map(self._vector, shift)), precision)

    def _vector(self, vector: Any) -> Array | None:
        return None if vector is None else cupy.ascontiguousarray(self.asarray(vector))


def _factorise(routine: str, a: Array, **options: Any) -> Any:
    unlimited = routine == "eigh" and cupy.cuda.runtime.runtimeGetVersion() >= 13_000
    if unlimited or a.size <= MOST_VALUES[routine]:
        return getattr(cupy.linalg, routine)(a, **options)
    purpose = f"The {routine} of a matrix too large for cuSOLVER"
    CPU.require(6 * 8 * a.size, purpose, "Ask for a small count as n_components.")
    found = getattr(np.linalg, routine)(a.get(), **options)
    return tuple(map(cupy.asarray, found)) if isinstance(found, tuple) else cupy.asarray(found)
