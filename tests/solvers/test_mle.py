"""n_components="mle" gives scikit-learn's answers, and the rank where there is no noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import with_spectrum
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.decomposition._pca import _assess_dimension

import gpupca
from gpupca.solvers.mle import likeliest_rank, log_evidence


def noisy(seed, m, n, signal, noise):
    rng = np.random.default_rng(seed)
    return with_spectrum(rng, m, n, signal) + noise * rng.standard_normal((m, n))


@pytest.mark.parametrize("n", [2, 3, 30])
def test_the_evidence_is_scikit_learns(n):
    variances = np.sort(np.random.default_rng(n).gamma(0.5, size=n))[::-1]
    expected = [_assess_dimension(variances, rank, 200) for rank in range(1, n)]
    assert_allclose(log_evidence(variances, 200), expected, rtol=1e-10)


@pytest.mark.parametrize("seed", range(8))
def test_marginal_components_are_judged_as_scikit_learn_does(xp, seed):
    X = noisy(seed, 60 + 40 * seed, 25, np.geomspace(3, 0.1, 15), 0.5)
    assert gpupca.fit(xp.asarray(X), "mle").n_components == PCA("mle").fit(X).n_components_


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "diabetes", "breast_cancer"])
def test_public_data(name):
    X = getattr(datasets, f"load_{name}")().data
    assert gpupca.fit(X, "mle").n_components == PCA("mle").fit(X).n_components_


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("mean", [0, 1, 3, 10, 100])
@pytest.mark.parametrize("rank", [1, 4, 19])
def test_data_with_no_noise_gets_its_rank(rank, mean, dtype):
    X = noisy(0, 2000, 20, np.geomspace(1, 0.01, rank), 0) + mean
    assert gpupca.fit(X.astype(dtype), "mle").n_components == rank


@pytest.mark.parametrize("unit", [1e-100, 1e-9, 1e100])
def test_the_unit_does_not_matter(unit):
    assert gpupca.fit(unit * noisy(0, 500, 20, [5, 4, 3], 0.1), "mle").n_components == 3


@pytest.mark.parametrize(("dtype", "faint"), [(np.float32, 1e-4), (np.float64, 1e-9)])
def test_components_too_faint_for_a_covariance_are_found(dtype, faint):
    X = noisy(0, 40_000, 20, [1, 1, 2 * faint, faint], faint / 30)
    assert gpupca.fit(X.astype(dtype), "mle").n_components == 4


def test_equal_variances_are_never_parted():
    assert likeliest_rank(np.array([9.0, 9, 4, 1, 1, 1, 1, 1]), 1000) == 3
    assert likeliest_rank(np.ones(6), 1000) == likeliest_rank(np.ones(1), 1000) == 1


def test_weights_count_as_rows():
    X = noisy(1, 40, 10, [3, 2, 0.3], 0.3)
    weighted = gpupca.fit(X, "mle", sample_weight=np.full(40, 20)).n_components
    assert weighted == gpupca.fit(X.repeat(20, axis=0), "mle").n_components
    assert weighted > gpupca.fit(X, "mle").n_components
