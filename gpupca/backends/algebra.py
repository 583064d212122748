"""Dense float64 routines built on a backend's factorisations, for arrays on any device."""

import numpy as np

from . import CPU, backend_of
from .base import EPS, FLOAT64, Array, Backend, Vector
from .probes import random_probes


def host(array: Array) -> Vector:
    vector: Vector = CPU.asarray(array, FLOAT64)
    return vector


def put(out: Array, span: slice, values: Array) -> None:
    """out[span] = values, wherever each of them lives."""
    home = backend_of(out)
    with home.active():
        out[span] = home.asarray(values)


def random_block(backend: Backend, length: int, width: int, rng: np.random.Generator) -> Array:
    """Drawn on the host, so that a seed means the same on every device."""
    return backend.asarray(rng.random((length, width)) - 0.5)


def column_norms(matrix: Array) -> Vector:
    return np.sqrt(host((matrix * matrix).sum(axis=0)))


def descending_eigh(matrix: Array) -> tuple[Vector, Array]:
    """Eigenvalues, largest first, and eigenvectors as columns on the matrix's own device."""
    backend = backend_of(matrix)
    settled = backend.settle(matrix)
    values, vectors = backend_of(settled).eigh(settled)
    return host(values)[::-1], backend.asarray(vectors)[:, ::-1]


def stirred(matrix: Array) -> Array:
    """A matrix with the same Gram, whose rows all differ.

    Sums of like terms round the same way each time, which costs a QR or SVD up to a hundred times
    its usual error. A random reflection leaves no two terms alike.
    """
    mirror = _mirror(matrix, np.ones(len(matrix)))
    return matrix - mirror[:, None] * (mirror @ matrix)


def right_svd(matrix: Array) -> tuple[Vector, Array]:
    """σ and the right vectors as rows, to a few ε·σ₁ even where rows or columns repeat."""
    backend = backend_of(matrix)
    mirror = _mirror(matrix, host(abs(matrix).max(axis=0)))  # which keeps small columns small
    _, sigma, directions = backend.svd(stirred(matrix - (matrix @ mirror)[:, None] * mirror))
    return host(sigma), directions - (directions @ mirror)[:, None] * mirror


def _mirror(like: Array, sizes: Vector) -> Array:
    """A vector u, with entries of about these sizes, for which I − u·uᵀ is orthogonal."""
    vector = random_probes(len(sizes), 1)[:, 0] * (sizes / (sizes.max() or 1.0))
    return backend_of(like).asarray(vector * (2 / (vector @ vector or 1.0)) ** 0.5)


def square_root(gram: Array, squares: Vector) -> Array:
    """A square R with RᵀR = `gram`, about as accurate in small columns as in large ones.

    `squares` are the sums that the diagonal was rounded among. Rounding leaves a singular Gram a
    little indefinite, so each column is raised by the least share of its own that lets Cholesky
    through. Clipping eigenvalues instead would spread a null column's noise over the large ones.
    """
    backend, norms = backend_of(gram), np.sqrt(squares)
    divisor = backend.asarray(np.where(norms > 0, norms, np.inf))
    unit = gram / divisor / divisor[:, None]
    raised = 0.0
    while raised < 4 * len(squares):  # by then any finite Gram is dominated by its diagonal
        shift = backend.asarray(np.where(norms > 0, raised, 1.0))
        if (lower := backend.cholesky(unit + backend.xp.diag(shift))) is not None:
            return lower.T * backend.asarray(norms)
        raised = 2 * raised or 2 * EPS[FLOAT64]
    raise np.linalg.LinAlgError("The Gram matrix is not finite.")


def cholesky_basis(columns: Array) -> Array | None:
    """The Q of a QR by repeated Cholesky, or None if the columns are too nearly dependent."""
    backend = backend_of(columns)
    for _ in range(3):
        gram = host(columns.T @ columns)
        norms = np.sqrt(gram.diagonal())
        if not (np.isfinite(norms).all() and norms.min() > 1e-150):
            return None
        unit = gram / norms / norms[:, None]
        lower = CPU.cholesky(unit)
        if lower is None or lower.diagonal().min() < 1e-5:
            return None
        columns = columns @ backend.asarray(np.linalg.inv(lower).T / norms[:, None])
        if np.linalg.norm(unit - np.eye(len(unit))) < 0.5:  # so well conditioned that once is exact
            return columns
    return None


def orthonormal(columns: Array) -> Array:
    """The Q of a QR, whatever the rank. Cholesky is all matrix products, so it goes first."""
    basis = cholesky_basis(columns)
    return backend_of(columns).qr(columns)[0] if basis is None else basis
