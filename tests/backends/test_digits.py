"""Grams from randomly rounded digits: their errors against the bound, and fits that rest on it."""

import pickle

import degenerate
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_array_less
from reference import assert_meets_contract, with_condition, with_decay

import gpupca
from benchmarks.cards import CARDS
from gpupca.backends import backend_named, to_host
from gpupca.backends.base import FLOAT32, Arithmetic
from gpupca.matrix.centred import CentredMatrix
from gpupca.matrix.weights import read_weights
from gpupca.solvers import estimate
from gpupca.sources.opening import open_input


@pytest.fixture(autouse=True)
def digits_at_every_size(cupy, monkeypatch):
    monkeypatch.setattr(backend_named("cuda"), "peaks", CARDS["T4"].peaks)
    monkeypatch.setattr("gpupca.solvers.direct.predict._TRIVIAL_WORK", 0)


def layer_normed(rng, m, n):
    X = rng.standard_normal((m, n))
    return (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)


def with_outliers(rng, m, n):
    X = with_decay(rng, m, n, 0.5)
    X[rng.integers(m, size=3), :3] *= 3000
    return X


KINDS = {
    "decaying": lambda rng, m, n: with_decay(rng, m, n, 0.5) + 3,
    "steep": lambda rng, m, n: with_condition(rng, m, n, 1e7),
    "log counts": lambda rng, m, n: np.log1p(rng.poisson(rng.gamma(0.3, 1, n), (m, n))),
    "outliers": with_outliers,
    "layer norm": layer_normed,
    "copies": lambda rng, m, n: np.tile(rng.standard_normal((m, 4)), n // 4),
    "two rows": lambda rng, m, n: rng.standard_normal((2, n))[rng.integers(2, size=m)],
    "white": lambda rng, m, n: np.linalg.svd(layer_normed(rng, n, m).T, full_matrices=False)[0],
    "units": lambda rng, m, n: with_decay(rng, m, n, 1) * np.geomspace(1e-36, 1e36, n),
}


def make(kind, m=1500, n=24):
    return KINDS[kind](np.random.default_rng(0), m, n).astype(np.float32)


def errors_and_bounds(cupy, X, digits, weights=None):
    """Of every eigenvalue of the Gram of the shorter side."""
    source = open_input(cupy.asarray(X), None).source
    matrix = CentredMatrix(source, read_weights(weights, len(X), source.home), True, False, 1)
    with source.backend.active():
        form = matrix.gram if len(X) >= X.shape[1] else matrix.row_gram
        gram = form(Arithmetic("int8", FLOAT32, digits=digits))
        values, vectors = np.linalg.eigh(to_host(gram.matrix))
        bounds = estimate.gram_error(gram, values[::-1], vectors.T[::-1]).likely
    A = X - np.average(X.astype(float), axis=0, weights=weights)
    exact = np.linalg.svd(A if weights is None else A * weights[:, None] ** 0.5, compute_uv=False)
    return np.abs(values[::-1] - exact**2), bounds + estimate.eigensolver_bound(
        exact**2, len(exact)
    )


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "units"])
@pytest.mark.parametrize("digits", [2, 3])
def test_the_bound_holds(cupy, kind, digits):
    X, weights = make(kind), np.random.default_rng(1).exponential(size=1500) ** 4
    for arguments in ((X, digits), (X, digits, weights), (X.T, digits)):
        assert_array_less(*errors_and_bounds(cupy, *arguments))


@pytest.mark.parametrize("kind", ["copies", "white"])
def test_the_bound_is_close_among_many_equal_values(cupy, kind):
    """The eigensolver finds the worst direction, beyond seven deviations of any fixed one."""
    errors, bounds = errors_and_bounds(cupy, make(kind, 600, 300), 2)
    assert 0.1 < (errors / bounds).max() < 1


def test_equal_tiles_round_independently(cupy, monkeypatch):
    monkeypatch.setattr("gpupca.backends.cuda.backend.TILE_BYTES", 4 * 256 * 8)
    X = make("decaying", 256, 8)
    once, repeated = (errors_and_bounds(cupy, np.tile(X, (t, 1)), 2)[0].max() for t in (1, 100))
    assert repeated < 30 * once  # it would be 100 times


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [False, True])
def test_arrays_and_merged_streams_meet_the_contract(cupy, kind, scale):
    X = make(kind)
    x = cupy.asarray(X)
    shard = pickle.loads(pickle.dumps(gpupca.Accumulator().update(x[:700])))
    stream = gpupca.Accumulator().update(x[700:]).merge(shard)
    for k in (None, 3):
        for model in gpupca.fit(x, k, scale=scale), stream.fit(k, scale=scale):
            assert model.report.precision == "int8"
            assert_meets_contract(model, X, scale=scale)


@pytest.mark.parametrize("kind", KINDS)
def test_wide_and_weighted_data_meets_the_contract(cupy, kind):
    X = make(kind).T
    weights = np.geomspace(1e-20, 3, len(X)) * (np.arange(len(X)) % 5 > 0)
    for options in ({}, {"sample_weight": weights + 2 * (weights > 1e-3), "center": False}):
        model = gpupca.fit(cupy.asarray(X), 6, **options)
        assert (model.report.solver, model.report.precision) == ("row_gram", "int8")
        assert_meets_contract(model, X, **options)


def test_a_shard_merged_with_itself_keeps_its_bound(cupy):
    X = make("copies", 300)
    stream = gpupca.Accumulator().update(cupy.asarray(X))
    first = stream.fit().report.error_estimate[:4]
    for _ in range(6):
        stream.merge(pickle.loads(pickle.dumps(stream)))
    assert_meets_contract(stream.fit(), np.tile(X, (64, 1)))
    assert (to_host(stream.fit().report.error_estimate[:4]) >= 0.99 * to_host(first)).all()


def test_float64_batches_may_follow_digits(cupy):
    X = make("layer norm")
    stream = gpupca.Accumulator().update(cupy.asarray(X)).merge(gpupca.Accumulator())
    stream = pickle.loads(pickle.dumps(stream)).update(cupy.asarray(X, float))
    exact = np.linalg.svd(X - X.mean(axis=0, dtype=float), compute_uv=False) * 2**0.5
    errors = np.abs(to_host(stream.fit().singular_values) - exact)
    assert_array_less(errors, 1e-5 * exact + 1e-7 * exact[0])


@pytest.mark.parametrize("dtype", ["float32", "float16", ml_dtypes.bfloat16])
def test_the_rank_is_that_of_float64(cupy, dtype):
    X = make("layer norm").astype(dtype)
    x = cupy.asarray(X)
    assert gpupca.fit(x).report.rank == gpupca.fit(iter([x])).report.rank == 23


@pytest.mark.parametrize("dtype", ["uint8", "int8", "bool"])
@pytest.mark.parametrize("shape", [(3000, 20), (20, 3000)])
def test_bytes_meet_the_float64_contract(cupy, dtype, shape):
    X = np.random.default_rng(0).poisson(1 if dtype == "bool" else 40, shape).astype(dtype)
    model = gpupca.fit(cupy.asarray(X), 4)
    assert model.report.precision == "int8"
    assert_meets_contract(model, X)
    X[:, 1] = X[:, 0]  # which no Gram resolves
    assert_meets_contract(gpupca.fit(cupy.asarray(X)), X)
    assert_meets_contract(gpupca.Accumulator().update(cupy.asarray(X)).fit(), X)


def test_dask_chunks_that_are_read_again(cupy):
    X = make("decaying").T
    model = gpupca.fit(pytest.importorskip("dask.array").from_array(X, 500), 4, device="cuda")
    assert (model.report.solver, model.report.precision) == ("row_gram", "int8")
    assert_meets_contract(model, X)


def test_fits_repeat_bit_for_bit_and_follow_the_seed(cupy):
    x = cupy.asarray(make("decaying"))
    fits = [gpupca.fit(x, 3, tol=1e-3, random_state=seed).components.get() for seed in (1, 1, 2)]
    assert_array_equal(fits[0], fits[1])
    assert (fits[0] != fits[2]).any()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_bad_value_is_named(cupy, value, dtype):
    X = make("decaying", 70_000, 4).astype(dtype)
    X[1001, 2] = value
    with pytest.raises(ValueError, match="row 1001, column 2"):
        gpupca.fit(cupy.asarray(X), sample_weight=np.arange(len(X)) != 1001)
    with pytest.raises(ValueError, match="row 1001, column 2"):
        gpupca.Accumulator().update(cupy.asarray(X))
    with pytest.raises(ValueError, match="row 2, column 1001"):
        gpupca.fit(cupy.asarray(X[:2000].T))


@pytest.mark.parametrize("seed", range(20))
def test_degenerate_data(cupy, seed):
    case = degenerate.draw(seed, 2**13)
    route = "array" if case.route in ("sparse", "iteration") else case.route
    degenerate.check(case._replace(X=case.X.astype(np.float32), route=route), cupy.asarray)
