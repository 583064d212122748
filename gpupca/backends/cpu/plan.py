"""How many workers share a sweep on the CPU, and how long their tiles are."""

from __future__ import annotations

import math

from ..base import Array, Sweep
from .threads import core_count

# Workers queue for the interpreter between a tile's steps, so more of them need larger tiles.
_TILE_BYTES, _TILE_BYTES_PER_WORKER = 2**21, 2**19
_SMALLEST_SHARE = 2**19  # bytes that are worth a thread
# Workers' buffers may take this share of the input's size, or the floor for small inputs.
_MEMORY_SHARE, _MEMORY_FLOOR = 0.08, 2**25


def divide(values: Array, plan: Sweep) -> tuple[int, int]:
    """The number of workers, and the length of their tiles along the sweep's axis."""
    extent, across = values.shape[plan.axis], values.shape[1 - plan.axis]
    line = across * plan.precision.itemsize
    if extent * line <= _SMALLEST_SHARE:
        return 1, max(extent, 1)
    budget = max(_MEMORY_SHARE * extent * across * values.dtype.itemsize, _MEMORY_FLOOR)
    copies = 1 if plan.only or not plan.width else 2  # other tasks make more tiles from each
    # A wide product keeps a tile away from the interpreter for longer.
    per_worker = int(_TILE_BYTES_PER_WORKER * 128 / (64 + plan.width))
    cores = min(core_count(), math.isqrt(int(budget / copies) // max(per_worker, 1)))
    # Each tile pays once to read or update an across × width matrix: long tiles spread that cost.
    held = across * plan.width * (8 + plan.precision.itemsize)
    shortest = max(_SMALLEST_SHARE // line, min(4 * plan.width, 1024), 16)
    workers = min(cores, extent // shortest, int(budget // (held + shortest * line)))
    if workers < min(cores, 4, extent // shortest):
        workers = 1  # too little memory for a worker per core: BLAS's own threads share one tile
    workers = max(workers, 1)
    affordable = int(max(budget / workers - held, held) // line)
    unqueued = max(_TILE_BYTES, workers * per_worker) // copies // line
    length = max(shortest, min(unqueued, affordable // copies**2), min(8 * plan.width, affordable))
    return workers, length // 16 * 16 if length < 2048 else length // 1024 * 1024
