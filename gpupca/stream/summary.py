"""All that PCA needs to know about some rows, in O(n²) memory, and how two of them combine."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..backends import CPU, backend_among, backend_of
from ..backends.algebra import square_root, stirred
from ..backends.base import DOUBLE, EPS, FLOAT64, Array, DType, Shift, Vector
from ..matrix.columns import Columns, check_range
from ..matrix.gram import norm_bounds, root_misses
from ..matrix.weights import Weights


class Summary(NamedTuple):
    """The weight, mean and scatter matrix S of some rows. It is never changed in place.

    Rounding has moved S by less than 2ε·diag(noise) in any direction, and each column of a factor
    by about ε·√depth of its norm.
    """

    rows: int
    weighted_rows: int  # how many have a positive weight
    weight: float
    mean_high: Vector
    mean_low: Vector
    scatter: Vector  # the diagonal of S: exactly zero for a constant column
    noise: Vector
    matrix: Array  # S itself, or if `factored` some R of n columns with RᵀR = S
    factored: bool
    storage_noise: Vector  # each column's, as a norm: see `columns.grain`
    depth: int = 0  # the longest chain of merges behind it
    drift: float = 0.0  # a further error in each σ², relative to itself
    digit_noise: Vector | None = None  # as in `Gram`, summed over the batches that had any

    @classmethod
    def of(
        cls, factor: Array, columns: Columns, weights: Weights, rows: int, stored: DType
    ) -> Self:
        """From a factor of the scatter of rows that came in the dtype `stored`."""
        return cls(
            rows=rows,
            weighted_rows=weights.rows,
            weight=weights.total,
            mean_high=columns.pivot,
            mean_low=columns.remainder,
            scatter=columns.scatter,
            noise=np.zeros_like(columns.scatter),
            matrix=factor,
            factored=True,
            storage_noise=columns.storage_noise(stored, weights.total),
        )

    @classmethod
    def weightless(cls, rows: int, columns: int) -> Self:
        zeros = np.zeros(columns)
        return cls(rows, 0, 0.0, zeros, zeros, zeros, zeros, np.zeros((0, columns)), True, zeros)

    def on_host(self) -> Self:
        return self._replace(matrix=CPU.asarray(self.matrix))

    def reordered(self, order: list[int]) -> Self:
        """The summary of the same rows with their columns taken in this order."""
        matrix = CPU.asarray(self.matrix)[:, order]
        return self._replace(
            mean_high=self.mean_high[order],
            mean_low=self.mean_low[order],
            scatter=self.scatter[order],
            noise=self.noise[order],
            matrix=matrix if self.factored else matrix[order],
            storage_noise=self.storage_noise[order],
            digit_noise=None if self.digit_noise is None else self.digit_noise[:, order],
        )

    def as_factor(self) -> Self:
        if self.factored:
            return self
        with backend_of(self.matrix).active():
            factor = square_root(self.matrix, self.scatter)
            rounding = min(
                norm_bounds(partial(root_misses, self.matrix, factor), self.scatter**0.5)
            )
            noise = self.noise + rounding / (2 * EPS[FLOAT64]) * self.scatter
        return self._replace(matrix=factor, noise=noise, factored=True)

    def as_gram(self) -> Self:
        if not self.factored:
            return self
        backend = backend_of(self.matrix)
        with backend.active():  # once stirred, the sums round independently
            gram, _ = backend.tile(stirred(self.matrix), Shift(), FLOAT64).gram(DOUBLE)
            matrix = backend.settle(gram)
        return self._replace(matrix=matrix, noise=self.noise + 2 * self.scatter, factored=False)

    def about_origin(self) -> "Summary":
        """The scatter about zero instead of the mean, for a fit that does not centre."""
        zeros = np.zeros_like(self.scatter)
        with CPU.active():
            moved = _add_scatter([self], (self.mean_high + self.mean_low) * self.weight**0.5)
        return moved._replace(mean_high=zeros, mean_low=zeros)


def merge(*summaries: Summary) -> Summary:
    """The summary of all their rows. It is a factor if any of them is."""
    rows = sum(summary.rows for summary in summaries)
    # Measured from the heaviest mean, the others' pull on it is small, and so is its rounding.
    parts = sorted((part for part in summaries if part.weight), key=lambda part: -part.weight)
    if len(parts) < 2:
        return (parts or summaries)[0]._replace(rows=rows)
    high, low, weight = parts[0].mean_high, parts[0].mean_low, parts[0].weight
    gaps = []
    with CPU.active():
        for part in parts[1:]:
            gap = (part.mean_high - high) + (part.mean_low - low)
            share = part.weight / (weight + part.weight)
            gaps.append(gap * (weight * share) ** 0.5)
            high, low = _two_sum(high, low + gap * share)
            weight += part.weight
        return _add_scatter(parts, *gaps)._replace(
            rows=rows,
            weighted_rows=sum(part.weighted_rows for part in parts),
            weight=weight,
            mean_high=high,
            mean_low=low,
            storage_noise=np.hypot.reduce([part.storage_noise for part in parts]),
        )


def _two_sum(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """a + b rounded, and exactly what the rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _add_scatter(parts: list[Summary], *extra_rows: Vector) -> Summary:
    """The first part, with the sum of every part's scatter and each extra row's outer product."""
    extra = np.array(extra_rows)
    added = (extra * extra).sum(axis=0)
    scatter = sum((part.scatter for part in parts), added)
    check_range(scatter, np.zeros(len(scatter), bool), sum(p.rows for p in parts), FLOAT64, False)
    factored = any(part.factored for part in parts)
    if factored:
        parts = [part.as_factor() for part in parts]
    backend = backend_among(part.matrix for part in parts)
    with backend.active():
        matrices = [backend.asarray(part.matrix) for part in parts]
        between = backend.asarray(extra)
        if factored:
            matrix = backend.xp.concatenate([*matrices, between])
            if len(matrix) > len(scatter):
                matrix = backend.triangle(stirred(matrix))
        else:
            matrix = between.T @ between if len(extra) > 1 else between.T * between
            for term in reversed(matrices):
                matrix += term
    # Equal batches round alike, so their bounds add up as they are, and not in squares.
    digits = [part.digit_noise for part in parts if part.digit_noise is not None]
    return parts[0]._replace(
        digit_noise=np.sum(digits, axis=0) if digits else None,
        scatter=scatter,
        noise=sum((part.noise for part in parts[1:]), parts[0].noise),
        matrix=matrix,
        depth=max(part.depth for part in parts) + 1,
        drift=max(part.drift for part in parts),
    )
