"""gpupca.PCA in scikit-learn's checks, its own PCA tests, and its meta-estimators."""

import inspect
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn.decomposition
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_meets_contract, with_condition, with_decay, with_spectrum
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import gpupca
from gpupca import PCA
from gpupca.backends import backend_of, to_host

TESTS = Path(__file__).parents[1]
ATTRIBUTES = [
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "mean_",
    "noise_variance_",
    "n_components_",
    "n_samples_",
    "n_features_in_",
]


@pytest.fixture
def X():
    return with_decay(np.random.default_rng(0), 90, 5, 1) + 2


WEIGHT_CHECKS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "With fewer rows than features, repeating a "
    "row adds a component with no variance and an arbitrary direction. Weighting it does not."
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("pca", [PCA(), PCA(2), PCA(0.99, scale=True, whiten="zca")], ids=repr)
def test_check_estimator(pca):
    expected = WEIGHT_CHECKS if pca.n_components is None else {}
    results = estimator_checks.check_estimator(pca, expected_failed_checks=expected, on_fail=None)
    assert {r["check_name"] for r in results if r["status"] == "xfail"} == set(expected)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed
    assert sum(r["status"] == "passed" for r in results) > 45


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("whiten", [False, "zca"])
@pytest.mark.parametrize(
    ("check", "library"),
    [
        ("check_dataframe_column_names_consistency", "pandas"),
        ("check_get_feature_names_out_error", "numpy"),
        ("check_transformer_get_feature_names_out", "numpy"),
        ("check_transformer_get_feature_names_out_pandas", "pandas"),
        ("check_set_output_transform", "numpy"),
        ("check_set_output_transform_pandas", "pandas"),
        ("check_global_output_transform_pandas", "pandas"),
        ("check_set_output_transform_polars", "polars"),
    ],
)
def test_feature_name_and_output_checks(check, library, whiten):
    pytest.importorskip(library)
    getattr(estimator_checks, check)("PCA", PCA(whiten=whiten))


def test_scikit_learns_own_tests(tmp_path):
    """sklearn_suite.py lists each that must fail, with the reason."""
    files = "test_pca", "test_incremental_pca", "test_truncated_svd"
    command = "-m pytest -q -p sklearn_suite -p no:cacheprovider --tb=short --pyargs"
    path = os.pathsep.join([str(TESTS), str(TESTS.parent), os.environ.get("PYTHONPATH", "")])
    run = subprocess.run(
        [
            sys.executable,
            *command.split(),
            *(f"sklearn.decomposition.tests.{name}" for name in files),
        ],
        env=os.environ | {"PYTHONPATH": path, "SCIPY_ARRAY_API": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.findall(r"(\d+) passed", run.stdout)[-1]) > 190


def test_the_parameters_are_those_of_fit_and_scikit_learn():
    options = dict(inspect.signature(gpupca.fit).parameters)
    del options["X"], options["sample_weight"]
    theirs = sklearn.decomposition.PCA().get_params()
    assert PCA().get_params() == theirs | {name: option.default for name, option in options.items()}


@pytest.mark.parametrize("k", [2, 5, 0.9, "mle"])
def test_results_equal_scikit_learns(xp, X, k):
    ours, theirs = PCA(k).fit(xp.asarray(X)), sklearn.decomposition.PCA(k).fit(X)
    for name in ATTRIBUTES:
        assert_allclose(to_host(getattr(ours, name)), getattr(theirs, name), atol=1e-11)
    for name in "transform", "score_samples", "score":
        found = getattr(ours, name)(xp.asarray(X))
        assert isinstance(found, float if name == "score" else xp.ndarray)
        assert_allclose(to_host(found), getattr(theirs, name)(X), atol=1e-11)
    for name in "get_covariance", "get_precision":
        assert_allclose(to_host(getattr(ours, name)()), getattr(theirs, name)(), atol=1e-10)


def test_whitening_leaves_the_likelihood_alone(X):
    assert PCA(2, whiten=True).fit(X).score(X) == PCA(2).fit(X).score(X)


def test_wide_weighted_data_has_the_components_of_fit_and_of_repeated_rows():
    rows, counts = np.random.default_rng(0).random((9, 30)), np.arange(9) % 3 + 1
    found = PCA().fit(rows, sample_weight=counts).components_
    assert_array_equal(found, gpupca.fit(rows, sample_weight=counts).components)
    assert_allclose(found[:8], PCA().fit(rows.repeat(counts, axis=0)).components_[:8], atol=1e-10)


def test_a_weighted_score_equals_repeated_rows(X):
    pca, counts = PCA(2).fit(X), np.arange(90) % 3
    assert pca.score(X, sample_weight=counts) == pytest.approx(pca.score(X.repeat(counts, axis=0)))


def test_fit_transform_is_fit_then_transform(xp, X):
    X, weights, pca = xp.asarray(X, "f4"), np.arange(90), PCA(3, whiten=True)
    together = pca.fit_transform(X, sample_weight=weights)
    apart = clone(pca).fit(X, sample_weight=weights).transform(X)
    assert_array_equal(to_host(together), to_host(apart))
    assert pca.transform(X.reshape(9, 10, 5)).shape == (9, 10, 3)


def test_fit_transform_leaves_an_iterator_unread(X):
    batches = iter([X[:50], X[50:]])
    with pytest.raises(TypeError, match="iterator can be read only once"):
        PCA().fit_transform(batches)
    assert PCA().fit(batches).n_samples_ == 90


def test_attributes_cannot_be_read_early_or_edited_in_vain(X):
    with pytest.raises(NotFittedError):
        _ = PCA().components_
    with pytest.raises(ValueError, match="read-only"):
        PCA().fit(X).singular_values_[0] *= -1


def test_a_refused_call_changes_nothing(X):
    bad = np.full((4, 5), np.nan)
    for pca in PCA().fit(X), PCA().partial_fit(X):
        for call, rows in (pca.fit, bad[:, :2]), (pca.partial_fit, bad):
            with pytest.raises(ValueError, match="NaN"):
                call(rows)
        assert (pca.n_samples_, pca.n_features_in_) == (90, 5)
        assert_meets_contract(pca.model_, X)


class NearestMean(BaseEstimator):
    """A classifier that works where its input lives, and only there."""

    def __init__(self, library="numpy"):
        self.library = library

    def fit(self, Z, y):
        xp = backend_of(Z).xp
        assert xp.__name__ == self.library
        self.means_ = xp.stack([Z[xp.asarray(y == label)].mean(axis=0) for label in range(3)])
        return self

    def score(self, Z, y):
        return (to_host(((Z[:, None] - self.means_) ** 2).sum(axis=2).argmin(axis=1)) == y).mean()


def test_a_searched_pipeline_scores_as_scikit_learns_does(xp):
    X, y = load_iris(return_X_y=True)
    grid = {"pca__n_components": [1, 3], "pca__whiten": [False, True]}

    def scores(pca, xp):
        pipeline = make_pipeline(pca, NearestMean(xp.__name__))
        search = GridSearchCV(
            pipeline, grid, cv=[(np.r_[:150:2], np.r_[1:150:2])], error_score="raise"
        )
        return search.fit(xp.asarray(X), y).cv_results_["mean_test_score"]

    assert_array_equal(scores(PCA(), xp), scores(sklearn.decomposition.PCA(), np))


def test_cross_validated_likelihood_finds_the_rank(xp):
    X = with_spectrum(np.random.default_rng(1), 300, 12, [5, 4, 3] + [1] * 9)
    search = GridSearchCV(PCA(), {"n_components": [1, 3, 9]}, cv=3, error_score="raise")
    assert search.fit(xp.asarray(X)).best_params_ == {"n_components": 3}


def test_a_pipeline_of_frames_pickles():
    pytest.importorskip("pandas")
    X, y = load_iris(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(PCA(2), LogisticRegression()).set_output(transform="pandas")
    copy = pickle.loads(pickle.dumps(pipeline.fit(X, y)))
    assert copy.score(X, y) > 0.95
    assert list(copy[-1].feature_names_in_) == ["pca0", "pca1"]
    assert list(PCA(2, whiten="zca").fit(X).get_feature_names_out()) == list(X.columns)
    assert not hasattr(copy[0].fit(X.to_numpy()), "feature_names_in_")


@pytest.mark.parametrize("first", ["partial_fit", "fit"])
@pytest.mark.parametrize("cut", [4, 100])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(("dtype", "kappa"), [("f4", 3), ("f4", 1e5), ("f8", 1e10)])
def test_partial_fit_equals_one_fit(xp, first, cut, scale, dtype, kappa):
    rng = np.random.default_rng(2)
    X = (with_condition(rng, 200, 8, kappa) + 3).astype(dtype)
    X[:, 5], weights = 0.1, rng.uniform(1, 3, 200)
    pca = PCA(scale=scale)
    getattr(pca, first)(xp.asarray(X[:cut]), sample_weight=weights[:cut])
    for rows in slice(0), slice(cut, 199), slice(199, None):
        pca = pickle.loads(pickle.dumps(pca))
        pca.partial_fit(xp.asarray(X[rows]), sample_weight=weights[rows])
    assert pca.n_samples_seen_ == pca.n_samples_ == 200
    assert isinstance(pca.components_, xp.ndarray)
    assert_meets_contract(pca.model_, X, scale=scale, sample_weight=weights)
    assert float(pca.scale_[5]) == 1


@pytest.mark.parametrize(
    ("options", "changes", "reason"),
    [
        ({"n_components": 2}, {"n_components": 3}, "kept only 2"),
        ({"n_components": 2, "svd_solver": "full"}, {"svd_solver": "auto"}, "kept only 2"),
        ({"center": False}, {}, "center=False"),
        ({}, {"scale": True}, "scale=False"),
    ],
)
def test_partial_fit_never_drops_the_rows_of_fit(X, options, changes, reason):
    pca = PCA(**options).fit(X).set_params(**changes)
    with pytest.raises(ValueError, match=f"{reason}.*Use partial_fit for the first rows too"):
        pca.partial_fit(X)
    assert pca.n_samples_ == 90


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("scale", [False, True])
def test_partial_fit_follows_a_fit_that_dropped_components(xp, dtype, scale):
    rng = np.random.default_rng(1)
    X = np.vstack([with_decay(rng, 700, 12, 1), with_decay(rng, 300, 12, 1) + 1]).astype(dtype)
    pca = PCA(3, scale=scale).fit(xp.asarray(X[:700])).partial_fit(xp.asarray(X[700:]))
    assert_meets_contract(pca.model_, X, scale=scale)
    with pytest.raises(ValueError, match="kept only 3"):
        pca.set_params(n_components=4).partial_fit(xp.asarray(X))


def test_partial_fit_decomposes_only_when_read(X, monkeypatch):
    fits, fit = [], gpupca.Accumulator.fit
    monkeypatch.setattr(gpupca.Accumulator, "fit", lambda *a, **k: fits.append(1) or fit(*a, **k))
    pca = PCA(3)
    for row in X:
        pca.partial_fit(row[None])
    assert (pca.n_samples_seen_, len(fits)) == (90, 0)
    pca.set_params(n_components=1)
    assert pca.transform(X).shape[1] == pca.n_components_ == 3
    assert len(fits) == 1
    assert pca.fit(X[:10]).n_samples_seen_ == 10


@pytest.mark.parametrize("option", [{"svd_solver": "full"}, {"whiten": "yes"}])
def test_partial_fit_refuses_bad_options_at_once(X, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        PCA(**option).partial_fit(X)
