"""The accuracy contract on tall data, on every kind of matrix known to break a simpler method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_meets_contract, standardised, with_condition, with_spectrum

import gpupca
from gpupca.backends import to_host

f32, f64 = np.float32, np.float64


def mild(rng, m, n):
    return with_condition(rng, m, n, 4)


def two_levels(rng, m, n):
    """Few distinct products, so rounding errors do not cancel."""
    return np.where(rng.random((m, n)) < 0.3, 0.7, 0.1)


def outlier(rng, m, n, row):
    X = mild(rng, m, n)
    X[row] *= 1e5
    return X


FAMILIES = {
    "mild": mild,
    "kappa 30": lambda rng, m, n: with_condition(rng, m, n, 30),
    "kappa 2900": lambda rng, m, n: with_condition(rng, m, n, 2900),
    "kappa 1e6": lambda rng, m, n: with_condition(rng, m, n, 1e6),
    "kappa 1e13": lambda rng, m, n: with_condition(rng, m, n, 1e13),
    "mean 1e4": lambda rng, m, n: mild(rng, m, n) + 1e4,
    "drift": lambda rng, m, n: mild(rng, m, n) + np.linspace(0, 500, m)[:, None],
    "two levels": two_levels,
    "two levels, sorted": lambda rng, m, n: np.sort(two_levels(rng, m, n), axis=0),
    "one-hot": lambda rng, m, n: np.eye(n)[rng.integers(n, size=m)],
    "one-hot tenths": lambda rng, m, n: np.eye(n)[rng.integers(n, size=m)] / 10,
    "repeated rows": lambda rng, m, n: np.resize(mild(rng, 64, n), (m, n)),
    "outlier in the pivot's sample": lambda rng, m, n: outlier(rng, m, n, 0),
    "outlier elsewhere": lambda rng, m, n: outlier(rng, m, n, 1),
    "heavy tails": lambda rng, m, n: rng.standard_cauchy((m, n)),
    "rare rows": lambda rng, m, n: (mild(rng, m, n) + 1) * (rng.random((m, 1)) < 0.02),
    "rank 3": lambda rng, m, n: with_spectrum(rng, m, n, np.array([3.0, 2, 1])),
    "copied and constant columns": lambda rng, m, n: np.c_[
        np.tile(mild(rng, m, n // 2), 2), np.full(m, 0.3)
    ],
    "mixed units": lambda rng, m, n: (mild(rng, m, n) + 2) * np.geomspace(1e-5, 1e5, n),
    "near 1e30": lambda rng, m, n: mild(rng, m, n) * 1e30,
    "near 1e-30": lambda rng, m, n: mild(rng, m, n) * 1e-30,
}


@pytest.fixture
def shape(xp):
    """On the CPU, large enough for several tiles, both workers and the float32 step."""
    return (40_003, 20) if xp is np else (1_203, 20)


def assert_scores_are_accurate(model, X, xp, **options):
    rows = standardised(X, **options)[1][:200]
    exact = rows @ to_host(model.components).astype(f64).T
    slack = 32 * np.finfo(model.components.dtype).eps * np.hypot.reduce(rows, axis=1).max()
    assert_allclose(to_host(model.transform(xp.asarray(X[:200]))), exact, rtol=0, atol=slack)


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("family", FAMILIES)
def test_contract(xp, shape, family, dtype):
    X = FAMILIES[family](np.random.default_rng(1), *shape).astype(dtype)
    model = gpupca.fit(xp.asarray(X))
    assert_meets_contract(model, X)
    assert_scores_are_accurate(model, X, xp)


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("family", ["mixed units", "copied and constant columns", "kappa 1e6"])
def test_contract_when_scaled(xp, shape, family, center, dtype):
    X = FAMILIES[family](np.random.default_rng(2), *shape).astype(dtype)
    model = gpupca.fit(xp.asarray(X), center=center, scale=True)
    assert_meets_contract(model, X, center=center, scale=True)
    assert_scores_are_accurate(model, X, xp, center=center, scale=True)


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize(
    "view",
    [np.s_[:, :], np.s_[::2], np.s_[::-1, ::-1], np.s_[5:, 1::3], np.s_[:, 3:4]],
    ids=["whole", "every other row", "reversed", "strided", "one column"],
)
@pytest.mark.parametrize("order", "CF")
def test_any_layout_and_the_input_is_untouched(xp, shape, order, view, dtype):
    X = np.array(mild(np.random.default_rng(3), *shape) + 9, dtype, order=order)
    given = xp.array(X, order=order)
    assert_meets_contract(gpupca.fit(given[view]), X[view])
    assert_array_equal(to_host(given), X)


@pytest.mark.parametrize("dtype", ["float16", "bool", "uint8", "int16", "int32", "uint64"])
def test_other_dtypes(xp, shape, dtype):
    X = np.random.default_rng(4).integers(0, 2 if dtype == "bool" else 250, shape).astype(dtype)
    model = gpupca.fit(xp.asarray(X))
    assert model.components.dtype == (f32 if dtype == "float16" else f64)
    assert_meets_contract(model, X)


def test_nanosecond_timestamps_keep_the_digits_that_float64_lacks(xp):
    jitter = np.random.default_rng(5).integers(-1000, 1000, (600, 3))
    model = gpupca.fit(xp.asarray(jitter + 1_700_000_000_000_000_123))
    exact = np.linalg.svd(jitter - jitter.mean(axis=0), compute_uv=False)
    assert_allclose(to_host(model.singular_values), exact, rtol=1e-12)


@pytest.mark.parametrize("size", [1e-150, 1e-100, 1e100, 1e149])
@pytest.mark.parametrize("kappa", [10, 1e10])
def test_float64_across_its_range(xp, size, kappa):
    X = with_condition(np.random.default_rng(6), 500, 6, kappa) * size
    assert_meets_contract(gpupca.fit(xp.asarray(X)), X)


@pytest.mark.parametrize(("size", "word"), [(1e200, "large"), (1e-200, "small")])
def test_float64_beyond_its_range_is_refused(xp, size, word):
    with pytest.raises(ValueError, match=f"too {word} to square"):
        gpupca.fit(xp.asarray(mild(np.random.default_rng(7), 50, 3) * size))


@pytest.mark.parametrize(
    ("dtype", "kappa", "route"),
    [
        (f32, 2, ("gram", "float32", 1)),
        (f32, 1e4, ("gram", "float64", 1)),
        (f64, 10, ("gram", "float64", 1)),
        (f64, 1e10, ("gram_rotated", "float64", 2)),
    ],
)
def test_the_cheapest_sufficient_step_is_taken_with_no_wasted_pass(dtype, kappa, route):
    X = with_condition(np.random.default_rng(8), 60_000, 24, kappa).astype(dtype)
    report = gpupca.fit(X).report
    assert (report.solver, report.precision, report.passes) == route


@pytest.mark.parametrize(("rows", "rank", "noise"), [(1500, 40, 0.3), (20_000, 40, 0.05)])
def test_leading_components_above_the_noise_need_only_float32(rows, rank, noise):
    spectrum = np.r_[np.linspace(1, 0.5, rank), np.full(100 - rank, noise)]
    X = with_spectrum(np.random.default_rng(8), rows, 100, spectrum).astype(f32)
    model = gpupca.fit(X, rank)
    assert (model.report.precision, model.report.passes) == ("float32", 1)
    assert_meets_contract(model, X)


@pytest.mark.parametrize(("k", "route"), [(20, ("float64", 1)), (4, ("float32", 2))])
def test_a_tail_too_small_for_float32_is_foreseen_or_measured(k, route):
    rows, columns = (50_000, 40) if k == 20 else (4000, 300)
    spectrum = np.r_[np.linspace(1, 0.5, k), np.full(columns - k, 1e-4)]
    X = with_spectrum(np.random.default_rng(8), rows, columns, spectrum).astype(f32)
    model = gpupca.fit(X, k)
    assert (model.report.precision, model.report.passes) == route
    assert_meets_contract(model, X)


@pytest.mark.parametrize("shape", [(300, 300), (280, 300), (300, 280)])
@pytest.mark.parametrize("kappa", [1, 1e12])
def test_all_of_a_square_float64_matrix_takes_one_svd(shape, kappa):
    X = with_condition(np.random.default_rng(8), *shape, kappa) + 100
    model = gpupca.fit(X)
    assert (model.report.solver, model.report.passes) == ("svd", 1)
    assert_meets_contract(model, X)


def test_a_wrong_guess_of_the_step_is_caught():
    rng = np.random.default_rng(9)
    X = mild(rng, 60_000, 24).astype(f32)
    X[1] = 1e6 * rng.standard_normal(24)  # the sample does not see this row
    model = gpupca.fit(X)
    assert (model.report.precision, model.report.passes) == ("float64", 2)
    assert_meets_contract(model, X)


@pytest.mark.parametrize("power", [0.5, 0.1, 0])
def test_leading_eigenpairs_of_a_large_gram(power):
    X = with_spectrum(np.random.default_rng(10), 2500, 480, np.arange(1.0, 481) ** -power)
    X = X.astype(f32)
    assert_meets_contract(gpupca.fit(X, 12), X)


def test_float32_precision_never_widens_and_still_avoids_squaring(xp):
    X = with_condition(np.random.default_rng(11), 1500, 6, 1e4).astype(f32)
    model = gpupca.fit(xp.asarray(X), precision="float32", tol=1e-2)
    assert (model.report.solver, model.report.precision) == ("gram_rotated", "float32")
    exact = np.linalg.svd(standardised(X)[1], compute_uv=False)
    assert_allclose(to_host(model.singular_values), exact, rtol=1e-3)


@pytest.mark.parametrize(("dtype", "kappa"), [(f32, 3e3), (f64, 3e7)])
def test_textbook_solvers_are_really_in_their_precision_and_admit_it(xp, dtype, kappa):
    errors = {"covariance_eigh": [], "full": []}
    for seed in range(7):
        X = with_condition(np.random.default_rng(seed), 300, 4, kappa).astype(dtype)
        exact = np.linalg.svd(standardised(X)[1], compute_uv=False)[-1]
        with pytest.warns(gpupca.AccuracyWarning, match="svd_solver='auto'"):
            squared = gpupca.fit(xp.asarray(X), svd_solver="covariance_eigh")
        direct = gpupca.fit(xp.asarray(X), svd_solver="full", tol=1e-2)
        for model in (squared, direct):
            error = abs(float(model.singular_values[-1]) / exact - 1)
            assert error <= float(model.report.error_estimate[-1])
            errors[model.report.solver].append(error)
    assert np.median(errors["covariance_eigh"]) > 1e-3
    assert np.median(errors["full"]) < np.finfo(dtype).eps * kappa
    assert dtype is f64 or np.median(errors["full"]) > 2e-7  # float64 arithmetic would be closer


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("solver", ["covariance_eigh", "full"])
def test_textbook_solvers_meet_the_contract_on_easy_data(xp, solver, dtype):
    X = (with_condition(np.random.default_rng(12), 900, 7, 2) + 100).astype(dtype)
    assert_meets_contract(gpupca.fit(xp.asarray(X), svd_solver=solver), X)


def test_the_same_call_gives_the_same_bits(xp, shape):
    X = xp.asarray(mild(np.random.default_rng(13), *shape))
    assert_array_equal(to_host(gpupca.fit(X).components), to_host(gpupca.fit(X).components))
