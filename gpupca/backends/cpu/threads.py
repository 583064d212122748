"""Share the cores between our own workers and BLAS."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import threadpoolctl

from ..base import T


class _BlasThreads:
    """Holds each BLAS to one thread, and puts its limit back.

    A limit is process-wide (most OpenBLAS builds) or per thread (MKL, and OpenBLAS on OpenMP). The
    last holder restores the first kind, and each thread its own of the second.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._pools: dict[str, Any] = {}
        self._has_scipy: bool | None = None
        self._holders: list[int] = []  # a thread, once for each of its holds
        self._limits: dict[tuple[Any, int | None], int] = {}  # by pool, and thread if per thread
        if hasattr(os, "register_at_fork"):
            lock, reset = self._lock, self._reset_in_child
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=reset
            )

    def allowed(self) -> int:
        """The threads that BLAS would have here if we did not hold it."""
        thread, limits = threading.get_ident(), self._limits
        with self._lock:
            counts = [
                limits.get((pool, thread)) or limits.get((pool, None)) or int(pool.num_threads)
                for pool in self._loaded()
            ]
        return min(counts) if counts else _threads_of_unseen_blas()

    @contextmanager
    def single(self) -> Iterator[None]:
        thread = threading.get_ident()
        try:
            with self._lock:
                self._holders.append(thread)
                for pool in self._loaded():
                    if (limit := pool.num_threads) > 1:
                        self._limits[pool, thread if _is_per_thread(pool) else None] = limit
                        _set_limit(pool, 1)
            yield
        finally:
            with self._lock:
                if thread in self._holders:  # a fork forgets them
                    self._holders.remove(thread)
                self._restore(thread)

    def _loaded(self) -> Iterable[Any]:
        has_scipy = "scipy.linalg" in sys.modules  # which brings a BLAS of its own
        if has_scipy != self._has_scipy:
            for pool in (
                threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
            ):
                self._pools.setdefault(pool.filepath, pool)
            self._has_scipy = has_scipy
        return self._pools.values()

    def _restore(self, thread: int) -> None:
        for pool, owner in list(self._limits):
            if thread not in self._holders if owner == thread else not self._holders:
                limit = self._limits.pop((pool, owner))
                if owner in (thread, None):  # any other was left behind by a fork
                    _set_limit(pool, limit)

    def _reset_in_child(self) -> None:
        """The fits that hold BLAS go on in the parent, and will never let go of it here."""
        self._lock.release()
        self._holders.clear()
        self._restore(threading.get_ident())


def _set_limit(pool: Any, limit: int) -> None:
    pool.set_num_threads(limit)
    # threadpoolctl 3.8 ignores every thread but the one that last set OpenBLAS's limit.
    if hasattr(pool, "clear_controlling_thread"):
        pool.clear_controlling_thread()


@cache
def _is_per_thread(pool: Any) -> bool:
    """Whether another thread can lower its limit to 1 and leave ours, which is higher, alone."""
    lowered = []

    def lower() -> None:
        _set_limit(pool, 1)
        lowered.append(pool.num_threads == 1)

    other = threading.Thread(target=lower)
    other.start()
    other.join()
    return all(lowered) and pool.num_threads > 1


def _threads_of_unseen_blas() -> int:
    """threadpoolctl cannot see Apple's Accelerate, which NumPy's macOS wheels use."""
    for name in "VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS":
        with suppress(KeyError, ValueError):
            return max(int(os.environ[name]), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_BLAS_THREADS = _BlasThreads()
_is_alone = ContextVar("is_alone", default=False)


def blas_threads() -> _BlasThreads:
    return _BLAS_THREADS


def core_count() -> int:
    """As many workers as BLAS may use, so OMP_NUM_THREADS and threadpoolctl limit us too."""
    return 1 if _is_alone.get() else blas_threads().allowed()


@contextmanager
def one_core() -> Iterator[None]:
    """Keep this thread's work to one core, because a scheduler is filling the others."""
    token = _is_alone.set(True)
    try:
        with blas_threads().single():
            yield
    finally:
        _is_alone.reset(token)


def in_parallel(work: Callable[[Any, Callable[[], None]], T], shares: Sequence[Any]) -> list[T]:
    """`work(share, checkpoint)` for each share on its own thread, with one BLAS thread each.

    Calling `checkpoint` ends the work once another share has failed or the caller is interrupted.
    """
    failures: list[BaseException] = []

    def checkpoint() -> None:
        if failures:
            raise CancelledError

    def guarded(share: Any) -> T:
        try:
            with blas_threads().single():  # again, where the limit is per thread
                return work(share, checkpoint)
        except BaseException as failure:
            failures.append(failure)
            raise

    with blas_threads().single(), ThreadPoolExecutor(len(shares)) as pool:
        try:
            others = [pool.submit(guarded, share) for share in shares[1:]]
            return [guarded(shares[0]), *(other.result() for other in others)]
        except BaseException as failure:
            failures.append(failure)
            raise failures[0] from None
