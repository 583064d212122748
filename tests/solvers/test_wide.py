"""Data with far more columns than rows, through the Gram of its rows."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_meets_contract, with_condition, with_decay, with_spectrum

import gpupca
from gpupca.backends import to_host

ROWS, COLUMNS = 40, 900
both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit_and_check(xp, X, k=None, **options):
    model = gpupca.fit(xp.asarray(X), k, **options)
    assert model.report.solver.startswith("row_gram")
    assert_meets_contract(model, X, **options)
    return model


@pytest.mark.parametrize(
    ("dtype", "kappa"), [("float32", 10), ("float32", 1e5), ("float64", 1e3), ("float64", 1e12)]
)
def test_every_component_including_the_one_that_centring_removes(xp, rng, dtype, kappa):
    model = fit_and_check(xp, with_condition(rng, ROWS, COLUMNS, kappa).astype(dtype))
    assert model.report.rank == ROWS - 1


@both_types
@pytest.mark.parametrize("option", ["scale", "center", "sample_weight"])
def test_options_with_a_large_mean(xp, rng, option, dtype):
    X = (100 * with_decay(rng, ROWS, COLUMNS, 1) + 1e4).astype(dtype)
    X[:, 5] = 0.1
    value = {"scale": True, "center": False, "sample_weight": np.arange(ROWS) % 4}[option]
    fit_and_check(xp, X, 12, **{option: value})


@both_types
def test_components_past_the_rank_are_orthonormal_and_null(xp, rng, dtype):
    X = with_spectrum(rng, ROWS, COLUMNS, [3, 2, 1]).astype(dtype)
    assert fit_and_check(xp, X, 8).report.rank == 3


@both_types
def test_repeated_singular_values(xp, dtype):
    fit_and_check(xp, (0.1 * np.eye(ROWS).repeat(20, axis=1)).astype(dtype), 8)


@pytest.mark.parametrize(
    ("dtype", "unit"),
    [("float32", 1e30), ("float32", 1e-30), ("float64", 1e140), ("float64", 1e-140)],
)
def test_huge_and_tiny_values(xp, rng, dtype, unit):
    fit_and_check(xp, (with_decay(rng, ROWS, COLUMNS, 1) * unit).astype(dtype), 5)


@both_types
@pytest.mark.parametrize("axis", [0, 1])
def test_one_huge_row_or_column(xp, rng, axis, dtype):
    X = with_decay(rng, ROWS, COLUMNS, 0.5)
    np.moveaxis(X, axis, 0)[7] *= 1e5
    fit_and_check(xp, X.astype(dtype), 10)


@pytest.mark.parametrize("noise", [0, 1e-6])
@pytest.mark.parametrize("tall", [False, True])
@pytest.mark.parametrize(("step", "level"), [(0.03, 0.38), (0.155, 0.99), (0.1, 1.7)])
def test_copies_of_two_valued_rows_whose_rounding_adds_up(rng, step, level, tall, noise):
    pattern = np.eye(2)[np.arange(130) % 2].repeat(1200, axis=1)
    X = (level + step * (pattern + noise * rng.standard_normal(pattern.shape))).astype(np.float32)
    X = np.ascontiguousarray(X.T) if tall else X
    assert_meets_contract(gpupca.fit(X, 2, center=False), X, center=False)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize("order", ["C", "F"])
def test_genotypes_over_many_tiles(rng, order, dtype):
    frequencies = rng.beta(0.5, 2, (3, 8000))[np.arange(90) % 3]
    fit_and_check(np, rng.binomial(2, frequencies).astype(dtype, order), 4, scale=True)


def test_a_variance_fraction(xp, rng):
    X = with_decay(rng, ROWS, COLUMNS, 0.5)
    ratios = to_host(gpupca.fit(xp.asarray(X), 0.8).explained_variance_ratio)
    assert ratios[:-1].sum() <= 0.8 < ratios.sum()


def test_it_repeats_bit_for_bit(xp, rng):
    X = xp.asarray(with_decay(rng, ROWS, COLUMNS, 1).astype(np.float32))
    first, second = (to_host(gpupca.fit(X, 5).components) for _ in range(2))
    assert_array_equal(first, second)


def test_memory_is_a_small_part_of_the_input(rng):
    X = rng.random((500, 60_000), np.float32)
    tracemalloc.start()
    model = gpupca.fit(X, 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert_allclose(np.linalg.norm(model.transform(X), axis=0), model.singular_values, rtol=1e-5)
