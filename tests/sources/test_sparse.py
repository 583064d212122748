"""Sparse input gives the answers of its dense twin, and is neither changed nor made dense."""

import copy
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_meets_contract

import gpupca
from gpupca.backends import to_host

SHAPES = {"tall": (700, 90), "wide": (90, 700)}


@pytest.fixture
def place(xp):
    """Puts a SciPy matrix on xp's device, with its format and its untidiness."""
    if xp is np:
        return lambda X: X
    import cupyx.scipy.sparse as gpu

    def upload(X):
        if X.format == "coo":
            parts = xp.asarray(X.data), (xp.asarray(X.row), xp.asarray(X.col))
        else:
            parts = tuple(xp.asarray(part) for part in (X.data, X.indices, X.indptr))
        return getattr(gpu, f"{X.format}_matrix")(parts, shape=X.shape)

    return upload


def counts(m, n, dtype=np.float64, seed=0):
    """Columns that range from empty to nearly full."""
    rng = np.random.default_rng(seed)
    return sp.csr_array(rng.poisson(rng.gamma(0.3, 0.7, n), (m, n)).astype(dtype))


def with_timestamps(X, start=1e9):
    stamps = start + np.random.default_rng(1).standard_normal((X.shape[0], 1))
    return sp.hstack([X[:, :7], sp.csr_array(stamps), X[:, 7:]], format="csr")


def untidy(X):
    """The same compressed matrix, with each entry split in two and each row reversed."""
    order = np.concatenate(
        [np.arange(b - 1, a - 1, -1) for a, b in zip(X.indptr, X.indptr[1:], strict=False)]
    )
    data = np.c_[X.data[order] + 3, np.full(X.nnz, -3)].ravel().astype(X.dtype)
    return type(X)((data, X.indices[order].repeat(2), 2 * X.indptr), shape=X.shape)


def fit_and_check(place, X, k, svd_solver="auto", **options):
    model = gpupca.fit(place(X), k, svd_solver=svd_solver, **options)
    assert_meets_contract(model, X.toarray(), **options)
    return model


@pytest.mark.parametrize("solver", ["auto", "randomized"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)
def test_every_route_meets_the_contract(place, shape, solver, options):
    model = fit_and_check(place, counts(*SHAPES[shape]), 3, solver, **options)
    direct = {"tall": "gram", "wide": "row_gram"}[shape]
    assert model.report.solver == (direct if solver == "auto" else solver)


@pytest.mark.parametrize("solver", ["auto", "randomized"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_timestamp_column_costs_no_accuracy(place, shape, solver):
    fit_and_check(place, with_timestamps(counts(*SHAPES[shape])), 3, solver)


@pytest.mark.parametrize("solver", ["auto", "randomized"])
@pytest.mark.parametrize("shape", SHAPES)
def test_weights_can_make_a_rare_column_a_crowded_one(place, shape, solver):
    X = with_timestamps(counts(*SHAPES[shape])).toarray()
    weights = np.random.default_rng(2).integers(1, 5, len(X)).astype(float)
    ignored = np.arange(len(X)) % 3 > 0
    X[ignored, 7] = weights[ignored] = 0
    fit_and_check(place, sp.csr_array(X), 3, solver, sample_weight=weights, scale=True)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_component_of_ill_conditioned_data(place, shape):
    X = counts(*SHAPES[shape])
    X = sp.hstack([X, X[:, :20] + 1e-7 * X[:, 20:40]], format="csr")
    X = sp.vstack([X, X[:20] + 1e-7 * X[20:40]], format="csr")
    assert fit_and_check(place, X, None).report.solver.endswith("rotated")


@pytest.mark.parametrize("solver", ["full", "covariance_eigh"])
def test_textbook_solvers(place, solver):
    fit_and_check(place, counts(300, 20), 4, solver, scale=True)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_every_scipy_format(layout, kind):
    X = counts(40, 12)
    model = gpupca.fit(getattr(sp, f"{layout}_{kind}")(X), 3)
    assert type(model.components) is np.ndarray
    assert_meets_contract(model, X.toarray())


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.int64, np.float32])
def test_stored_types(dtype):
    X = counts(300, 40, dtype)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    model = gpupca.fit(X, 5)
    assert model.components.dtype == (np.float32 if dtype is np.float32 else np.float64)
    assert_meets_contract(model, X.toarray())


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_nanosecond_timestamps_keep_their_last_digits(device, request):
    if device == "cuda":
        request.getfixturevalue("cupy")
    X = counts(300, 100, np.int64).toarray()
    X[:, 0] += 1_700_000_000_000_000_000 + np.arange(300) % 7
    assert_meets_contract(gpupca.fit(sp.csr_array(X), 3, svd_solver="randomized", device=device), X)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_duplicates_and_unsorted_indices_are_read_but_left_alone(place, layout):
    X = counts(200, 30, np.float32)
    given = place(untidy(X.tocsc() if layout == "csc" else X).asformat(layout))
    names = ("data", "row", "col") if layout == "coo" else ("data", "indices", "indptr")
    before = [to_host(getattr(given, name)).copy() for name in names]
    model = gpupca.fit(given, 4)
    model.transform(given)
    assert_meets_contract(model, X.toarray())
    for name, original in zip(names, before, strict=True):
        assert_array_equal(to_host(getattr(given, name)), original)


@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_read_only_arrays_are_enough(solver):
    X = counts(300, 100)
    expected = copy.deepcopy(X).toarray()
    for part in (X.data, X.indices, X.indptr):
        part.flags.writeable = False
    assert_meets_contract(gpupca.fit(X, 3, svd_solver=solver), expected)


@pytest.mark.parametrize(("density", "precision"), [(0.03, "float64"), (0.45, "float32")])
@pytest.mark.parametrize("wide", [False, True])
def test_a_gram_comes_from_pairs_of_entries_or_if_they_are_many_from_tiles(
    wide, density, precision
):
    rng = np.random.default_rng(0)
    X = sp.random_array((1500, 160), density=density, dtype=np.float32, rng=rng).tocsr()
    X.data -= 0.5  # so that float32 is enough
    X = X.T if wide else X
    model = gpupca.fit(X, 40)
    assert "gram" in model.report.solver
    assert model.report.precision == precision
    assert_meets_contract(model, X.toarray())


@pytest.mark.parametrize("solver", ["auto", "randomized"])
@pytest.mark.parametrize("shape", [(2500, 200), (200, 2500)], ids=["tall", "wide"])
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_crowded_columns_among_very_sparse_ones(layout, shape, solver, monkeypatch):
    monkeypatch.setattr("gpupca.backends.cpu.sparse._WORK_PER_THREAD", 100)
    monkeypatch.setattr("gpupca.sources.sparse_shift._CROWDED_VALUES", 150)
    X = sp.random_array(shape, density=0.01, rng=np.random.default_rng(0)).tocsr()
    X = with_timestamps(with_timestamps(X)[::-1], 3.0).asformat(layout)
    options = {"sample_weight": np.arange(shape[0]) % 3, "scale": shape[0] > shape[1]}
    fit_and_check(lambda X: X, X, 3, solver, **options)


@pytest.mark.parametrize("shape", SHAPES)
def test_float32_columns_with_weights_and_timestamps_iterate_and_score(place, shape):
    X = with_timestamps(counts(*SHAPES[shape]), 1e5).astype(np.float32).tocsc()
    model = fit_and_check(place, X, 3, "randomized", sample_weight=np.arange(X.shape[0]) % 3)
    for method in model.transform, model.reconstruction_error:
        assert_allclose(to_host(method(place(X))), method(X.toarray()), rtol=1e-5, atol=1e-5)


def test_long_columns_of_one_value_do_not_drift():
    rows = 300_000
    groups = np.random.default_rng(0).choice(4, rows, p=[0.45, 0.3, 0.2, 0.05])
    X = sp.csr_array((np.full(rows, 0.1), (np.arange(rows), groups)))
    model = gpupca.fit(X, 3)
    assert_allclose(model.mean, 0.1 * np.bincount(groups) / rows, rtol=1e-15)
    assert_meets_contract(model, X.toarray())


def test_a_variance_fraction_and_mle(place):
    X = counts(400, 30)
    for wanted in (0.8, "mle"):
        expected = gpupca.fit(X.toarray(), wanted).n_components
        assert 1 < gpupca.fit(place(X), wanted).n_components == expected


@pytest.mark.parametrize("whiten", [False, True, "zca"])
@pytest.mark.parametrize("method", ["transform", "reconstruction_error", "hotelling_t2"])
def test_scores_are_dense_and_match_those_of_dense_rows(xp, place, method, whiten):
    X = with_timestamps(counts(200, 30))
    model = gpupca.fit(place(X), 5, scale=True, whiten=whiten)
    scores = getattr(model, method)(place(X))
    assert isinstance(scores, xp.ndarray)
    assert isinstance(model.components, xp.ndarray)
    assert_allclose(to_host(scores), getattr(model, method)(X.toarray()), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(("dtype", "faint"), [(np.float32, 1e-3), (np.float64, 1e-7)])
def test_reconstruction_error_of_rows_that_are_almost_explained(place, dtype, faint):
    model = gpupca.fit(np.diag(np.arange(30, 0, -1)).astype(dtype), 2, center=False)
    X = counts(50, 30).toarray()
    X[::3] *= faint
    X[::3, :2] = 7
    X = X.astype(dtype)
    errors = to_host(model.reconstruction_error(place(sp.csr_array(X))))
    assert errors.dtype == dtype
    assert_allclose(errors, (X[:, 2:] ** 2).sum(axis=1), rtol=8 * np.finfo(dtype).eps)


def test_one_row_no_rows_and_out():
    X = counts(50, 12, np.float32)
    model = gpupca.fit(X, 3)
    out = np.empty((50, 3), np.float32)
    assert model.transform(X, out=out) is out
    assert_allclose(out, model.transform(X.toarray()), atol=1e-5)
    assert_allclose(model.transform(sp.coo_array(X.toarray()[4])), out[4], atol=1e-6)
    assert model.transform(X[:0]).shape == (0, 3)


@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_a_matrix_with_no_entries(place, solver):
    empty = place(sp.csr_array((120, 100)))
    model = gpupca.fit(empty, 2, svd_solver=solver)
    assert model.report.rank == 0
    assert not to_host(model.transform(empty)).any()


@pytest.mark.parametrize("solver", ["auto", "randomized"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_first_nan_is_located(place, shape, solver):
    X = counts(*SHAPES[shape]).toarray()
    X[41, 17], X[60, 3] = np.nan, np.inf
    with pytest.raises(ValueError, match="NaN, first at row 41, column 17"):
        gpupca.fit(place(sp.csc_array(X)), 2, svd_solver=solver)


def test_bad_input_is_named():
    X = counts(30, 8)
    model = gpupca.fit(X, 2)
    for method in (model.transform, model.reconstruction_error, model.hotelling_t2):
        with pytest.raises(ValueError, match="infinity, first at row 2, column 5"):
            method(sp.coo_array(([np.inf], ([2], [5])), shape=(4, 8)))
    with pytest.raises(ValueError, match="Complex data"):
        gpupca.fit(X * 1j)
    with pytest.raises(ValueError, match="2 dimensions"):
        gpupca.fit(sp.coo_array(np.ones(5)))


@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_scipy_input_computed_on_the_gpu_comes_back_as_numpy(cupy, solver):
    X = with_timestamps(counts(700, 90))
    weights = np.arange(700) % 3
    model = gpupca.fit(X, 3, svd_solver=solver, sample_weight=weights, device="cuda")
    assert model.report.device.startswith("cuda")
    assert_meets_contract(model, X.toarray(), sample_weight=weights)
    scores = model.transform(X, device="cuda")
    assert type(scores) is type(model.components) is np.ndarray
    assert_allclose(scores, model.transform(X), atol=1e-12)


@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_fits_repeat_bit_for_bit(place, solver):
    X = place(untidy(counts(1500, 100) / 3).tocoo())
    first, second = (gpupca.fit(X, 3, svd_solver=solver) for _ in range(2))
    assert_array_equal(to_host(first.components), to_host(second.components))


def test_a_large_matrix_is_never_made_dense():
    rng = np.random.default_rng(0)
    X = sp.random_array((10_000, 15_000), density=4e-4, format="csr", rng=rng)
    X = X @ sp.diags_array(rng.permutation(np.arange(1.0, 15_001) ** -0.5))
    tracemalloc.start()
    model = gpupca.fit(X, 10)
    scores = model.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.08 * 8 * X.shape[0] * X.shape[1]
    assert_allclose(np.linalg.norm(scores, axis=0), model.singular_values, rtol=1e-10)
