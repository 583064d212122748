"""Whole fits through the CuPy backend, on both kinds of card."""

import os
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_meets_contract, with_condition, with_decay

import gpupca
from benchmarks.cards import CARDS
from gpupca.backends import backend_named, to_host


@pytest.mark.parametrize(
    ("m", "n", "kappa", "dtype"),
    [
        (3000, 5, 1e4, "float32"),
        (2000, 40, 3, "float32"),
        (2000, 150, 1e3, "float32"),
        (1500, 20, 1e10, "float64"),
        (30, 400, 1e3, "float32"),
    ],
)
@pytest.mark.parametrize("resident", [True, False], ids=["resident", "streamed"])
def test_fit_and_transform(cupy, card, m, n, kappa, dtype, resident):
    X = (with_condition(np.random.default_rng(0), m, n, kappa) + 3).astype(dtype)
    given = cupy.asarray(X) if resident else X
    model = gpupca.fit(given, device="cuda")
    assert model.report.device == card.name
    assert_meets_contract(model, X)
    scores = model.transform(given, device="cuda")
    assert type(scores) is type(model.components) is type(given)
    expected = (X - X.mean(axis=0, dtype=float)) @ cupy.asnumpy(model.components).T
    assert_allclose(cupy.asnumpy(scores), expected, atol=200 * np.finfo(dtype).eps)


def sample(m=700, n=40):
    return (with_condition(np.random.default_rng(0), m, n, 3) + 3).astype(np.float32)


def everything(X, fitted_on=None, **options):
    """A fit and each use of it, on the host."""
    model = gpupca.fit(X, 5, device=fitted_on, **options)
    scores = model.transform(X, device=fitted_on)
    others = model.inverse_transform(scores), model.reconstruction_error(X), model.hotelling_t2(X)
    return [to_host(a) for a in (model.singular_values, model.components, scores, *others)]


def assert_agree(found, expected, tolerance=1e-4):
    for a, b in zip(found, expected, strict=True):
        assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max())


@pytest.mark.parametrize(
    "view",
    [np.s_[::2, ::3], np.s_[::-1], np.s_[:, ::-1], np.s_[3:, 1:-3], np.s_[:20, ::-1]],
    ids=["strided", "rows reversed", "columns reversed", "window", "wide"],
)
@pytest.mark.parametrize("order", "CF")
def test_views(cupy, card, view, order):
    X = np.asarray(sample(), order=order)
    resident = cupy.asarray(X)
    assert_agree(everything(resident[view]), everything(X[view]))
    assert_array_equal(resident.get(), X)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(700, 40), (40, 700)])
def test_many_tiles(cupy, card, monkeypatch, shape, order):
    """Each pinned buffer is reused, and the last tile is short."""
    monkeypatch.setattr("gpupca.backends.cuda.backend.TILE_BYTES", 40_000)
    X = np.asarray(sample(*shape), order=order)
    options = {"scale": True, "sample_weight": np.arange(len(X)) % 3}
    expected = everything(X, **options)
    assert_agree(everything(X, "cuda", **options), expected)
    assert_agree(everything(cupy.asarray(X), **options), expected)


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("task", ["fit", "transform"])
def test_work_follows_what_is_pending_on_the_current_stream(cupy, hold, task, device):
    X = sample(40_000 if device else 700)  # enough for the CPU to use its threads
    model = gpupca.fit(X, 5)

    def run(values):
        if task == "fit":
            return to_host(gpupca.fit(values, 5, device=device).components)
        return to_host(model.transform(values, device=device))

    with cupy.cuda.Stream(non_blocking=True) as stream:
        source, late = cupy.asarray(X), cupy.zeros(X.shape, X.dtype)
        expected = run(source)
        hold(stream, seconds=0.1)
        late[...] = source
        assert_array_equal(run(late), expected)


def test_host_rows_are_scored_into_a_device_array_on_the_current_stream(cupy, hold):
    X = sample(40_000)
    model = gpupca.fit(X, 5)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        out = cupy.zeros((len(X), 5), X.dtype)
        hold(stream, seconds=0.1)
        out[...] = 0
        assert_agree([model.transform(X, out=out).get()], [model.transform(X)])


def test_a_model_serves_several_streams(cupy):
    X = sample()
    model, results = gpupca.fit(cupy.asarray(X), 5), []
    for _ in range(2):
        with cupy.cuda.Stream(non_blocking=True):
            results.append((model.transform(cupy.asarray(X)) @ model.components).get())
    assert_array_equal(*results)


@pytest.mark.parametrize("current", [0, 1])
@pytest.mark.parametrize("device", [None, "cpu", "cuda:0", "cuda:1"])
@pytest.mark.parametrize("shape", [(700, 40), (40, 700)])
def test_results_stay_on_the_datas_device(cupy, emulator, shape, device, current):
    X, weights = sample(*shape), np.arange(shape[0]) % 3
    with cupy.cuda.Device(1):
        resident, resident_weights = cupy.asarray(X), cupy.asarray(weights)
    with cupy.cuda.Device(current):
        found = everything(resident, device, sample_weight=resident_weights)
        model = gpupca.fit(resident, 5, device=device)
        assert model.report.device == (device or "cuda:1")
        assert model.components.device.id == model.transform(resident).device.id == 1
        assert cupy.cuda.runtime.getDevice() == current
    assert_agree(found, everything(X, sample_weight=weights))


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
@pytest.mark.parametrize("shape", [(500, 12), (12, 500)])
def test_a_second_pass_away_from_the_data(cupy, emulator, shape, device):
    X, weights = with_condition(np.random.default_rng(0), *shape, 1e9), np.arange(shape[0]) % 3 + 1
    with cupy.cuda.Device(1):
        model = gpupca.fit(cupy.asarray(X), sample_weight=cupy.asarray(weights), device=device)
    assert "rotated" in model.report.solver
    assert_meets_contract(model, X, sample_weight=weights)


@pytest.mark.parametrize("solver", ["covariance_eigh", "full", "randomized"])
def test_every_solver_on_a_second_device(cupy, emulator, solver):
    X = (with_decay(np.random.default_rng(0), 400, 150, 1) + 3).astype(np.float32)
    options = {"svd_solver": solver, "tol": 1e-3 if solver != "randomized" else None}
    assert_agree(everything(X, "cuda:1", **options), everything(X))


def test_running_out_of_memory_is_an_error_that_spoils_nothing(cupy, card, memory_limit):
    X = cupy.asarray(sample())
    expected = everything(X)
    large = cupy.broadcast_to(X[0], (2_000_000, 40))
    with memory_limit(2**26), pytest.raises(MemoryError, match=r"needs 0\.3 GB.*cuda:\d has 0\.1"):
        gpupca.fit(large, svd_solver="full")
    with memory_limit(1024), pytest.raises(MemoryError):
        gpupca.fit(X)
    assert_agree(everything(X), expected, tolerance=0)


def float32_results():
    """Of each solver on each kind of card, then of a bare product."""
    backend, results = backend_named("cuda"), []
    X = backend.asarray(sample(2000))
    with pytest.MonkeyPatch.context() as patch:
        for card, solver in product(["H100", "T4"], ["auto", "covariance_eigh", "full"]):
            patch.setattr(backend, "peaks", CARDS[card].peaks)
            results += everything(X, svd_solver=solver, precision="float32", tol=1e-3)
    return [*results, to_host(X[:256] @ X[:256].T)]


def assert_only_the_bare_product_changed(found, expected):
    assert_agree(found[:-1], expected[:-1], tolerance=2e-6)
    assert np.abs(found[-1] / expected[-1] - 1).max() > 2e-5


def test_emulated_tf32_changes_nothing(emulator, monkeypatch):
    expected = float32_results()
    monkeypatch.setenv("CUPY_TF32", "1")
    assert_only_the_bare_product_changed(float32_results(), expected)


@pytest.mark.gpu
def test_tf32_changes_nothing(cupy, tmp_path):
    if int(cupy.cuda.Device().compute_capability) < 80 or os.environ.get("CUPY_TF32", "0") != "0":
        pytest.skip("needs a card with TF32, switched off in this process")
    script = "from test_cuda_backend import *; np.savez(sys.argv[1], *float32_results())"
    environment = os.environ | {"CUPY_TF32": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    expected, path = float32_results(), tmp_path / "results.npz"
    subprocess.run([sys.executable, "-c", script, path], env=environment, check=True)
    with np.load(path) as found:
        assert_only_the_bare_product_changed(list(found.values()), expected)


@pytest.mark.parametrize("shape", [(700, 640), (640, 700)])
def test_a_report_says_int8_just_when_digits_ran(cupy, card, monkeypatch, tmp_path, shape):
    from gpupca.backends.cuda import tile

    splits, split = [], tile.digit_gram
    monkeypatch.setattr(tile, "digit_gram", lambda *args: splits.append(1) or split(*args))
    X = cupy.asarray(np.random.default_rng(0).standard_normal(shape, np.float32))
    assert gpupca.fit(X, 100, precision="float64").report.precision == "float64"
    assert not splits
    model = gpupca.fit(X, 100)
    assert splits
    assert model.report.precision == "int8"
    model.save(tmp_path / "model.npz")
    assert gpupca.load(tmp_path / "model.npz").report.precision == model.report.precision
