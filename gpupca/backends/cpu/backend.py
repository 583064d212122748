"""The NumPy backend: small tiles, one worker and one BLAS thread per core."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..base import (
    DOUBLE,
    FLOAT32,
    FLOAT64,
    Arithmetic,
    Array,
    Backend,
    DType,
    Rates,
    Shift,
    Sweep,
    T,
    Tile,
    cut,
    is_instance,
    spans,
)
from ..faint import host_combination
from .memory import free_host_bytes
from .plan import divide
from .shared_tile import BAND_BYTES, Crew, SharedTile
from .threads import blas_threads, core_count, in_parallel, one_core
from .tile import HostTile, Scratch, is_ready

_PROBED_ORDER = 18  # up to here float32's probes were measured to cost more than widening
_FEWEST_BANDS = 3  # two cores gain nothing: BLAS's other thread is still spinning on the second


class CpuBackend(Backend):
    name = "cpu"
    xp, library = np, "numpy"
    is_synchronous = True
    batch_values = 2**22
    # Of a few AVX2 cores. Only the ratios count, and benchmarks/routes.py checks those. `transfer`
    # is put so low that data on a GPU is fetched as few times as can be.
    rates = Rates(
        float32=2e11,
        float64=1e11,
        gram_pair=1.2,
        read=8e9,
        transfer=1e8,
        reload=2e8,
        host=2e11,
        wait=0.0,
        has_sparse_gram=True,
    )

    def active(self) -> AbstractContextManager[Any]:
        return np.errstate(all="ignore")  # overflow and NaN are found in the results, and named

    def in_this_thread(self) -> AbstractContextManager[Any]:
        return one_core()

    def holds(self, array: Array) -> bool:
        return isinstance(array, np.ndarray)

    def asarray(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        if not isinstance(array, (np.ndarray, np.generic)):
            with array.device:
                array = array.get(order="A")
        return np.asarray(array, dtype)

    def arithmetics(self, order: int, stored: DType) -> tuple[Arithmetic, ...]:
        speedup = self.rates.float32 / self.rates.float64 if order > _PROBED_ORDER else 1.0
        return Arithmetic("float32", FLOAT32, speedup), DOUBLE

    def free_bytes(self) -> int:
        return free_host_bytes()

    def sweep(
        self, values: Array, shift: Shift, plan: Sweep, task: Callable[[Iterator[Tile]], T]
    ) -> list[T]:
        extent = values.shape[plan.axis]
        workers, length = divide(values, plan)
        if plan.amid_blas and self.holds(values) and is_ready(values, shift, plan.precision):
            # BLAS's threads spin for a while after their work, so ours would get half the cores.
            workers, length = 1, max(length, 1024)
        if on_gpu := any(is_instance(a, "cupy", "ndarray") for a in (values, shift.row_scale)):
            workers = 1  # only this thread knows the stream that the values are ready on

        def tiles(
            share: slice, checkpoint: Callable[[], None], crew: Crew | None = None
        ) -> Iterator[Tile]:
            scratch = Scratch()
            for span in spans(share.start, share.stop, length):
                checkpoint()
                block, part = cut(values, shift, span, plan.axis)
                if on_gpu:
                    block = self.asarray(block)
                    part = Shift(*(None if v is None else self.asarray(v) for v in part))
                if crew is None:
                    yield HostTile(span, block, part, plan.precision, scratch)
                else:
                    yield SharedTile(span, block, part, plan.precision, scratch, crew)
                if plan.advance:
                    plan.advance(span.stop - span.start)

        def work(share: slice, checkpoint: Callable[[], None]) -> T:
            with self.active():  # NumPy's error state is per thread
                return task(tiles(share, checkpoint))

        if workers > 1:
            return in_parallel(work, list(spans(0, extent, -(-extent // workers))))
        tile_bytes = min(length, extent) * values.shape[1 - plan.axis] * plan.precision.itemsize
        if tile_bytes < _FEWEST_BANDS * BAND_BYTES or (cores := core_count()) < _FEWEST_BANDS:
            return [task(tiles(slice(0, extent), lambda: None))]
        with ThreadPoolExecutor(cores) as pool:
            return [task(tiles(slice(0, extent), lambda: None, Crew(pool, cores)))]

    def tile(self, values: Array, shift: Shift, precision: DType) -> Tile:
        return HostTile(slice(0, len(values)), values, shift, precision, Scratch())

    def combination(self, shares: Array, rows: Array) -> Array:
        return host_combination(self.matmul, shares, rows)

    # numpy.linalg computes float32 input in float64, so real float32 needs SciPy's LAPACK.

    def eigh(self, a: Array) -> Any:
        with _threads_for(a):
            if a.dtype == FLOAT64:
                return np.linalg.eigh(a)
            return _scipy().eigh(a, driver="evd", check_finite=False)

    def svd(self, a: Array) -> Any:
        with _threads_for(a):
            if a.dtype == FLOAT64:
                return np.linalg.svd(a, full_matrices=False)
            return _scipy().svd(a, full_matrices=False, check_finite=False)

    def qr(self, a: Array) -> Any:
        return _scipy().qr(a, mode="economic", check_finite=False)

    def triangle(self, a: Array) -> Array:
        # geqrt recurses within each panel, which on tall input is several times faster than geqrf.
        (geqrt,) = _scipy().get_lapack_funcs(["geqrt"], [a])
        with _threads_for(a):
            reflectors, _, _ = geqrt(min(*a.shape, 32), a, overwrite_a=True)
        return np.triu(reflectors[: a.shape[1]])

    def divided_by_factor(self, columns: Array, gram: Array) -> tuple[Array, Array]:
        lower = np.linalg.cholesky(gram)
        norms = np.sqrt(gram.diagonal())  # `inv` pivots by size, which would mix graded columns
        return ((np.linalg.inv(lower / norms[:, None]) / norms) @ columns.T).T, lower

    def with_own_threads(self) -> AbstractContextManager[Any]:
        return blas_threads().single()

    def cholesky(self, a: Array) -> Array | None:
        try:
            with _threads_for(a):
                return np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return None


def _threads_for(a: Array) -> AbstractContextManager[Any]:
    """BLAS's threads slow a small factorisation, and then spin on into the next pass."""
    return blas_threads().single() if 48**2 < a.size <= 320**2 else nullcontext()


def _scipy() -> Any:
    import scipy.linalg  # slow to import, and most fits never need it

    return scipy.linalg


CPU = CpuBackend()
