"""What a fit and a transform ask of the GPU, counted on the emulator."""

from unittest import mock

import numpy as np
import pytest
from counting import counted, per_byte
from reference import with_condition, with_decay

import gpupca


def data(m, n):
    return (with_decay(np.random.default_rng(0), m, n, 0.5) + 3).astype(np.float32)


@pytest.mark.parametrize(
    ("capability", "n", "launches", "library_calls", "synchronisations"),
    [
        (90, 16, 2, 2, 3),
        (90, 128, 2, 2, 3),
        (90, 160, 2, 16, 7),
        (89, 16, 2, 2, 3),
        (89, 128, 4, 8, 3),
        (75, 160, 4, 22, 7),
    ],
)
def test_calls_per_fit(cupy, emulator, capability, n, launches, library_calls, synchronisations):
    emulator.reset(capability)
    counts = counted(emulator, gpupca.fit, cupy.asarray(data(2000, n)), 8)
    assert 0 < len(counts.kernels) <= launches
    assert counts.library_calls <= library_calls
    assert counts.synchronisations <= synchronisations


@pytest.mark.parametrize(
    ("capability", "n", "reads", "writes"),
    [(90, 16, 1, 0), (90, 64, 1, 0), (75, 32, 2.5, 0.5)],
)
def test_bytes_per_fit(cupy, emulator, capability, n, reads, writes):
    """X is read twice for its two digits, which are written and read once."""
    emulator.reset(capability)
    moved = per_byte(emulator, lambda x: gpupca.fit(x, 2), cupy.asarray(data(16_384, n)))
    assert moved == pytest.approx([reads, writes, 0, 0], abs=0.02)


@pytest.mark.parametrize(("dtype", "kappa", "grams"), [("f4", 1e4, 1), ("f8", 1e10, 2)])
def test_grams_per_ill_conditioned_fit(cupy, emulator, dtype, kappa, grams):
    X = cupy.asarray(with_condition(np.random.default_rng(0), 1000, 40, kappa), dtype)
    launched = counted(emulator, gpupca.fit, X).kernels
    assert sum(name.startswith("gram_blocked") for name in launched) == grams


def test_host_data_crosses_once(emulator, card):
    X = data(12_000, 16)
    model = gpupca.fit(X, 4)
    fit = per_byte(emulator, lambda x: gpupca.fit(x, 4, device="cuda"), X)
    transform = per_byte(emulator, lambda x: model.transform(x, device="cuda"), X)
    assert fit[2:] == pytest.approx([1, 0], abs=0.01)
    assert transform[2:] == pytest.approx([1, 4 / 16], abs=0.01)


def test_device_memory_does_not_grow_with_host_data(emulator, card, monkeypatch):
    monkeypatch.setattr("gpupca.backends.cuda.backend.TILE_BYTES", 2**16)
    X = data(16_384, 16)  # sixteen times as large
    peak = counted(emulator, gpupca.fit, X, 4, device="cuda").peak
    assert peak < (3 if card.peaks.widening_is_free else 3.25) * 2**16  # digits are most of a tile


@pytest.mark.parametrize("mean", [0, 1000])
def test_transform_is_one_launch_and_one_read(cupy, emulator, mean):
    X = cupy.asarray(data(2000, 128) - 3 + mean)
    model = gpupca.fit(X, 32)
    model.transform(X)
    counts = counted(emulator, model.transform, X)
    assert (len(counts.kernels), counts.library_calls) == (1, 0)
    assert counts.uploaded <= 8 * 128  # the pivot
    assert per_byte(emulator, model.transform, X) == pytest.approx([1, 32 / 128, 0, 0])


@pytest.mark.parametrize(
    "method", ["transform", "inverse_transform", "reconstruction_error", "hotelling_t2"]
)
def test_scoring_never_waits_for_the_device(cupy, emulator, card, method):
    X = cupy.asarray(data(300, 40))
    model = gpupca.fit(X, 8)
    rows = X[:, :8] if method == "inverse_transform" else X
    counts = counted(emulator, getattr(model, method), rows)
    assert (counts.synchronisations, counts.downloaded) == (0, 0)


@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_iteration_stays_on_the_device(cupy, emulator, solver):
    """With "auto" it runs on the Gram, in place of a full `eigh`."""
    X = data(1500, 1200)
    with mock.patch.object(cupy.linalg, "eigh", wraps=cupy.linalg.eigh) as eigh:
        counts = counted(emulator, gpupca.fit, cupy.asarray(X), 10, svd_solver=solver)
    assert counts.synchronisations <= 12
    assert all(len(call.args[0]) <= 256 for call in eigh.call_args_list)
    assert counts.downloaded < X.nbytes / 12  # mostly the rows that give the pivot


@pytest.mark.parametrize(
    "options",
    [{}, {"scale": True}, {"center": False}, {"svd_solver": "randomized"}, {"n_components": None}],
    ids=str,
)
def test_a_wide_fit_sends_no_long_vector_to_the_host(cupy, emulator, card, options):
    narrow, wide = (
        counted(emulator, gpupca.fit, cupy.asarray(data(60, n)), **{"n_components": 3} | options)
        for n in (1500, 6000)
    )
    assert wide.downloaded - narrow.downloaded < 4500  # under a byte for each further column
    assert wide.synchronisations < 25
