"""The contract, the tail and the rank where rounding errors line up and do not cancel."""

import degenerate
import numpy as np
import pytest
import scipy.sparse
from reference import assert_meets_contract, with_spectrum

import gpupca

f32, f64 = np.float32, np.float64


@pytest.mark.parametrize("first", range(0, 400, 50))
def test_generated_cases(first):
    for seed in range(first, first + 50):
        degenerate.check(degenerate.draw(seed))


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_generated_cases_on_a_gpu(cupy, card, first):
    for seed in range(first, first + 10):
        degenerate.check(degenerate.draw(seed, 4000), cupy.asarray)


@pytest.mark.parametrize("seed", range(6))
def test_two_levels_whose_error_is_off_the_diagonal(seed):
    rng = np.random.default_rng(seed)
    signs = np.sign(rng.standard_normal((1500, 1)) + 0.1 * rng.standard_normal((1500, 160)))
    X = (0.03 * np.r_[signs, -signs]).astype(f32)
    assert_meets_contract(gpupca.fit(X, 40), X)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_two_distinct_float64_rows(seed, streamed):
    rng = np.random.default_rng(seed)
    X = np.repeat(rng.uniform(0, 9, (2, 3 + seed % 2)).round(1), rng.integers(5, 1500, 2), axis=0)
    model = gpupca.fit(iter([X]) if streamed else X)
    assert model.report.rank == 1
    assert_meets_contract(model, X)


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("signs", [False, True])
def test_two_constant_shards_have_rank_one(signs, dtype):
    rows = np.random.default_rng(0).standard_normal((2, 500)).astype(dtype)
    rows = np.sign(rows) if signs else rows
    first, second = (gpupca.Accumulator().update(np.tile(row, (600, 1))) for row in rows)
    assert first.merge(second).fit().report.rank == 1


@pytest.mark.parametrize("rows", [100, 400])
def test_a_stream_of_spikes_that_is_not_centred(rows):
    X = (0.3 + 1000 * (np.random.default_rng(0).random((rows, 200)) < 0.003)).astype(f32)
    assert_meets_contract(gpupca.fit(iter([X]), center=False), X, center=False)


def dask_array(X):
    return pytest.importorskip("dask.array").from_array(X, (300, 200))


ROUTES = {
    "tall": ((3000, 64), np.asarray, {}),
    "wide": ((64, 3000), np.asarray, {}),
    "leading eigenpairs": ((1000, 480), np.asarray, {}),
    "iteration": ((500, 400), np.asarray, {"svd_solver": "randomized"}),
    "wide iteration": ((300, 500), np.asarray, {"svd_solver": "randomized"}),
    "sparse": ((600, 200), scipy.sparse.csr_array, {}),
    "sparse iteration": ((600, 200), scipy.sparse.csr_array, {"svd_solver": "randomized"}),
    "stream": ((1000, 480), lambda X: iter(np.array_split(X, 3)), {}),
    "Dask": ((900, 64), dask_array, {}),
    "wide Dask": ((100, 400), dask_array, {"svd_solver": "randomized"}),
}


@pytest.mark.parametrize(("dtype", "noise"), [(f32, 3e-4), (f32, 1e-6), (f64, 1e-8), (f64, 0)])
@pytest.mark.parametrize("route", ROUTES)
def test_the_noise_under_a_few_components(route, dtype, noise):
    shape, convert, options = ROUTES[route]
    rng = np.random.default_rng(1)
    X = with_spectrum(rng, *shape, np.arange(5.0, 0, -1)) + noise * rng.standard_normal(shape) + 1
    X = X.astype(dtype)
    assert_meets_contract(gpupca.fit(convert(X), 5, **options), X)


@pytest.mark.parametrize("shape", [(400, 80), (80, 400)])
def test_the_noise_of_weighted_scaled_data(xp, shape):
    rng = np.random.default_rng(2)
    X = with_spectrum(rng, *shape, np.array([3.0, 2, 1])) + 1e-9 * rng.standard_normal(shape) + 5
    weights = rng.integers(0, 4, len(X))
    model = gpupca.fit(xp.asarray(X), 3, scale=True, sample_weight=weights)
    assert_meets_contract(model, X, scale=True, sample_weight=weights)


def test_the_covariance_route_admits_a_tail_that_it_cannot_see():
    rng = np.random.default_rng(3)
    X = with_spectrum(rng, 2000, 30, np.ones(3)) + 1e-5 * rng.standard_normal((2000, 30))
    with pytest.warns(gpupca.AccuracyWarning, match="leave unexplained"):
        gpupca.fit(X.astype(f32), 3, svd_solver="covariance_eigh")


def test_a_few_wide_float32_rows_are_kept_as_they_are_until_they_are_many():
    X = np.random.default_rng(4).standard_normal((400, 300)).astype(f32)
    shards = [gpupca.Accumulator().update(rows) for rows in np.split(X, 8)]
    whole = shards[0].merge(shards[1])
    assert whole.fit(5).report.solver == "stream_factor"
    assert_meets_contract(whole.fit(5), X[:100])
    for shard in shards[2:]:
        whole.merge(shard)
    assert whole.fit(5).report.solver == "stream_gram"
    assert_meets_contract(whole.fit(5), X)


def test_a_value_with_no_correct_digit_is_null():
    """Rounding lines up in two blocks of ones, and leaves a σ₂ just above its estimated error."""
    X = (np.arange(600)[:, None] < 307) == (np.arange(500) < 232)
    assert gpupca.fit(X.astype(np.float32), 100).report.rank == 1
