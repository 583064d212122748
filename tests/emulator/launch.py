"""`cupy.RawModule`. CuPy passes a launch's arguments unchecked: here each must match its type."""

import ctypes
from functools import cache

import numpy as np

from .array import account, ndarray
from .compiler import build
from .hardware import machine
from .real import mirrors

_DTYPES = {
    "bool": "bool",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short int": "int16",
    "short unsigned int": "uint16",
    "int": "int32",
    "unsigned int": "uint32",
    "long long int": "int64",
    "long long unsigned int": "uint64",
    "float": "float32",
    "double": "float64",
}
_MOST_BLOCKS = (2**31 - 1, 65535, 65535)


@mirrors("cupy.RawModule")
class RawModule:
    def __init__(self, code, *, options=(), name_expressions=()):
        self._code, self._options, self._names = code, options, tuple(name_expressions)

    def get_function(self, name):
        if name not in self._names:
            raise KeyError(f"{name} is not among the name expressions")
        names = _listed().get(self._code, self._names)
        assert name in names, f"{name} is missing from instantiations()"
        # One build of a whole file is quickest, but special options are for a few kernels.
        if any(option.startswith("-D") for option in self._options) or machine.is_counting:
            names = (name,)
        return RawKernel(name, *build(self._code, names, self._options, machine.is_counting)[name])


@mirrors("cupy.RawKernel")
class RawKernel:
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, name, types, launch, take_count):
        self._name, self._types, self._launch = name, types, launch
        self._take_count = take_count
        self._device = machine.thread.device

    def __call__(self, grid, block, args, *, shared_mem=0):
        grid, (threads,) = (*grid, 1, 1)[:3], block
        self._check_configuration(grid, threads, shared_mem)
        if len(args) != len(self._types):
            raise TypeError(f"{self._name} takes {len(self._types)} arguments, not {len(args)}")
        typed = list(zip(args, self._types, strict=True))
        cells = [np.array(self._value(*pair)) for pair in typed]
        arrays = [(a, kind.startswith("const")) for a, kind in typed if isinstance(a, ndarray)]
        account([a for a, const in arrays if const], [a for a, const in arrays if not const])
        machine.counts.kernels.append(self._name)
        pointers = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
        if fault := self._launch((ctypes.c_uint * 5)(*grid, threads, shared_mem), pointers):
            raise RuntimeError(f"{self._name}: {fault.decode()}")
        machine.counts.float64 += self._take_count()

    def _check_configuration(self, grid, threads, shared):
        if self._device != machine.thread.device:
            raise RuntimeError(f"{self._name} was loaded on another device")
        fits = all(1 <= blocks <= most for blocks, most in zip(grid, _MOST_BLOCKS, strict=True))
        if not fits or threads not in range(32, 1025, 32):
            raise RuntimeError(f"{self._name} cannot run as {grid} blocks of {threads} threads")
        if not shared <= self.max_dynamic_shared_size_bytes <= machine.shared_bytes:
            raise RuntimeError(f"{self._name} may not have {shared} bytes of shared memory")

    def _value(self, argument, declared):
        name = declared.removeprefix("const ").removesuffix("*")
        wanted = _DTYPES.get(name, name)
        if not declared.endswith("*"):
            if np.isscalar(argument) and np.array(argument).dtype.name == wanted:
                return argument
        elif isinstance(argument, ndarray) and argument.dtype.name == wanted:
            return np.uint64(int(argument.data.ptr))
        elif isinstance(argument, np.uint64) and not argument:
            return argument
        given = f"{type(argument).__name__} of {getattr(argument, 'dtype', 'Python')}"
        raise TypeError(f"{self._name} declares {declared}, but was given {given}")


@cache
def _listed():
    """The names of all the kernels in each of the library's sources."""
    from gpupca.backends.cuda.kernels import instantiations, source

    files = {}
    for file, name in instantiations():
        files.setdefault(file, []).append(name)
    return {source(file): tuple(names) for file, names in files.items()}
