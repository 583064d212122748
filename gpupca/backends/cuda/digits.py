"""A Gram from randomly rounded int8 digits, which cuBLAS multiplies exactly: kernels/digits.cu."""

from typing import NamedTuple

import cupy
import numpy as np

from ..base import FLOAT64, Array, Shift, is_column_major, spans
from .kernels import Shifted, ceil, instance, launch, survey
from .rates import bands

_SLAB_ROWS = 2**16  # a sum of this many int8 products fits in an int32
_SHORTEST_SLAB = 2048  # any shorter, and writing its products takes as long as forming them
_BLAS_TILE = 128  # about the side of the products that cuBLAS gives to one multiprocessor
_THREAD_ROWS = 16  # as in `split_digits`
# From CUDA's library_types.h and cublas_api.h.
_INT8, _INT32, _COMPUTE_INT32, _DEFAULT_ALGORITHM = 3, 10, 72, -1
_ONE, _ZERO = np.ones(1, np.int32), np.zeros(1, np.int32)


class Layout(NamedTuple):
    """The shape of the digits. cuBLAS's tensor-core kernels want each size a multiple of four."""

    slabs: int  # ranges of rows that are multiplied apart, which fills the card when n is small
    side: int  # lines: one for each digit of each column, then padding that is never read back
    slab_rows: int


def digit_gram(
    x: Array,
    shift: Shift,
    count: int,
    seed: int,
    multiprocessors: int,
    axis: int = 0,
    surveyed: Array | None = None,
) -> tuple[Array, Array]:
    """The Gram of the shifted x's columns, or its rows if `axis` is 1, as `Tile.gram` gives it."""
    shifted = Shifted.of(x, shift, axis)
    rows, columns = shifted.x.shape
    sums, squares, peaks = survey(shifted, multiprocessors) if surveyed is None else surveyed
    digits, errors = _split(shifted, sums, peaks, count, seed, multiprocessors)

    roots = None if axis else shift.row_scale
    weight = None if roots is None else (roots * roots).sum()
    terms, moments = cupy.empty((4, columns), FLOAT64), cupy.empty((5, columns), FLOAT64)
    sizes = np.int64(rows), *np.array([columns, count, not axis], np.int32)
    arguments = sums, squares, peaks, errors, weight, *sizes, terms, moments
    launch(instance("digits.cu", "weigh_errors", 128), (ceil(columns, 128),), 128, *arguments)

    gram = cupy.empty((columns, columns), FLOAT64)
    for band in spans(0, columns, 32 * ceil(columns, 32 * bands(count * columns))):
        products = _products(digits, count * band.start, count * band.stop)
        grid = ceil(columns - band.start, 32), ceil(band.stop - band.start, 8)
        extents = np.array([*products.shape, band.start, band.stop, columns], np.int32)
        kernel = instance("digits.cu", "join_digits", count)
        launch(kernel, grid, 256, products, *extents, terms, gram, moments)
    return gram, moments


def _layout(rows: int, lines: int, chunk: int, multiprocessors: int) -> Layout:
    side = _aligned(lines)
    blocks = ceil(side, _BLAS_TILE * bands(lines)) * ceil(side, 2 * _BLAS_TILE)  # in a mean call
    slabs = min(ceil(2 * multiprocessors, blocks), rows // _SHORTEST_SLAB)
    slab_rows = chunk * ceil(rows, chunk * max(slabs, ceil(rows, _SLAB_ROWS)))
    return Layout(ceil(rows, slab_rows), side, slab_rows)


def _aligned(lines: int) -> int:
    multiple = 16 if lines > 16 else 4
    return multiple * ceil(lines, multiple)


def _split(
    shifted: Shifted, sums: Array, peaks: Array, count: int, seed: int, multiprocessors: int
) -> tuple[Array, Array]:
    """The digits, and each column's sum of squared errors and weighted sum of errors."""
    rows, columns = shifted.x.shape
    # Either way, a warp reads and writes whole sectors.
    across = min(8 if is_column_major(shifted.x) else 16, 1 << (columns - 1).bit_length())
    strips, chunk = ceil(columns, across), _THREAD_ROWS * 256 // across
    layout = _layout(rows, count * columns, chunk, multiprocessors)
    splits = min(ceil(8 * multiprocessors, strips), ceil(rows, chunk))
    digits, partials = cupy.empty(layout, np.int8), cupy.empty((splits, 2, columns), FLOAT64)
    rounding = sums, peaks, np.int32(count), np.uint32(seed % 2**32)
    arguments = *shifted.arguments(across), *rounding, *np.array(layout, np.int32), digits, partials
    kernel = instance("digits.cu", "split_digits", shifted.x.dtype.name)
    launch(kernel, (strips, splits), 256, *arguments)
    return digits, partials.sum(axis=0)


def _products(digits: Array, first: int, last: int) -> Array:
    """In each slab, lines `first` up to `last` times every line from `first` on."""
    from cupy_backends.cuda.libs import cublas

    slabs, side, length = digits.shape
    height, width = _aligned(last) - first, side - first
    products = cupy.empty((slabs, height, width), np.int32)
    operand = digits.data.ptr + first * length, _INT8, length
    result = products.data.ptr, _INT32, width
    # Only this pair of transposes runs on the integer tensor cores.
    call = cupy.cuda.device.get_cublas_handle(), cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N
    start = *call, width, height, length, _ONE.ctypes.data
    method = _COMPUTE_INT32, _DEFAULT_ALGORITHM
    if slabs == 1:
        cublas.gemmEx(*start, *operand, *operand, _ZERO.ctypes.data, *result, *method)
    else:
        operands, results = (*operand, side * length) * 2, (*result, height * width)
        cublas.gemmStridedBatchedEx(*start, *operands, _ZERO.ctypes.data, *results, slabs, *method)
    return products
