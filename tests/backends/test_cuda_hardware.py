"""What only a real card can show: very large arrays, and work that has not yet finished."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpupca
from gpupca.backends import backend_named
from gpupca.backends.base import FLOAT32, Shift
from gpupca.backends.cuda import kernels

pytestmark = pytest.mark.gpu

ELEMENTS = 1.1 * 2**32  # past an unsigned offset as well as a signed one
HOST_BYTES = 2.5e9
PERIOD = 1021  # a prime, so that an offset which wraps around lands on a different row


def pattern(n):
    return np.random.default_rng(n).integers(0, 8 + np.arange(n) % 8, (PERIOD, n)).astype(float)


def singular_values(rows, repeats):
    return np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False) * repeats**0.5


@pytest.fixture(params=[(2, "C"), (20, "C"), (20, "F"), (160, "C"), (160, "F")], ids=str)
def huge(request, cupy):
    """A matrix of bytes that repeats a few rows, so that every result is known exactly."""
    n, order = request.param
    if backend_named("cuda").free_bytes() < 6 * ELEMENTS:
        pytest.skip("needs 28 GB of device memory")
    rows, repeats = pattern(n), int(ELEMENTS / (PERIOD * n))
    period = cupy.asarray(rows.astype(np.uint8))
    if order == "C":
        x = cupy.empty((repeats, PERIOD, n), np.uint8)
        x[...] = period
        yield x.reshape(-1, n), rows, repeats
    else:
        x = cupy.empty((n, repeats, PERIOD), np.uint8)
        x[...] = period.T[:, None, :]
        yield x.reshape(n, -1).T, rows, repeats
    cupy.get_default_memory_pool().free_all_blocks()


def assert_repeats(found, expected):
    for start in np.linspace(0, len(found) // PERIOD - 1, 12).astype(np.int64) * PERIOD:
        assert_array_equal(found[int(start) : int(start) + PERIOD].get(), expected)


def test_more_than_four_billion_values(cupy, huge):
    x, rows, repeats = huge
    n, multiprocessors = x.shape[1], backend_named("cuda").multiprocessors
    shift, P = Shift(cupy.full(n, 3.0)), rows - 3
    moments = repeats * np.stack([P.sum(axis=0), (P * P).sum(axis=0)])

    found = kernels.gram(x, shift, multiprocessors).get()
    assert_array_equal(found, np.vstack([repeats * (P.T @ P), moments]))

    tile, found = kernels.prepare(x, shift, FLOAT32, True, multiprocessors)
    assert_array_equal(found.get(), moments)
    assert_repeats(tile, P)
    del tile

    weights = rows[: min(n, 20)].T.astype(np.float32, order="C")
    out = cupy.empty((len(x), weights.shape[1]), np.float32)
    kernels.project(x, shift.pivot, cupy.asarray(weights), None, out)
    assert_repeats(out, P @ weights)
    del out

    sigma = gpupca.fit(x).singular_values.get()
    assert_allclose(sigma, singular_values(rows, repeats), rtol=1e-10)


def test_host_data_streams_through_little_device_memory(cupy, memory_limit):
    rows = pattern(256)
    repeats = int(HOST_BYTES / (4 * rows.size))
    X = np.tile(rows.astype(np.float32), (repeats, 1))
    with memory_limit(2 * 10**9):
        model = gpupca.fit(X, 4, device="cuda")
        scores = model.transform(X, device="cuda")
    assert model.report.device.startswith("cuda")
    assert_allclose(model.singular_values, singular_values(rows, repeats)[:4], rtol=1e-5)
    expected = (rows - rows.mean(axis=0)) @ model.components.T
    assert np.abs(scores.reshape(repeats, PERIOD, 4) - expected).max() < 1e-4


@pytest.mark.parametrize("mean", [0, 1000])
def test_transform_returns_while_its_stream_is_busy(cupy, card, hold, mean):
    rows = pattern(40)
    rows += mean - rows.mean(axis=0)
    model = gpupca.fit(rows.astype(np.float32), 5)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        X = cupy.asarray(rows, np.float32)
        model.transform(X)  # CUDA itself may wait while it loads a kernel or grows a pool
        stream.synchronize()
        hold(stream, seconds=3)
        model.transform(X)
        assert not stream.done
