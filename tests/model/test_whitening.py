"""Whitening gives unit variance to real components, and zero to those that are only rounding."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import with_decay
from sklearn.datasets import load_breast_cancer

import gpupca
from gpupca.backends import to_host


def layer_normalised(rng, m, n, dtype):
    """Each row has mean zero before a gain and a bias, so one direction holds only rounding."""
    X = with_decay(rng, m, n, 0.5)
    X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    return (X * np.linspace(0.5, 1.5, n) + np.linspace(-0.3, 0.3, n)).astype(dtype)


def assert_white(scores, tolerance):
    scores = to_host(scores).astype(float)
    assert_allclose(np.cov(scores.T), np.eye(scores.shape[1]), atol=tolerance)
    assert_allclose(scores.mean(axis=0), 0, atol=tolerance)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("whiten", [True, "zca"])
def test_scores_are_white_and_invert(xp, whiten, scale):
    X = with_decay(np.random.default_rng(0), 300, 8, 1) + 5
    model = gpupca.fit(xp.asarray(X), whiten=whiten, scale=scale)
    scores = model.transform(xp.asarray(X))
    assert_white(scores, 1e-12)
    assert_allclose(to_host(model.inverse_transform(scores)), X, rtol=1e-13)
    W, b = map(to_host, model.affine())
    assert_allclose(X @ W + b, to_host(scores), atol=1e-12)


def test_zca_is_the_inverse_square_root_of_the_covariance(xp):
    X = with_decay(np.random.default_rng(1), 300, 8, 1)
    variances, axes = np.linalg.eigh(np.cov(X.T))
    for k in 8, 3:
        model = gpupca.fit(xp.asarray(X), k, whiten="zca")
        expected = (X - X.mean(axis=0)) @ (axes[:, -k:] / variances[-k:] ** 0.5) @ axes[:, -k:].T
        assert_allclose(to_host(model.transform(xp.asarray(X))), expected, atol=1e-12)


@pytest.mark.parametrize("route", ["array", "stream", "scaled"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
def test_layer_normalised_embeddings_have_one_null_direction(xp, dtype, route):
    X = layer_normalised(np.random.default_rng(2), 1200, 48, dtype)
    seen, unseen = xp.asarray(X[:1000]), xp.asarray(X[1000:])
    given = iter([seen[:500], seen[500:]]) if route == "stream" else seen
    model = gpupca.fit(given, whiten=True, scale=route == "scaled")
    assert model.report.rank == 47
    assert_white(model.transform(seen)[:, :47], 1e-4)
    # A shift along the null direction is what a plain division would magnify.
    moved = xp.asarray(X[1000:].astype(np.float32) + 0.01)
    for rows in unseen, moved:
        scores = to_host(model.transform(rows))
        assert_array_equal(scores[:, 47], 0)
        assert np.abs(scores).max() < 6
        assert_allclose(to_host(model.hotelling_t2(rows)), (scores**2).sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_embeddings_of_full_width_have_one_null_direction(dtype):
    X = layer_normalised(np.random.default_rng(3), 3000, 384, dtype)
    model = gpupca.fit(X, whiten="zca")
    assert model.report.rank == 383
    assert np.abs(model.transform(X)).max() < 7


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_components_of_mixed_units_are_real(xp, dtype):
    X = xp.asarray(load_breast_cancer().data.astype(dtype))
    model = gpupca.fit(X, whiten=True)
    assert model.report.condition_number > 7e5
    assert model.report.rank == 30
    assert_white(model.transform(X), 1e-4 if dtype == np.float32 else 1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_copy_in_other_units_is_null_but_a_smaller_column_is_not(xp, dtype):
    rng = np.random.default_rng(4)
    metres, ratio = rng.normal(5e3, 1e3, 500), rng.normal(0, 1e-2, 500)
    X = xp.asarray(np.column_stack([metres, metres / 0.3048, ratio]).astype(dtype))
    model = gpupca.fit(X, whiten=True)
    scores = to_host(model.transform(X))
    assert model.report.rank == 2
    assert_white(scores[:, :2], 1e-3)
    assert_array_equal(scores[:, 2], 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_centring_leaves_wide_data_a_null_direction(xp, dtype):
    X = xp.asarray((100 * np.random.default_rng(5).standard_normal((20, 60))).astype(dtype))
    model = gpupca.fit(X[:12], whiten=True)
    assert (model.n_components, model.report.rank) == (12, 11)
    assert_array_equal(to_host(model.transform(X))[:, 11], 0)
    restored = model.inverse_transform(model.transform(X[:12]))
    assert_allclose(to_host(restored), to_host(X[:12]), atol=1e-3)


COARSE = {
    "bfloat16 far from zero": lambda z: (100 + 0.7 * z).astype(ml_dtypes.bfloat16),
    "float32 timestamps": lambda z: np.c_[1.7e9 + 350 * z[:, 0], z[:, 1:]].astype(np.float32),
    "float16 years": lambda z: np.c_[2020 + z[:, 0].round(), z[:, 1:]].astype(np.float16),
    "massive activations": lambda z: (
        z * np.r_[40, 9, 3, np.ones(5)] + np.r_[3000, 800, 500, np.zeros(5)]
    ).astype(ml_dtypes.bfloat16),
}


@pytest.mark.parametrize("route", ["array", "stream", "scaled"])
@pytest.mark.parametrize("kind", COARSE)
def test_coarsely_stored_columns_are_real(xp, kind, route):
    X = xp.asarray(COARSE[kind](np.random.default_rng(6).standard_normal((1000, 8))))
    given = iter([X[:500], X[500:]]) if route == "stream" else X
    model = gpupca.fit(given, whiten=True, scale=route == "scaled")
    assert model.report.rank == 8
    assert_white(model.transform(X), 1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
def test_shares_and_sums_have_one_null_direction(dtype):
    parts = np.random.default_rng(7).dirichlet(np.ones(6), 2000)
    assert gpupca.fit(parts.astype(dtype)).report.rank == 5
    totals = np.c_[parts[:, :4], parts[:, :4].sum(axis=1)]
    assert gpupca.fit(totals.astype(dtype)).report.rank == 4


@pytest.mark.parametrize("rows", [500, 80_000], ids=["gathered", "apart"])
def test_each_batch_adds_only_its_own_rounding(rows):
    rng = np.random.default_rng(8)
    first = 100 + rng.standard_normal(rows)
    fine = np.c_[first, first + 1e-2 * rng.standard_normal(rows)]
    coarse = np.c_[first, first * 1.1].astype(np.float16)
    assert gpupca.fit(iter([fine, np.full((1, 2), 100, np.float16)])).report.rank == 2
    assert gpupca.fit(iter([np.array([[100, 110.0]]), coarse])).report.rank == 1
