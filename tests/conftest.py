"""Fixtures that run a test on a real GPU if there is one, and else on the emulated one."""

import gc
import sys
from contextlib import contextmanager, nullcontext
from functools import cache

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is limited too)
from threadpoolctl import threadpool_limits

from benchmarks.cards import CARDS
from gpupca.backends import available_devices, backend_named
from gpupca.backends.cpu import threads


@cache
def has_gpu():
    return "cuda" in available_devices()


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail if there is no real GPU")


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: uses a GPU, real or emulated. It is added by itself")
    config.addinivalue_line("markers", "gpu: needs a real GPU, and is skipped without one")
    config.addinivalue_line("markers", "sets_blas_limits: runs without the `two_workers` fixture")
    if config.getoption("--require-gpu") and not has_gpu():
        raise pytest.UsageError("--require-gpu was given, but there is no GPU.")


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """BLAS's threads crawl beside another test process."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True)
def two_workers(request):
    """Our own threads do not, and need testing: BLAS is allowed two, and held to one."""
    if request.node.get_closest_marker("sets_blas_limits"):
        yield
        return
    with threadpool_limits(2, "blas"), threads.blas_threads().single():
        yield


def pytest_itemcollected(item):
    chosen = item.callspec.params if hasattr(item, "callspec") else {}
    if "cupy" in item.fixturenames or chosen.get("xp") == "cupy" or item.get_closest_marker("gpu"):
        item.add_marker("cuda")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a real GPU")


def _emulated():
    from emulator import emulated

    return emulated()


@pytest.fixture
def cupy():
    """CuPy on a real GPU, or its stand-in."""
    with nullcontext() if has_gpu() else _emulated():
        yield sys.modules["cupy"]


@pytest.fixture(params=["numpy", "cupy"])
def xp(request):
    return np if request.param == "numpy" else request.getfixturevalue("cupy")


@pytest.fixture
def emulator(cupy):
    """The emulated machine behind `cupy`, for its counts and its second device."""
    if has_gpu():
        pytest.skip("needs the emulated GPU")
    from emulator import machine

    return machine


@pytest.fixture(params=["fast_fp64", "slow_fp64"])
def card(request, cupy, monkeypatch):
    """The CUDA backend, on the routes that it takes for each kind of card."""
    fast = request.param == "fast_fp64"
    if has_gpu():
        peaks = CARDS["H100" if fast else "T4"].peaks
        monkeypatch.setattr(backend_named("cuda"), "peaks", peaks)
    else:
        request.getfixturevalue("emulator").reset(90 if fast else 75)
    return backend_named("cuda")


@pytest.fixture
def memory_limit(cupy):
    """A context in which only so many more bytes of device memory can be had."""

    @contextmanager
    def emulated_limit(size):
        pool = cupy.get_default_memory_pool()
        gc.collect()
        pool.set_limit(size=pool.used_bytes() + size)
        yield
        pool.set_limit(size=0)

    @contextmanager
    def real_limit(size):
        pool = cupy.cuda.MemoryPool()  # a used one would hand out its leftovers past the limit
        pool.set_limit(size=size)
        with cupy.cuda.using_allocator(pool.malloc):
            yield

    return real_limit if has_gpu() else emulated_limit


_HOLD = """extern "C" __global__ void hold(const volatile int* released, long long cycles) {
    for (const long long start = clock64(); !*released && clock64() - start < cycles;) {}
}"""


@pytest.fixture
def hold(cupy):
    """Keep a stream busy for about `seconds`, or until the test ends.

    The emulator needs no delay to find a missing wait, so there this does nothing.
    """
    if not has_gpu():
        yield lambda stream, seconds: None
        return
    kernel, released = cupy.RawKernel(_HOLD, "hold"), sys.modules["cupyx"].zeros_pinned(1, np.int32)
    address = np.uint64(released.ctypes.data)
    yield lambda stream, seconds: kernel(
        (1,), (1,), (address, np.int64(seconds * 2e9)), stream=stream
    )
    released[0] = 1
    cupy.cuda.Device().synchronize()


def pytest_collection_finish():
    """torch, JAX and Numba leave millions of objects, which the collector need not visit again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
