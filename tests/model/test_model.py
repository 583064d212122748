"""What a fitted model reports and does, against known answers and plain float64 NumPy."""

import pickle

import numpy as np
import pytest
from counting import counted
from numpy.testing import assert_allclose, assert_array_equal
from reference import with_condition, with_decay
from scipy.stats import multivariate_normal

import gpupca
from gpupca.backends import to_host

FIVE_POINTS = [[1, 3], [3, 1], [4, 3], [5, 3], [7, 5]]
SOLVERS = ["auto", "covariance_eigh", "full", "randomized"]
ARRAYS = [
    "components",
    "singular_values",
    "explained_variance",
    "explained_variance_ratio",
    "loadings",
    "mean",
    "scale",
]
PER_ROW = ["reconstruction_error", "hotelling_t2", "log_likelihood"]


@pytest.fixture
def X():
    return with_decay(np.random.default_rng(0), 120, 6, 1) * np.arange(1, 7) + np.arange(6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_five_points(xp, solver):
    X = xp.asarray(FIVE_POINTS)
    model = gpupca.fit(X, 2, svd_solver=solver)
    expected = {
        "mean": [4, 3],
        "scale": [1, 1],
        "explained_variance": [6, 1],
        "explained_variance_ratio": [6 / 7, 1 / 7],
        "singular_values": [24**0.5, 2],
        "components": np.array([[2, 1], [-1, 2]]) / 5**0.5,
        "loadings": np.array([[2 * 6**0.5, 6**0.5], [-1, 2]]) / 5**0.5,
    }
    for name, value in expected.items():
        assert_allclose(to_host(getattr(model, name)), value, rtol=1e-14, err_msg=name)
    scores = np.array([[-6, 3], [-4, -3], [0, 0], [2, -1], [8, 1]]) / 5**0.5
    assert_allclose(to_host(model.transform(X)), scores, atol=1e-14)
    assert (model.n_samples, model.n_features, model.n_components) == (5, 2, 2)
    assert model.report.rank == 2
    assert model.report.condition_number == pytest.approx(6**0.5)
    assert model.truncate(1).noise_variance == pytest.approx(1)


def test_summary_and_report_of_five_points():
    model = gpupca.fit(FIVE_POINTS)
    assert model.summary().splitlines() == [
        "           std dev    variance    share  cumulative",
        "PC1        2.44949           6   85.71%      85.71%",
        "PC2              1           1   14.29%     100.00%",
    ]
    assert model.summary(1).endswith("85.71%\nand 1 more, up to 100.00%")
    assert "rank 2 of 2, condition number 2.45" in str(model.report)
    assert "2 components of 2 features, 100.0% of the variance of 5 rows" in repr(model)


def test_a_fraction_must_be_exceeded_and_not_just_met():
    X = with_decay(np.random.default_rng(0), 200, 30, 1)
    for k, share in enumerate(gpupca.fit(X).explained_variance_ratio.cumsum()[:-1], 1):
        assert gpupca.fit(X, share - 1e-12).n_components == k
        assert gpupca.fit(X, share).n_components == k + 1


def test_nist_numacc4(xp):
    X = np.array([10000000.2] + [10000000.1, 10000000.3] * 500)[:, None]
    model = gpupca.fit(xp.asarray(X))
    # Storing the decimals in binary moves each by up to 1e-9.
    assert float(model.explained_variance[0]) ** 0.5 == pytest.approx(0.1, abs=2e-9)
    assert float(model.mean[0]) == pytest.approx(10000000.2, abs=2e-9)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(30, 3), (3, 30)])
def test_constant_data_gives_zeros_not_nan(xp, shape, solver):
    X = xp.full(shape, 0.1)
    model = gpupca.fit(X, 2, scale=True, whiten=True, svd_solver=solver)
    for result in model.explained_variance, model.explained_variance_ratio, model.transform(X):
        assert_array_equal(to_host(result), 0)
    assert_array_equal(to_host(model.scale), 1)
    assert np.isfinite(to_host(model.log_likelihood(X))).all()
    assert (model.report.rank, model.noise_variance) == (0, 0)


@pytest.mark.parametrize(
    ("stored", "result"),
    [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), ("i1", "f8"), ("u2", "f8"), ("?", "f8")],
)
def test_results_have_the_promised_type_and_place(xp, stored, result):
    X = xp.asarray(np.random.default_rng(0).integers(0, 3, (40, 4)).astype(stored))
    model = gpupca.fit(X, 2)
    found = [getattr(model, name) for name in ARRAYS]
    found += [getattr(model, name)(X) for name in ["transform", *PER_ROW]]
    found += [*model.affine(), model.covariance(), model.inverse_transform(model.transform(X))]
    for array in [*found, model.report.error_estimate]:
        assert isinstance(array, xp.ndarray)
        assert array.dtype == result


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("scale", [True, False])
def test_methods_equal_their_definitions(xp, X, center, scale):
    model = gpupca.fit(xp.asarray(X), 3, center=center, scale=scale)
    mean = X.mean(axis=0) * center
    spread = np.sqrt(((X - mean) ** 2).sum(axis=0) / 119) if scale else np.ones(6)
    rows, V = (X - mean) / spread, to_host(model.components)
    variances = np.linalg.svd(rows, compute_uv=False) ** 2 / 119
    scores, noise = rows @ V.T, variances[3:].mean()
    covariance = ((V.T * (variances[:3] - noise)) @ V + noise * np.eye(6)) * np.outer(
        spread, spread
    )
    W, b = map(to_host, model.affine())
    given = xp.asarray(X)
    for found, expected in [
        (model.scale, spread),
        (model.noise_variance, noise),
        (model.transform(given), scores),
        (X @ W + b, scores),
        (model.inverse_transform(xp.asarray(scores)), scores @ V * spread + mean),
        (model.reconstruction_error(given), ((rows - scores @ V) ** 2).sum(axis=1)),
        (model.hotelling_t2(given), (scores**2 / variances[:3]).sum(axis=1)),
        (model.covariance(), covariance),
        (model.inverse_covariance(), np.linalg.inv(covariance)),
        (model.log_likelihood(given), multivariate_normal(mean, covariance).logpdf(X)),
    ]:
        assert_allclose(to_host(found), expected, rtol=1e-10, atol=1e-12)


def test_rows_off_the_span_of_a_singular_model_are_unlikely(X):
    model = gpupca.fit(X[:4])
    assert model.log_likelihood(X[4:]).max() < -1e20
    covariance = model.covariance()
    assert_allclose(model.inverse_covariance(), np.linalg.pinv(covariance, 1e-12), atol=1e-9)


@pytest.mark.parametrize("leading", [(), (1,), (0,), (4, 5), (2, 0), (2, 3, 4)])
def test_any_leading_dimensions(xp, X, leading):
    model = gpupca.fit(X, 3)
    count = int(np.prod(leading))
    given = xp.asarray(X[:count].reshape(*leading, 6))
    for name in ["transform", *PER_ROW]:
        flat, found = getattr(model, name)(X)[:count], getattr(model, name)(given)
        assert found.shape == leading + flat.shape[1:]
        assert_allclose(to_host(found).reshape(flat.shape), flat, rtol=1e-12, atol=1e-13)
    assert model.inverse_transform(model.transform(given)).shape == given.shape


@pytest.mark.parametrize("rows", [1, 100, 2000])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1e9)])
def test_a_large_mean_costs_the_scores_nothing(xp, dtype, offset, rows):
    X = (with_decay(np.random.default_rng(1), 2000, 20, 0.5) + offset).astype(dtype)
    model = gpupca.fit(X, 5)
    centred = X.astype(float) - offset
    centred -= centred.mean(axis=0)
    exact = centred[:rows] @ model.components.T
    slack = 20 * np.finfo(dtype).eps
    assert_allclose(to_host(model.transform(xp.asarray(X[:rows]))), exact, rtol=slack, atol=slack)


def test_a_small_reconstruction_error_is_not_lost_to_cancellation(xp):
    X = with_condition(np.random.default_rng(2), 200, 4, 1e9)
    model = gpupca.fit(xp.asarray(X), 3)
    smallest = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[-1]
    total = float(model.reconstruction_error(xp.asarray(X)).sum())
    assert total == pytest.approx(smallest**2, rel=1e-5, abs=0)


@pytest.mark.parametrize("whiten", [False, True, "zca"])
def test_truncating_equals_fitting_fewer(xp, X, whiten):
    X = xp.asarray(X)
    cut, fitted = gpupca.fit(X, 5, whiten=whiten).truncate(2), gpupca.fit(X, 2, whiten=whiten)
    for name in [*ARRAYS, "noise_variance"]:
        assert_allclose(to_host(getattr(cut, name)), to_host(getattr(fitted, name)), atol=1e-12)
    assert_allclose(to_host(cut.transform(X)), to_host(fitted.transform(X)), atol=1e-12)
    assert cut.report.rank == 2


def test_a_model_moves_between_devices(cupy, X):
    model = gpupca.fit(X, 3)
    moved = model.to("cuda")
    assert isinstance(moved.components, cupy.ndarray)
    assert isinstance(model.components, np.ndarray)
    assert isinstance(moved.to("cpu").components, np.ndarray)
    assert_array_equal(moved.components.get(), model.components)
    assert isinstance(moved.transform(X), np.ndarray)
    assert_allclose(model.transform(X, device="cuda"), model.transform(X), atol=1e-13)


def test_weights_move_to_a_device_once(cupy, emulator, X):
    model, rows = gpupca.fit(X, 3), cupy.asarray(X)
    first, second = (counted(emulator, model.transform, part) for part in (rows, rows[:7]))
    assert second.uploaded <= model.mean.nbytes < model.components.nbytes <= first.uploaded


def test_editing_a_result_does_not_change_the_model(xp, X):
    X = xp.asarray(X)
    model, untouched = gpupca.fit(X, 3), gpupca.fit(X, 3)
    for array in [*(getattr(model, name) for name in ARRAYS), *model.affine()]:
        array *= 0
    assert_array_equal(to_host(model.transform(X)), to_host(untouched.transform(X)))


def test_a_used_model_pickles_without_device_arrays(xp, X):
    X = xp.asarray(X)
    model = gpupca.fit(X, 3)
    size = len(pickle.dumps(model))
    scores, _ = model.transform(X), model.components
    assert len(pickle.dumps(model)) == size
    assert_array_equal(to_host(pickle.loads(pickle.dumps(model)).transform(X)), to_host(scores))


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f8", "F"), ("f4", "C")])
def test_out_receives_the_scores(xp, X, dtype, order):
    model, out = gpupca.fit(X, 3), xp.zeros((120, 3), dtype, order=order)
    assert model.transform(xp.asarray(X), out=out) is out
    assert_allclose(to_host(out), model.transform(X), rtol=np.finfo(dtype).eps, atol=1e-13)


def test_out_may_be_a_half_precision_memory_map(xp, X, tmp_path):
    model = gpupca.fit(X, 3)
    out = np.memmap(tmp_path / "scores", np.float16, "w+", shape=(120, 3))
    model.transform(xp.asarray(X + 1000), out=out)
    assert_allclose(out, model.transform(X + 1000), rtol=2**-10)
