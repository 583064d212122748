"""One block on the GPU: a fused kernel where that is faster, else a prepared tile and cuBLAS."""

from typing import Protocol

import cupy
import cupy.cublas

from ..base import FLOAT32, FLOAT64, Arithmetic, Array, DType, Shift, Sweep, Tile
from ..faint import device_combination
from . import kernels
from .digits import digit_gram
from .rates import FUSED_ORDER, Peaks

TILE_BYTES = 2**28
# syrk does not split its sums, so it idles a card unless each multiprocessor gets two or more of
# its blocks. Below that, the fused kernel uses the symmetry instead.
_SYRK_BLOCK = 64


class Card(Protocol):
    multiprocessors: int
    peaks: Peaks


def gemm(a: Array, b: Array, out: Array | None = None) -> Array:
    """a·b straight from cuBLAS. `a @ b` would drop to three digits under CUPY_TF32=1."""
    if out is None:
        out = cupy.empty((a.shape[0], b.shape[1]), a.dtype)
    return cupy.cublas.gemm("N", "N", _contiguous(a), _contiguous(b), out=out)


def needs_no_tile(backend: Card, values: Array, shift: Shift, plan: Sweep) -> bool:
    """Whether the sweep's task can be done without writing a shifted copy of the values."""
    if isinstance(plan.only, Arithmetic):
        return plan.precision == FLOAT64 and _has_fused_gram(backend, values, shift)
    return plan.only is not None and _is_fused(backend, values, shift, plan.precision)


def _has_fused_gram(backend: Card, block: Array, shift: Shift) -> bool:
    """Whether a float64 Gram comes from gram.cu, and not from syrk."""
    if block.dtype.name not in kernels.FUSED_TYPES or shift.column_scale is not None:
        return False
    blocks = (block.shape[1] / _SYRK_BLOCK) ** 2 / 2
    return backend.peaks.widening_is_free or blocks < 2 * backend.multiprocessors


def _symmetric_product(tile: Array) -> Array:
    """tileᵀ·tile in half of gemm's operations. CuPy copies an operand that is not in F order."""
    upper = cupy.cublas.syrk(*(("T", tile) if tile.flags.f_contiguous else ("N", tile.T)))
    return upper + cupy.triu(upper, 1).T


def _is_fused(backend: Card, block: Array, shift: Shift, precision: DType) -> bool:
    """Whether project.cu, which works in float64, can and should read this block."""
    if block.dtype.name not in kernels.FUSED_TYPES or shift.column_scale is not None:
        return False
    return backend.peaks.widening_is_free or (
        block.shape[1] <= FUSED_ORDER and precision == FLOAT64
    )


class DeviceTile(Tile):
    def __init__(
        self, backend: Card, span: slice, block: Array, shift: Shift, precision: DType
    ) -> None:
        self.span = span
        self._backend, self._block, self._shift, self._precision = backend, block, shift, precision
        self._fused = _is_fused(backend, block, shift, precision)

    def values(self) -> Array:
        if self._is_ready():
            return self._block
        return self._prepare(self._precision, moments=False)[0]

    def moments(self) -> Array:
        return self._prepare(None, moments=True)[1]

    def gram(self, arithmetic: Arithmetic, probes: Array | None = None) -> tuple[Array, Array]:
        backend, wide = self._backend, self._precision == FLOAT64
        if arithmetic.digits:
            return self._digit_gram(arithmetic, axis=0)
        if wide and probes is None and _has_fused_gram(backend, self._block, self._shift):
            packed = kernels.gram(self._block, self._shift, backend.multiprocessors)
            return packed[:-2], packed[-2:]
        tile, moments = self._prepare(None if self._is_ready() else self._precision, moments=True)
        tile = self._block if tile is None else tile
        if probes is not None:
            images = device_combination(cupy, gemm, gemm(tile, probes).T, tile)
            moments = cupy.concatenate([moments, images])
        if wide and _has_fused_gram(backend, tile, Shift()):
            return kernels.gram(tile, Shift(), backend.multiprocessors)[:-2], moments
        return _symmetric_product(tile) if wide else gemm(tile.T, tile), moments

    def survey(self) -> Array:
        shifted = kernels.Shifted.of(self._block, self._shift, 0)
        return kernels.survey(shifted, self._backend.multiprocessors)

    def row_gram(self, arithmetic: Arithmetic) -> tuple[Array, Array]:
        return self._digit_gram(arithmetic, axis=1)

    def times(self, weights: Array, out: Array | None = None, offset: Array | None = None) -> Array:
        if out is None:
            out = cupy.empty((len(self._block), weights.shape[1]), self._precision)
        # The fused kernel saves a tile. With no tile to save, cuBLAS is faster at wide products.
        wide = len(weights) > 128 or weights.shape[1] > 32
        blas_wins = wide and self._is_ready() and self._block.size < 2**31
        if self._fused and self._shift.row_scale is None and not blas_wins:
            weights = cupy.ascontiguousarray(weights)
            kernels.project(self._block, self._shift.pivot, weights, offset, out)
            return out
        gemm(self.values(), weights, out)
        if offset is not None:
            out -= offset
        return out

    def _digit_gram(self, arithmetic: Arithmetic, axis: int) -> tuple[Array, Array]:
        seed = hash((arithmetic.seed, self.span.start))  # whole numbers hash alike in every run
        units = self._backend.multiprocessors
        surveyed = (arithmetic.surveys or {}).get((self.span.start, self.span.stop))
        return digit_gram(self._block, self._shift, arithmetic.digits, seed, units, axis, surveyed)

    def _is_ready(self) -> bool:
        block = self._block
        unshifted = all(part is None for part in self._shift)
        return bool(unshifted and block.dtype == self._precision and block.flags.forc)

    def _prepare(self, precision: DType | None, moments: bool) -> tuple[Array, Array]:
        block, units = self._block, self._backend.multiprocessors
        is_single = block.dtype.name in kernels.PAIRED_TYPES and (precision or FLOAT32) == FLOAT32
        paired = is_single and not self._backend.peaks.widening_is_free
        return kernels.prepare(block, self._shift, precision, moments, units, paired)


def _contiguous(a: Array) -> Array:
    return a if a.flags.forc else cupy.ascontiguousarray(a)
