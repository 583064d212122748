"""Iteration meets the contract, and knows its error, on spectra that mislead simpler methods."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import CONTRACT, assert_meets_contract

import gpupca
from gpupca.backends import to_host
from gpupca.backends.base import Rates
from gpupca.solvers.iteration import lanczos, plan

ROWS, COLUMNS, K = 260, 200, 10
INDEX = np.arange(1.0, COLUMNS + 1)
# Functions of the contract's relative error.
SPECTRA = {
    "slow": lambda _: INDEX**-0.1,
    "flat": lambda _: np.ones(COLUMNS),
    "steep": lambda _: 0.03 ** INDEX[:30],
    "rank 3": lambda _: [3, 2, 1],
    "each twelve times": lambda _: INDEX.repeat(12)[:COLUMNS] ** -0.5,
    "more repeats than the block is wide": lambda _: INDEX.repeat(17)[:COLUMNS] ** -0.5,
    "close pairs": lambda error: INDEX.repeat(2)[:COLUMNS] ** -0.5 * (1 - 3 * error * INDEX),
    "a faint spike on a flat spectrum": lambda error: np.r_[1 + 2 * error, np.ones(COLUMNS - 1)],
    "a faint spike on a plateau": lambda error: np.r_[
        1 + 3 * error, np.ones(100), np.full(50, 0.5)
    ],
    "a plateau at the floor": lambda error: np.r_[3, 2, 1, np.full(100, error / 100)],
}
both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def with_singular_values(sigma, rows=ROWS, columns=COLUMNS):
    """A centred matrix with exactly these singular values."""
    rng = np.random.default_rng(0)
    left = np.linalg.qr(np.c_[np.ones(rows), rng.standard_normal((rows, len(sigma)))])[0][:, 1:]
    return (left * sigma) @ np.linalg.qr(rng.standard_normal((columns, len(sigma))))[0].T


def decaying():
    return with_singular_values(100 / INDEX)


def iterate(X, k=K, **options):
    model = gpupca.fit(X, k, svd_solver="randomized", **options)
    assert model.report.solver == "randomized"
    return model


@both_types
@pytest.mark.parametrize("name", SPECTRA)
def test_hard_spectra(xp, name, dtype):
    X = with_singular_values(SPECTRA[name](CONTRACT[np.dtype(dtype)][0])).astype(dtype)
    assert_meets_contract(iterate(xp.asarray(X)), X)


@both_types
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("option", ["scale", "center", "sample_weight"])
def test_options_with_a_large_mean(xp, option, wide, dtype):
    X = ((decaying().T if wide else decaying()) + 1e4).astype(dtype)
    value = {"scale": True, "center": False, "sample_weight": np.arange(len(X)) % 4}[option]
    assert_meets_contract(iterate(xp.asarray(X), **{option: value}), X, **{option: value})


@pytest.mark.parametrize(
    ("dtype", "unit"),
    [("float32", 1e30), ("float32", 1e-30), ("float64", 1e140), ("float64", 1e-140)],
)
def test_huge_and_tiny_values(xp, dtype, unit):
    X = (decaying() * unit).astype(dtype)
    assert_meets_contract(iterate(xp.asarray(X)), X)


@both_types
@pytest.mark.parametrize("center", [True, False])
def test_few_distinct_values_whose_rounding_is_biased(xp, center, dtype):
    groups = np.random.default_rng(0).integers(0, 12, 600)
    X = (0.1 * np.eye(12)[groups].repeat(40, axis=1) + 0.03).astype(dtype)
    assert_meets_contract(iterate(xp.asarray(X), center=center), X, center=center)


def test_restarts_lose_nothing():
    X = np.eye(ROWS, COLUMNS) + np.eye(ROWS, COLUMNS, 1)  # its leading gaps are near 1/n²
    model = iterate(X)
    assert model.report.passes > 30  # the basis holds six blocks
    assert_meets_contract(model, X)


def test_components_past_the_rank_are_null(xp):
    X = with_singular_values([3, 2, 1]).astype(np.float32)
    assert iterate(xp.asarray(X)).report.rank == 3
    assert iterate(xp.ones((ROWS, COLUMNS))).report.rank == 0


def test_easy_float32_data_stays_in_float32_and_takes_few_passes():
    report = iterate(decaying().astype(np.float32)).report
    assert report.precision == "float32"
    assert report.passes <= 9


def test_tol_buys_passes():
    X = with_singular_values(INDEX**-0.3)
    exact, rough = iterate(X), iterate(X, tol=1e-3)
    assert rough.report.passes < exact.report.passes
    assert_allclose(rough.singular_values, INDEX[:K] ** -0.3, rtol=1e-3)


def test_it_repeats_bit_for_bit_and_a_seed_changes_only_the_last_digits(xp):
    X = xp.asarray(decaying())
    first = to_host(iterate(X).components)
    assert_array_equal(to_host(gpupca.fit(X, K, svd_solver="arpack").components), first)
    seeded = to_host(iterate(X, random_state=1).components)
    assert (seeded != first).any()
    assert_allclose(seeded, first, atol=1e-8)


def test_float32_arithmetic_that_cannot_meet_the_contract_warns():
    with pytest.warns(gpupca.AccuracyWarning, match="precision='auto'"):
        iterate(decaying(), precision="float32")


def test_a_matrix_too_small_to_iterate_on_takes_the_direct_route():
    X = decaying()[:, :30]
    model = gpupca.fit(X, K, svd_solver="randomized")
    assert model.report.solver == "gram"
    assert_meets_contract(model, X)


def test_slow_convergence_gives_way_to_the_direct_route_early(monkeypatch):
    monkeypatch.setattr(
        gpupca.solvers, "iteration_budget", lambda problem: 12 * plan.cheapest(problem).step_seconds
    )
    X = np.eye(ROWS, COLUMNS) + np.eye(ROWS, COLUMNS, 1)
    model = gpupca.fit(X, K, svd_solver="randomized")
    assert model.report.solver == "gram"
    assert model.report.passes < 20
    assert_meets_contract(model, X)


def test_with_no_other_route_an_unfinished_iteration_warns(monkeypatch):
    monkeypatch.setattr(gpupca.solvers, "iteration_budget", lambda *_: math.inf)
    monkeypatch.setattr(lanczos, "MOST_STEPS", 3)
    sigma = INDEX**-0.1
    with pytest.warns(gpupca.AccuracyWarning):
        model = iterate(with_singular_values(sigma))
    error = np.abs(model.singular_values / sigma[:K] - 1)
    assert (error < model.report.error_estimate).all()


@pytest.mark.parametrize("kind", ["decaying", "repeated", "rank 3"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("fraction", [0.3, 0.62])
def test_a_fraction_grows_its_count_until_it_is_met(fraction, dtype, kind, monkeypatch):
    monkeypatch.setattr(gpupca.solvers, "routes", lambda problem: ["randomized"])
    monkeypatch.setattr(gpupca.solvers, "iteration_budget", lambda problem: math.inf)
    index = np.arange(1.0, 501)
    sigma = {
        "decaying": index**-0.55,
        "repeated": index.repeat(12)[:500] ** -1.0,
        "rank 3": np.ones(3),
    }[kind]
    X = with_singular_values(sigma, 600, 500).astype(dtype)
    model = gpupca.fit(X, fraction)
    assert model.report.solver == "randomized"
    assert model.n_components == np.searchsorted(np.cumsum(sigma**2), fraction * sigma @ sigma) + 1
    assert_meets_contract(model, X)


def test_a_fraction_that_needs_most_components_gives_way_early(monkeypatch):
    monkeypatch.setattr(gpupca.solvers, "routes", lambda problem: ["randomized"])
    X = np.random.default_rng(0).standard_normal((600, 500), np.float32)
    model = gpupca.fit(X, 0.9)
    assert model.report.solver == "gram"
    assert model.report.passes <= 8
    assert_meets_contract(model, X)


def test_a_fraction_whose_count_outgrows_a_second_start_gives_way(monkeypatch):
    """Its block would be too wide for the basis to hold two, and no step would then end it."""
    monkeypatch.setattr(gpupca.solvers, "routes", lambda problem: ["randomized"])
    monkeypatch.setattr(gpupca.solvers, "iteration_budget", lambda problem: math.inf)
    monkeypatch.setattr(plan, "cheapest", lambda problem: plan.Plan(8, 10, 10, 1.0))
    X = with_singular_values(np.geomspace(1, 1e-3, 7).repeat(8), 180, 160)
    model = gpupca.fit(X, 1 - 1e-9)
    assert model.report.passes <= 20
    assert_meets_contract(model, X)


@both_types
@pytest.mark.parametrize("k", [K, 0.5])
@pytest.mark.parametrize("name", SPECTRA)
def test_hard_spectra_in_a_formed_gram(xp, name, k, dtype, monkeypatch):
    monkeypatch.setattr(Rates, "eigh", lambda *_: 0.05)  # so that the leading pairs are sought
    X = with_singular_values(SPECTRA[name](CONTRACT[np.dtype(dtype)][0])).astype(dtype)
    assert_meets_contract(gpupca.fit(iter([xp.asarray(X)]), k), X)
