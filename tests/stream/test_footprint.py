"""What a fit leaves alone: memory, its input and BLAS's threads."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_meets_contract
from threadpoolctl import threadpool_info, threadpool_limits

import gpupca


def peak_bytes(call):
    # Each worker has its own tiles, so the figure is for a fixed number of them.
    with threadpool_limits(2, "blas"):
        tracemalloc.start()
        try:
            call()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def blas_limits():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.fixture(scope="module")
def large():
    """400 MB of float32."""
    block = np.random.default_rng(0).standard_normal((15625, 64), np.float32) + 5
    return np.tile(block, (100, 1))


@pytest.mark.parametrize("layout", ["C", "F", "strided", "integers", "frame"])
def test_fit_allocates_under_a_tenth_of_its_input(large, layout):
    X = {
        "C": lambda: large,
        "F": lambda: large.reshape(64, -1).T,
        "strided": lambda: large[::-1, 1:],
        "integers": lambda: large.view(np.int32),
        "frame": lambda: pytest.importorskip("pandas").DataFrame(large, copy=False),
    }[layout]()
    assert peak_bytes(lambda: gpupca.fit(X, 8, scale=True)) < large.nbytes / 10


def test_half_precision_is_widened_tile_by_tile(large):
    X = large[:400_000].astype(np.float16)
    assert peak_bytes(lambda: gpupca.fit(X, 2).transform(X)) < X.nbytes / 2


@pytest.mark.parametrize("method", ["transform", "reconstruction_error", "hotelling_t2"])
def test_scoring_makes_no_centred_copy(large, method):
    model = gpupca.fit(large[:1000], 2)
    assert peak_bytes(lambda: getattr(model, method)(large)) < large.nbytes / 10


@pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "full", "randomized"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_input_is_never_written_to(xp, solver, order):
    original = np.random.default_rng(1).standard_normal((200, 6))
    X, weights = xp.asarray(original.copy(order), order=order), xp.ones(200)
    for center in True, False:
        model = gpupca.fit(X, 6, center=center, sample_weight=weights, svd_solver=solver)
        for method in ["transform", "inverse_transform", "reconstruction_error", "log_likelihood"]:
            getattr(model, method)(X)
    assert bool((xp.asarray(original) == X).all() & (weights == 1).all())


@pytest.mark.sets_blas_limits
def test_concurrent_fits_agree_and_leave_the_thread_limits_unchanged(large):
    X, spoilt = large[:200_000], large[:200_000].copy()
    spoilt[-1, 0] = np.nan
    with threadpool_limits(2, "blas"):
        before, alone = blas_limits(), gpupca.fit(X, 4)
        with ThreadPoolExecutor(4) as pool:
            fits = [pool.submit(gpupca.fit, rows, 4) for rows in [X, X, spoilt] * 3]
            scores = list(pool.map(alone.transform, [X] * 4))
        assert blas_limits() == before
    assert all(isinstance(fit.exception(), ValueError) for fit in fits[2::3])
    for fit in fits[0::3] + fits[1::3]:
        assert_allclose(fit.result().singular_values, alone.singular_values, rtol=1e-6)
    for found in scores:
        assert_array_equal(found, scores[0])


def test_hundreds_of_columns_of_400_mb_take_under_a_tenth_more():
    X = np.tile(np.random.default_rng(0).standard_normal((12_207, 512), np.float32), (16, 1))
    assert peak_bytes(lambda: gpupca.fit(X)) < X.nbytes / 10


def test_five_rows_reserve_little():
    rows = np.ones((5, 20))
    assert peak_bytes(lambda: [gpupca.Accumulator().update(rows) for _ in range(100)]) < 10**6


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_accumulator_for_each_attention_head_takes_under_a_megabyte(dtype):
    X = np.random.default_rng(0).standard_normal((250, 64)).astype(dtype)

    def feed():
        heads = [gpupca.Accumulator() for _ in range(12)]
        for head in heads * 80:
            head.update(X)

    assert peak_bytes(feed) < 12 * 10**6


def test_an_accumulator_is_as_small_on_the_gpu(cupy, emulator):
    X = cupy.asarray(np.random.default_rng(0).standard_normal((250, 64)))
    before = emulator.used[0]
    accumulator = gpupca.Accumulator().update(X[:5])
    assert emulator.used[0] - before < 20_000
    for _ in range(10):
        accumulator.update(X)
    assert emulator.used[0] - before < 10**6


def test_a_growing_block_keeps_its_rows_and_weights(xp):
    rng = np.random.default_rng(0)
    X, weights, accumulator = rng.standard_normal((100, 4)), rng.random(100), gpupca.Accumulator()
    for row in range(100):
        accumulator.update(xp.asarray(X[row : row + 1]), weights[row : row + 1])
    assert_meets_contract(accumulator.fit(), X, sample_weight=weights)
