"""Fits of data with gaps, and the scoring of rows with gaps."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from reference import assert_meets_contract, with_decay, with_spectrum

import gpupca
from gpupca.backends import to_host
from gpupca.solvers import imputation

WAYS = "mean", "iterative"
ROW_WISE = "transform", "reconstruction_error", "hotelling_t2", "log_likelihood"


def with_gaps(X, share=0.2, seed=1):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X).astype(X.dtype)


def table(m=200, n=12, noise=0.3):
    """Three strong components, noise, and unequal means."""
    rng = np.random.default_rng(0)
    return with_spectrum(rng, m, n, [9, 6, 4]) + noise * rng.standard_normal((m, n)) + np.arange(n)


def mean_filled(X, weights=None):
    """In extended precision, which holds a mean to more digits than X's dtype does."""
    X, seen = X.astype(np.longdouble), ~np.isnan(X)
    counts = seen * (1.0 if weights is None else weights[:, None])
    anchor = np.nanmax(X, axis=0)
    offsets = (np.where(seen, X - anchor, 0) * counts).sum(axis=0) / counts.sum(axis=0)
    return np.where(seen, X, anchor + offsets)


def expected(model, X):
    """Each gap's conditional mean under the model's Gaussian, from the whole covariance."""
    filled, covariance, mean = X.copy(), model.covariance(), model.mean
    for row in filled:
        gaps = np.isnan(row)
        known = np.linalg.solve(covariance[np.ix_(~gaps, ~gaps)], (row - mean)[~gaps])
        row[gaps] = mean[gaps] + covariance[np.ix_(gaps, ~gaps)] @ known
    return filled


def limit_of_rounds(X, k, scale=False):
    """σ from Josse and Husson's algorithm on a whole copy, run far past settling."""
    gaps, filled = np.isnan(X), mean_filled(X).astype(float)
    for _ in range(500):
        mean, size = filled.mean(axis=0), filled.std(axis=0, ddof=1) if scale else 1
        left, sigma, right = np.linalg.svd((filled - mean) / size, full_matrices=False)
        shrunk = sigma[:k] - np.mean(sigma[k:] ** 2) / sigma[:k]
        filled[gaps] = ((left[:, :k] * shrunk) @ right[:k] * size + mean)[gaps]
    return sigma[:k]


def assert_alike(model, other, tolerance=1e-9):
    for name in "singular_values", "components", "mean", "scale":
        found, wanted = (to_host(getattr(each, name)) for each in (model, other))
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "k", "solver", "route"),
    [
        ((2000, 40), None, "auto", "gram"),
        ((30, 2500), 8, "auto", "row_gram"),
        ((200, 150), 2, "randomized", "randomized"),
        ((9, 4), None, "auto", "gram"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"scale": True, "weighted": True}, {"center": False}])
def test_mean_is_the_exact_pca_of_the_filled_matrix(dtype, shape, k, solver, route, options):
    rng, options = np.random.default_rng(0), options.copy()
    offset = {np.float32: 1e3, np.float64: 1e6}[dtype] * options.get("center", True)
    X = with_gaps((with_decay(rng, *shape, 1.0) + offset).astype(dtype))
    if options.pop("weighted", False):
        options["sample_weight"] = rng.integers(0, 4, len(X)) + (len(X) < 10)
    X.flags.writeable = False
    model = gpupca.fit(X, k, missing="mean", svd_solver=solver, **options)
    assert model.report.solver.startswith(route)
    assert_meets_contract(model, mean_filled(X, options.get("sample_weight")), **options)


@pytest.mark.parametrize("solver", ["full", "covariance_eigh"])
def test_the_textbook_solvers_see_the_filled_matrix(solver):
    X = with_gaps(table())
    assert_meets_contract(gpupca.fit(X, 3, missing="mean", svd_solver=solver), mean_filled(X))


def test_a_column_that_the_sample_misses_keeps_its_digits():
    X = table(5000, 4) + 1e9
    X[4:, 1] = X[0, 1] = np.nan
    model = gpupca.fit(X, missing="mean", scale=True)
    shifted = gpupca.fit(mean_filled(X - 1e9).astype(float), scale=True)
    np.testing.assert_allclose(model.singular_values, shifted.singular_values, rtol=1e-11)


@pytest.mark.parametrize(
    ("shape", "scale", "solver"),
    [((200, 12), False, "auto"), ((200, 12), True, "auto"), ((20, 70), False, "auto")],
)
def test_iterative_ends_within_its_estimate_of_the_limit(shape, scale, solver):
    X = with_gaps(table(*shape))
    model = gpupca.fit(X, 3, missing="iterative", scale=scale, svd_solver=solver)
    error = np.abs(model.singular_values / limit_of_rounds(X, 3, scale) - 1)
    assert (error <= model.report.error_estimate).all()
    assert model.report.error_estimate.max() < 2e-5
    refit = gpupca.fit(model.impute(X), 3, scale=scale)
    assert_alike(model, refit, 1e-3)


def test_iterative_recovers_the_variances_that_means_lose():
    X = table(1000, 20)
    truth = gpupca.fit(X, 3).explained_variance
    by_means, iterated = (gpupca.fit(with_gaps(X, 0.3), 3, missing=way) for way in WAYS)
    assert np.abs(by_means.explained_variance / truth - 1).min() > 0.3
    assert np.abs(iterated.explained_variance / truth - 1).max() < 0.02


def test_tol_sets_how_far_the_rounds_go():
    X = with_gaps(table())
    rough, fine = (gpupca.fit(X, 3, missing="iterative", tol=tol) for tol in (1e-2, 1e-10))
    np.testing.assert_allclose(fine.singular_values, limit_of_rounds(X, 3), rtol=1e-10)
    np.testing.assert_allclose(rough.singular_values, fine.singular_values, rtol=1e-2)
    assert 2 * rough.report.passes < fine.report.passes


def test_rounds_that_do_not_settle_warn_and_say_how_far_off_they_are(monkeypatch):
    monkeypatch.setattr(imputation, "MOST_ROUNDS", 5)
    X = with_gaps(table(), 0.35)
    with pytest.warns(gpupca.AccuracyWarning, match="not settled after 5 rounds") as caught:
        model = gpupca.fit(X, 3, missing="iterative")
    assert caught[0].filename == __file__
    error = np.abs(model.singular_values / limit_of_rounds(X, 3) - 1)
    assert error.max() > 1e-4
    assert (error <= model.report.error_estimate).all()


@pytest.mark.parametrize("missing", WAYS)
def test_weights_count_rows(missing):
    X, weights = with_gaps(table(80)), np.arange(80) % 4
    weighted = gpupca.fit(X, 3, missing=missing, scale=True, sample_weight=weights)
    assert_alike(weighted, gpupca.fit(X.repeat(weights, axis=0), 3, missing=missing, scale=True))


@pytest.mark.parametrize("missing", WAYS)
@pytest.mark.parametrize("scale", [False, True])
def test_empty_columns_and_rows_and_constant_columns(missing, scale):
    X = with_gaps(np.column_stack([table(), np.full(200, 0.1)]))
    X[5] = np.nan
    padded = np.insert(X, [2, 7], np.nan, axis=1)
    model, plain = (gpupca.fit(each, 3, missing=missing, scale=scale) for each in (padded, X))
    empty = [2, 8]
    assert not model.components[:, empty].any()
    assert np.abs(model.components[:, -1]).max() < 1e-14
    assert (model.mean[empty] == 0).all()
    assert (model.scale[[*empty, -1]] == 1).all()
    np.testing.assert_allclose(model.singular_values, plain.singular_values, rtol=1e-9)
    filled = model.impute(padded)
    assert not filled[:, empty].any()
    np.testing.assert_allclose(filled[5], model.mean, atol=1e-14)
    np.testing.assert_allclose(model.transform(padded), plain.transform(X), atol=1e-8)


@pytest.mark.parametrize("missing", WAYS)
def test_data_without_gaps_is_fitted_as_usual(missing):
    for X in table(), np.rint(table()).astype(int), np.ones((5, 12)):
        model = gpupca.fit(X, 3, missing=missing)
        assert_meets_contract(model, X)
        assert model.missing == missing


def _as_memory_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def _as_masked(X, _=None):
    return np.ma.masked_array(np.nan_to_num(X, nan=-1).astype(np.int8), np.isnan(X))


def _as_masked_tensor(X, _):
    torch = pytest.importorskip("torch")
    values = torch.from_numpy(np.nan_to_num(X, nan=np.inf))
    return torch.masked.masked_tensor(values, torch.from_numpy(~np.isnan(X)))


def _as_arrow(X, _):
    pyarrow = pytest.importorskip("pyarrow")
    return pyarrow.table({f"c{j}": pyarrow.array(_as_masked(x)) for j, x in enumerate(X.T)})


KINDS = {
    "memory map": _as_memory_map,
    "column-major": lambda X, _: np.asfortranarray(X),
    "masked integers": _as_masked,
    "masked rows": lambda X, _: list(_as_masked(X)),
    "masked tensor": _as_masked_tensor,
    "lists with None": lambda X, _: _as_masked(X).tolist(),
    "pandas": lambda X, _: pytest.importorskip("pandas").DataFrame(X).astype("Int8"),
    "polars": lambda X, _: pytest.importorskip("polars").DataFrame(X).fill_nan(None),
    "arrow": _as_arrow,
    "sparse": lambda X, _: scipy.sparse.csr_array(X),
    "dask": lambda X, _: pytest.importorskip("dask.array").from_array(_as_masked(X), (40, 8)),
}


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
@pytest.mark.parametrize("missing", WAYS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_input_has_gaps(kind, missing, tmp_path):
    X = with_gaps(np.rint(table(60)), 0.1)
    given, options = KINDS[kind](X, tmp_path), {"missing": missing, "scale": True, "tol": 1e-2}
    model, plain = gpupca.fit(given, 3, **options), gpupca.fit(X, 3, **options)
    assert_alike(model, plain)
    for method in "transform", "reconstruction_error", "impute":
        found = np.asarray(getattr(model, method)(given))
        np.testing.assert_allclose(found, getattr(plain, method)(X), atol=1e-8)


@pytest.mark.parametrize("missing", WAYS)
@pytest.mark.parametrize(("shape", "weighted"), [((90, 12), True), ((12, 40), False)])
def test_the_gpu_agrees(cupy, missing, shape, weighted):
    X = with_gaps(np.rint(table(*shape)), 0.1)
    weights = np.arange(len(X)) % 3 if weighted else None
    options = {"missing": missing, "scale": weighted, "sample_weight": weights, "tol": 0.05}
    plain, placed = gpupca.fit(X, 2, **options), cupy.asarray(X)
    model = gpupca.fit(placed, 2, **options)
    assert_alike(model, plain)
    assert_alike(gpupca.fit(_as_masked(X), 2, device="cuda", **options), plain)
    for method in "transform", "log_likelihood", "impute":
        found = getattr(model, method)(placed)
        np.testing.assert_allclose(found.get(), getattr(plain, method)(X), atol=1e-8)
    np.testing.assert_allclose(model.transform(X, device="cuda"), plain.transform(X), atol=1e-8)
    np.testing.assert_array_equal(placed.get(), X)


@pytest.mark.parametrize("missing", WAYS)
def test_the_data_is_never_copied(missing):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 3, (40_000, 100), np.int8)
    values[:, :50] = values[:, :1]
    X = np.ma.masked_array(values, rng.integers(0, 20, values.shape, np.int8) == 0)
    tracemalloc.start()
    try:
        gpupca.fit(X, 1, missing=missing, tol=0.1).transform(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * X.size / 2


@pytest.mark.parametrize("missing", WAYS)
@pytest.mark.parametrize("options", [{}, {"scale": True, "whiten": "zca"}, {"center": False}])
def test_rows_with_gaps_are_scored_as_filled(missing, options):
    X = with_gaps(table(), 0.15)
    X[0] = np.nan
    model = gpupca.fit(X, 3, missing=missing, tol=1e-3, **options)
    filled = mean_filled(X).astype(float) if missing == "mean" else expected(model, X)
    imputed, seen = model.impute(X), ~np.isnan(X)
    np.testing.assert_allclose(imputed, filled, atol=1e-10)
    np.testing.assert_array_equal(imputed[seen], X[seen])
    strict, complete = gpupca.Model(model.record._replace(missing="error")), seen.all(axis=1)
    for method in ROW_WISE:
        apply, usual = getattr(model, method), getattr(strict, method)(filled)
        np.testing.assert_allclose(apply(X), usual, atol=1e-9)
        np.testing.assert_allclose(apply(X)[complete], usual[complete], rtol=1e-13, atol=1e-13)
        np.testing.assert_allclose(apply(X.reshape(4, 50, -1))[1, 2], usual[52], atol=1e-9)
        np.testing.assert_allclose(apply(X[1]), usual[1], atol=1e-9)


def test_a_model_of_complete_rows_imputes_when_asked():
    X = with_gaps(table())
    for k in 3, 12:
        model = gpupca.fit(table(), k)
        filled = model.impute(X)
        assert np.isfinite(filled).all()
        np.testing.assert_allclose(filled, expected(model, X), atol=1e-4)
    with pytest.raises(ValueError, match="NaN"):
        model.transform(X)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_impute_gives_a_frame_back_with_its_other_columns(library):
    module, X = pytest.importorskip(library), with_gaps(table(30, 3))
    make = module.table if library == "pyarrow" else module.DataFrame
    model = gpupca.fit(X, 1, missing="mean").with_feature_names(["a", "b", "c"])
    frame = make({"c": X[:, 2], "label": ["x"] * 30, "a": X[:, 0], "b": X[:, 1]})
    filled = model.impute(frame)
    assert type(filled) is type(frame)
    assert np.asarray(filled["label"]).tolist() == ["x"] * 30
    np.testing.assert_array_equal(
        np.column_stack([filled[name] for name in "abc"]), model.impute(X)
    )
    assert np.isnan(np.asarray(frame["a"])).any()
    if library == "pandas":
        np.testing.assert_array_equal(
            model.impute(frame.iloc[4])[["a", "b", "c"]], model.impute(X[4])
        )


@pytest.mark.parametrize("missing", WAYS)
@pytest.mark.parametrize("center", [True, False])
def test_the_choice_is_stored(missing, center, tmp_path):
    X = with_gaps(table())
    model = gpupca.fit(X, 3, missing=missing, center=center, tol=1e-2)
    model.save(tmp_path / "model.npz")
    for copy in gpupca.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert copy.missing == copy.truncate(2).missing == missing
        np.testing.assert_array_equal(copy.transform(X), model.transform(X))


@pytest.mark.parametrize("missing", WAYS)
def test_the_estimator(missing):
    tags = pytest.importorskip("sklearn.utils").get_tags
    X, pca = with_gaps(table()), gpupca.PCA(3, missing=missing)
    model = gpupca.fit(X, 3, missing=missing)
    np.testing.assert_array_equal(pca.fit_transform(X), model.transform(X))
    np.testing.assert_array_equal(pca.transform(list(np.ma.masked_invalid(X))), model.transform(X))
    assert np.isfinite(pca.score(X))
    assert tags(pca).input_tags.allow_nan
    assert not tags(gpupca.PCA()).input_tags.allow_nan
    assert not hasattr(pca, "partial_fit")


def test_refusals_name_the_remedy():
    X = with_gaps(table())
    for given in X, np.ma.masked_invalid(X):
        with pytest.raises(ValueError, match="missing='mean' or missing='iterative'"):
            gpupca.fit(given, 2)
    with pytest.raises(ValueError, match="missing must be one of"):
        gpupca.fit(X, 2, missing="drop")
    for count in None, 0.9, "mle":
        with pytest.raises(ValueError, match="Give a count"):
            gpupca.fit(X, count, missing="iterative")
    with pytest.raises(ValueError, match="keep at most 11"):
        gpupca.fit(X, 12, missing="iterative")
    with pytest.raises(ValueError, match="every entry is missing"):
        gpupca.fit(X * np.nan, 2, missing="mean")
    batches = iter([X])
    with pytest.raises(ValueError, match="a stream is read once"):
        gpupca.fit(batches, 2, missing="mean")
    assert next(batches) is X


@pytest.mark.parametrize("missing", WAYS)
@pytest.mark.parametrize("kind", ["column-major", "sparse", "chunks"])
def test_infinity_is_no_gap(missing, kind):
    X = with_gaps(table())
    model = gpupca.fit(X, 2, missing=missing, tol=0.1)
    X[150, 3] = -np.inf
    if kind == "chunks":
        given, calls = pytest.importorskip("dask.array").from_array(X, (80, 5)), []
    else:
        given, calls = KINDS[kind](X, None), [model.transform, model.impute]
    for call in (*calls, lambda X: gpupca.fit(X, 2, missing=missing)):
        with pytest.raises(ValueError, match="infinity, first at row 150, column 3"):
            call(given)


@pytest.mark.parametrize("missing", WAYS)
@pytest.mark.parametrize("options", [{"scale": True}, {"center": False}])
def test_gradients_pass_the_gaps_by(missing, options):
    torch, X = pytest.importorskip("torch"), with_gaps(table(40))
    model = gpupca.fit(X, 3, missing=missing, tol=0.1, **options)
    for method in *ROW_WISE, "impute":
        rows = torch.tensor(X, requires_grad=True)
        found = getattr(model, method)(rows)
        np.testing.assert_allclose(found.detach(), getattr(model, method)(X), atol=1e-9)
        found.sum().backward()
        np.testing.assert_array_equal(rows.grad == 0, np.isnan(X))
        assert rows.grad.isfinite().all()
    with pytest.raises(ValueError, match="A layer fills no gaps"):
        model.to_torch()


@pytest.mark.parametrize("missing", WAYS)
def test_jax_traces_the_fill(missing):
    jax, X = pytest.importorskip("jax"), with_gaps(table(40)).astype(np.float32)
    model = gpupca.fit(X, 3, missing=missing, tol=0.1)
    np.testing.assert_allclose(jax.jit(model.transform)(X), model.transform(X), atol=1e-4)


def test_digits_do_not_round_what_fills_the_gaps(card):
    X = with_gaps(np.random.default_rng(0).integers(0, 3, (600, 140)).astype(float))
    model = gpupca.fit(_as_masked(X), 3, missing="mean", device="cuda")
    assert_meets_contract(model, mean_filled(X))
    X = with_gaps(with_decay(np.random.default_rng(0), 600, 140, 1.0).astype(np.float32))
    model = gpupca.fit(X, 3, missing="mean", device="cuda")
    assert model.report.precision != "int8"
    assert_meets_contract(model, mean_filled(X))
