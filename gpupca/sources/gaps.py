"""What stands in for missing values, and how it enters a tile. X itself is never changed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from ..backends import CPU
from ..backends.algebra import host
from ..backends.base import EPS, FLOAT64, Array, Backend, DType, Vector, is_column_major, spans

# Without noise, a row of few values would leave its factors undetermined. So there is at least this
# much beside the smallest component, and a ridge of at least so many roundings.
_LEAST_NOISE, _LEAST_RIDGE = 1e-4, 500
_SILENCING_RIDGE = 1e30
_PAIRED_VALUES = 2**20  # products of two components' entries that are held at once


class Fill(NamedTuple):
    """A gap at row i and column j stands for high[j] + low[j] + scores[i]·loadings[:, j].

    `low` stays apart until the pivot is subtracted, so a large mean costs a gap no digits.
    """

    high: Vector
    low: Vector
    scores: Array | None = None  # m × k float64, on any device
    loadings: Array | None = None  # k × n

    @classmethod
    def zeros(cls, columns: int) -> Self:
        return cls(np.zeros(columns), np.zeros(columns))

    def part(self, rows: Any, columns: slice = slice(None)) -> Self:
        """For a block of the matrix."""
        part = type(self)(self.high[columns], self.low[columns])
        if self.scores is None or self.loadings is None:
            return part
        return part._replace(scores=self.scores[rows], loadings=self.loadings[:, columns])

    def on_host(self) -> Self:
        if self.scores is None:
            return self
        return self._replace(scores=host(self.scores), loadings=host(self.loadings))

    def write(self, block: Array, pivot: Vector | None = None, backend: Backend = CPU) -> None:
        """Replace each NaN in `block`, from which `pivot` has been subtracted."""
        xp, dtype = backend.xp, block.dtype
        high = self.high if pivot is None else self.high - pivot
        stand_ins = backend.asarray(high + self.low, dtype)
        if self.scores is None:
            larger = xp.fmax(block, stand_ins)
        else:
            scores, loadings = (backend.asarray(a, dtype) for a in (self.scores, self.loadings))
            if is_column_major(block):
                larger = backend.matmul(loadings.T, scores.T).T
            else:
                larger = backend.matmul(scores, loadings)
            larger += stand_ins
            xp.fmax(block, larger, out=larger)
        xp.fmin(block, larger, out=block)  # as in `zeroed`


class Prior(NamedTuple):
    """Probabilistic PCA, which says what to expect in a row's gaps.

    Take a row's centred, scaled values x with zero in its gaps, and the diagonal matrix O that is 1
    where it has a value. Its factors are (C·O·Cᵀ + diag(ridge))⁻¹·C·x for the components C, and its
    gaps expect Cᵀ·factors.
    """

    mean: Fill
    scale: Vector
    components: Array  # k × n, on any device
    ridge: Vector

    def on_host(self) -> Self:
        return self._replace(components=host(self.components))

    def factors_on(self, backend: Backend) -> Callable[[Array], Array]:
        """The function from a float64 tile of X − `mean.high` to its rows' factors."""
        xp, components = backend.xp, backend.asarray(self.components, FLOAT64)
        low, inverse_scale = backend.asarray(self.mean.low), backend.asarray(1 / self.scale)
        ridges, k = backend.asarray(self.ridge), len(components)

        def factors(tile: Array) -> Array:
            out, seen = xp.zeros((len(tile), k)), tile == tile
            gapped = xp.flatnonzero(~seen.all(axis=1))  # complete rows need none
            for span in spans(0, len(gapped), max(backend.batch_values // k**2, 1)):
                rows = gapped[span]
                centred, present = tile[rows], seen[rows].astype(FLOAT64)
                centred -= low
                centred *= inverse_scale
                out[rows] = expected_factors(xp, components, ridges, zeroed(xp, centred), present)
            return xp.where(xp.isfinite(out), out, 0.0)  # so that an infinity is reported as itself

        return factors

    def fill(self, factors: Array, backend: Backend) -> Fill:
        loadings = backend.asarray(self.components, FLOAT64) * backend.asarray(self.scale)
        return self.mean._replace(scores=factors, loadings=loadings)


def ridge(spreads: Vector, noise: float, dtype: DType = FLOAT64) -> Vector:
    """The noise variance over what each component has beyond it, from their standard deviations."""
    smallest = spreads.min(where=spreads > 0, initial=np.inf)
    with CPU.active():
        shares = (np.maximum(noise, _LEAST_NOISE * smallest) / spreads) ** 2
        ratios: Vector = np.where(shares >= 1, np.inf, shares / (1 - shares))
    return ratios.clip(_LEAST_RIDGE * EPS[dtype], _SILENCING_RIDGE)


def expected_factors(xp: Any, components: Any, ridges: Any, centred: Any, present: Any) -> Any:
    """`Prior`'s formula, (..., n) → (..., k), in any array library."""
    k, n = components.shape
    step = max(_PAIRED_VALUES // (k * n), 1)
    pairs = (
        (components[i : i + step, None] * components).reshape(-1, n) for i in range(0, k, step)
    )
    sums = xp.concatenate([present @ products.T for products in pairs], -1)
    normal = sums.reshape((*present.shape[:-1], k, k)) + xp.diag(ridges)
    return xp.linalg.solve(normal, (centred @ components.T)[..., None])[..., 0]


def zeroed(xp: Any, values: Array) -> Array:
    """With zero for NaN. fmax and fmin pass over it, without the branches that slow `where`."""
    larger = xp.fmax(values, 0.0)
    return xp.fmin(values, larger, out=larger)
