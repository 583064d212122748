"""The CPU's eigensolvers and QR for stacks, each alone, on matrices that strain them."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

from gpupca.backends import CPU, stacks_on
from gpupca.backends.stacks import ROUGHNESS
from gpupca.solvers.estimate import eigensolver_drift

STACKS = stacks_on(CPU)


def tridiagonal(diagonal, off):
    return np.diag(diagonal) + np.diag(off, 1) + np.diag(off, -1)


def awkward(n):
    """Symmetric matrices whose largest entry is one, or none."""
    rng, steps = np.random.default_rng(n), np.arange(n, dtype=float)
    axes = np.linalg.qr(rng.standard_normal((n, n)))[0]
    spectra = [1 / (1 + steps), 10.0**-steps, steps // 3, steps < 2]
    spectra += [1 + steps // 2 + gap * n * (steps % 2) for gap in (1e-12, 1e-7, 5e-7, 1e-5)]
    found = [(axes * spectrum) @ axes.T for spectrum in spectra]
    found += [np.zeros((n, n)), np.eye(n), np.ones((n, n)), np.diag(rng.permutation(steps))]
    found += [
        tridiagonal(abs(steps - n // 2), np.ones(n - 1)),  # Wilkinson's, with close pairs
        tridiagonal(np.zeros(n), np.ones(n - 1)),  # every other pivot is zero
        tridiagonal(steps % 5, 10.0 ** -rng.integers(0, 40, n - 1)),
        scipy.linalg.hilbert(n),
    ]
    return np.array([(each + each.T) / 2 / (abs(each).max() or 1) for each in found])


def pairs(solve, matrices, *options):
    values, vectors = solve(matrices.copy().T, np.ones((1, len(matrices))), *options)
    return values.T, vectors.transpose(2, 0, 1)


@pytest.mark.parametrize("n", [1, 2, 3, 8, 21, 64, 131])
@pytest.mark.parametrize("is_rough", [False, True])
def test_eigenpairs_are_within_the_estimate(n, is_rough):
    matrices = awkward(n)
    values, vectors = pairs(STACKS.eigh, matrices, is_rough)
    allowed = eigensolver_drift(n) * abs(values).max(axis=1, keepdims=True)
    assert (np.diff(values) <= 0).all()
    assert (abs(values - np.linalg.eigvalsh(matrices)[:, ::-1]) <= allowed).all()
    residuals = np.linalg.norm(vectors @ matrices - values[..., None] * vectors, axis=2)
    assert (residuals <= allowed).all()
    assert abs(vectors @ vectors.mT - np.eye(n)).max() < (ROUGHNESS if is_rough else 3e-14)


@pytest.mark.parametrize("is_rough", [False, True])
def test_no_lane_affects_another(is_rough):
    matrices = awkward(21)
    matrices[3, 2, 2], matrices[12, 5, 0] = np.nan, np.inf
    together = pairs(STACKS.eigh, matrices, is_rough)
    assert np.isnan(together[0][[3, 12]]).all()
    for i in set(range(len(matrices))) - {3, 12}:
        alone = pairs(STACKS.eigh, matrices[i : i + 1], is_rough)
        for whole, part in zip(together, alone, strict=True):
            assert_array_equal(whole[i], part[0])


def test_jacobi_leaves_only_what_each_matrix_allows():
    matrices = np.repeat(awkward(8)[1:2], 3, axis=0)
    slack = np.array([0, 1e-6, 10])
    _, vectors = pairs(STACKS.jacobi, matrices, slack)
    left = abs(np.triu(vectors @ matrices @ vectors.mT, 1)).max(axis=(1, 2))
    assert left[0] < 1e-15 < left[1] <= 1e-6 < left[2]


def test_rows_that_repeat_or_vanish_still_come_out_orthonormal():
    rows = np.random.default_rng(0).standard_normal((4, 6, 7))
    rows[0] = 0
    rows[1, 3:] = rows[1, :3]
    rows[2] = np.eye(7)[[0, 0, 1, 1, 0, 2]] * [[1], [1], [1e-200], [1], [0], [1e-9]]
    found = STACKS.orthonormal(rows.copy(), False)
    assert_allclose(found @ found.mT, np.broadcast_to(np.eye(6), (4, 6, 6)), rtol=0, atol=1e-15)
    assert_allclose(np.triu(rows @ found.mT, 1), 0, atol=1e-14)
