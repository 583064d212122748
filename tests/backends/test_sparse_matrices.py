"""Each device's loops over compressed rows and columns, and what they cost in memory and waits."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from counting import counted
from numpy.testing import assert_allclose, assert_array_equal

import gpupca
from gpupca.backends import backend_named, to_host
from gpupca.backends.base import FLOAT32, FLOAT64
from gpupca.backends.sparse_formats import read_sparse

both_layouts = pytest.mark.parametrize("layout", ["csr", "csc"])


def whole_numbers(m, n, density, dtype=np.float32):
    """Columns of falling size, so that iteration converges soon."""
    rng = np.random.default_rng(0)
    X = sp.random_array((m, n), density=density, format="csr", dtype=dtype, rng=rng)
    X.data = np.ceil(X.data * rng.permutation(400 / np.arange(1, n + 1))[X.indices]).astype(dtype)
    return X


def with_timestamps(X):
    stamps = 1e6 + np.arange(X.shape[0], dtype=X.dtype)[:, None] % 7
    return sp.hstack([X, sp.csr_array(stamps)], format="csr")


def size_of(X):
    return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes


def read(xp, X):
    return read_sparse(X, backend_named("cpu" if xp is np else "cuda"))


def on_gpu(X):
    import cupyx.scipy.sparse

    return getattr(cupyx.scipy.sparse, f"{X.format}_matrix")(X)


@both_layouts
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_products_moments_and_tiles_of_some_rows_are_exact(xp, layout, index):
    X = whole_numbers(300, 90, 0.6).asformat(layout)
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    rng, dense = np.random.default_rng(1), X.toarray()[37:290].astype(float)
    part = read(xp, X).rows(slice(30, 290)).rows(slice(7, None))
    for matrix, values in (part, dense), (part.transposed, dense.T):
        for width in 1, 8, 10, 16, 37:
            block = rng.integers(-9, 9, (values.shape[1], width)).astype(float)
            assert_array_equal(to_host(matrix.times(xp.asarray(block), FLOAT64)), values @ block)
        scale = rng.integers(0, 4, values.shape[1]).astype(float)
        expected = np.c_[values @ scale**2, values**2 @ scale**2]
        assert_array_equal(to_host(matrix.moments(xp.asarray(scale), FLOAT64)), expected)
        for rows in slice(3, 50), np.array([80, 2, 2, 0]):
            for columns in slice(None), slice(11, 12), np.array([89, 0, 5]):
                assert_array_equal(to_host(matrix.dense(rows, columns)), values[rows][:, columns])


@both_layouts
@pytest.mark.parametrize("precision", [FLOAT32, FLOAT64], ids=str)
def test_long_sums_of_like_terms_do_not_drift(xp, layout, precision):
    X = sp.csr_array(np.ones((2, 100_000), np.float32)).asformat(layout)
    tenths = xp.full((100_000, 1), 0.1, precision)
    found = to_host(read(xp, X).times(tenths, precision))
    assert_allclose(found, 100_000 * float(precision.type(0.1)), rtol=4 * np.finfo(precision).eps)


@both_layouts
def test_a_gram_of_pairs_is_exact_and_that_of_like_terms_hardly_drifts(layout):
    X, rng = whole_numbers(3000, 150, 0.2), np.random.default_rng(1)
    rows, columns, less = (rng.integers(0, 4, size).astype(float) for size in (3000, 150, (2, 150)))
    scaled = X.toarray() * rows[:, None] * columns
    found = read(np, X.asformat(layout)).gram(rows, columns, less)
    assert_array_equal(found, scaled.T @ scaled - less.T @ less[::-1])
    tenths = read(np, sp.csr_array(np.full((400_000, 2), 0.1)).asformat(layout))
    assert_allclose(tenths.gram(None, None, np.zeros((2, 2))), 4000, rtol=64 * 2.0**-52)


@both_layouts
@pytest.mark.parametrize(("part", "value"), [("indices", -1), ("indices", 30), ("indptr", 10**6)])
def test_arrays_that_point_outside_the_matrix_are_refused(xp, layout, part, value):
    X = whole_numbers(30, 30, 0.3).asformat(layout)
    X = X if xp is np else on_gpu(X)
    getattr(X, part)[5] = value
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        gpupca.fit(X, 2)


@pytest.fixture(scope="module")
def large():
    return with_timestamps(whole_numbers(150_000, 300, 0.1))


@both_layouts
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_a_fit_takes_under_half_of_the_matrix(large, layout, wide, solver):
    """Wide data's results and statistics have a value for each column, which are counted apart."""
    X = (large.T if wide else large).asformat(layout)
    options = {
        "svd_solver": solver,
        "scale": not wide,
        "sample_weight": 1 + np.arange(X.shape[0]) % 3,
    }
    gpupca.fit(X[:200, -200:], 2, **options | {"sample_weight": None})  # loads the loops
    tracemalloc.start()
    gpupca.fit(X, 2, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size_of(X) / 2 + 5 * 8 * 301**2 + wide * 8 * 8 * X.shape[1]


@both_layouts
@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_a_gpu_fit_takes_little_memory_and_few_waits(emulator, card, monkeypatch, layout, solver):
    monkeypatch.setattr("gpupca.backends.cuda.sparse.TILE_BYTES", 2**18)
    monkeypatch.setattr("gpupca.backends.cuda.sparse_kernels._PARTIAL_BYTES", 2**17)
    X = with_timestamps(whole_numbers(6000, 127, 0.45)).asformat(layout)
    counts = counted(emulator, gpupca.fit, on_gpu(X), 2, svd_solver=solver)
    assert counts.peak < 1.5 * size_of(X)
    assert counts.synchronisations <= 10
    # The Gram and the pivot's rows, and on a slow card the sample that picks the digits.
    assert counts.uploaded + counts.downloaded < (2 + card.rates.has_slow_float64) * 8 * 128**2


def test_a_host_matrix_crosses_once(cupy, emulator):
    X = whole_numbers(3000, 100, 0.3)
    counts = counted(emulator, gpupca.fit, X, 2, svd_solver="randomized", device="cuda")
    assert size_of(X) < counts.uploaded < 1.2 * size_of(X)


@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_float32_products_stay_in_float32_on_the_gpu(cupy, emulator, solver):
    X = on_gpu(whole_numbers(500, 100, 0.1))
    counts = counted(emulator, lambda: gpupca.fit(X, 2, svd_solver=solver).transform(X))
    products = {name for name in counts.kernels if "gather" in name or "scatter" in name}
    assert products
    assert all(name.endswith("float>") for name in products)


def test_untidy_lines_are_sorted_a_few_at_a_time(cupy, monkeypatch):
    monkeypatch.setattr("gpupca.backends.cuda.sparse._SORTED_AT_A_TIME", 50)
    rng = np.random.default_rng(0)
    indptr = np.append(0, rng.choice([0, 0, 7, 120], 40).cumsum()).astype(np.int32)
    parts = np.ones(indptr[-1]), rng.integers(0, 30, indptr[-1], np.int32), indptr
    import cupyx.scipy.sparse

    given = cupyx.scipy.sparse.csr_matrix(tuple(map(cupy.asarray, parts)), shape=(40, 30))
    found = read(cupy, given).dense(slice(None), slice(None))
    assert_array_equal(to_host(found), sp.csr_array(parts, shape=(40, 30)).toarray())


def test_numba_is_loaded_only_for_sparse_data():
    code = "import sys, gpupca; gpupca.fit([[1, 2], [3, 5]]); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_slow_card_does_little_float64_for_each_further_entry(cupy, emulator):
    emulator.reset(89, is_counting=True)
    fewer, more = (on_gpu(whole_numbers(600, 100, density)) for density in (0.05, 0.3))
    model = gpupca.fit(fewer, 2)
    few, many = (counted(emulator, model.transform, X).float64 for X in (fewer, more))
    assert many - few <= 2 * (more.nnz - fewer.nnz)
