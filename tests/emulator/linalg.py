"""cuSOLVER and cuBLAS, by LAPACK in the operands' own precision."""

import ctypes
from contextlib import contextmanager

import numpy as np
import scipy.linalg

from .array import account, ndarray, run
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
    if out is None:
        return run(lambda a, b: np.asfortranarray(alpha * (a @ b)), a, b)
    assert (out.shape, out.dtype) == ((a.shape[0], b.shape[1]), a.dtype)

    def multiply(a, b, out):
        out[...] = alpha * (a @ b) + (beta * out if beta else 0)

    return run(multiply, a, b, out=out)


def gemm_ex(handle, transa, transb, m, n, k, alpha, *rest):
    """cublasGemmEx, for the one layout in which int8 runs on the tensor cores."""
    a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, compute_type, _algorithm = rest
    assert handle == machine.thread.device, "the handle is another device's"
    assert (transa, transb, a_type, b_type, c_type, compute_type) == (1, 0, 3, 3, 10, 72)
    assert not any(value % 4 for value in (a, b, lda, ldb)), "CUBLAS_STATUS_NOT_SUPPORTED"
    alpha, beta = (ctypes.c_int32.from_address(address).value for address in (alpha, beta))
    left, right = _columns(a, "int8", k, m, lda), _columns(b, "int8", k, n, ldb)
    out = _columns(c, "int32", m, n, ldc)
    out[...] = alpha * (left.T.astype(float) @ right.astype(float)).astype(np.int64) + beta * out
    account([a.owner, b.owner], [c.owner])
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
