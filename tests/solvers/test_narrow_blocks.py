"""Narrow blocks either meet the contract by themselves, or give way to a start that does."""

import numpy as np
import pytest
import scipy.sparse
from reference import CONTRACT, assert_meets_contract
from test_iteration import INDEX, SPECTRA, K, both_types, iterate, with_singular_values

import gpupca
from gpupca.solvers.iteration import lanczos, plan


@pytest.fixture(autouse=True)
def widened(monkeypatch):
    """Starts with the narrowest block, and records the width of each later start."""

    def narrowest(problem):
        return plan.with_width(problem, plan.count_of(problem), problem.costs.width_step)

    class Recorded(lanczos.Basis):
        def __init__(self, times, start, graded, *rest):
            widths.extend([start.shape[1]] * graded)
            super().__init__(times, start, graded, *rest)

    widths = []
    monkeypatch.setattr(plan, "cheapest", narrowest)
    monkeypatch.setattr(lanczos, "Basis", Recorded)
    return widths


def check(X, k=K, form=scipy.sparse.csr_array, **options):
    model = iterate(form(X), k, **options)
    options.pop("random_state", None)
    assert_meets_contract(model, X, **options)
    return model


def scattered(dtype, wide=False):
    X = scipy.sparse.random_array((900, 400), density=0.02, rng=0).toarray().astype(dtype)
    return X.T if wide else X


@both_types
@pytest.mark.parametrize("k", [1, K])
@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_hard_spectra(form, name, k, dtype):
    X = with_singular_values(SPECTRA[name](CONTRACT[np.dtype(dtype)][0])).astype(dtype)
    check(X, k, form)


@pytest.mark.parametrize("spacing", [0, 1e-6, 3e-5, 1e-3])
@pytest.mark.parametrize("group", [(2, 0), (3, 2), (4, 1), (5, 0), (1, 6), (7, 0), (9, 1)], ids=str)
def test_no_member_of_a_close_group_is_missed(group, spacing):
    sigma = np.r_[2, np.ones(group[0]), np.full(group[1], 1 - spacing), 0.3 / INDEX[:150]]
    X = with_singular_values(sigma).astype(np.float32)
    for seed, form in enumerate([scipy.sparse.csr_array, np.asarray]):
        check(X, 1 + sum(group), form, random_state=seed)


@both_types
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("option", ["scale", "center", "sample_weight"])
def test_ordinary_data_stays_narrow_through_restarts(widened, option, wide, dtype):
    X = scattered(dtype, wide)
    if option != "center":
        X[:, 0] += 1e4
    value = {"scale": True, "center": False, "sample_weight": np.arange(len(X)) % 4}[option]
    assert check(X, **{option: value}).report.passes > 21  # the basis holds 20 blocks
    assert not widened


@pytest.mark.parametrize(("dtype", "unit"), [("float32", 1e-30), ("float64", 1e140)])
def test_huge_and_tiny_values(widened, dtype, unit):
    check((scattered(float) * unit).astype(dtype))
    assert not widened


@pytest.mark.parametrize("name", ["steep", "each twelve times"])
def test_what_it_cannot_settle_goes_to_the_wide_block(widened, name):
    check(with_singular_values(SPECTRA[name](0)))
    assert widened


def test_past_its_budget_it_goes_straight_to_the_gram(widened, monkeypatch):
    monkeypatch.setattr(
        gpupca.solvers, "iteration_budget", lambda problem: 5 * plan.cheapest(problem).step_seconds
    )
    X = scattered(float)
    model = gpupca.fit(scipy.sparse.csr_array(X), K, svd_solver="randomized")
    assert (model.report.solver, widened) == ("gram", [])
    assert_meets_contract(model, X)
