"""A workload's data, generated tile by tile on its own device, with its reference answer."""

import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from benchmarks import reference
from benchmarks.workloads import Workload

DENSITY = 0.06


@dataclass
class Problem:
    """A fit. A kind with another sort of answer has its own class, with its own `score`."""

    workload: Workload
    X: Any
    singular_values: np.ndarray  # the reference

    def score(self, answer):
        """The answer's relative error, and the share of the contract's allowance that it used."""
        return reference.score_fit(answer, self.singular_values, self.workload.dtype)


def array_module(workload):
    return importlib.import_module("numpy" if workload.device == "cpu" else "cupy")


def dense_problem(workload):
    xp, (m, n) = array_module(workload), workload.shape
    X = xp.ascontiguousarray(dense(xp, workload, n, m).T) if m < n else dense(xp, workload, m, n)
    return Problem(workload, X, reference.singular_values(xp, X, workload.components))


def dense(xp, workload, m, n):
    """Gaussian rows with the workload's spectrum, along randomly rotated axes."""
    dtype, kappa = np.dtype(workload.dtype).type, workload.kappa
    deviations = np.geomspace(1, 1 / kappa, n) if kappa else np.arange(1, n + 1) ** -0.5
    deviations = xp.asarray(deviations, dtype)
    # The Kronecker product of two small rotations mixes every column at a small part of the cost.
    block = max(size for size in range(1, 257) if n % size == 0)
    within, between = (xp.asarray(rotation(size), dtype) for size in (block, n // block))
    rng, X = xp.random.default_rng(0), xp.empty((m, n), dtype)
    for rows in reference.row_ranges(xp, m, n):
        tile = rng.standard_normal(X[rows].shape, dtype=dtype) * deviations
        tile = tile.reshape(-1, block) @ within
        if block < n:
            tile = xp.tensordot(tile.reshape(-1, n // block, block), between, axes=(1, 0))
        X[rows] = tile.reshape(-1, n) + workload.mean
    return X


def rotation(n):
    return np.linalg.qr(np.random.default_rng(n).standard_normal((n, n)))[0]


def log_counts(m, n):
    """Sparse log(1 + count) data whose columns range from rare to common, as genes or words do."""
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.5, size=n)
    rates *= DENSITY / rates.mean()
    tiles = [
        scipy.sparse.csr_array(rng.random((rows.stop - rows.start, n), np.float32) < rates)
        for rows in reference.row_ranges(np, m, n)
    ]
    X = scipy.sparse.vstack(tiles, format="csr", dtype=np.float32)
    X.data = np.log1p(1 + rng.poisson(1, X.nnz), dtype=np.float32)
    return X
