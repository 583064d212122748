"""Shift, sum and multiply one cache-sized block with NumPy."""

from typing import Any

import numpy as np

from ..base import FLOAT64, Arithmetic, Array, DType, Shift, Tile, is_column_major, result_dtype
from ..faint import host_combination

# Sums in the tile's own precision run over this many terms at most, then go on in float64.
_FOLD = 16
# NumPy's loops reach full speed on rows at least this long.
_LONG_ROW = 2048
_SMALL = 4096


class Scratch:
    """One worker's buffers, reused from tile to tile so that they stay in cache."""

    def __init__(self) -> None:
        self._buffers: dict[str, Array] = {}
        self._repeated: dict[int, tuple[Array, Array]] = {}

    def take(self, name: str, shape: tuple[int, int], dtype: DType, order: Any = "C") -> Array:
        size, buffer = shape[0] * shape[1], self._buffers.get(name)
        if buffer is None or buffer.size < size:
            buffer = self._buffers[name] = np.empty(size, dtype)
        return buffer[:size].reshape(shape, order=order)

    def repeated(self, row: Array, times: int, dtype: DType) -> Array:
        if id(row) not in self._repeated:  # holding `row` keeps its id from being reused
            self._repeated[id(row)] = row, np.tile(row.astype(dtype), times)
        return self._repeated[id(row)][1]


class HostTile(Tile):
    def __init__(
        self, span: slice, block: Array, shift: Shift, precision: DType, scratch: Scratch
    ) -> None:
        self.span = span
        self._block, self._shift, self._precision, self._scratch = block, shift, precision, scratch
        self._values: Array | None = None

    def values(self) -> Array:
        if self._values is None:
            self._values = self._prepare()
        return self._values

    def moments(self) -> Array:
        return moments_of(self.values(), self._shift.row_scale)

    def gram(self, arithmetic: Arithmetic, probes: Array | None = None) -> tuple[Array, Array]:
        tile = self.values()
        moments = self.moments()
        if probes is not None:
            images = host_combination(np.dot, np.dot(probes.T, tile.T), tile)
            moments = np.concatenate([moments, images])
        order = tile.shape[1]
        out = self._scratch.take("gram", (order, order), self._precision)
        # NumPy sees the symmetry and calls syrk. `matmul` would hold the GIL for a small result.
        return np.dot(tile.T, tile, out=out), moments

    def times(self, weights: Array, out: Array | None = None, offset: Array | None = None) -> Array:
        if out is None:
            shape = (len(self._block), weights.shape[1])
            out = self._scratch.take("product", shape, self._precision)
        np.matmul(self.values(), weights, out=out)
        if offset is not None:
            self._subtract_row(out, offset, out)
        return out

    def _prepare(self) -> Array:
        block, precision = self._block, self._precision
        if is_ready(block, self._shift, precision):
            return block
        order = "F" if is_column_major(block) else "C"
        tile = self._scratch.take("tile", block.shape, precision, order)
        self.shift_into(tile)
        return tile

    def shift_into(self, tile: Array) -> None:
        block, precision = self._block, self._precision
        pivot, row_scale, column_scale = self._shift
        if pivot is None:
            np.copyto(tile, block, casting="unsafe")
        else:
            self._subtract(block, pivot, tile)
        if row_scale is not None:
            tile *= row_scale.astype(precision, copy=False)[:, None]
        if column_scale is not None:
            tile *= column_scale.astype(precision, copy=False)

    def _subtract(self, block: Array, pivot: Array, tile: Array) -> None:
        stored = block.dtype
        if stored.kind in "iu" and stored.itemsize == 8 and np.abs(pivot).max() > 2.0**52:
            low = block & 0xFFFFFFFF  # each half is exact in float64, though the whole is not
            tile[...] = ((block - low) - pivot) + low
            return
        if stored != tile.dtype:
            if result_dtype(stored).itemsize > tile.itemsize:  # narrow only what is left
                np.subtract(block, pivot, out=tile, casting="same_kind")
                return
            np.copyto(tile, block, casting="unsafe")
            block = tile
        self._subtract_row(block, pivot, tile)

    def _subtract_row(self, block: Array, row: Array, out: Array) -> None:
        rows, columns = block.shape
        times = 1 << max((_LONG_ROW // columns).bit_length() - 1, 0)
        worthwhile = (
            times > 1
            and block.flags.c_contiguous
            and out.flags.c_contiguous
            and block.size > 4 * _SMALL
        )
        joined = rows // times * times if worthwhile else 0
        if joined:  # several short rows, viewed as one long row
            long_row = self._scratch.repeated(row, times, out.dtype)
            shape = (-1, times * columns)
            np.subtract(block[:joined].reshape(shape), long_row, out=out[:joined].reshape(shape))
        if joined < rows:
            np.subtract(block[joined:], row.astype(out.dtype, copy=False), out=out[joined:])


def is_ready(block: Array, shift: Shift, precision: DType) -> bool:
    """Whether BLAS can read the block in place."""
    if any(part is not None for part in shift) or block.dtype != precision:
        return False
    inner, outer = block.strides if is_column_major(block) else block.strides[::-1]
    return bool(inner == block.itemsize and outer > 0 and block.flags.aligned)


def moments_of(tile: Array, row_scale: Array | None) -> Array:
    """See `Tile.moments`."""
    folded = len(tile) // _FOLD * _FOLD if tile.size > _SMALL else 0
    if not folded:
        return _pairwise_moments(tile, row_scale)
    moments = _folded_moments(tile[:folded], None if row_scale is None else row_scale[:folded])
    if folded < len(tile):
        rest = None if row_scale is None else row_scale[folded:]
        moments += _pairwise_moments(tile[folded:], rest)
    return moments


def _pairwise_moments(tile: Array, row_scale: Array | None) -> Array:
    columns = np.array(tile.T, FLOAT64, order="C")  # NumPy sums pairwise only along memory
    moments = np.empty((2, len(columns)))
    np.vecdot(columns, columns, out=moments[1])
    np.add.reduce(columns if row_scale is None else columns * row_scale, axis=1, out=moments[0])
    return moments


def _folded_moments(tile: Array, row_scale: Array | None) -> Array:
    """Sum groups of `_FOLD` rows at full SIMD speed, then the groups in float64."""
    rows, columns = tile.shape
    groups = rows // _FOLD
    if is_column_major(tile):
        stack = tile.T.reshape(columns, _FOLD, groups)
        partial = np.empty((2, columns, groups), tile.dtype)
        np.einsum("cfg,cfg->cg", stack, stack, out=partial[1])
        if row_scale is None:
            np.matmul(np.ones(_FOLD, tile.dtype), stack, out=partial[0])
        else:
            scale = row_scale.astype(tile.dtype, copy=False).reshape(_FOLD, groups)
            np.einsum("cfg,fg->cg", stack, scale, out=partial[0])
        return np.add.reduce(partial, axis=2, dtype=FLOAT64)
    stack = tile.reshape(_FOLD, groups * columns)
    partial = np.empty((2, groups, columns), tile.dtype)
    np.einsum("fg,fg->g", stack, stack, out=partial[1].reshape(-1))
    if row_scale is None:
        np.matmul(np.ones(_FOLD, tile.dtype), stack, out=partial[0].reshape(-1))
    else:
        scale = row_scale.astype(tile.dtype, copy=False).reshape(groups, 1, _FOLD)
        np.matmul(scale, tile.reshape(groups, _FOLD, columns), out=partial[0][:, None])
    if columns < groups and not groups % _FOLD:
        stack = partial.astype(FLOAT64, copy=False).reshape(2, _FOLD, -1)
        partial, groups = (np.ones(_FOLD) @ stack).reshape(2, -1, columns), groups // _FOLD
    if columns >= groups:
        return np.add.reduce(partial, axis=1, dtype=FLOAT64)
    return np.add.reduce(np.array(partial.mT, FLOAT64, order="C"), axis=2)
