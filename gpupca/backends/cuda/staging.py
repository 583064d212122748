"""Feed host data to the GPU through two pinned buffers, copying one while the other is used."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import cupy
import cupyx
import numpy as np
from numpy.typing import DTypeLike

from ..base import FLOAT64, Array, Shift, is_column_major, spans
from ..cpu.backend import CPU
from ..cpu.threads import core_count
from .tile import TILE_BYTES

_BYTES_PER_THREAD = 2**22


class _Slot:
    """A pinned buffer and its twin on the device."""

    def __init__(self, size: int) -> None:
        self.pinned = cupyx.empty_pinned(size, np.uint8)
        self.resident = cupy.empty(size, np.uint8)
        self.filled = cupy.cuda.Event(disable_timing=True)
        self.released = cupy.cuda.Event(disable_timing=True)
        self.released.record()  # the pool may have handed out memory that the stream still uses


def staged(pieces: Iterator[tuple[Array, Shift]]) -> Iterator[tuple[Array, Shift]]:
    """Each block on the current device, valid until the next. None may be larger than the first."""
    compute, copy = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    slots: list[_Slot] = []
    threads = core_count()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for number, (piece, shift) in enumerate(pieces):
                block = CPU.asarray(piece)
                dtype = block.dtype.newbyteorder("=") if block.itemsize <= 8 else FLOAT64
                size = block.size * dtype.itemsize
                if number < 2:
                    slots.append(_Slot(size))
                slot = slots[number % 2]
                transposed = is_column_major(block)
                block = block.T if transposed else block

                slot.filled.synchronize()
                _fill(slot.pinned[:size].view(dtype).reshape(block.shape), block, pool, threads)
                copy.wait_event(slot.released)
                slot.resident[:size].set(slot.pinned[:size], copy)
                slot.filled.record(copy)
                compute.wait_event(slot.filled)

                resident = slot.resident[:size].view(dtype).reshape(block.shape)
                yield (resident.T if transposed else resident), shift
                slot.released.record(compute)
        finally:
            copy.synchronize()  # the pinned buffers go back to their pool now


def uploaded(array: Array, dtype: DTypeLike | None = None) -> Array:
    """`cupy.asarray`, but in tiles from the host: CuPy would pin a whole copy, and keep it."""
    if not isinstance(array, np.ndarray) or array.nbytes <= TILE_BYTES:
        return cupy.asarray(array, dtype)
    if array.flags.fnc:
        return uploaded(array.T, dtype).T
    out = cupy.empty(
        array.shape, np.dtype(array.dtype if dtype is None else dtype).newbyteorder("=")
    )
    for span in spans(0, len(array), max(TILE_BYTES * len(array) // array.nbytes, 1)):
        out[span].set(np.ascontiguousarray(array[span], out.dtype))
    return out


def _fill(target: Array, block: Array, pool: ThreadPoolExecutor, threads: int) -> None:
    """One thread copies at a fraction of the speed of the link to the GPU."""
    shares = min(threads, target.nbytes // _BYTES_PER_THREAD)
    if shares < 2:
        np.copyto(target, block)
        return
    parts = spans(0, len(block), -(-len(block) // shares))
    list(pool.map(lambda part: np.copyto(target[part], block[part]), parts))
