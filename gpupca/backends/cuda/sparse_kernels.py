"""Launch the kernels of sparse.cu on the lines of a matrix."""

from typing import Any

import cupy
import numpy as np

from ..base import FLOAT32, FLOAT64, Array, DType
from ..sparse import SparseMatrix
from . import kernels

_FILE, _WARP, _THREADS, _MOST_BLOCKS = "sparse.cu", 32, 128, 2**20
_BUSY_THREADS = 2**18  # as many as are resident on the largest cards
_ENTRIES_PER_SUM = 32  # on average, before it pays to split a sum and join it again
_ENTRIES_PER_BAND = 4  # of a line. With fewer, finding them costs more than adding them
_PARTIAL_BYTES = 2**27  # in all splits' sums
_MOST_SPLITS = 2**13


def arithmetic(matrix: SparseMatrix, precision: DType) -> DType:
    return FLOAT32 if precision == matrix.data.dtype == FLOAT32 else FLOAT64


def multiply(matrix: SparseMatrix, dense: Array | None, precision: DType, moments: bool) -> Array:
    """matrix·dense as float64, or the `moments` for which `dense` is the scale."""
    real = arithmetic(matrix, precision)
    dense = None if dense is None else cupy.ascontiguousarray(dense, real)
    rows, width = matrix.shape[0], 2 if dense is None or moments else dense.shape[1]
    if not rows * width * matrix.shape[1] * matrix.data.size:
        return cupy.zeros((rows, width))
    lines, groups = len(matrix.starts), -(-width // _WARP)
    threads = _WARP * groups if matrix.by_columns else rows * width
    affordable = _PARTIAL_BYTES // (2 * rows * width * real.itemsize)
    worthwhile = matrix.entries // (_ENTRIES_PER_SUM * rows)
    splits = max(min(_BUSY_THREADS // threads, affordable, worthwhile, _MOST_SPLITS), 1)
    types = matrix.data.dtype, matrix.indices.dtype, real
    head = matrix.data, *_lines(matrix), np.int64(matrix.first)
    operand = dense, np.int32(width), np.int32(moments)
    if matrix.by_columns:
        sums, lost = (cupy.zeros((splits, rows, width), real) for _ in range(2))
        most = matrix.entries // (_ENTRIES_PER_BAND * lines)
        grid = max(min(_BUSY_THREADS // (threads * splits), most), 1), splits, groups
        arguments = *head, np.int64(rows), *operand, sums, lost
        kernels.launch(_name("sparse_scatter", *types), grid, _WARP, *arguments)
    else:
        sums = cupy.empty((splits, rows, width), real)
        _each(_name("sparse_gather", *types), threads, *head, *operand, sums, splits=splits)
    if splits == 1 and real == FLOAT64:
        return sums[0]
    out = cupy.empty((rows, width), FLOAT64)
    _each(_name("sparse_join", real), out.size, sums, np.int32(splits), np.int64(out.size), out)
    return out


def spread(matrix: SparseMatrix) -> Array:
    bits = _bits(matrix.data)
    out = cupy.zeros((len(matrix.starts), matrix.extent), bits.dtype)
    name, ends = (
        _name("sparse_spread", bits.dtype, matrix.indices.dtype),
        (matrix.first, matrix.extent),
    )
    _each(name, len(out) * _WARP, bits, *_lines(matrix), *map(np.int64, ends), out)
    return out.view(matrix.data.dtype)


def pick(matrix: SparseMatrix, wanted: Array) -> Array:
    bits = _bits(matrix.data)
    out = cupy.empty((len(matrix.starts), len(wanted)), bits.dtype)
    name = _name("sparse_pick", bits.dtype, matrix.indices.dtype)
    _each(name, out.size, bits, *_lines(matrix), wanted, np.int64(len(wanted)), out)
    return out.view(matrix.data.dtype)


def search(matrix: SparseMatrix, index: int) -> Array:
    out = cupy.empty(len(matrix.starts), matrix.indices.dtype)
    _each(_name("sparse_search", out.dtype), len(out), *_lines(matrix), np.int64(index), out)
    return out


def check(matrix: SparseMatrix) -> Array:
    """Two flags: indices that repeat or fall, and anything that points outside the matrix."""
    flags, limits = cupy.zeros(2, np.int32), map(np.int64, (matrix.extent, len(matrix.indices)))
    name = _name("sparse_check", matrix.indices.dtype)
    _each(name, len(matrix.starts) * _WARP, *_lines(matrix), *limits, flags)
    return flags


def _lines(matrix: SparseMatrix) -> tuple[Any, ...]:
    return matrix.indices, matrix.starts, matrix.stops, np.int64(len(matrix.starts))


def _bits(data: Array) -> Array:
    """Copying needs one kernel for each size of value, not for each type."""
    return data.view(f"u{data.itemsize}")


def _name(function: str, *types: DType) -> tuple[str, str]:
    return kernels.instance(_FILE, function, *(dtype.name for dtype in types))


def _each(kernel: tuple[str, str], count: int, *arguments: Any, splits: int = 1) -> None:
    if count:
        grid = min(-(-count // _THREADS), _MOST_BLOCKS), splits
        kernels.launch(kernel, grid, _THREADS, *arguments)
