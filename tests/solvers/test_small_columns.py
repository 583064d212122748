"""Components of columns in small units stay real beside a huge column, on every route."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from reference import assert_meets_contract, exact_svd, standardised

import gpupca
from gpupca.backends import to_host

K = 6
ROUTES = {
    "gram": ((200, 100), "auto"),
    "row_gram": ((70, 220), "auto"),
    "tall iteration": ((200, 100), "randomized"),
    "wide iteration": ((100, 220), "randomized"),
}


def with_huge_column(shape, size):
    X = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    X[:, 3] *= size
    return X


def assert_all_are_real(model, X):
    assert_meets_contract(model, X)
    assert model.report.rank == K
    exact = exact_svd(standardised(X, dtype=np.longdouble)[1])[0]
    assert_allclose(to_host(model.singular_values), exact[:K], rtol=1e-3)


@pytest.mark.parametrize("size", [1e8, 1e11])
@pytest.mark.parametrize("route", ROUTES)
def test_a_huge_column_makes_no_component_null(xp, route, size):
    shape, solver = ROUTES[route]
    X = with_huge_column(shape, size)
    assert_all_are_real(gpupca.fit(xp.asarray(X), K, svd_solver=solver), X)


def test_nor_does_one_sentinel_in_a_sparse_matrix():
    X = np.random.default_rng(0).poisson(0.1, (300, 120)).astype(np.float32)
    X[17, 5] = 2.0**31
    assert_all_are_real(gpupca.fit(scipy.sparse.csr_array(X), K, svd_solver="randomized"), X)


def test_components_that_are_truly_null_cost_no_second_solve():
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((300, 3)) @ rng.standard_normal((3, 120))).astype(np.float32)
    plain = gpupca.fit(X, K, svd_solver="randomized").report
    X[:, -20:] *= 1e-4
    graded = gpupca.fit(X, K, svd_solver="randomized").report
    assert (graded.rank, graded.passes) == (3, plain.passes)


@pytest.mark.parametrize("k", [K, None])
def test_nor_does_a_huge_column_in_a_stack_of_wide_matrices(xp, k):
    X = with_huge_column((9, 13), 1e9)
    model = gpupca.fit_many(xp.asarray(X[None]), k)[0]
    assert_meets_contract(model, X)
    assert model.report.rank == (k or len(X) - 1)
