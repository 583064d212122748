"""cuSOLVER and cuBLAS, by LAPACK in the operands' own precision."""

import ctypes
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import scipy.linalg

from .array import ndarray, run
from .hardware import current_stream, machine


@contextmanager
def errstate(*, linalg):
    before, machine.thread.linalg = machine.thread.linalg, linalg
    try:
        yield
    finally:
        machine.thread.linalg = before


def eigh(a, UPLO="L"):
    result = _solve(scipy.linalg.eigh, a, lower=UPLO == "L", driver="evd")
    if machine.thread.linalg != "raise":
        current_stream().synchronize()  # syevd blocks the host even if its status goes unread
    return result


def svd(a, full_matrices=True, compute_uv=True):
    options = {"full_matrices": full_matrices, "compute_uv": compute_uv}
    return _solve(scipy.linalg.svd, a, lapack_driver="gesvd", **options)


def qr(a, mode="reduced"):
    if mode == "r":
        return _solve(scipy.linalg.qr, a, mode="r")[0][: min(a.shape)]
    return _solve(scipy.linalg.qr, a, mode={"reduced": "economic", "complete": "full"}[mode])


def cholesky(a):
    return _solve(scipy.linalg.cholesky, a, lower=True)


def solve_triangular(a, b, lower=False, check_finite=False):
    """cuBLAS's trsm, which has no status."""
    assert not check_finite, "it would wait"
    return run(lambda a, b: scipy.linalg.solve_triangular(a, b, lower=lower), a, b)


def gemm(transa, transb, a, b, out=None, alpha=1.0, beta=0.0):
    a, b = (x if trans == "N" else x.T for x, trans in ((a, transa), (b, transb)))
    assert a.ndim == b.ndim == 2
    assert a.dtype == b.dtype
    if a.dtype.char not in "fd":
        raise TypeError("invalid dtype")

    def _product(a, b, out=None):
        if out is None:
            return np.asfortranarray(alpha * (a @ b))
        assert (out.shape, out.dtype) == ((a.shape[0], b.shape[1]), a.dtype)
        out[...] = alpha * (a @ b) + (beta * out if beta else 0)
        return out

    return run(_product, a, b, out=out)


def syrk(trans, a, out=None, alpha=1.0, beta=0.0, lower=False):
    """Only the use that CuPy 14 gets right without a copy."""
    assert (out, alpha, beta, lower) == (None, 1, 0, False)
    assert a.flags.f_contiguous
    assert a.dtype == np.float64
    lines = a if trans == "N" else a.T
    machine.counts.float64 += lines.size * len(lines)
    return run(lambda lines: np.asfortranarray(np.triu(lines @ lines.T)), lines)


def gemm_ex(*arguments):
    start, a, b, c, method = (arguments[i:j] for i, j in pairwise([0, 7, 10, 13, 17, 19]))
    gemm_strided_batched_ex(*start, *a, 0, *b, 0, *c, 0, 1, *method)


def gemm_strided_batched_ex(handle, transa, transb, m, n, k, alpha, *rest):
    """cuBLAS's, within the limits that it documents for int8 on the tensor cores."""
    a, a_type, lda, a_stride, b, b_type, ldb, b_stride, beta, *rest = rest
    c, c_type, ldc, c_stride, batches, compute_type, _algorithm = rest
    assert handle == machine.thread.device, "the handle is another device's"
    assert (transa, transb, a_type, b_type, c_type, compute_type) == (1, 0, 3, 3, 10, 72)
    sizes = a, b, c, lda, ldb, ldc, a_stride, b_stride, c_stride, m, k
    assert not any(size % 4 for size in sizes), "CUBLAS_STATUS_NOT_SUPPORTED"
    alpha, beta = (ctypes.c_int32.from_address(address).value for address in (alpha, beta))
    for batch in range(batches):
        left = _columns(a + batch * a_stride, "int8", k, m, lda).astype(float)
        right = _columns(b + batch * b_stride, "int8", k, n, ldb).astype(float)
        out = _columns(c + 4 * batch * c_stride, "int32", m, n, ldc)
        out[...] = alpha * (left.T @ right).astype(np.int64) + beta * out  # which wraps around
    machine.work([a.owner._memory, b.owner._memory], [c.owner._memory])
    machine.counts.read += batches * k * (m if a == b and m >= n else m + n)
    machine.counts.written += 4 * batches * m * n
    machine.counts.int8 += 2 * batches * m * n * k
    machine.counts.library_calls += 1


def _columns(pointer, dtype, rows, columns, leading):
    """The column-major matrix at `pointer`. NumPy refuses one that overruns its array."""
    values = pointer.owner._values
    assert values.dtype == dtype
    assert leading >= rows
    strides = values.itemsize, values.itemsize * leading
    return np.ndarray((rows, columns), dtype, values, pointer - values.ctypes.data, strides)


def _solve(routine, a, **options):
    """A failure gives garbage, and is reported only under `cupyx.errstate(linalg="raise")`."""
    if not isinstance(a, ndarray):
        raise np.linalg.LinAlgError("cupy.linalg only supports cupy.ndarray")
    if a.dtype.char not in "fd":
        raise TypeError(f"{a.dtype} is unsupported in linalg")
    raising = machine.thread.linalg == "raise"

    def attempt(values):
        try:
            return routine(values, **options)
        except (np.linalg.LinAlgError, ValueError) as error:
            if raising:
                raise np.linalg.LinAlgError(f"Error reported in cuSOLVER: {error}") from None
            return routine(np.eye(*values.shape, dtype=values.dtype), **options)

    try:
        return run(attempt, a)
    finally:
        if raising:
            current_stream().synchronize()
