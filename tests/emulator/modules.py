"""The stand-in `cupy` and `cupyx`. A function not written out here is NumPy's, if CuPy has it."""

import inspect
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np

from . import batched, hardware, linalg, sparse
from .array import array, elementwise, empty, ndarray, run, view_of
from .launch import RawKernel, RawModule
from .real import checked, find

_ON_THE_HOST = ("result_type", "promote_types", "can_cast", "issubdtype", "broadcast_shapes")
_MAY_VIEW = ("ascontiguousarray", "asfortranarray", "broadcast_to", "diag", "diagonal", "ravel")
_MAY_VIEW += (
    "reshape",
    "transpose",
    "squeeze",
    "expand_dims",
    "atleast_1d",
    "atleast_2d",
    "moveaxis",
)


def _asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order, blocking=blocking)


def _asnumpy(a, stream=None, order="C"):
    return a.get(stream, order) if isinstance(a, ndarray) else np.asarray(a, order=order)


def _from_numpy(path, library):
    def find_missing(name):
        if name.startswith("__"):
            raise AttributeError(name)
        real, function = find(f"{path}.{name}"), getattr(library, name)
        if real is function or not callable(function):
            if isinstance(function, ModuleType):
                raise AttributeError(f"{path}.{name} is not emulated")
            return function
        if isinstance(function, np.ufunc):
            return checked(f"{path}.{name}", elementwise(function))

        def call(*args, **kwargs):
            if name in _ON_THE_HOST:
                return function(*(a.dtype if isinstance(a, ndarray) else a for a in args))
            return run(function, *args, may_view=name in _MAY_VIEW, **kwargs)

        return checked(f"{path}.{name}", call)

    return find_missing


_CONTENTS = {
    "cupy": {
        "__getattr__": _from_numpy("cupy", np),
        "__version__": find("cupy.__version__"),
        "ndarray": ndarray,
        "RawModule": RawModule,
        "RawKernel": RawKernel,
        "array": array,
        "asarray": _asarray,
        "asnumpy": _asnumpy,
        "empty": empty,
        "from_dlpack": lambda x: view_of(x.resident, x.resident._values),
        "empty_like": lambda a, dtype=None: empty(a.shape, dtype or a.dtype, "CF"[a.flags.fnc]),
        "may_share_memory": lambda a, b: np.may_share_memory(a._values, b._values),
        "get_default_memory_pool": lambda: hardware.MemoryPool(),
    },
    "cupy.cublas": {"gemm": linalg.gemm, "syrk": linalg.syrk},
    "cupy.linalg": {
        "__getattr__": _from_numpy("cupy.linalg", np.linalg),
        **{name: getattr(linalg, name) for name in ("eigh", "svd", "qr", "cholesky")},
    },
    "cupy.cuda": {
        "Device": hardware.Device,
        "Event": hardware.Event,
        "MemoryPool": hardware.MemoryPool,
        "Stream": hardware.Stream,
        "alloc": lambda size: hardware.get_allocator()(size),
        "get_allocator": hardware.get_allocator,
        "get_current_stream": hardware.current_stream,
    },
    "cupy.cuda.device": dict.fromkeys(
        ("get_cublas_handle", "get_cusolver_handle"), lambda: hardware.Device().id
    ),
    "cupy.cuda.memory": {"OutOfMemoryError": hardware.OutOfMemoryError},
    "cupy.cuda.runtime": {
        "is_hip": False,
        "runtimeGetVersion": lambda: hardware.machine.cuda_version,
        "getDevice": lambda: hardware.Device().id,
        "getDeviceCount": lambda: hardware.DEVICES,
        "deviceSynchronize": lambda: hardware.Device().synchronize(),
    },
    "cupyx": {"errstate": linalg.errstate, "empty_pinned": hardware.empty_pinned},
    "cupyx.scipy": {},
    "cupyx.scipy.sparse": {
        "issparse": sparse.issparse,
        "spmatrix": sparse.spmatrix,
        "sparray": sparse.sparray,
        **sparse.CLASSES,
    },
}


def _assemble():
    modules = {}
    for path, members in _CONTENTS.items():
        module = modules[path] = ModuleType(path)
        module.__path__, module.__spec__ = [], ModuleSpec(path, None)
        for name, member in members.items():
            if not name.startswith("__"):
                find(f"{path}.{name}")
                member = checked(f"{path}.{name}", member) if inspect.isfunction(member) else member
            setattr(module, name, member)
        parent, _, name = path.rpartition(".")
        if parent:
            setattr(modules[parent], name, module)
    return modules


MODULES = _assemble()
MODULES["nvmath.bindings"] = batched.BINDINGS
# This compiled module cannot be loaded without cuBLAS, so only a real GPU checks its names.
MODULES["cupy_backends.cuda.libs"] = ModuleType("cupy_backends.cuda.libs")
MODULES["cupy_backends.cuda.libs"].cublas = SimpleNamespace(
    gemmEx=linalg.gemm_ex,
    gemmStridedBatchedEx=linalg.gemm_strided_batched_ex,
    CUBLAS_OP_N=0,
    CUBLAS_OP_T=1,
)
MODULES["cupyx.scipy.linalg"] = ModuleType("cupyx.scipy.linalg")  # likewise
MODULES["cupyx.scipy.linalg"].solve_triangular = linalg.solve_triangular
