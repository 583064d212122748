"""Many faint rows along one axis, which a running sum drops and the probes must not."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import gpupca
from gpupca.backends import backend_of, to_host
from gpupca.backends.faint import device_combination, host_combination


def with_faint_rows(m, n, period, size):
    """Every `period`th row is of ±1 and has no part along the axis, which the others all lie on."""
    rng = np.random.default_rng(0)
    axis, is_faint = rng.choice([-1.0, 1.0], n), np.arange(m) % period > 0
    X = rng.permuted(np.tile([-1.0, 1.0], (m, n // 2)), axis=1) * axis
    X[is_faint] = rng.choice([-size, size], (is_faint.sum(), 1)) * axis
    return X.astype("f4")


def assert_finds_the_last_component(X):
    """Its σ is near the contract's floor, so the probes decide whether step 3 is taken."""
    record = gpupca.fit(X, center=False, precision="float64").record
    last = np.sqrt(192 * 11_250) * 2.0**-28.5
    assert abs(record.singular_values[-1] - last) <= record.errors[-1]


@pytest.mark.parametrize("form", [np.asarray, np.transpose, scipy.sparse.csr_array])
def test_a_component_that_only_faint_rows_hold_is_found(form):
    assert_finds_the_last_component(form(with_faint_rows(12_000, 192, 16, 2.0**-28.5)))


@pytest.mark.parametrize(("dtype", "size"), [("f4", 2.0**-14), ("f8", 2.0**-29)])
def test_a_combination_keeps_faint_rows(xp, dtype, size):
    combine = host_combination if xp is np else partial(device_combination, xp)
    rows = xp.asarray(np.where(np.arange(256) % 64, size, 1.0)[:, None] * np.ones(32), dtype)
    shares = rows[:, :8].T.copy()
    shares[:, 128:] *= xp.asarray(np.where(np.arange(128) % 64, 1, -1), dtype)  # the large cancel
    found = to_host(combine(backend_of(rows).matmul, shares, rows))
    assert_allclose(found, 252 * size**2, rtol=1e-6)
