"""Stacks of small matrices on the CPU: a block of them at a time on each core."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ...base import FLOAT32, FLOAT64, Array, result_dtype
from ...probes import random_probes
from ...stacks import FEW_PROBES, Moments, Plan, Probed, Rows, Stacks
from ..threads import blas_threads, core_count, in_parallel

# Beyond either, a fit's fixed costs no longer show, and it needs no copy of the matrix.
_MOST_ORDER, _MOST_VALUES = 256, 2**21
_GROUP = 8  # the matrices that the eigensolvers take at once
_LONELY_ORDER = 128  # above it, LAPACK is done with a few matrices before we are with a group
_LEAST_ROOM, _MOST_ROOM = 2**23, 2**24  # less is mostly Python's time, and more leaves the cache
_INPUT_PER_ROOM = 5  # which keeps all workers' memory under a quarter of the input's
_LITTLE_MEMORY = 2**26  # they may have this much between them, whatever the input
_GROUP_ROOM = 15 * 2**20  # to fill a group: two workers, with a block and a further step each, fit
_FEW = 16  # fewer small matrices are not worth a thread
# Measured on AVX2: where float32 with probes overtakes float64, as columns and rows for each,
# where twisted factors overtake rotations, and where NumPy prefers each matrix in one piece.
_PROBED_ORDER, _PROBED_ROWS, _TWISTED_ORDER, _WHOLE_ORDER = 28, 16, 8, 32
_WELL_PROBED_ORDER = 96  # from here four more probes add under an eighth, and sharpen the estimate
_ROUGH_GAP = 3e-7  # twisted vectors this far apart are orthogonal to within ROUGHNESS
_ROUGH_SQUARES = 1e-5  # and so are the images of eigenvectors with this share of λ₁


class CpuStacks(Stacks):
    gram_bytes = 20

    def suits(self, count: int, rows: int, columns: int) -> bool:
        most = _MOST_ORDER if count >= _GROUP else _LONELY_ORDER
        return min(rows, columns) <= most and rows * columns <= _MOST_VALUES

    def plan(self, size: int, each: int, further: int = 1, order: int = 0) -> Plan:
        cores, share = core_count(), size // _INPUT_PER_ROOM
        room = min(max(share // cores, _LEAST_ROOM), _MOST_ROOM) // 2

        def fitting(needed: int) -> int:
            """A group of large eigenproblems takes as long however few it holds."""
            group = min(_GROUP_ROOM // needed, _GROUP) if order >= _WHOLE_ORDER else 0
            return max(room // needed, group, 1)

        most, most_further = fitting(each), fitting(further)
        eigensolver = 3 * _GROUP * order**2 * FLOAT64.itemsize
        busy = most * each + max(most_further * further, eigensolver)
        workers = min(max(share, _LITTLE_MEMORY) // busy, cores)
        return Plan(most, most_further, max(workers, 1))

    def in_blocks(self, count: int, plan: Plan, task: Callable[[slice], None]) -> None:
        workers = min(plan.workers, -(-count // min(plan.most, _FEW)))
        group = _GROUP if min(plan.most, count // workers) >= _GROUP else 1
        groups = -(-count // group)
        turns = min(-(-groups // (plan.most // group * workers)) * workers, groups)
        edges = [min(groups * turn // turns * group, count) for turn in range(turns + 1)]
        blocks = iter([slice(*ends) for ends in pairwise(edges)])  # whoever is free takes the next

        def work(_: object, checkpoint: Callable[[], None]) -> None:
            with self.backend.active():  # NumPy's error state is per thread
                for block in blocks:
                    checkpoint()
                    task(block)

        if workers == 1:
            with blas_threads().single():
                work(None, lambda: None)
        else:
            in_parallel(work, range(workers))

    def reads_in_place(self, stack: Array) -> bool:
        return bool(stack.flags.c_contiguous and stack.dtype in (FLOAT32, FLOAT64))

    def gram(self, stack: Array, rows: Rows, resolved: int) -> tuple[Moments, Array]:
        count, m, n = stack.shape
        flat = np.require(stack, result_dtype(stack.dtype), ["C", "A"]).reshape(-1)
        flat.flags.writeable = False  # or Numba would compile once for each
        roots = np.empty(0) if rows.roots is None else rows.roots.reshape(-1)
        heaviest = np.empty(0, np.int64) if rows.heaviest is None else rows.heaviest
        moments, grams = np.empty((4, n, count)), np.empty((count, n, n))
        is_done, probed = np.zeros(count, bool), None
        given = flat, m, rows.center, rows.totals, roots, heaviest, moments, grams, is_done
        if resolved and flat.dtype == FLOAT32 and n >= _PROBED_ORDER and m >= _PROBED_ROWS * n:
            from .probed_grams import form_probed_grams

            draws = random_probes(n, FEW_PROBES if n < _WELL_PROBED_ORDER else 2 * FEW_PROBES)
            probed = Probed(is_done, np.zeros((draws.shape[1], n, count)), np.zeros((n, count)))
            form_probed_grams(*given, resolved, draws, *probed[1:])
        if not is_done.all():
            from .grams import form_grams

            form_grams(*given)
        return Moments(*moments)._replace(probed=probed if is_done.any() else None), grams.T

    def jacobi(self, grams: Array, factors: Array, slack: Array) -> tuple[Array, Array]:
        from .jacobi import by_jacobi

        return _eigenpairs(by_jacobi, grams, factors, slack * factors[0] ** 2)

    def eigh(self, grams: Array, factors: Array, is_rough: bool) -> tuple[Array, Array]:
        from .eigen import by_tridiagonal

        gap = _ROUGH_GAP if is_rough and len(grams) >= _TWISTED_ORDER else 1.0
        return _eigenpairs(by_tridiagonal, grams, factors, gap)

    def orthonormal(self, vectors: Array, is_rough: bool) -> Array:
        from .orthonormal import orthonormalise

        orthonormalise(vectors, _ROUGH_SQUARES if is_rough else np.inf)
        return vectors

    def along(self, rows: Array, weights: Array, is_squared: bool) -> Array:
        (k, n, count), matrices = rows.shape, rows.transpose(2, 0, 1)
        if n < _WHOLE_ORDER or rows.dtype != FLOAT64 or not matrices.flags.c_contiguous:
            return super().along(rows, weights, is_squared)
        from .along import add_along

        sums = np.empty((*weights.shape[:-2], k, count))
        by_matrix = weights.reshape(-1, n, count).transpose(2, 0, 1).copy()
        add_along(matrices, by_matrix, is_squared, sums.reshape(-1, k, count))
        return sums


def _eigenpairs(
    routine: Callable[..., None], grams: Array, factors: Array, *rest: Array
) -> tuple[Array, Array]:
    n, _, count = grams.shape
    values, flat = np.empty((n, count)), np.empty(n * n * count)
    if n >= _WHOLE_ORDER or n > count:  # NumPy is slow along a short axis in memory
        vectors, steps = flat.reshape(count, n, n).transpose(1, 2, 0), (n, 1, n * n)
    else:
        vectors, steps = flat.reshape(n, n, count), (n * count, count, 1)
    routine(grams.T, factors, values, (flat, steps), *rest)
    return values, vectors
