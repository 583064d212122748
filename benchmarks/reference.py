"""Reference answers in float64, from NumPy, SciPy and CuPy alone: nothing here uses gpupca."""

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import eigsh

# Each singular value is allowed relative·σᵢ + floor·σ₁.
CONTRACT = {"float32": (1e-5, 1e-7), "float64": (1e-10, 1e-14)}
SCORE_ROUNDINGS = 32  # a score is allowed this many ε of the longest centred row
CHECKED_ROWS = 1000


def host(array):
    """A NumPy, CuPy or torch array as NumPy float64."""
    for method in ("get", "cpu"):
        if hasattr(array, method):
            array = getattr(array, method)()
    return np.asarray(array).astype(np.float64)


def row_ranges(xp, m, n, least=None):
    step = max((2**22 if xp is np else 2**26) // n, least or n)
    return [slice(start, min(start + step, m)) for start in range(0, m, step)]


def centred_tiles(xp, X):
    """Row tiles of the centred matrix in float64, or of its transpose if it is wide."""

    def widened(tile):
        dense = xp.asarray(tile.toarray()) if scipy.sparse.issparse(tile) else tile
        return dense.astype(np.float64)

    def sums(tile):
        return xp.ones(len(tile)) @ tile  # far quicker than sum(axis=0) on a narrow CuPy array

    m, n = X.shape
    if m < n:
        for columns in row_ranges(xp, n, m):
            tile = widened(X[:, columns])
            yield (tile - sums(tile) / m).T
    else:
        ranges = row_ranges(xp, m, n)
        mean = sum(sums(widened(X[rows])) for rows in ranges) / m
        yield from (widened(X[rows]) - mean for rows in ranges)


def singular_values(xp, X, k):
    """The k largest singular values of X once centred."""
    tiles = centred_tiles(xp, X)
    if X.dtype == np.float64:
        factors = [xp.linalg.qr(tile, mode="r").copy() for tile in tiles]
        return np.linalg.svd(host(xp.concatenate(factors)), compute_uv=False)[:k]
    # For float32 data a float64 Gram errs by about 1e-16·κ², far inside the contract.
    gram = sum(tile.T @ tile for tile in tiles)
    if xp is np and len(gram) > 4096:
        variances = eigsh(gram, k, v0=np.ones(len(gram)), return_eigenvectors=False)
    else:
        variances = host(xp.linalg.eigvalsh(gram))
    return np.sqrt(np.sort(variances)[::-1][:k])


def score_fit(found, truth, dtype):
    """The largest relative error in σ, and the largest share of the contract's allowance."""
    relative, floor = CONTRACT[dtype]
    errors = np.abs(host(found)[: len(truth)] - truth)
    return float(np.max(errors / truth)), float(
        np.max(errors / (relative * truth + floor * truth[0]))
    )


def score_transform(X, scores, mean, components):
    """The same two figures for scores, against the model's own mean and components."""
    rows = slice(None, None, max(len(X) // CHECKED_ROWS, 1))
    centred = host(X[rows]) - host(mean)
    errors = np.abs(host(scores[rows]) - centred @ host(components).T)
    error = float(errors.max() / np.linalg.norm(centred, axis=1).max())
    return error, error / (SCORE_ROUNDINGS * float(np.finfo(X.dtype).eps))
