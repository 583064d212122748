"""The operations and bytes that a card with slow FP64 spends on each value, on the emulator."""

import platform
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from counting import counted
from reference import assert_meets_contract, with_decay, with_spectrum

import gpupca
from benchmarks import expected
from benchmarks.cards import CARDS
from gpupca.backends.cuda.rates import Peaks

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it counts x86 instructions")


@pytest.fixture
def slow(emulator, monkeypatch):
    monkeypatch.setattr("gpupca.solvers.direct.predict._TRIVIAL_WORK", 0)
    emulator.reset(89, is_counting=True)
    return emulator


def data(m, n, dtype="float32", kappa=10):
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.standard_normal((n, n)))[0] * np.geomspace(1, 1 / kappa, n)
    return (rng.standard_normal((m, n)) @ mixing.T + 100 * (kappa < 100)).astype(dtype)


def per_value(emulator, work, half, whole):
    """For each further value, which leaves out the n × n work."""
    fewer, more = (counted(emulator, work, X) for X in (half, whole))
    values = np.prod(whole.shape) - np.prod(half.shape)
    extra = {
        name: getattr(more, name) - getattr(fewer, name) for name in vars(more) if name != "kernels"
    }
    moved = extra["read"] + extra["written"]
    return expected.Work(moved / values, extra["int8"] / values, extra["float64"] / values)


def per_row_value(emulator, cupy, work, X):
    X = cupy.asarray(X)
    return per_value(emulator, work, X[: len(X) // 2], X)


def stream(X, **options):
    with mock.patch("gpupca.backends.cuda.backend.CudaBackend.batch_values", 0):  # no buffer
        gpupca.Accumulator().update(X, **options).fit(2)


@pytest.mark.parametrize(
    ("shape", "dtype", "work", "digits"),
    [
        ((16384, 8), "float32", lambda X: gpupca.fit(X, 2, tol=1e-3), 2),
        ((8192, 16), "float32", gpupca.fit, 3),
        ((16384, 16), "float16", lambda X: gpupca.fit(X, 8), 3),
        ((1024, 384), "float32", lambda X: gpupca.fit(X, tol=1e-3), 3),
        ((2**15, 8), ml_dtypes.bfloat16, stream, 4),
    ],
    ids=["two digits", "narrow", "half", "in bands", "stream"],
)
def test_a_gram_takes_the_work_that_the_expected_times_assume(
    slow, cupy, shape, dtype, work, digits
):
    X = data(*shape, dtype)
    found = per_row_value(slow, cupy, work, X)
    assumed = expected.digit_work(shape[1], X.itemsize, digits)
    np.testing.assert_allclose(found, assumed, rtol=0.05)


@pytest.mark.parametrize(
    "work",
    [
        lambda X: gpupca.fit(X, scale=True, sample_weight=np.arange(len(X)) % 3 / 7),
        lambda X: gpupca.fit(X, 4, center=False),
        lambda X: gpupca.fit(X.get(), 4, device="cuda"),
        lambda X: stream(X, sample_weight=np.arange(len(X)) % 2),
        lambda X: gpupca.fit(iter([X[i : i + 500] for i in range(0, len(X), 500)]), 4),
    ],
    ids=["weighted", "uncentred", "from the host", "masked stream", "small batches"],
)
def test_at_most_two_float64_operations_for_each_value(slow, cupy, work):
    found = per_row_value(slow, cupy, work, data(4096, 32, kappa=1e3))
    assert found.int8
    assert 1 <= found.float64 <= 2


def test_null_components_and_a_faint_tail_take_a_second_pass_of_digits(slow, cupy):
    X = data(4096, 4, kappa=1e2) @ np.random.default_rng(1).standard_normal((4, 32), np.float32)
    for k in (None, 4):
        found = per_row_value(slow, cupy, lambda X, k=k: gpupca.fit(X, k), X)
        assert found.int8 <= (3**2 + 4**2) * 2 * 32
        assert found.float64 <= 2.05  # X is read four times


def test_wide_data_takes_little_float64_beyond_its_components(slow, cupy):
    X = cupy.asarray(data(2048, 256).T, order="C")
    found = per_value(slow, lambda X: gpupca.fit(X, 2, scale=True), X[:, :1024], X)
    assert found.int8
    assert found.float64 <= 3  # X is read four times: for the means, twice for digits, for the axes


@pytest.mark.parametrize("shape", [(4096, 256), (256, 4096)])
def test_iteration_takes_little_float64_in_each_pass(slow, cupy, shape):
    X = cupy.asarray(with_decay(np.random.default_rng(0), *shape, 1) + 100, "float32")
    counts = slow.count()
    passes = gpupca.fit(X, 4, svd_solver="randomized").report.passes
    assert counts.float64 / X.size / passes <= 2


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-4])
@pytest.mark.parametrize("is_wide", [False, True])
def test_a_faint_tail_is_measured_in_float32(slow, cupy, noise, is_wide):
    rng = np.random.default_rng(0)
    X = with_spectrum(rng, 2000, 200, [5.0, 4, 3]) + noise * rng.standard_normal((2000, 200))
    X = (X.T if is_wide else X).astype(np.float32)
    counts = slow.count()
    model = gpupca.fit(cupy.asarray(X), 3, svd_solver="randomized")
    assert counts.kernels.count("prepare<float, double>") <= is_wide  # for a few sampled rows
    assert_meets_contract(model, X)


def test_sparse_tiles_take_digits(slow):
    X = scipy.sparse.random_array((4096, 32), density=0.2, dtype="f4", rng=np.random.default_rng(0))
    assert counted(slow, gpupca.fit, X.tocsr(), 4, device="cuda").int8


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("method", ["transform", "reconstruction_error", "hotelling_t2"])
def test_scoring_takes_no_float64_and_keeps_a_large_mean_out(slow, cupy, dtype, method):
    X = data(8192, 16, dtype)
    model = gpupca.fit(X, 4)
    score = getattr(model, method)
    exact = score(X.astype(float))
    np.testing.assert_allclose(score(cupy.asarray(X)).get(), exact, atol=1e-6 * abs(exact).max())
    assert per_row_value(slow, cupy, score, X).float64 < 0.01


def test_an_update_neither_factorises_nor_waits_much(slow, cupy, monkeypatch):
    """Even for a batch of fewer rows than twice its columns."""
    monkeypatch.setattr("gpupca.backends.cuda.backend.CudaBackend.batch_values", 0)
    X = cupy.asarray(data(600, 320, ml_dtypes.bfloat16))
    accumulator = gpupca.Accumulator().update(X)
    for routine in ("cholesky", "qr", "eigh", "svd"):
        monkeypatch.delattr(cupy.linalg, routine)
    counts = counted(slow, accumulator.update, X)
    assert counts.synchronisations <= 3
    assert counts.float64 <= 2 * X.size + 30 * 320**2


@pytest.mark.parametrize("n", [200, 256])
def test_a_float64_gram_forms_one_triangle(slow, cupy, n):
    X = data(1024, n, "float64")
    assert per_row_value(slow, cupy, lambda X: gpupca.fit(X, 2), X).float64 < 1.1 * n


def test_the_published_expected_times_are_current():
    assert expected.table() in expected.PAGE.read_text("utf-8")


@pytest.mark.parametrize(
    ("card", "vendors"),
    [
        ("T4", (8.1e12, 0.25e12, 130e12, 320e9)),
        ("L4", (30.3e12, 0.47e12, 242e12, 300e9)),
        ("RTX 4090", (82.6e12, 1.29e12, 661e12, 1008e9)),
        ("A100", (19.5e12, 19.5e12, 624e12, 2039e9)),
        ("H100", (66.9e12, 66.9e12, 1979e12, 3350e9)),
    ],
)
def test_rates_from_attributes_are_the_vendors(card, vendors):
    assert CARDS[card].peaks[:4] == pytest.approx(vendors, rel=0.09)


def test_a_card_without_integer_tensor_cores_has_no_digits():
    ladder = Peaks.of({"MultiProcessorCount": 28}, 61).ladder(1000, np.dtype("float32"))
    assert [(rung.name, rung.speedup > 1) for rung in ladder] == [
        ("float32", True),
        ("float64", False),
    ]


def test_the_ratio_outranks_the_capability_and_missing_attributes_have_stand_ins():
    assert not CARDS["H100"]._replace(float64_ratio=64).peaks.widening_is_free  # an H20
    for capability, is_fast in [(70, False), (86, False), (90, True), (120, False)]:
        peaks = Peaks.of({"MultiProcessorCount": 80, "ClockRate": 0}, capability)
        assert peaks.widening_is_free == is_fast
        assert min(peaks.float32, peaks.float64, peaks.memory) > 1e11
