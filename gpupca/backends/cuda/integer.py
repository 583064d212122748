"""A float32-grade Gram from int8 products, for many columns. See kernels/slices.cu."""

import cupy
import numpy as np

from ..base import FLOAT64, Array, Shift, cut, spans
from . import kernels

_ROWS = 2**16  # a sum of this many int8 products fits in an int32
_VALUES = 2**26
# From CUDA's library_types.h and cublas_api.h.
_INT8, _INT32, _COMPUTE_INT32, _DEFAULT_ALGORITHM = 3, 10, 72, -1
_ONE, _ZERO = np.ones(1, np.int32), np.zeros(1, np.int32)


def integer_gram(x: Array, shift: Shift, multiprocessors: int) -> tuple[Array, Array]:
    """The Gram of the shifted x rounded to 24 bits, and the moments of x unrounded."""
    rows, columns = x.shape
    gram, moments = cupy.zeros((columns, columns), FLOAT64), cupy.zeros((2, columns), FLOAT64)
    for span in spans(0, rows, min(_ROWS, max(_VALUES // columns, 4 * columns))):
        block, part = cut(x, shift, span, 0)
        block_moments, peaks = kernels.survey(block, part, multiprocessors)
        moments += block_moments
        kernels.join_digits(_products(kernels.split_digits(block, part, peaks)), peaks, gram)
    return gram, moments


def _products(digits: Array) -> Array:
    """Each digit times itself and the lower ones: the upper block triangle of digits·digitsᵀ."""
    from cupy_backends.cuda.libs import cublas

    count, padded, length = digits.shape
    side = count * padded
    products = cupy.empty((side, side), np.int32)
    handle = cupy.cuda.device.get_cublas_handle()
    for digit in range(count):
        start = digit * padded
        operand = digits.data.ptr + start * length, _INT8, length
        result = products.data.ptr + 4 * (start * side + start), _INT32, side
        cublas.gemmEx(
            *(handle, cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N, side - start, padded, length),
            *(_ONE.ctypes.data, *operand, *operand, _ZERO.ctypes.data, *result),
            *(_COMPUTE_INT32, _DEFAULT_ALGORITHM),
        )
    return products
