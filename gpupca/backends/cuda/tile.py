"""One block on the GPU: a fused kernel where that is faster, else a prepared tile and cuBLAS."""

from typing import Protocol

import cupy
import cupy.cublas

from ..base import FLOAT64, Arithmetic, Array, DType, Shift, Sweep, Tile
from . import kernels
from .integer import integer_gram
from .rates import FUSED_ORDER

TILE_BYTES = 2**28


class Card(Protocol):
    multiprocessors: int
    widening_is_free: bool


def gemm(a: Array, b: Array, out: Array | None = None) -> Array:
    """a·b straight from cuBLAS. `a @ b` would drop to three digits under CUPY_TF32=1."""
    if out is None:
        out = cupy.empty((a.shape[0], b.shape[1]), a.dtype)
    return cupy.cublas.gemm("N", "N", _contiguous(a), _contiguous(b), out=out)


def needs_no_tile(backend: Card, values: Array, shift: Shift, plan: Sweep) -> bool:
    """Whether the sweep's task can be done without writing a shifted copy of the values."""
    if isinstance(plan.only, Arithmetic) and plan.precision != FLOAT64 and not plan.only.digits:
        return False
    return plan.only is not None and _is_fused(backend, values, shift, plan.precision)


def _is_fused(backend: Card, block: Array, shift: Shift, precision: DType) -> bool:
    """Whether the fused kernels, which work in float64, can and should read this block."""
    if block.dtype.name not in kernels.FUSED_TYPES or shift.column_scale is not None:
        return False
    return backend.widening_is_free or (block.shape[1] <= FUSED_ORDER and precision == FLOAT64)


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
            operands = (self._block, self._shift) if self._fused else (self.values(), Shift())
            gram, moments = integer_gram(*operands, backend.multiprocessors)
            if probes is None:
                return gram, moments
            return gram, cupy.concatenate([moments, probes.T @ gram])  # its products are exact
        if self._fused and wide and probes is None:
            packed = kernels.gram(self._block, self._shift, backend.multiprocessors)
            return packed[:-2], packed[-2:]
        tile, moments = self._prepare(None if self._is_ready() else self._precision, moments=True)
        tile = self._block if tile is None else tile
        if probes is not None:
            moments = cupy.concatenate([moments, gemm(gemm(tile, probes).T, tile)])
        if wide and _is_fused(backend, tile, Shift(), FLOAT64):
            return kernels.gram(tile, Shift(), backend.multiprocessors)[:-2], moments
        return gemm(tile.T, tile), moments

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

    def _is_ready(self) -> bool:
        block = self._block
        unshifted = all(part is None for part in self._shift)
        return bool(unshifted and block.dtype == self._precision and block.flags.forc)

    def _prepare(self, precision: DType | None, moments: bool) -> tuple[Array, Array]:
        multiprocessors = self._backend.multiprocessors
        return kernels.prepare(self._block, self._shift, precision, moments, multiprocessors)


def _contiguous(a: Array) -> Array:
    return a if a.flags.forc else cupy.ascontiguousarray(a)
