"""Many faint rows along one axis, which a running sum drops and the probes must not."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from reference import assert_meets_contract

import gpupca
from gpupca.backends import backend_of, to_host


def with_faint_rows(m, n, period, size):
    """Every `period`th row is of ±1 and has no part along the axis, which the others all lie on."""
    rng = np.random.default_rng(0)
    axis, is_faint = rng.choice([-1.0, 1.0], n), np.arange(m) % period > 0
    X = rng.permuted(np.tile([-1.0, 1.0], (m, n // 2)), axis=1) * axis
    X[is_faint] = rng.choice([-size, size], (is_faint.sum(), 1)) * axis
    return X.astype("f4")


@pytest.mark.parametrize("form", [np.asarray, np.transpose, scipy.sparse.csr_array])
def test_a_component_that_only_faint_rows_hold_is_found(form):
    X = with_faint_rows(6000, 128, 16, 2.0**-29)
    model = gpupca.fit(form(X), center=False)
    last = np.sqrt(128 * 5625) * 2.0**-29
    assert model.record.singular_values[-1] == pytest.approx(last, rel=1e-3, abs=0)
    assert_meets_contract(model, X.T if form is np.transpose else X, center=False)


@pytest.mark.parametrize(("dtype", "size"), [("f4", 2.0**-14), ("f8", 2.0**-29)])
def test_a_combination_keeps_faint_rows(xp, dtype, size):
    rows = xp.asarray(np.where(np.arange(256) % 64, size, 1.0)[:, None] * np.ones(32), dtype)
    shares = rows[:, :8].T.copy()
    shares[:, 128:] *= xp.asarray(np.where(np.arange(128) % 64, 1, -1), dtype)  # the large cancel
    found = to_host(backend_of(rows).combination(shares, rows))
    assert_allclose(found, 252 * size**2, rtol=1e-6)


def test_the_float32_estimate_holds_for_a_leading_component():
    X = with_faint_rows(20_000, 1024, 8, 2.0**-14)
    X[::8] += np.random.default_rng(1).choice([-1.0, 1.0], (2500, 1)) * X[1] * (2.0**14 / 16)
    model = gpupca.fit(X, 1, center=False)
    direction = model.components[0].astype(float)
    exact = np.linalg.norm(X @ direction) / np.linalg.norm(direction)
    error = abs(model.record.singular_values[0] / exact - 1)
    assert error <= model.report.error_estimate[0] / 4
