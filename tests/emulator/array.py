"""`cupy.ndarray` over NumPy, as strict as the real one about what is on the host."""

import operator
import os
import sys
from types import SimpleNamespace

import numpy as np

from .hardware import Allocation, Device, Pinned, current_stream, machine
from .real import checked, find, mirrors

_VIEWS = "diagonal ravel reshape squeeze swapaxes transpose view"
_METHODS = """all any argmax argmin argsort astype clip conj copy cumsum dot flatten max mean min
    nonzero prod repeat round searchsorted std sum take trace var"""
_ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "true_divide"}
_ARITHMETIC |= {"floordiv": "floor_divide", "mod": "remainder", "pow": "power", "matmul": "matmul"}
_ARITHMETIC |= {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
_ARITHMETIC |= {"lshift": "left_shift", "rshift": "right_shift"}
_OPERATORS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
_OPERATORS |= {"eq": "equal", "ne": "not_equal", "neg": "negative", "abs": "absolute"}
_OPERATORS |= {"invert": "invert"}
# The size of their result depends on the data, so the host must wait to learn it.
_MOVES = ("getitem", "setitem", "copy", "astype", "concatenate", "zeros", "ascontiguousarray")
_WAITING = ("nonzero", "flatnonzero", "argwhere", "unique", "bincount")


class Resident:
    """Anything that lives on a device. `_lower` gives its host twin and lists its arrays."""


class Pointer(int):
    """An address that remembers its array, so that a raw cuBLAS call can be checked."""

    def __new__(cls, address, owner):
        pointer = super().__new__(cls, address)
        pointer.owner = owner
        return pointer

    def __add__(self, offset):
        return Pointer(int(self) + offset, self.owner)


@mirrors("cupy.ndarray")
class ndarray(Resident):
    __module__ = "cupy"
    __array_priority__ = 100
    __hash__ = None

    shape, strides, dtype, ndim, size, itemsize, nbytes = (
        property(operator.attrgetter(f"_values.{name}"))
        for name in ("shape", "strides", "dtype", "ndim", "size", "itemsize", "nbytes")
    )
    T = property(lambda self: self.transpose())
    device = property(lambda self: Device(self._memory.device))
    data = property(lambda self: SimpleNamespace(ptr=Pointer(self._values.ctypes.data, self)))

    @property
    def flags(self):
        names = ("c_contiguous", "f_contiguous", "owndata", "fnc", "forc")
        return SimpleNamespace(**{name: getattr(self._values.flags, name) for name in names})

    def get(self, stream=None, order="C", out=None, blocking=True):
        with self.device:
            stream = stream or current_stream()
            machine.work([self._memory], stream=stream)
            machine.counts.downloaded += self.nbytes
            stream.synchronize()
        if out is None:
            return self._values.copy(order)
        _check_transfer(self, out)
        out[...] = self._values
        return out

    def set(self, arr, stream=None):
        _check_transfer(self, arr)
        stamp = machine.work(writes=[self._memory], stream=stream)
        machine.counts.uploaded += self.nbytes
        self._values[...] = arr
        if isinstance(_root(arr).base, Pinned):
            machine.uploads.append((stamp, arr, arr.tobytes()))

    def fill(self, value):
        self[...] = value

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self, order="C"):
        return self.get().tobytes(order)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *operands, **options):
        if method != "__call__":
            return NotImplemented
        return getattr(sys.modules["cupy"], ufunc.__name__)(*operands, **options)

    def __array_function__(self, function, types, args, kwargs):
        module = sys.modules.get(function.__module__.replace("numpy", "cupy", 1))
        if not hasattr(module, function.__name__) or np.ndarray in types:
            return NotImplemented
        return getattr(module, function.__name__)(*args, **kwargs)

    def __getitem__(self, index):
        part = run(operator.getitem, self, _index(index), may_view=True)
        if part._memory is not self._memory:
            machine.counts.read -= self.nbytes - part.nbytes  # a gather reads only what it takes
        return part

    def __setitem__(self, index, value):
        run(operator.setitem, self, _index(index), value, writes=self)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return f"emulated {self._values!r}"

    def __format__(self, specification):
        return format(self.get(), specification)

    def __reduce__(self):
        return array, (self.get(order="A"),)

    def _lower(self, found):
        found.append(self)
        return self._values


def adopt(values, memory=None):
    """A device array that takes over the NumPy array `values`."""
    if values.dtype.kind not in "biufc" and values.dtype.name != "bfloat16":
        raise ValueError(f"Unsupported dtype {values.dtype}")
    made = object.__new__(ndarray)
    made._values, made._memory = values, memory or Allocation(values.nbytes)
    return made


def view_of(base, values):
    """As in CuPy, a view keeps its base alive."""
    made = adopt(values, base._memory)
    made._base = base
    return made


def run(function, *args, writes=None, may_view=False, **kwargs):
    """Call a NumPy function as one operation of the current stream."""
    inputs, outputs = [], []
    out = kwargs.pop("out", None)
    args = _lower(args, inputs)
    kwargs = {name: _lower(value, inputs) for name, value in kwargs.items()}
    if out is not None:
        writes = out[0] if isinstance(out, tuple) else out
        kwargs["out"] = _lower(writes, [])
    _lower(writes, outputs)
    with np.errstate(all="ignore"):
        result = function(*args, **kwargs)
    if may_view and isinstance(result, np.ndarray) and _root(result) is _root(inputs[0]._values):
        return inputs[0] if result is inputs[0]._values else view_of(inputs[0], result)
    if writes is None:
        writes = _lift(result, outputs)
    account(inputs, outputs)
    machine.counts.library_calls += 1
    _count_operations(getattr(function, "__name__", ""), inputs, outputs)
    if getattr(function, "__name__", "") in _WAITING:
        current_stream().synchronize()
    return writes


def _count_operations(name, inputs, outputs):
    """Two for each term of a product. Else one for each float64 value, unless it is only moved."""
    wide = [a for a in (*inputs, *outputs) if a.dtype == np.float64]
    if name in ("_matmul", "dot", "_product") and len(inputs) == 2 and inputs[0].ndim:
        terms = (inputs[0].size * inputs[1].size * outputs[0].size) ** 0.5
        machine.counts.float64 += round(2 * terms) * bool(wide)
        machine.counts.float32 += round(2 * terms) * (not wide)
    elif wide and not (name in _MOVES and len(wide) == len(inputs) + len(outputs)):
        machine.counts.float64 += max(a.size for a in wide)


def account(inputs, outputs):
    machine.work([a._memory for a in inputs], [a._memory for a in outputs])
    machine.counts.read += sum(a.nbytes for a in inputs)
    machine.counts.written += sum(a.nbytes for a in outputs)


def elementwise(ufunc):
    """CuPy's ufuncs take only device arrays and scalars, and their results are in C order."""

    def call(*operands, **options):
        for operand in operands:
            if not isinstance(operand, ndarray | np.generic | int | float | complex):
                raise TypeError(f"Unsupported type {type(operand)}")
        operands, out = operands[: ufunc.nin], operands[ufunc.nin :]
        options = {"out": out[0], **options} if out else options
        return run(_matmul if ufunc is np.matmul else ufunc, *operands, order="C", **options)

    return call


def array(obj, dtype=None, copy=True, order="K", *, blocking=False):
    order = order or "K"
    if isinstance(obj, ndarray):
        if obj.device == Device():
            return obj.astype(obj.dtype if dtype is None else dtype, order, copy=bool(copy))
        obj = obj.get(order="A")
    elif isinstance(obj, list | tuple) and obj and isinstance(obj[0], ndarray):
        return run(np.array, obj, dtype)
    values = np.asarray(obj, dtype)
    if order in "KA":
        order = "F" if values.flags.fnc else "C"
    made = adopt(np.array(values, values.dtype.newbyteorder("="), order=order))
    machine.work(writes=[made._memory])
    machine.counts.uploaded += made.nbytes
    machine.counts.pinned = max(machine.counts.pinned, made.nbytes)
    if blocking:
        current_stream().synchronize()
    return made


def empty(shape, dtype=float, order="C"):
    """Every bit is set: NaN in each float type, so that reading it unwritten shows."""
    Allocation.check(int(np.prod(shape, dtype=float)) * np.dtype(dtype).itemsize)
    values = np.empty(shape, dtype, order)
    values.reshape(-1, order="A").view(np.uint8)[:] = 1 if values.dtype == bool else 0xFF
    return adopt(values)


def _lower(value, found):
    if isinstance(value, Resident):
        return value._lower(found)
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}: a host array among device operands")
    if type(value) in (list, tuple):
        return type(value)(_lower(item, found) for item in value)
    return value


def _lift(result, made):
    if isinstance(result, np.ndarray | np.generic):
        made.append(adopt(np.asarray(result)))
        return made[-1]
    if isinstance(result, list | tuple):
        return tuple(_lift(item, made) for item in result)
    if hasattr(result, "tocsr"):
        from .sparse import lift

        return lift(result, made)
    return result


def _root(values):
    while isinstance(values.base, np.ndarray):
        values = values.base
    return values


def _index(index):
    """Indices, unlike operands, may be on the host. An index gives a view, never a scalar."""
    parts = index if isinstance(index, tuple) else (index,)
    parts = [array(part) if isinstance(part, np.ndarray | list) else part for part in parts]
    if any(isinstance(part, ndarray) and part.dtype == bool for part in parts):
        current_stream().synchronize()
    return (*parts, *([] if any(part is ... for part in parts) else [...]))


def _check_transfer(resident, host):
    if not isinstance(host, np.ndarray) or host.dtype != resident.dtype:
        raise TypeError(f"Expected a NumPy array of {resident.dtype}")
    if host.shape != resident.shape or not resident.flags.forc:
        raise ValueError("A copy needs equal shapes and a contiguous device array")


def _matmul(a, b, **options):
    if os.environ.get("CUPY_TF32", "0") != "0" and np.result_type(a, b) == np.float32:
        a, b = ((x.astype("f4").view("u4") & 0xFFFFE000).view("f4") for x in (a, b))
    return np.matmul(a, b, **options)


def _method(name):
    def call(self, *args, **kwargs):
        may_view = name in _VIEWS.split() or name == "astype"
        return run(getattr(np.ndarray, name), self, *args, may_view=may_view, **kwargs)

    return checked(f"cupy.ndarray.{name}", call)


def _operator(ufunc, arrange):
    function = elementwise(getattr(np, ufunc))

    def call(self, *others):
        if any(isinstance(o, Resident) and not isinstance(o, ndarray) for o in others):
            return NotImplemented
        return function(*arrange(self, *others))

    return call


for _name in (*_VIEWS.split(), *_METHODS.split()):
    setattr(ndarray, _name, _method(_name))
for _name, _ufunc in (_ARITHMETIC | _OPERATORS).items():
    find(f"cupy.ndarray.__{_name}__")
    setattr(ndarray, f"__{_name}__", _operator(_ufunc, lambda *operands: operands))
for _name, _ufunc in _ARITHMETIC.items():
    setattr(ndarray, f"__r{_name}__", _operator(_ufunc, lambda a, b: (b, a)))
    setattr(ndarray, f"__i{_name}__", _operator(_ufunc, lambda a, b: (a, b, a)))
