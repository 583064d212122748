"""nvmath-python's bindings for cuSOLVER's batched eigensolver, held to the installed signatures."""

from types import ModuleType, SimpleNamespace

import numpy as np
from nvmath import CudaDataType
from nvmath.bindings import cublas, cusolver, cusolverDn

from .array import account
from .hardware import current_stream, machine
from .real import signature_of

_WORKSPACE = 4096  # bytes for each matrix
_streams = {}


def _buffer_size(handle, params, jobz, uplo, n, type_a, a, lda, type_w, w, compute, count):
    assert handle == machine.thread.device, "the handle is another device's"
    assert (jobz, uplo, lda) == (cusolver.EigMode.VECTOR, cublas.FillMode.LOWER, n)
    assert type_a == type_w == compute == CudaDataType.CUDA_R_64F
    return _WORKSPACE * count, 0


def _solve(*arguments):
    *problem, work, size, _host, _host_size, info, count = arguments
    assert work.owner.nbytes >= size >= _buffer_size(*problem, count)[0]
    assert _streams.pop(problem[0], current_stream().ptr) == current_stream().ptr
    n, a, w = problem[4], problem[6], problem[9]
    matrices, values, status = (pointer.owner._values for pointer in (a, w, info))
    assert (matrices.shape, values.shape, status.shape) == ((count, n, n), (count, n), (count,))
    assert matrices.flags.c_contiguous
    assert (matrices.dtype, values.dtype, status.dtype) == ("float64", "float64", "int32")
    values[...], matrices.mT[...] = np.linalg.eigh(matrices.mT)  # it reads them column by column
    status[...] = 0
    account([a.owner], [a.owner, w.owner, info.owner])
    machine.counts.library_calls += 1


def _bound(name, function):
    signature = signature_of(getattr(cusolverDn, name))
    return lambda *arguments: function(*signature.bind(*arguments).args)


_FUNCTIONS = {
    "create_params": lambda: 1,
    "destroy_params": lambda params: None,
    "set_stream": _streams.__setitem__,
    "xsyev_batched_buffer_size": _buffer_size,
    "xsyev_batched": _solve,
}
BINDINGS = ModuleType("nvmath.bindings")
BINDINGS.cusolverDn = SimpleNamespace(**{n: _bound(n, f) for n, f in _FUNCTIONS.items()})
