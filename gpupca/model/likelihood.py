"""A record as a Gaussian: the probabilistic PCA of Tipping and Bishop (1999).

After scaling, the variance is each component's own along it, and the noise variance elsewhere.
"""

import numpy as np

from ..backends import CPU, backend_of
from ..backends.base import EPS, FLOAT64, Array, Vector
from .record import Record, deviations


def noise_deviation(record: Record) -> float:
    """The root mean variance of the components that were not kept."""
    left = record.dimensions - len(record.components)
    return float(record.dropped / record.freedom**0.5 / left**0.5) if left > 0 else 0.0


def covariance(record: Record) -> Array:
    along, across = _spreads(record)
    return _assemble(record, along**2, across**2) * record.scale * record.scale[:, None]


def inverse_covariance(record: Record) -> Array:
    """Like whitening, it gives zero to directions that hold only rounding."""
    along, across = _spreads(record)
    inverse = np.divide(1.0, along, out=np.zeros(len(along)), where=~record.null)
    rest = 0.0 if record.null.any() or across <= _resolution(record) else 1 / across
    return _assemble(record, inverse**2, rest**2) / record.scale / record.scale[:, None]


def density(record: Record) -> tuple[float, Vector, float]:
    """The peak, along and across in log p = peak − ½·(‖scores·along‖² + ‖residual·across‖²).

    A direction with no variance is given that of rounding, so rows that leave the fitted span
    are very unlikely, where ignoring it would favour models that have merely run out of rows.
    """
    k, n = record.components.shape
    along, across = _spreads(record)
    floor = _resolution(record)
    along = np.where(record.null, np.maximum(along, floor), along)
    across = max(across, floor)
    with (home := backend_of(record.scale)).active():
        scaling = float(home.xp.log(record.scale).sum())
    volume = np.log(along).sum() + (n - k) * np.log(across) + scaling
    return float(-volume - n / 2 * np.log(2 * np.pi)), 1 / along, (n > k) / across


def diagonalised(edited: Record) -> Record:
    """Find the axes of Cᵀ·diag(variance − noise)·C + noise·I, scikit-learn's covariance."""
    check_variances(edited)
    record, noise = edited.on(CPU), noise_deviation(edited)
    spread = deviations(record) * ~record.null
    signal = np.sqrt(np.maximum(spread - noise, 0)) * np.sqrt(spread + noise)
    _, lengths, axes = np.linalg.svd(record.components * signal[:, None], full_matrices=False)
    spread = np.hypot(lengths, noise)
    return record._replace(
        components=axes.astype(record.components.dtype),
        singular_values=spread * record.freedom**0.5,
        null=spread <= spread[0] * len(record.scale) * EPS[FLOAT64],
    )


def check_variances(edited: Record) -> None:
    if np.isnan(edited.singular_values).any():
        raise ValueError(
            f"components_ has {len(edited.components)} rows. Give explained_variance_ as many."
        )


def _spreads(record: Record) -> tuple[Vector, float]:
    """The standard deviation along each component, and across them all."""
    across = noise_deviation(record)
    return np.maximum(deviations(record), across), across


def _resolution(record: Record) -> float:
    return EPS[record.components.dtype] * (float(deviations(record)[0]) or 1.0)


def _assemble(record: Record, along: Vector, across: float) -> Array:
    """The symmetric matrix with these eigenvalues along the components and across them."""
    n, backend = len(record.scale), record.backend
    backend.require(
        24 * n * n, f"A covariance of {n:,} features", "Work with the loadings instead."
    )
    components, diagonal = record.components.astype(FLOAT64), backend.xp.arange(n)
    matrix = (components.T * backend.asarray(along - across)) @ components
    matrix[diagonal, diagonal] += across
    return (matrix + matrix.T) / 2
