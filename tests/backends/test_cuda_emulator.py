"""The emulated GPU catches the mistakes that it is there to catch."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpupca.backends import available_devices

KERNELS = """
struct alignas(16) Pair { double first, second; };

__global__ void reverse(const double* x, int barrier, double* out) {
    __shared__ double held[64];
    held[threadIdx.x] = x[threadIdx.x];
    if (barrier) __syncthreads();
    out[threadIdx.x] = held[63 - threadIdx.x];
}
__global__ void misbehave(const double* x, int how, double* out) {
    extern __shared__ double held[];
    if (how == 0 && threadIdx.x % 2) out[0] = __shfl_sync(~0u, x[0], 0);
    if (how == 1) held[threadIdx.x] = 0;
    if (how == 2) out[0] = reinterpret_cast<const Pair*>(x + 1)->second;
}
"""


@pytest.fixture
def launch(cupy, emulator):
    module = cupy.RawModule(code=KERNELS, name_expressions=["reverse", "misbehave"])
    return lambda name, *arguments: module.get_function(name)((1,), (64,), arguments, shared_mem=8)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, x: np.asarray(x),
        lambda xp, x: x + np.ones(3),
        lambda xp, x: np.ones(3) @ x,
        lambda xp, x: xp.concatenate([x, np.ones(3)]),
        lambda xp, x: x.__setitem__(..., np.ones(3)),
        lambda xp, x: x.max(initial=0),  # NumPy has these keywords, and CuPy does not
        lambda xp, x: xp.sqrt(x, where=x > 0),
        lambda xp, x: xp.empty(3, datatype=float),
    ],
)
def test_refuses_what_cupy_refuses(cupy, mistake):
    with pytest.raises((TypeError, ValueError)):
        mistake(cupy, cupy.ones(3))


def test_lacks_what_cupy_lacks(cupy):
    assert not hasattr(cupy, "errstate")
    assert not hasattr(cupy.ones(3).flags, "writeable")


def test_cusolver_fails_silently_unless_asked(cupy):
    indefinite = cupy.asarray(-np.eye(3))
    cupy.linalg.cholesky(indefinite)
    with sys.modules["cupyx"].errstate(linalg="raise"), pytest.raises(np.linalg.LinAlgError):
        cupy.linalg.cholesky(indefinite)


def test_float32_factorisations_are_real(cupy):
    rows = np.random.default_rng(0).standard_normal((200, 20), np.float32)
    values = cupy.linalg.svd(cupy.asarray(rows), compute_uv=False).get()
    assert values.dtype == np.float32
    assert (values != np.linalg.svd(rows, compute_uv=False)).any()  # NumPy works in float64


def test_empty_is_garbage(cupy, emulator):
    assert np.isnan(cupy.empty((3, 4), np.float32, "F").get()).all()


def test_refuses_another_devices_array(cupy, emulator):
    x = cupy.ones(3)
    with cupy.cuda.Device(1), pytest.raises(ValueError, match="current device is 1"):
        x.sum()


def test_finds_a_missing_wait_between_streams(cupy, emulator):
    x, written = cupy.ones(3), cupy.cuda.get_current_stream().record()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with pytest.raises(AssertionError, match="without waiting"):
            x.sum()
        stream.wait_event(written)
        assert float(x.sum()) == 3


def test_finds_a_pinned_buffer_reused_too_soon(cupy, emulator):
    pinned = sys.modules["cupyx"].empty_pinned(8, np.uint8)
    cupy.empty(4, np.uint8).set(pinned[:4])
    pinned[:] = 0
    with pytest.raises(AssertionError, match="overwritten"):
        cupy.cuda.Device().synchronize()


def test_a_missing_barrier_gives_a_wrong_answer(cupy, launch):
    x, out = cupy.arange(64.0), cupy.empty(64)
    launch("reverse", x, np.int32(1), out)
    assert_array_equal(out.get(), np.arange(64.0)[::-1])
    launch("reverse", x, np.int32(0), out)
    assert np.isnan(out.get()[:32]).all()


def test_checks_a_launchs_types(cupy, launch):
    x, one = cupy.ones(64), np.int32(1)
    for wrong in [(x, 1, x), (x.astype("f4"), one, x), (np.ones(64), one, x), (x, one)]:
        with pytest.raises(TypeError, match="reverse"):
            launch("reverse", *wrong)


@pytest.mark.parametrize(
    ("how", "fault"), [(0, "part of a warp"), (1, "past the end"), (2, "misalign")]
)
def test_reports_a_kernels_faults(cupy, launch, how, fault):
    with pytest.raises(RuntimeError, match=fault):
        launch("misbehave", cupy.ones(64), np.int32(how), cupy.empty(64))


def test_is_gone_once_its_fixture_ends():
    from emulator import emulated

    if "cuda" in available_devices():
        pytest.skip("needs the emulated GPU")
    with emulated():
        assert available_devices() == ["cpu", "cuda"]
    assert available_devices() == ["cpu"]
    assert sys.modules["cupy"].__file__
