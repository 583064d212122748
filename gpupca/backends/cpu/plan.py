"""How many workers share a sweep on the CPU, and how long their tiles are."""

import math

from ..base import Array, Sweep
from .threads import core_count

# Workers queue for the interpreter between a tile's steps, so more of them need larger tiles.
_TILE_BYTES, _TILE_BYTES_PER_WORKER = 2**21, 2**20
_SMALLEST_SHARE = 2**19  # bytes that are worth a thread
# Workers' buffers may take this share of the input's size, or the floor for small inputs.
_MEMORY_SHARE, _MEMORY_FLOOR = 0.08, 2**25
_DOUBLING_WIDTH = 64  # a product this wide keeps a tile from the interpreter for twice as long
# Each tile pays once to read or update an across × width matrix, and long tiles spread that cost:
# at least so many lines for each of its columns, up to a limit, and more if memory allows.
_FEWEST_LINES, _ENOUGH_LINES, _BEST_LINES = 4, 1024, 8
_FEWEST_WORKERS = 4  # with memory for fewer, BLAS's own threads do better on one tile
_SHORT_STEP, _LONG_STEP = 16, 1024  # lengths are multiples of these, which tiles' sums fold evenly


def divide(values: Array, plan: Sweep) -> tuple[int, int]:
    """The number of workers, and the length of their tiles along the sweep's axis."""
    extent, across = values.shape[plan.axis], values.shape[1 - plan.axis]
    line_bytes = across * plan.precision.itemsize
    if extent * line_bytes <= _SMALLEST_SHARE:
        return 1, max(extent, 1)
    budget = max(_MEMORY_SHARE * extent * across * values.dtype.itemsize, _MEMORY_FLOOR)
    copies = 1 if plan.only or not plan.width else 2  # other tasks make more tiles from each
    held_bytes = across * plan.width * (8 + plan.precision.itemsize)  # that matrix, and its sum
    queue_bytes = _TILE_BYTES_PER_WORKER * _DOUBLING_WIDTH // (_DOUBLING_WIDTH + plan.width)
    spreading = min(_FEWEST_LINES * plan.width, _ENOUGH_LINES)
    shortest = max(_SMALLEST_SHARE // line_bytes, spreading, _SHORT_STEP)

    # Each of w workers needs a tile of w·queue_bytes, so their memory grows as w².
    unqueued_workers = math.isqrt(int(budget / copies) // max(queue_bytes, 1))
    useful = min(core_count(), unqueued_workers, extent // shortest)
    workers = min(useful, int(budget // (held_bytes + shortest * line_bytes)))
    if not workers or workers < min(useful, _FEWEST_WORKERS):
        workers = 1

    affordable = int(max(budget / workers - held_bytes, held_bytes) // line_bytes)
    unqueued = max(_TILE_BYTES, workers * queue_bytes) // copies // line_bytes
    for_the_queue = min(unqueued, affordable // copies**2)
    for_the_product = min(_BEST_LINES * plan.width, affordable)
    length = max(shortest, for_the_queue, for_the_product)
    step = _SHORT_STEP if length < 2 * _LONG_STEP else _LONG_STEP
    return workers, length // step * step
