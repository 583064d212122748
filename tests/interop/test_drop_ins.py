"""`IncrementalPCA`, `TruncatedSVD`, scikit-learn's own parameters, and export by skl2onnx."""

import inspect

import numpy as np
import pytest
import scipy.sparse
import sklearn.decomposition
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_meets_contract, with_decay
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils import estimator_checks

import gpupca
from gpupca import PCA, IncrementalPCA, TruncatedSVD
from gpupca.backends import to_host
from gpupca.interop.sklearn import incremental

X = with_decay(np.random.default_rng(0), 90, 6, 1) + 2


@pytest.mark.parametrize("kind", [IncrementalPCA, TruncatedSVD])
def test_signatures_are_scikit_learns(kind):
    def described(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    theirs = getattr(sklearn.decomposition, kind.__name__)
    for method in "__init__", "fit", "partial_fit", "transform":
        assert hasattr(kind, method) == hasattr(theirs, method)
        if hasattr(theirs, method):
            assert described(getattr(kind, method)) == described(getattr(theirs, method))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [IncrementalPCA(), TruncatedSVD(1)], ids=repr)
def test_check_estimator(estimator):
    results = estimator_checks.check_estimator(estimator, on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert sum(r["status"] == "passed" for r in results) > 40


def test_scikit_learns_parameters_change_nothing():
    rows, pca = X.copy(), PCA(**sklearn.decomposition.PCA(2, copy=False).get_params())
    assert pca.tol == 0
    assert_array_equal(pca.fit_transform(rows), PCA(2).fit_transform(X))
    assert_meets_contract(pca.partial_fit(rows).model_, np.vstack([X, X]))
    assert_array_equal(rows, X)


def test_incremental_pca_goes_on_from_fit_with_nothing_truncated(xp):
    rows = with_decay(np.random.default_rng(0), 400, 300, 1) + 2
    pca = IncrementalPCA(2).fit(xp.asarray(rows[:350])).partial_fit(xp.asarray(rows[350:]))
    assert (pca.n_samples_seen_, pca.batch_size_) == (400, 1500)
    assert isinstance(pca.var_, xp.ndarray)
    assert_allclose(to_host(pca.var_), rows.var(axis=0), 1e-12)
    assert_meets_contract(pca.model_, rows)
    assert pca.fit(iter([X[:50], X[50:]])).n_samples_seen_ == 90


def test_incremental_pca_keeps_no_summary_of_many_features(monkeypatch):
    monkeypatch.setattr(incremental, "_MOST_FEATURES", 5)
    pca = IncrementalPCA(2).fit(X)
    assert not pca.model_.report.solver.startswith("stream")
    assert_allclose(pca.var_, X.var(axis=0), 1e-12)
    assert_meets_contract(pca.model_, X)


def test_partial_fit_does_not_take_images_for_rows():
    with pytest.raises(ValueError, match="must have 2 dimensions"):
        IncrementalPCA().partial_fit(X.reshape(15, 6, 6))


@pytest.mark.parametrize("form", ["dense", "sparse", "dask", "cupy"])
def test_truncated_svd_equals_scikit_learns(form, request):
    given = {
        "dense": lambda: X,
        "sparse": lambda: scipy.sparse.csr_array(X),
        "dask": lambda: pytest.importorskip("dask.array").from_array(X, chunks=(50, 6)),
        "cupy": lambda: request.getfixturevalue("cupy").asarray(X),
    }[form]()
    ours, theirs = TruncatedSVD(3), sklearn.decomposition.TruncatedSVD(3, algorithm="arpack")
    assert_allclose(to_host(ours.fit_transform(given)), theirs.fit_transform(X), atol=1e-11)
    for name in "components", "singular_values", "explained_variance", "explained_variance_ratio":
        assert_allclose(to_host(getattr(ours, name + "_")), getattr(theirs, name + "_"), 1e-9)


def test_truncated_svds_variances_survive_a_large_mean():
    rows = X + 1e7
    svd = TruncatedSVD(6).fit(rows)
    assert_allclose(svd.explained_variance_, ((X - 2) @ svd.components_.T).var(axis=0), 1e-5)
    assert svd.explained_variance_ratio_.sum() == pytest.approx(1, 1e-5)


def test_truncated_svd_of_few_rows_or_of_batches():
    assert TruncatedSVD(5).fit_transform(X[:3]).shape == (3, 3)
    with pytest.raises(TypeError, match="TruncatedSVD reads X twice"):
        TruncatedSVD().fit(iter([X]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "estimator",
    [PCA(2), PCA(3, scale=True, whiten="zca"), IncrementalPCA(2, whiten=True), TruncatedSVD(2)],
    ids=repr,
)
def test_a_pipeline_exports_to_onnx(estimator, dtype):
    skl2onnx, runtime = map(pytest.importorskip, ["skl2onnx", "onnxruntime"])
    gpupca.register_onnx_converters()
    rows = (X + 1000).astype(dtype)
    pipeline = make_pipeline(estimator, Normalizer()).fit(rows)
    session = runtime.InferenceSession(skl2onnx.to_onnx(pipeline, rows[:1]).SerializeToString())
    (found,) = session.run(None, {"X": rows})
    assert found.dtype == dtype
    assert_allclose(found, pipeline.transform(rows), atol=100 * np.finfo(dtype).eps)
