"""A weight of 2 equals the row twice, on every route."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from reference import assert_meets_contract, with_condition, with_decay

import gpupca
from gpupca.backends import to_host

ROUTES = {
    "tall": ((400, 8), {}),
    "blocked": ((300, 70), {}),
    "wide": ((25, 90), {}),
    "covariance_eigh": ((400, 8), {"svd_solver": "covariance_eigh"}),
    "full": ((400, 8), {"svd_solver": "full"}),
    "full, wide": ((25, 90), {"svd_solver": "full"}),
    "randomized": ((200, 60), {"svd_solver": "randomized"}),
}


def problem(shape, dtype=np.float64):
    rng = np.random.default_rng(0)
    return (with_decay(rng, *shape, 1) + 3).astype(dtype), rng.integers(0, 4, shape[0])


def assert_equals_repetition(model, X, counts, **options):
    repeated = gpupca.fit(X.repeat(counts, axis=0), 4, whiten=True, **options)
    names = "components explained_variance explained_variance_ratio mean scale noise_variance"
    for name in names.split():
        found = to_host(getattr(model, name))
        assert_allclose(found, getattr(repeated, name), rtol=1e-9, atol=1e-9, err_msg=name)
    assert_allclose(model.transform(X), repeated.transform(X), atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False, "ddof": 0}], ids=str)
@pytest.mark.parametrize("route", ROUTES)
def test_counts_equal_repeated_rows(xp, route, options):
    shape, solver = ROUTES[route]
    X, counts = problem(shape)
    weights = xp.asarray(counts)
    model = gpupca.fit(xp.asarray(X), 4, whiten=True, sample_weight=weights, **solver, **options)
    assert_equals_repetition(model, X, counts, **options)


@pytest.mark.parametrize("shape", [(400, 8), (25, 90)])
@pytest.mark.parametrize("kind", ["sparse", "dask", "pandas", "batches", "partial_fit"])
def test_counts_with_each_kind_of_input(kind, shape):
    X, counts = problem(shape)
    X[X < 3] = 0
    parts = [(X[:9], counts[:9]), (X[9:], counts[9:])]
    if kind == "batches":
        model = gpupca.Accumulator().update(*parts[0]).update(*parts[1]).fit(4, whiten=True)
    elif kind == "partial_fit":
        pca = gpupca.PCA(4, whiten=True)
        for rows, weights in parts:
            pca.partial_fit(rows, sample_weight=weights)
        model = pca.model_
    else:
        convert = {
            "sparse": scipy.sparse.csr_array,
            "dask": lambda X: pytest.importorskip("dask.array").from_array(X, (13, -1)),
            "pandas": lambda X: pytest.importorskip("pandas").DataFrame(X),
        }[kind]
        model = gpupca.fit(convert(X), 4, whiten=True, sample_weight=list(counts))
    assert_equals_repetition(model, X, counts)


@pytest.mark.parametrize("shape", [(600, 10), (12, 80)])
@pytest.mark.parametrize(("dtype", "kappa"), [("f4", 10), ("f4", 1e5), ("f8", 1e10)])
def test_uneven_weights_meet_the_contract(xp, shape, dtype, kappa):
    rng = np.random.default_rng(1)
    X = (with_condition(rng, *shape, kappa) + 2).astype(dtype)
    weights = 10 ** rng.uniform(-3, 3, len(X))
    model = gpupca.fit(xp.asarray(X), sample_weight=weights)
    assert_meets_contract(model, X, sample_weight=weights)


@pytest.mark.parametrize("shape", [(600, 10), (30, 80)])
def test_rows_of_no_weight_count_for_nothing_however_far_off(xp, shape):
    X, _ = problem(shape, np.float32)
    kept = np.arange(len(X)) % 3 == 1
    X[~kept] *= 1e12
    X[kept, 0] = 7
    model = gpupca.fit(xp.asarray(X), 4, scale=True, sample_weight=kept)
    assert_meets_contract(model, X[kept], scale=True)
    assert float(model.scale[0]) == 1


@pytest.mark.parametrize("route", ["array", "stream", "stack"])
def test_a_no_data_sentinel_in_rows_of_no_weight_survives_step_3(xp, route):
    X = with_condition(np.random.default_rng(0), 200, 6, 1e9)
    kept = np.arange(len(X)) % 7 > 0
    X[~kept] = np.finfo(float).min
    if route == "stream":
        model = gpupca.Accumulator().update(xp.asarray(X), xp.asarray(kept)).fit()
    else:
        fit = gpupca.fit if route == "array" else gpupca.fit_many
        model = fit(xp.asarray(X), sample_weight=kept)
    assert_meets_contract(model[()] if route == "stack" else model, X[kept])


def test_weights_on_a_gpu_may_go_with_rows_on_the_host(cupy):
    X, counts = problem((400, 8))
    for device in None, "cuda":
        model = gpupca.fit(X, 4, whiten=True, sample_weight=cupy.asarray(counts), device=device)
        assert_equals_repetition(model, X, counts)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1, -1, 1], "not negative.* row 2 has -1"),
        ([1, np.nan, 1, 1], "finite.* row 1 has nan"),
        ([1, 1, 1, np.inf], "finite.* row 3 has inf"),
        ([1, 1, -np.inf, np.inf], "finite.* row 2 has -inf"),
        ([1e308] * 4, "finite sum"),
        ([0, 0, 0, 0], "sums to 0, which is not above ddof=1"),
        ([0.25] * 4, "sums to 1, .*use ddof=0"),
        ([1, 1, 1], r"shape \(3,\), but X has 4 rows"),
        ([[1], [1], [1], [1]], r"shape \(4, 1\)"),
    ],
)
def test_bad_weights_are_refused(xp, weights, message):
    with pytest.raises(ValueError, match=message):
        gpupca.fit(xp.eye(4), sample_weight=xp.asarray(weights))


def test_text_and_masked_weights_are_refused():
    with pytest.raises(TypeError, match="sample_weight must hold real numbers"):
        gpupca.fit(np.eye(3), sample_weight=["1", "2", "3"])
    with pytest.raises(ValueError, match="sample_weight has masked entries"):
        gpupca.fit(np.eye(3), sample_weight=np.ma.masked_equal([1, 2, 3], 2))
