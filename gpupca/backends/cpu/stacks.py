"""Stacks of small matrices on the CPU: a block of them at a time on each core."""

from collections.abc import Callable

import numpy as np

from ..base import FLOAT32, FLOAT64, Array, result_dtype, spans
from ..stacks import Moments, Rows, Stacks
from .threads import blas_threads, core_count, in_parallel

# Beyond either, a fit's fixed costs no longer show, and it needs no copy of the matrix.
_MOST_ORDER, _MOST_VALUES = 256, 2**21
_LEAST_ROOM, _MOST_ROOM = 2**23, 2**24  # less is mostly Python's time, and more leaves the cache
_INPUT_PER_ROOM = 5  # which keeps all workers' memory under a quarter of the input's
_LANES_ORDER = 128  # up to here our eigensolver beat LAPACK's, on AVX2
_GROUP = 8  # the matrices that it takes at once
_FEW = 16  # fewer matrices are not worth a thread


class CpuStacks(Stacks):
    def suits(self, count: int, rows: int, columns: int) -> bool:
        return min(rows, columns) <= _MOST_ORDER and rows * columns <= _MOST_VALUES

    def room(self, size: int) -> int:
        return min(max(size // (_INPUT_PER_ROOM * core_count()), _LEAST_ROOM), _MOST_ROOM)

    def in_blocks(self, count: int, most: int, task: Callable[[slice], None], alone: bool) -> None:
        workers = 1 if alone else min(core_count(), -(-count // min(most, _FEW)))
        group = _GROUP if min(most, count // workers) >= _GROUP else 1
        rounds = -(-count // (most // group * group * workers))
        blocks = list(spans(0, count, -(-count // (rounds * workers * group)) * group))

        def work(share: list[slice], checkpoint: Callable[[], None]) -> None:
            with self.backend.active():  # NumPy's error state is per thread
                for block in share:
                    checkpoint()
                    task(block)

        if workers == 1:
            with blas_threads().single():
                work(blocks, lambda: None)
        else:
            in_parallel(work, [blocks[first::workers] for first in range(workers)])

    def reads_in_place(self, stack: Array) -> bool:
        return bool(stack.flags.c_contiguous and stack.dtype in (FLOAT32, FLOAT64))

    def gram(self, stack: Array, rows: Rows) -> tuple[Moments, Array]:
        from .stack_grams import form_grams  # here, so that only a fit loads Numba

        count, m, n = stack.shape
        flat = np.require(stack, result_dtype(stack.dtype), ["C", "A"]).reshape(-1)
        flat.flags.writeable = False  # or Numba would compile once for each
        roots = np.empty(0) if rows.roots is None else rows.roots.reshape(-1)
        heaviest = np.empty(0, np.int64) if rows.heaviest is None else rows.heaviest
        moments, grams = np.empty((4, n, count)), np.empty((n, n, count))
        form_grams(flat, m, rows.center, roots, heaviest, moments, grams)
        return Moments(*moments), grams

    def jacobi(self, grams: Array) -> tuple[Array, Array]:
        from .stack_eigen import by_jacobi

        return _eigenpairs(by_jacobi, grams)

    def eigh(self, grams: Array) -> tuple[Array, Array]:
        from .stack_eigen import by_tridiagonal

        if len(grams) <= _LANES_ORDER:
            return _eigenpairs(by_tridiagonal, grams)
        values, vectors = np.linalg.eigh(grams.T)
        return values.T[::-1], vectors.T[::-1]

    def orthonormal(self, vectors: Array) -> Array:
        return np.linalg.qr(vectors.mT)[0].mT


def _eigenpairs(routine: Callable[..., None], grams: Array) -> tuple[Array, Array]:
    values, vectors = np.empty(grams.shape[1:]), np.empty(grams.shape)
    routine(grams, values, vectors)
    if grams.shape[2] < min(len(grams), _FEW):  # NumPy is slow along so short a last axis
        vectors = vectors.transpose(2, 0, 1).copy().transpose(1, 2, 0)
    return values, vectors
