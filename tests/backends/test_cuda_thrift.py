"""A card with slow FP64 forms its digits' products once, and iterates without FP64 products."""

import math

import numpy as np
import pytest
from reference import assert_meets_contract, with_condition, with_decay, with_spectrum

import gpupca
from gpupca.matrix.sample import _spread
from gpupca.solvers.iteration import plan


@pytest.fixture(autouse=True)
def slow(emulator, monkeypatch):
    monkeypatch.setattr("gpupca.solvers.direct.predict._TRIVIAL_WORK", 0)
    emulator.reset(89)


def fit_and_count(emulator, cupy, X, k, **options):
    X = X.astype(np.float32)
    placed = X if "device" in options else cupy.asarray(X)
    counts = emulator.count()
    model = gpupca.fit(placed, k, **options)
    emulator.count()
    assert_meets_contract(model, X, scale=options.get("scale", False))
    return model.report, counts


def with_outliers(rng, m, n):
    X = with_decay(rng, m, n, 0.5)
    X[[1001, 2002], [0, 1]] = 300 * X.std()
    return X


KINDS = {
    "easy": lambda rng, m, n: with_decay(rng, m, n, 0.5) + 3,
    "outliers": with_outliers,
    "κ = 1e4": lambda rng, m, n: with_condition(rng, m, n, 1e4),
    "log counts": lambda rng, m, n: np.log1p(rng.poisson(np.geomspace(1e-3, 1, n), (m, n))),
    "rank 2": lambda rng, m, n: with_spectrum(rng, m, n, [2.0, 1]),
}


@pytest.mark.parametrize(
    ("kind", "k", "options", "digits"),
    [
        ("easy", 2, {}, 2),
        ("outliers", 2, {}, 3),
        ("κ = 1e4", 2, {}, 2),
        ("κ = 1e4", 4, {"device": "cuda"}, 3),
        ("κ = 1e4", None, {}, 3),
        ("log counts", 2, {"scale": True}, 3),
        ("rank 2", 4, {}, 4),
    ],
    ids=str,
)
def test_products_are_formed_once(emulator, cupy, kind, k, options, digits):
    m, n = 2**15, 16
    X = KINDS[kind](np.random.default_rng(0), m, n)
    report, counts = fit_and_count(emulator, cupy, X, k, **options)
    assert (report.precision, report.passes) == ("int8", 1)
    assert counts.int8 == pytest.approx(2 * m * (digits * n) ** 2, rel=0.05)
    if "device" not in options:
        assert counts.kernels.count("survey<float>") == 1
        assert counts.synchronisations <= 3


def test_a_survey_serves_its_own_tile_and_pivot_only(emulator, cupy, monkeypatch):
    monkeypatch.setattr("gpupca.backends.cuda.backend.TILE_BYTES", 4 * 512 * 8)
    X = with_decay(np.random.default_rng(0), 2048, 8, 0.5) * np.geomspace(1, 1e3, 2048)[:, None]
    assert fit_and_count(emulator, cupy, X, 2)[1].kernels.count("survey<float>") == 4
    X[_spread(64, len(X))] += 1e6  # the rows that give the first pivot
    assert fit_and_count(emulator, cupy, X, 1)[0].passes >= 2


INDEX = np.arange(1.0, 201)
SPECTRA = {
    "repeated": (INDEX.repeat(12)[:200] ** -0.5, "float32"),
    "falling": (0.6 ** INDEX[:40], "float32"),
    "steep": (0.03 ** INDEX[:30], "int8"),
    "rank 3": ([3.0, 2, 1], "int8"),
}


@pytest.mark.parametrize("name", SPECTRA)
def test_later_starts_stay_in_float32_or_give_way(emulator, cupy, monkeypatch, name):
    if name == "repeated":  # more often than the first block is wide
        monkeypatch.setattr(plan, "cheapest", lambda problem: plan.with_width(problem, 10, 8))
    sigma, precision = SPECTRA[name]
    X = with_spectrum(np.random.default_rng(0), 260, 200, sigma)
    report, counts = fit_and_count(emulator, cupy, X, 10, svd_solver="randomized")
    assert report.precision == precision
    assert "prepare<float, double>" not in counts.kernels


def test_with_no_room_for_a_gram_float64_finishes(emulator, cupy, monkeypatch):
    monkeypatch.setattr(gpupca.solvers, "direct_seconds", lambda problem: math.inf)
    X = with_spectrum(np.random.default_rng(0), 260, 200, SPECTRA["steep"][0])
    report, _ = fit_and_count(emulator, cupy, X, 10, svd_solver="randomized")
    assert (report.solver, report.precision) == ("randomized", "float64")
