"""Gather small batches into one block: merging each alone would be slow and pile up rounding."""

from typing import NamedTuple, Self

import numpy as np

from ..backends import backend_of
from ..backends.algebra import host
from ..backends.base import FLOAT64, Array, Backend, DType, Shift, Vector
from ..matrix.columns import grain
from ..matrix.weights import Weights
from ..sources.base import Source
from ..sources.opening import open_input
from .batch import summarise
from .summary import Summary

# Narrow accumulators come by the hundred, one for each attention head, so their blocks shrink:
# to 2,000 rows of float32 at 64 features. Sharing one budget would make each one's bits depend on
# the others.
_FULL_BLOCK_COLUMNS, _SMALLEST_BYTES = 256, 2**19


def capacity(columns: int, dtype: DType, backend: Backend, factored: bool, kept: bool) -> int:
    """Enough rows that their products outweigh a merge, which is O(n³) for factors.

    A stream is `kept` if it outlives the call, beside any number of others.
    """
    rows = backend.batch_values // columns
    if kept and columns < _FULL_BLOCK_COLUMNS:
        fewest = _SMALLEST_BYTES // (columns * dtype.itemsize + 16)  # with its weight and grain
        rows = max(rows * columns**4 // _FULL_BLOCK_COLUMNS**4, fewest)
    return min(max(rows, 2 * columns if factored else 1024), backend.batch_rows)


class Buffer(NamedTuple):
    """Adding writes only past `rows` and gives a new buffer, so the old one stays valid."""

    values: Array
    roots: Vector  # √weight of each row
    grains: Vector  # of each row's own dtype
    backend: Backend  # will compute
    rows: int = 0
    weight: float = 0.0

    @classmethod
    def allocate(cls, source: Source, rows: int, dtype: DType) -> Self:
        with source.home.active():
            values = source.home.xp.empty((rows, source.shape[1]), dtype)
        return cls(values, np.empty(rows), np.empty(rows), source.backend)

    def enlarged(self, rows: int) -> Self:
        home = backend_of(self.values)
        with home.active():
            values = home.xp.empty((rows, self.values.shape[1]), self.values.dtype)
            values[: self.rows] = self.values[: self.rows]
        roots, grains = np.resize(self.roots, rows), np.resize(self.grains, rows)
        return self._replace(values=values, roots=roots, grains=grains)

    def accepts(self, source: Source, dtype: DType, room: int) -> bool:
        return (
            self.rows + source.shape[0] <= room
            and self.values.dtype == dtype
            and source.home.holds(self.values)
        )

    def add(self, source: Source, weights: Weights) -> Self | None:
        """The buffer with a copy of these rows, or None if they need a closer look at once."""
        span = slice(self.rows, self.rows + source.shape[0])
        block = self.values[span]
        with source.home.active():
            source.copy_into(block)
            # Not BLAS: its threads would go on spinning while the block is summarised.
            size = max(float(block.max()), -float(block.min()))
        # Integers beyond 2⁵³ did not survive the copy. A NaN fails either comparison.
        if not size < (2.0**53 if source.dtype.kind in "iu" else 1e140):
            return None
        self.roots[span] = 1.0 if weights.roots is None else host(weights.roots)
        self.grains[span] = grain(source.dtype)
        return type(self)(*self[:4], span.stop, self.weight + weights.total)

    def summary(self, accuracy: float | None) -> Summary:
        source = open_input(self.values[: self.rows], self.backend.name, progress=False).source
        roots, grains = self.roots[: self.rows], self.grains[: self.rows]
        weights = Weights(self.weight, self.rows)
        with source.home.active():
            if (roots != 1).any():
                weighted, heaviest = int(np.count_nonzero(roots)), int(roots.argmax())
                weights = Weights(self.weight, weighted, source.home.asarray(roots), heaviest)
            summary = summarise(source, weights, accuracy)
            if (grains == grains[0]).all():
                noise = summary.storage_noise * (grains[0] / grain(source.dtype))
            else:  # each row adds only its own rounding
                shift = Shift(row_scale=source.home.asarray(roots * grains))
                with self.backend.active():
                    noise = np.sqrt(source.moments(shift, FLOAT64).squares)
        return summary._replace(storage_noise=noise)
