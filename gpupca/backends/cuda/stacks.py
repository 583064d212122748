"""Stacks of small matrices on a GPU: all that fit in memory, in one launch of each kernel."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from ..base import Array, spans
from ..stacks import Moments, Plan, Rows, Stacks
from . import kernels, memory

_MOST_ORDER = 512  # of the Jacobi kernel
_VALUES_PER_FIT = 2**20  # one multiprocessor reads about so many in the time of a `fit`'s waits
_ROWS_PER_LANE = 16
# Room for this many times the input, or this many bytes, keeps a card busy.
_ROOM_PER_BYTE, _AMPLE_ROOM = 32, 2**30
_MOST_BATCH = 2**14  # XsyevBatched has been seen to refuse about 32,000 (mujocolab/mjlab#732)
_VECTORS, _LOWER, _DOUBLE = 1, 0, 1  # cusolverEigMode_t, cublasFillMode_t and cudaDataType


class CudaStacks(Stacks):
    gram_bytes, jacobi_order = 48, 32

    def suits(self, count: int, rows: int, columns: int) -> bool:
        return min(rows, columns) <= _MOST_ORDER and rows * columns <= _VALUES_PER_FIT * count

    def plan(self, size: int, each: int, further: int = 1, order: int = 0) -> Plan:
        room = _room(size) // 2
        return Plan(max(room // each, 1), max(room // further, 1), 1)

    def in_blocks(self, count: int, plan: Plan, task: Callable[[slice], None]) -> None:
        for block in spans(0, count, plan.most):
            task(block)

    def reads_in_place(self, stack: Array) -> bool:
        return stack.dtype.name in kernels.FUSED_TYPES

    def spectra(
        self, stack: Array, rows: Rows, scaled: bool, resolved: int = 0, slack: Array | None = None
    ) -> tuple[Moments, Array, Array]:
        count, m, n = stack.shape
        if n > kernels.STACK_WIDTHS[-1]:
            return super().spectra(stack, rows, scaled, resolved, slack)
        values, vectors = cupy.empty((n, count)), cupy.empty((n, n, count))
        team = min(1 << (max(m // _ROWS_PER_LANE, 1).bit_length() - 1), 32)
        width = next(width for width in kernels.STACK_WIDTHS if n <= width)
        rest = rows.totals, np.int32(scaled), np.int32(team), values, vectors
        blocks = -(-count * team // 128)
        return self._read("stack_spectra", width, blocks, 128, stack, rows, *rest), values, vectors

    def gram(self, stack: Array, rows: Rows, resolved: int) -> tuple[Moments, Array]:
        count, _, n = stack.shape
        side = next((side for side in kernels.STACK_SIDES if n <= side), kernels.STACK_SIDES[-1])
        across, grams = -(-n // side), cupy.empty((count, n, n))
        blocks = count * across * (across + 1) // 2
        moments, grams = self._read("stack_gram", side, blocks, 256, stack, rows, grams), grams.T
        if rows.center:
            grams -= moments.sums[:, None] * (moments.sums / rows.totals)
        return moments, grams

    def jacobi(self, grams: Array, factors: Array, slack: Array | None) -> tuple[Array, Array]:
        matrices = _prepared(grams, factors)
        count, n, _ = matrices.shape
        values, work, vectors = cupy.empty((count, n)), *map(cupy.empty, [matrices.shape] * 2)
        threads = min(-(-n * n // 128) * 32, 1024)
        arguments = matrices, np.int32(n), work, values, vectors
        kernels.launch(kernels.instance("stacks.cu", "stack_jacobi"), (count,), threads, *arguments)
        return values.T, vectors.transpose(1, 2, 0)

    def eigh(self, grams: Array, factors: Array, is_rough: bool) -> tuple[Array, Array]:
        """cuSOLVER's XsyevBatched. CuPy's `eigh` calls syevjBatched, which is slow above 32."""
        from nvmath.bindings import cusolverDn as solver

        matrices = _prepared(grams, factors)  # their eigenvectors replace them, as rows
        count, n, _ = matrices.shape
        values, status = cupy.empty((count, n)), cupy.empty(count, np.int32)
        handle, options = cupy.cuda.device.get_cusolver_handle(), solver.create_params()

        def problem(span: slice) -> tuple[int, ...]:
            a, w = matrices[span].data.ptr, values[span].data.ptr
            return handle, options, _VECTORS, _LOWER, n, _DOUBLE, a, n, _DOUBLE, w, _DOUBLE

        def workspace(span: slice) -> Any:
            return solver.xsyev_batched_buffer_size(*problem(span), span.stop - span.start)

        try:
            solver.set_stream(handle, cupy.cuda.get_current_stream().ptr)
            most, free = min(count, _MOST_BATCH, 2**30 // n**2), _room(matrices.nbytes)
            while most > 1 and workspace(slice(0, most))[0] > free // 2:
                most //= 2
            for span in spans(0, count, most):
                here, there = workspace(span)
                device, host = cupy.empty(here, np.uint8), np.empty(there, np.uint8)
                buffers = device.data.ptr, here, host.ctypes.data, there
                rest = status[span].data.ptr, span.stop - span.start
                solver.xsyev_batched(*problem(span), *buffers, *rest)
                del device
                cupy.cuda.get_current_stream().synchronize()  # until then it may use `host`
        finally:
            solver.destroy_params(options)
        values = cupy.where(status == 0, values.T, np.nan)  # a NaN misses the contract
        return values[::-1], matrices.transpose(1, 2, 0)[::-1]

    def orthonormal(self, vectors: Array, is_rough: bool) -> Array:
        count, k, n = vectors.shape
        out = cupy.empty(vectors.shape)
        arguments = cupy.ascontiguousarray(vectors), np.int32(k), np.int32(n), out
        name = kernels.instance("stacks.cu", "stack_orthonormal")
        kernels.launch(name, (count,), 32 * min(k, 8), *arguments)
        return out

    def _read(
        self, kernel: str, size: int, blocks: int, threads: int, x: Array, rows: Rows, *rest: Any
    ) -> Moments:
        """Launch one of the two kernels that read the data."""
        x = x if self.reads_in_place(x) else x.astype(np.float64)
        count, m, n = x.shape
        moments = cupy.empty((4, n, count))
        strides = (np.int64(stride // x.itemsize) for stride in x.strides)
        stack = x, np.int64(count), np.int64(m), np.int32(n), *strides
        weighing = np.int32(rows.center), rows.roots, rows.heaviest
        name = kernels.instance("stacks.cu", kernel, x.dtype.name, size)
        kernels.launch(name, (blocks,), threads, *stack, *weighing, moments, *rest)
        return Moments(*moments)


def _room(size: int) -> int:
    return memory.usable_bytes(min(_ROOM_PER_BYTE * size, _AMPLE_ROOM))


def _prepared(grams: Array, factors: Array) -> Array:
    """Count × n × n, with zeros for NaN and infinity, which may stop a solver or keep it going."""
    grams *= factors
    grams *= factors[:, None]
    return cupy.ascontiguousarray(cupy.where(cupy.isfinite(grams), grams, 0.0).T)
