"""Streams: any batching and any order of merges gives the PCA of all the rows."""

import copy
import itertools
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_meets_contract, with_condition, with_decay, with_spectrum
from test_footprint import peak_bytes

import gpupca
from gpupca import Accumulator
from gpupca.backends import to_host
from gpupca.backends.base import Backend


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def short_blocks(monkeypatch):
    """Devices that ask for blocks of 64 rows, so that a small matrix goes through many merges."""
    monkeypatch.setattr(Backend, "batch_rows", 64)


def batches(X, length):
    return (X[start : start + length] for start in range(0, X.shape[0], length))


def accumulated(pieces, **options):
    accumulator = Accumulator(**options)
    for piece in pieces:
        accumulator.update(piece)
    return accumulator


def drifting(rng):
    return with_condition(rng, 6000, 12, 1e3) + np.linspace(0, 1e5, 6000)[:, None]


def degenerate(rng):
    X = with_condition(rng, 6000, 9, 10)
    return np.c_[X, X[:, :2], np.full(6000, 0.1)]


MATRICES = {
    "easy": lambda rng: with_decay(rng, 6000, 12, 0.5),
    "kappa 1e4": lambda rng: with_condition(rng, 6000, 12, 1e4),
    "kappa 1e13": lambda rng: with_condition(rng, 6000, 12, 1e13),
    "large mean": lambda rng: with_condition(rng, 6000, 12, 100) + 1e4,
    "drifting": drifting,
    "degenerate": degenerate,
    "rank 3": lambda rng: with_spectrum(rng, 6000, 12, np.array([3.0, 2, 1])),
    "sorted one-hot": lambda rng: np.eye(12)[np.sort(rng.integers(0, 12, 6000))],
    "repeated rows": lambda rng: np.tile(with_condition(rng, 8, 12, 10), (750, 1)),
}


@pytest.mark.usefixtures("short_blocks")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", MATRICES)
def test_any_split_and_merge_order_meets_the_contract(rng, name, dtype):
    X = MATRICES[name](rng).astype(dtype)
    pieces = np.split(X, np.sort(rng.integers(0, len(X), 200)))
    assert_meets_contract(gpupca.fit(iter(pieces)), X)

    parts = [accumulated(pieces[start : start + 10]) for start in range(0, len(pieces), 10)]
    while len(parts) > 1:
        other = parts.pop(rng.integers(len(parts)))
        parts[rng.integers(len(parts))].merge(other)
    assert parts[0].n_samples == len(X)
    assert_meets_contract(parts[0].fit(), X)


@pytest.mark.parametrize(("dtype", "kappa"), [("float32", 1e4), ("float64", 3), ("float64", 1e11)])
@pytest.mark.parametrize("length", [25, 75])
def test_batches_on_each_device(xp, rng, short_blocks, dtype, kappa, length):
    X = (with_condition(rng, 150, 6, kappa) + 100).astype(dtype)
    model = gpupca.fit(batches(xp.asarray(X), length))
    assert isinstance(model.components, xp.ndarray)
    assert model.report.passes == 1
    assert_meets_contract(model, X)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_summaries_too_wide_for_the_host_stay_on_the_gpu(cupy, rng, dtype):
    X = with_condition(rng, 700, 130, 1e6).astype(dtype)
    whole = Accumulator().update(cupy.asarray(X[:400])).merge(Accumulator().update(X[400:]))
    assert_meets_contract(whole.fit(scale=True), X, scale=True)


def test_host_batches_computed_on_the_gpu_come_back_as_numpy(cupy, rng):
    X = with_condition(rng, 500, 5, 1e9)
    model = gpupca.fit(batches(X, 100), device="cuda")
    assert isinstance(model.components, np.ndarray)
    assert model.report.device.startswith("cuda")
    assert_meets_contract(model, X)


def test_a_pickle_holds_no_gpu_array(cupy, rng):
    X = with_condition(rng, 300, 5, 10)
    saved = pickle.dumps(Accumulator().update(cupy.asarray(X)))
    assert b"cupy._core" not in saved
    assert_meets_contract(pickle.loads(saved).fit(), X)


def test_a_pickle_from_a_missing_gpu_fits_on_the_host(rng):
    X = with_condition(rng, 300, 5, 10)
    accumulator = Accumulator().update(X)
    state = accumulator.__getstate__()
    state["layout"] |= {"library": "cupy", "home": "cuda:99"}
    accumulator.__setstate__(state)
    model = pickle.loads(pickle.dumps(accumulator)).fit()
    assert isinstance(model.components, np.ndarray)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_thousands_of_merges_do_not_pile_up_rounding(monkeypatch, rng, dtype):
    monkeypatch.setattr(Backend, "batch_rows", 1)
    block = with_spectrum(rng, 4, 6, np.array([2.0, 1])).astype(dtype) + 3
    model = gpupca.fit(block for _ in range(4500))
    assert_meets_contract(model, np.tile(block, (4500, 1)))


@pytest.mark.usefixtures("short_blocks")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "options",
    [{"center": False}, {"scale": True, "ddof": 0}, {"center": False, "scale": True}],
    ids=str,
)
def test_options_apply_afterwards(rng, dtype, options):
    X = (degenerate(rng) * np.geomspace(1e-5, 1e5, 12) + 2).astype(dtype)
    assert_meets_contract(accumulated(batches(X, 500)).fit(**options), X, **options)


@pytest.mark.parametrize("wanted", [2, 0.9, "mle"])
def test_a_stream_gives_the_same_model_as_an_array(rng, wanted):
    X = with_spectrum(rng, 900, 10, np.array([9.0, 6, 4])) + 0.1 * rng.standard_normal((900, 10))
    model = gpupca.fit(batches(X, 50), wanted, whiten=True)
    expected = gpupca.fit(X, wanted, whiten=True)
    assert model.n_components == expected.n_components
    assert model.noise_variance == pytest.approx(expected.noise_variance, rel=1e-9)
    assert_allclose(model.transform(X), expected.transform(X), atol=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fewer_rows_than_features(rng, dtype):
    X = with_condition(rng, 7, 30, 1e3).astype(dtype)
    model = gpupca.fit(batches(X, 1))
    assert (model.n_components, model.report.rank) == (7, 6)
    assert_meets_contract(model, X)


@pytest.mark.usefixtures("short_blocks")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_constant_column_stays_exactly_constant(rng, dtype):
    X = degenerate(rng).astype(dtype)
    model = accumulated(batches(X, 37)).fit(scale=True)
    assert (model.scale[-1], model.mean[-1], model.report.rank) == (1, X[0, -1], 9)


@pytest.mark.usefixtures("short_blocks")
def test_a_huge_mean_costs_the_scores_nothing(rng):
    spread = rng.integers(-99, 99, (2000, 3)).astype(float)
    model = gpupca.fit(batches(spread + 2.0**50, 30))
    expected = (spread - spread.mean(axis=0)) @ model.components.T
    assert_allclose(model.transform(spread + 2.0**50), expected, atol=1e-11)


def test_integers_beyond_float64_stay_exact(rng):
    spread = rng.integers(-99, 99, (400, 3))
    model = gpupca.fit(batches(spread + 2**60, 20))
    assert_allclose(model.singular_values, gpupca.fit(spread).singular_values, rtol=1e-10)


@pytest.mark.usefixtures("short_blocks")
@pytest.mark.parametrize("length", [10, 100])
def test_weights_count_rows(xp, rng, length):
    X = with_condition(rng, 600, 5, 1e7) + 3
    weights = rng.integers(0, 4, 600).astype(float)
    weights[:200], weights[500:] = 0, 1
    accumulator = Accumulator().update(xp.asarray(X[500:]))
    for rows, part in zip(batches(X[:500], length), batches(weights[:500], length), strict=True):
        accumulator.update(xp.asarray(rows), xp.asarray(part))
    assert_meets_contract(accumulator.fit(), X, sample_weight=weights)


@pytest.mark.usefixtures("short_blocks")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [5, 400])
def test_sparse_batches_mix_with_dense_ones(rng, dtype, length):
    X = (rng.poisson(0.2, (1200, 8)) * 0.3).astype(dtype)
    X[:, 0], X[:, 1] = X[:, 0] + 1e4, X[:, 2]
    kinds = [sp.csr_array, np.asarray, sp.coo_matrix]
    pieces = (kinds[i % 3](piece) for i, piece in enumerate(batches(X, length)))
    assert_meets_contract(gpupca.fit(pieces), X)


@pytest.mark.parametrize("narrow_first", [True, False])
@pytest.mark.parametrize(("rows", "kappa"), [(2000, 1e9), (200_000, 10)])
def test_mixed_dtypes_take_the_wider(rng, narrow_first, rows, kappa):
    X = with_condition(rng, rows, 6, kappa)
    pieces = [X[1000:].astype(np.float32), X[:1000]][:: 1 if narrow_first else -1]
    merged = Accumulator().update(pieces[0]).merge(Accumulator().update(pieces[1]))
    for model in (gpupca.fit(iter(pieces)), merged.fit()):
        assert model.components.dtype == np.float64
        assert_meets_contract(model, np.vstack(pieces))


def test_results_are_in_the_batches_library(rng):
    torch = pytest.importorskip("torch")
    X = with_condition(rng, 200, 4, 10).astype(np.float16)
    model = gpupca.fit(iter(torch.from_numpy(X).split(30)))
    assert model.components.dtype == torch.float32
    assert_meets_contract(model, X)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_frames_are_matched_by_name(rng, dtype):
    frame = pd.DataFrame(with_condition(rng, 300, 3, 10), columns=list("abc"), dtype=dtype)
    accumulator = Accumulator().update(frame[:100]).update(frame[100:200][list("cab")])
    model = accumulator.merge(Accumulator().update(frame[200:][list("bca")])).fit()
    assert model.feature_names == accumulator.feature_names == list("abc")
    assert_meets_contract(model, frame.to_numpy())
    with pytest.raises(ValueError, match="no column 'c'"):
        accumulator.merge(Accumulator().update(frame.rename(columns={"c": "d"})))


def test_the_caller_may_reuse_its_buffer(xp, rng):
    X = with_condition(rng, 300, 4, 10)

    def refilled():
        buffer = xp.empty((3, 4))
        for piece in batches(X, 3):
            buffer[:] = xp.asarray(piece)
            yield buffer

    assert_meets_contract(gpupca.fit(refilled()), X)


@pytest.mark.parametrize("duplicate", [copy.copy, lambda a: pickle.loads(pickle.dumps(a))])
def test_copies_go_their_own_ways(rng, duplicate):
    X = with_condition(rng, 300, 4, 1e8)
    first = duplicate(Accumulator()).update(X[:100])
    second = duplicate(first)
    first.fit()
    first.update(X[100:200])
    second.update(X[200:])
    assert_meets_contract(first.fit(), X[:200])
    assert_meets_contract(second.fit(), np.vstack([X[:100], X[200:]]))


def test_merging_leaves_the_other_alone_and_takes_empty_ones(rng):
    X = with_condition(rng, 100, 4, 10)
    other = Accumulator().update(X)
    total = Accumulator().merge(other).merge(Accumulator()).merge(Accumulator().update(X[:0]))
    assert_meets_contract(total.merge(total).fit(), np.vstack([X, X]))
    assert_meets_contract(other.fit(), X)


def test_an_empty_batch_gives_the_width_but_not_the_dtype(rng):
    accumulator = Accumulator().update(np.empty((0, 3)))
    assert (accumulator.n_samples, accumulator.n_features) == (0, 3)
    assert accumulator.update(np.eye(3, dtype=np.float32)).fit().components.dtype == np.float32


@pytest.mark.usefixtures("short_blocks")
@pytest.mark.parametrize("rows", [10, 100])
@pytest.mark.parametrize("weight", [0, 1])
def test_a_refused_batch_changes_nothing(xp, rng, rows, weight):
    X = xp.asarray(with_condition(rng, 120, 4, 10).astype(np.float32))
    accumulator = accumulated(batches(X, 20))
    before = to_host(accumulator.fit().components)
    spoiled = np.ones((rows, 4))
    spoiled[7, 2], spoiled[9, 0] = np.nan, np.inf
    with pytest.raises(ValueError, match="NaN, first at row 127, column 2"):
        accumulator.update(xp.asarray(spoiled), np.full(rows, weight))
    with pytest.raises(ValueError, match="5 features, but the stream is expecting 4"):
        accumulator.update(np.ones((rows, 5)))
    with pytest.raises(ValueError, match="not negative"):
        accumulator.update(np.ones((rows, 4)), -np.ones(rows))
    with pytest.raises(ValueError, match="too large"):
        accumulator.update(1e200 * rng.random((rows, 4)))
    assert accumulator.n_samples == 120
    assert_array_equal(to_host(accumulator.fit().components), before, strict=True)


@pytest.mark.usefixtures("short_blocks")
def test_an_update_interrupted_after_any_step_changes_nothing(rng):
    X = with_condition(rng, 150, 4, 1e8)
    accumulator = accumulated(batches(X[:120], 30))  # the next batch sets off a merge
    before, original = accumulator.fit().components, sys.getprofile()

    def interrupt(frame, event, _):
        in_stream = frame.f_globals.get("__name__", "").startswith("gpupca.stream.")
        is_step = in_stream and frame.f_code is not Accumulator.update.__code__
        if event == "return" and is_step and not frame.f_code.co_name.startswith("<"):
            steps.append(frame.f_code.co_name)
            if len(steps) > allowed:
                raise KeyboardInterrupt

    for allowed in itertools.count():  # noqa: B007
        steps = []
        try:
            sys.setprofile(interrupt)
            accumulator.update(X[120:])
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(original)
        assert accumulator.n_samples == 120
        assert_array_equal(accumulator.fit().components, before)
    assert {"merge", "add"} <= set(steps)
    assert_meets_contract(accumulator.fit(), X)


def test_a_column_too_small_to_scale_is_refused(rng):
    X = rng.standard_normal((100, 2)) * [1, 1e-200]
    with pytest.raises(ValueError, match="too small"):
        gpupca.fit(batches(X, 10), scale=True)


@pytest.mark.parametrize("size", [1e-145, 1e145])
def test_extreme_units(rng, size):
    X = with_condition(rng, 400, 4, 1e4)
    model = gpupca.fit(batches(X * size, 100))
    assert_allclose(model.singular_values / size, gpupca.fit(X).singular_values, rtol=1e-10)


def test_too_many_features_are_refused_at_once():
    with pytest.raises(MemoryError, match=r"1,000,000 features.*memory map"):
        Accumulator().update(np.zeros((1, 10**6)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"svd_solver": "full"}, "read once"),
        ({"precision": "float32"}, "precision='auto'"),
        ({"sample_weight": [1, 1]}, "Accumulator"),
        ({"device": "tpu"}, "device must be"),
    ],
)
def test_options_that_cannot_apply_consume_nothing(options, message):
    stream = iter([np.eye(2)])
    with pytest.raises(ValueError, match=message):
        gpupca.fit(stream, **options)
    assert len(list(stream)) == 1


def test_too_many_components_are_refused_at_the_first_batch():
    stream = iter([np.eye(2)] * 3)
    with pytest.raises(ValueError, match="between 1 and 2"):
        gpupca.fit(stream, 3)
    assert len(list(stream)) == 2


def test_only_fit_takes_an_iterator():
    for method in (Accumulator().update, gpupca.fit(np.eye(2)).transform):
        with pytest.raises(TypeError, match="each batch in turn"):
            method(iter([np.eye(2)]))


def test_too_few_rows():
    with pytest.raises(ValueError, match="no rows"):
        gpupca.fit(iter([]))
    with pytest.raises(ValueError, match="1 sample"):
        Accumulator().update(np.ones((1, 3))).fit()


@pytest.mark.usefixtures("short_blocks")
def test_a_mixed_stream_has_the_contract_of_its_coarsest_rows(rng):
    X = with_condition(rng, 400, 4, 1e9)
    pieces = [X[:300].astype(np.float32), X[300:]]
    model, exact = gpupca.fit(iter(pieces)), gpupca.fit(np.vstack(pieces)).singular_values
    error = np.abs(model.singular_values - exact)
    assert model.singular_values.dtype == np.float64
    assert (error <= 1e-5 * exact + 1e-7 * exact[0]).all()
    assert (error <= (model.report.error_estimate + 1e-15) * exact).all()
    assert model.report.rank == 3  # the fourth is float32's rounding
    assert_meets_contract(gpupca.fit(iter(pieces), precision="float64"), np.vstack(pieces))
    assert_meets_contract(gpupca.fit(iter(pieces[::-1])), np.vstack(pieces))


def test_progress_counts_rows(capsys):
    gpupca.fit(iter([np.eye(3)] * 2), progress=True)
    assert "rows" in capsys.readouterr().err


def test_memory_does_not_grow_with_the_rows(rng):
    batch = rng.standard_normal((20_000, 8), np.float32)
    short, long = (peak_bytes(lambda n=n: gpupca.fit(iter([batch] * n))) for n in (20, 200))
    assert long < 1.2 * short


def test_a_huge_ill_conditioned_batch_is_read_in_tiles(rng):
    X = with_condition(rng, 500_000, 16, 1e10)
    assert peak_bytes(lambda: Accumulator().update(X)) < X.nbytes / 8


def test_memory_maps_are_read_and_written_in_tiles(rng, tmp_path):
    shape = (500_000, 32)
    X = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, shape)
    rng.standard_normal(dtype=np.float32, out=X)
    X = np.load(tmp_path / "x.npy", mmap_mode="r")
    out = np.lib.format.open_memmap(tmp_path / "z.npy", "w+", np.float64, shape)
    assert peak_bytes(lambda: gpupca.fit(X).transform(X, out=out)) < X.nbytes / 8
    assert_allclose(out[::1000], gpupca.fit(X).transform(X[::1000]), atol=1e-5)
