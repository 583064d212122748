"""However many cores there are, workers' tiles stay within their share of memory."""

import threading

import numpy as np
import pytest
from reference import standardised, with_decay

import gpupca
from gpupca.backends.base import FLOAT32, FLOAT64, Sweep
from gpupca.backends.cpu import backend, tile
from gpupca.backends.cpu import plan as cpu_plan


def divide(monkeypatch, cores, shape, precision):
    monkeypatch.setattr(cpu_plan, "core_count", lambda: cores)
    values = np.broadcast_to(np.float32(0), shape)
    return cpu_plan.divide(values, Sweep(precision, 0, shape[1], "gram"))


@pytest.mark.parametrize("cores", [1, 2, 16, 192])
@pytest.mark.parametrize("columns", [1, 8, 128, 500])
@pytest.mark.parametrize("precision", [FLOAT32, FLOAT64], ids=str)
def test_tiles_of_400_mb_take_under_a_tenth(monkeypatch, cores, columns, precision):
    workers, length = divide(monkeypatch, cores, (10**8 // columns, columns), precision)
    assert min(cores, 2) <= workers <= cores
    assert workers * length * columns * precision.itemsize < 40e6


def test_larger_data_keeps_more_cores_busy(monkeypatch):
    few, many = (divide(monkeypatch, 32, (rows, 64), FLOAT32)[0] for rows in (10**6, 10**8))
    assert 4 <= few < many == 32


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(9001, 120), (120, 9001)])
def test_every_core_prepares_a_tile_that_they_must_share(monkeypatch, shape, order):
    threads, shift_into = set(), tile.HostTile.shift_into
    together = threading.Barrier(2)

    def watched(self, out):
        if threading.current_thread() is not threading.main_thread() and len(threads) < 2:
            threads.add(threading.get_ident())
            together.wait(10)
        shift_into(self, out)

    monkeypatch.setattr(backend, "core_count", lambda: 16)
    monkeypatch.setattr(backend, "divide", lambda values, plan: (1, 8192))
    monkeypatch.setattr(tile.HostTile, "shift_into", watched)
    X = np.array(with_decay(np.random.default_rng(0), *shape, 0.5) + 9, np.float32, order=order)
    weights = 1 + np.arange(len(X)) % 3
    model = gpupca.fit(X, 30, sample_weight=weights)
    mean, rows, _ = standardised(X, sample_weight=weights)
    exact = np.linalg.svd(rows * weights[:, None] ** 0.5, compute_uv=False)
    np.testing.assert_allclose(model.singular_values, exact[:30], rtol=1e-5)
    np.testing.assert_allclose(model.mean, mean.astype(float), rtol=2e-7)
    assert len(threads) == 2
