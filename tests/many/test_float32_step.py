"""Long float32 matrices on the CPU, whose Grams are tried in float32 with probes."""

import degenerate_stacks
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import assert_meets_contract, with_condition

import gpupca
from gpupca.backends import CPU, stacks_on
from gpupca.backends.probes import random_probes
from gpupca.backends.stacks import Rows


def matrices(m, n, *kappas):
    rng = np.random.default_rng(0)
    return np.array([with_condition(rng, m, n, kappa) + 3 for kappa in kappas], "f4")


def routes(models):
    return [(model.report.precision, model.report.passes) for model in models]


@pytest.mark.parametrize("shape", [(450, 28), (1001, 37), (1024, 64), (1700, 105)])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_easy_matrices_take_float32_and_meet_the_contract(shape, options, is_weighted):
    X = matrices(*shape, 1.5, 1.5) - (0 if options.get("center", True) else 3)
    weights = np.random.default_rng(1).choice([0, 0.3, 1, 2], X.shape[:2]) if is_weighted else None
    models = gpupca.fit_many(X, 9, sample_weight=weights, **options)
    assert routes(models) == [("float32", 1)] * 2
    for i, model in enumerate(models):
        own = weights[i] if is_weighted else None
        assert_meets_contract(model, X[i], sample_weight=own, **options)


def test_each_matrix_takes_its_own_route_whatever_its_neighbours(tmp_path):
    X = matrices(2048, 32, 2, 1e3, 2, 2, 2)
    X[2, 100:102] += [[30], [-30]]  # rows that the sample does not show
    X[3, :, 5] = 0.1
    models = gpupca.fit_many(X)
    single, double = ("float32", 1), ("float64", 1)
    assert routes(models) == [single, double, ("float64", 2), double, single]
    models.save(tmp_path / "many.npz")
    assert routes(gpupca.load(tmp_path / "many.npz")) == routes(models)
    for i, model in enumerate(models):
        assert_meets_contract(model, X[i])
        assert_array_equal(gpupca.fit_many(X[i : i + 1]).components[0], model.components)


@pytest.mark.parametrize("n", [29, 100])
def test_the_probes_measure_the_rounding(n):
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((1, 16 * n, 1))
    X = (0.7 * np.sign(shared + rng.standard_normal((1, 16 * n, n)))).astype("f4")
    moments, grams = stacks_on(CPU).gram(X, Rows(False, np.full(1, 16.0 * n)), 1)
    _, misses, sizes = (part[..., 0] for part in moments.probed)
    upper = np.triu(grams[..., 0])
    error = upper + np.triu(upper, 1).T - X[0].T.astype(float) @ X[0]
    expected = (error @ (random_probes(n, len(misses)) / sizes[:, None])).T
    # Their own products round too, which is noise about the true error unless whole rows repeat.
    assert np.vdot(misses, expected) / np.vdot(expected, expected) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("fault", ["tiny column", "huge column", "tiny weights", "light outliers"])
def test_what_float32_cannot_hold_takes_float64(fault):
    X, weights = matrices(1024, 32, 2), np.ones((1, 1024))
    if fault == "tiny weights":
        X[0, :500] *= 1e30
        weights[0, :500] = 1e-80
    elif fault == "light outliers":  # they draw the pivot away from the only rows that count
        X[0, 1:4] = 1000 + X[0, 1:4] / 100
        weights[0, 1:4] = 1e12
    else:
        X[0, :, 7] *= 1e-25 if fault == "tiny column" else 1e25
    models = gpupca.fit_many(X, 2, scale=True, sample_weight=weights)
    assert routes(models) == [("float64", 1)]
    assert_meets_contract(models[0], X[0], scale=True, sample_weight=weights[0])


@pytest.mark.parametrize(("is_sampled", "by_weights"), [(False, False), (True, True)])
def test_rows_that_float32_sums_would_drop_are_counted(is_sampled, by_weights):
    """After a large row, a tile's sums lose the faint ones, and so do the probes' images."""
    rng, (m, n) = np.random.default_rng(0), (16384, 128)
    axis, row = rng.choice([-1.0, 1.0], n), np.arange(m)
    X = rng.choice([-1.0, 1.0], (m, n))
    X -= np.outer(X @ axis, axis) * (-1 if is_sampled else 0.4) / n
    is_faint = (row % 64 > 0) & (is_sampled | (row // 64 % (m // (6 * n)) > 0))
    X[is_faint] = rng.choice([-1.0, 1.0], (is_faint.sum(), 1)) * axis
    sizes = np.where(is_faint, 2**-14.5, 1.0)
    X, weights = (X, sizes**2) if by_weights else (X * sizes[:, None], None)
    X, k = X.astype("f4"), 1 if is_sampled else None
    model = gpupca.fit_many(X, k, sample_weight=weights)[()]
    assert_meets_contract(model, X, sample_weight=weights)
    assert model.report.precision == "float64"


def test_a_nan_in_rows_that_were_not_sampled_is_named():
    X = matrices(1024, 30, 2, 2)
    X[1, 70, 0] = np.nan
    with pytest.raises(
        ValueError, match=r"index \[1\]: X contains NaN, first at row 70.*values\.$"
    ):
        gpupca.fit_many(X)


def test_long_degenerate_stacks_meet_the_contract():
    taken = {
        route
        for seed in range(3)
        for route in routes(degenerate_stacks.check(seed, 2**15, is_long=True))
    }
    assert {("float32", 1), ("float64", 1)} <= taken
