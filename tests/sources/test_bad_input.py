"""Bad input gets an error that names the cause and the remedy."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import gpupca

SOLVERS = ["auto", "covariance_eigh", "full", "randomized"]
METHODS = ["transform", "reconstruction_error", "hotelling_t2", "log_likelihood"]


def rows(m=20, n=4, dtype=np.float64):
    return np.random.default_rng(0).standard_normal((m, n)).astype(dtype)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(700, 6), (12, 80)])
@pytest.mark.parametrize(
    ("dtype", "value", "word"),
    [("f8", np.nan, "NaN"), ("f4", np.inf, "infinity"), ("f2", -np.inf, "infinity")],
)
def test_fit_names_the_first_value_that_is_not_finite(xp, solver, shape, dtype, value, word):
    X = rows(*shape, dtype)
    X[7, 5], X[9, 0] = value, -value
    with pytest.raises(ValueError, match=f"{word}, first at row 7, column 5. Drop or impute"):
        gpupca.fit(xp.asarray(X), 2, svd_solver=solver)


@pytest.mark.parametrize("method", [*METHODS, "inverse_transform"])
@pytest.mark.parametrize("m", [20, 20_000])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_host_rows_that_are_not_finite_are_not_scored(method, m, value, word):
    X = rows(m)
    X[:, 2] = 1  # so that it has no weight in the first component
    model = gpupca.fit(X, whiten=True)
    X[m - 2, 2], X[m - 1, 2] = value, -value
    with pytest.raises(ValueError, match=f"{word}, first at row {m - 2}, column 2"):
        getattr(model, method)(X)


def test_a_nan_on_a_gpu_spoils_only_its_own_row(cupy):
    X = rows()
    model = gpupca.fit(X, 2)
    X[3, 1] = np.nan
    spoilt = np.isnan(model.transform(cupy.asarray(X)).get())
    assert spoilt[3].all()
    assert spoilt.sum() == 2


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((0, 4), {}, "no rows"),
        ((5, 0), {}, "no columns"),
        ((1, 4), {}, "1 sample, too few rows for ddof=1. Give more rows, or lower ddof"),
        ((3, 4), {"ddof": 3}, "3 samples, too few rows for ddof=3"),
        ((), {}, "must have 2 dimensions.* has 0"),
        ((5,), {}, r"must have 2 dimensions.* has 1.*reshape\(-1, 1\)"),
        ((5, 4, 3), {}, r"must have 2 dimensions.* has 3.*reshape"),
        ((9, 4), {"n_components": 5}, "n_components=5 is out of range.* between 1 and 4"),
        ((3, 4), {"n_components": 4}, "n_components=4 is out of range.* between 1 and 3"),
    ],
)
def test_wrong_shapes(xp, shape, options, message):
    with pytest.raises(ValueError, match=message):
        gpupca.fit(xp.ones(shape), **options)


@pytest.mark.parametrize("shape", [(5, 3), (5,), (2, 4, 1), (0, 3), (3, 0), (2, 3, 0), (0,), ()])
def test_wrong_number_of_features(xp, shape):
    model = gpupca.fit(rows(), 2)
    for method in METHODS:
        with pytest.raises(ValueError, match=r"expecting 4 features|no columns|2 dimensions"):
            getattr(model, method)(xp.ones(shape))
    with pytest.raises(ValueError, match="Z has 4 columns, but this model's scores have 2"):
        model.inverse_transform(xp.ones((5, 4)))


def test_complex_values(xp):
    with pytest.raises(ValueError, match=r"Complex data.*separate columns"):
        gpupca.fit(xp.ones((5, 2), complex))


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([["1", "2"], ["3", "4"]], TypeError, "text, not numbers"),
        (np.array([[1, 2], [3, "4"]], object), TypeError, r"text.*'4' at \(1, 1\)"),
        (np.array([[1, 2], [None, 4]], object), ValueError, "NaN, first at row 1, column 0"),
        ("data.csv", TypeError, "text, not numbers"),
        (np.ones((2, 2), "datetime64[s]"), TypeError, "datetime64.*not numbers"),
        (np.ones((2, 2), "f4,f4"), TypeError, "not numbers"),
        ([[1j, 2], [3, 4]], ValueError, "Complex data"),
        ([[1, 2], [3]], ValueError, "give every row the same length"),
        (np.ma.masked_equal([[1.0, 2], [3, 4]], 3), ValueError, r"masked.*\(1, 0\).*filled"),
    ],
)
def test_values_that_are_not_real_numbers(X, error, message):
    for call in gpupca.fit, gpupca.fit(rows(n=2)).transform:
        with pytest.raises(error, match=message):
            call(X)


def test_a_mask_that_hides_nothing_is_accepted():
    masked = gpupca.fit(np.ma.masked_invalid(rows()))
    assert (masked.components == gpupca.fit(rows()).components).all()


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "n_components": [0, -1, 1.0, 2.5, np.nan, np.inf, True, "all", "2", [2]],
        "svd_solver": ["jacobi", None, ["auto"]],
        "precision": ["float16", 32, None],
        "whiten": ["pca", "True", None],
        "center": ["no", None],
        "scale": ["no", np.ones(4)],
        "ddof": [-1, np.nan, "1", None],
        "tol": [0, -1e-3, 1, np.nan, "1e-3"],
        "device": ["gpu", "cuda:x", "cuda:-1", 0],
        "random_state": [-1, 0.5, "seed"],
    }.items(),
)
def test_unknown_options(name, values):
    for value in values:
        with pytest.raises(ValueError, match=f"^{name}"):
            gpupca.fit(rows(), **{name: value})


@pytest.mark.parametrize("wanted", [0.9, "mle"])
def test_iteration_cannot_see_the_whole_spectrum(wanted):
    with pytest.raises(ValueError, match=r"whole spectrum.*Give a count"):
        gpupca.fit(rows(), wanted, svd_solver="randomized")


@pytest.mark.parametrize("k", [0, 3, 1.5, True, None])
def test_truncating_out_of_range(k):
    with pytest.raises(ValueError, match="from 1 to 2"):
        gpupca.fit(rows(), 2).truncate(k)


@pytest.mark.parametrize("names", [["a"], ["a", "a"], [1, "1"], "ab"])
def test_names_that_do_not_fit(names):
    with pytest.raises(ValueError, match="2 different names"):
        gpupca.fit(rows(n=2)).with_feature_names(names)


def test_an_unsuitable_out(xp):
    X = xp.asarray(rows())
    model, frozen = gpupca.fit(X), np.broadcast_to(np.zeros((20, 4)), (20, 4))
    for out in xp.zeros((20, 3)), xp.zeros((20, 4), int), frozen, frozen.tolist():
        with pytest.raises(ValueError, match=r"writable floating-point array of shape \(20, 4\)"):
            model.transform(X, out=out)
    with pytest.raises(ValueError, match="out overlaps X"):
        model.transform(X, out=X)


def test_values_too_large_to_square(xp):
    with pytest.raises(ValueError, match=r"too large.*change its units"):
        gpupca.fit(xp.asarray(rows() * 1e200))


@pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "full"])
def test_too_large_a_problem_is_refused_before_allocating(solver):
    X = np.broadcast_to(np.float32(1), (10**6, 10**6))
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=r"needs [\d,.]+ GB, but cpu has [\d,.]+ GB free"):
            gpupca.fit(X, svd_solver=solver)
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()


def test_too_large_a_result_is_refused():
    with pytest.raises(MemoryError, match=r"needs 3,200.0 GB.*out="):
        gpupca.fit(rows()).transform(np.broadcast_to(1.0, (10**11, 4)))
    with pytest.raises(MemoryError, match=r"covariance.* needs [\d,.]+ GB"):
        gpupca.fit(rows(3, 10**6), 1).covariance()


@pytest.mark.parametrize(
    ("prelude", "message"), [("", "CUDA"), ("sys.modules['cupy'] = None", "cuda13 extra")]
)
def test_no_gpu(prelude, message):
    program = f"""
import sys, gpupca
{prelude}
print(gpupca.fit([[1], [2]], device="auto").report.device)
gpupca.fit([[1], [2]], device="cuda")
"""
    run = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert run.stdout == "cpu\n"
    assert message in run.stderr.splitlines()[-1]
    assert "use device='auto' or 'cpu'" in run.stderr.splitlines()[-1]
