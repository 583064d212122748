"""One large tile that every core prepares a band of, where there is no room for a tile each."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from ..base import Array, DType, Shift, T, cut, spans
from .tile import HostTile, Scratch, moments_of

BAND_BYTES = 2**20  # less is not worth a turn at the interpreter
_BAND_STEP = 16  # rows, which tiles' sums fold evenly


class Crew:
    """The threads of a sweep, and a `Scratch` for each."""

    def __init__(self, pool: Executor, size: int) -> None:
        self.pool, self.scratches = pool, [Scratch() for _ in range(size)]


class SharedTile(HostTile):
    """BLAS's own threads then multiply it whole."""

    def __init__(
        self,
        span: slice,
        block: Array,
        shift: Shift,
        precision: DType,
        scratch: Scratch,
        crew: Crew,
    ) -> None:
        super().__init__(span, block, shift, precision, scratch)
        self._crew = crew

    def moments(self) -> Array:
        tile = self.values()

        def of_band(band: slice, scratch: Scratch) -> Array:
            return moments_of(tile[band], cut(tile, self._shift, band, 0)[1].row_scale)

        return np.sum(self._in_bands(of_band), axis=0)

    def shift_into(self, tile: Array) -> None:
        def fill(band: slice, scratch: Scratch) -> None:
            block, shift = cut(self._block, self._shift, band, 0)
            HostTile(band, block, shift, self._precision, scratch).shift_into(tile[band])

        self._in_bands(fill)

    def _in_bands(self, work: Callable[[slice, Scratch], T]) -> list[T]:
        rows, scratches = len(self._block), self._crew.scratches
        count = min(len(scratches), self._block.size * self._precision.itemsize // BAND_BYTES)
        if count < 2:
            return [work(slice(0, rows), scratches[0])]

        def quietly(band: slice, scratch: Scratch) -> T:
            with np.errstate(all="ignore"):  # which is per thread
                return work(band, scratch)

        length = -(-rows // (count * _BAND_STEP)) * _BAND_STEP
        return list(self._crew.pool.map(quietly, spans(0, rows, length), scratches))
