"""Matrices with known spectra, and the accuracy contract checked in extended precision."""

import numpy as np
import scipy.linalg

from gpupca.backends import to_host

CONTRACT = {np.dtype("float32"): (1e-5, 1e-7), np.dtype("float64"): (1e-10, 1e-14)}


def with_spectrum(rng, m, n, deviations):
    """Gaussian rows with these standard deviations along random orthogonal directions."""
    axes, _ = np.linalg.qr(rng.standard_normal((n, len(deviations))))
    return (rng.standard_normal((m, len(deviations))) * deviations) @ axes.T


def with_condition(rng, m, n, kappa):
    return with_spectrum(rng, m, n, np.geomspace(1, 1 / kappa, min(m, n)))


def with_decay(rng, m, n, power):
    return with_spectrum(rng, m, n, np.arange(1.0, min(m, n) + 1) ** -power)


def standardised(X, center=True, scale=False, sample_weight=None, ddof=1, dtype=float):
    """The mean, the centred and scaled rows, and the weights."""
    rows = np.asarray(X).astype(np.longdouble)
    weights = np.ones(len(rows)) if sample_weight is None else np.asarray(sample_weight, float)
    mean = rows[weights.argmax()] * center  # which leaves a constant column exactly zero
    rows = rows - mean
    for _ in range(2 * center):
        step = weights @ rows / weights.sum()
        rows, mean = rows - step, mean + step
    if scale:
        spread = np.sqrt(weights @ rows**2 / (weights.sum() - ddof))
        rows = rows / np.where(spread > 0, spread, 1)
    return mean, rows.astype(dtype), weights


def _svd(A):
    try:
        return np.linalg.svd(A, full_matrices=False)
    except np.linalg.LinAlgError:  # divide and conquer fails on the odd degenerate matrix
        return scipy.linalg.svd(A, full_matrices=False, lapack_driver="gesvd")


def exact_svd(A):
    """σ and the right vectors. LAPACK alone can be 100ε·σ₁ off where rows or columns repeat.

    So the leading directions are first split from the rest in extended precision.
    """
    is_wide = A.shape[1] > A.shape[0]
    left, sigma, axes = _svd(A.astype(float))
    if sigma[0] and (count := np.count_nonzero(sigma > 1e-3 * sigma[0])) < len(sigma):
        tall, basis = (A.T, left) if is_wide else (A, axes.T)
        leading = basis[:, :count].astype(np.longdouble)
        leading -= leading @ (leading.T @ leading - np.eye(count)) / 2
        image = tall @ leading
        rest = ((tall - image @ leading.T) / sigma[0]).astype(float)
        span = np.linalg.qr(image.astype(float))[0]
        rest -= span @ (span.T @ rest)
        small = np.linalg.svd(rest, compute_uv=False)[: len(sigma) - count] * sigma[0]
        sigma[count:] = np.where(small < 1e-6 * sigma[count - 1], small, sigma[count:])
    return sigma, axes


def assert_within(error, bound, what):
    with np.errstate(divide="ignore", invalid="ignore"):
        assert np.all(error <= bound), f"{what}: {np.nanmax(error / bound):.2g} times the bound"


def assert_meets_contract(model, X, **options):
    """Check a model of the dense host matrix X. `options` are those of `standardised`."""
    mean, rows, weights = standardised(X, **options, dtype=np.longdouble)
    A = rows * np.sqrt(weights.astype(np.longdouble))[:, None]
    exact, axes = exact_svd(A)
    components, sigma = to_host(model.components), to_host(model.singular_values)
    relative, floor = CONTRACT[components.dtype]
    eps, k = np.finfo(components.dtype).eps, len(sigma)
    V = components.astype(float)
    bound = relative * exact[:k] + floor * exact[0]

    assert_within(np.abs(sigma - exact[:k]), bound, "singular values")
    assert_within(np.abs(V @ V.T - np.eye(k)), relative, "orthonormality")
    assert (components.max(axis=1) >= -components.min(axis=1)).all(), "signs"
    slack = 4 * eps * np.abs(np.asarray(X).astype(float)).max(axis=0)
    assert_within(np.abs(to_host(model.mean) - mean).astype(float), slack, "mean")
    shares = np.sqrt(to_host(model.explained_variance_ratio).astype(float))
    assert_within(np.abs(shares * np.hypot.reduce(exact) - exact[:k]), 2 * bound, "ratios")

    others = np.append(exact, 0.0) if A.shape[1] > len(exact) else exact
    for i in range(k):
        gap = np.abs(np.delete(others, i) - exact[i]).min(initial=np.inf)
        if gap > 100 * bound[i]:
            off_axis = np.linalg.norm(V[i] - (V[i] @ axes[i]) * axes[i])
            assert_within(off_axis, 10 * bound[i] / gap + 10 * eps, f"direction {i}")

    # The reference has an error of its own, which matters only near the floor.
    clear = exact[:k] > 1000 * floor * exact[0]
    admitted = (to_host(model.report.error_estimate)[clear] + eps) * exact[:k][clear]
    error = np.abs(sigma - exact[:k])[clear]
    assert_within(error, admitted + 2e-15 * exact[0], "error estimate")

    tail = np.hypot.reduce(exact[k:], initial=0.0)
    spare = min(max(weights.sum(), np.count_nonzero(weights)), A.shape[1]) - k
    if spare > 0:
        freedom = weights.sum() - options.get("ddof", 1)
        reported = model.noise_variance**0.5 * (freedom * spare) ** 0.5
        allowed = 1e-3 * tail + floor * exact[0] * max(len(exact) - k, 1) ** 0.5
        assert_within(abs(reported - tail), allowed, "noise variance")

    # Only a column in tiny units can make a component real that is this far under the floor.
    norms = np.hypot.reduce(A.astype(float), axis=0)
    if norms.min(where=norms > 0, initial=np.inf) > 1e-3 * norms.max():
        assert model.report.rank <= np.count_nonzero(exact > 2e-17 * exact[0]), "rank"
