"""Eight float64 values as one Numba value, which LLVM keeps in whatever registers the CPU has.

Numba vectorises only simple loops. A Gram's block of sums and Jacobi's rotations are not such.
Its cache does not notice a change to this file: touch the files that import it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_LANES = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(function: Any, count: int, emit: Callable[..., Any], result: Any = _LANES) -> None:
    """Compile `function` of so many lanes as `emit(builder, *operands)`."""

    def one(a: Any) -> Any:
        return result if a == _LANES else None

    typers = {1: one, 2: lambda a, b: one(a), 3: lambda a, b, c: one(a)}
    type_callable(function)(lambda context: typers[count])
    lower_builtin(function, *[_LANES] * count)(lambda _, builder, __, given: emit(builder, *given))


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(operands))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, operands)

    return emit


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where the CPU can."""


def if_positive(test: Any, then: Any, otherwise: Any) -> Any:
    """Chooses lane by lane."""


def any_positive(test: Any) -> Any:
    """Whether any lane is."""


def _positive(builder: Any, test: Any) -> Any:
    return builder.fcmp_ordered(">", test, ir.Constant(_VECTOR, None))


def _any_positive(builder: Any, test: Any) -> Any:
    bits = builder.bitcast(_positive(builder, test), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


_define(operator.add, 2, ir.IRBuilder.fadd)
_define(operator.sub, 2, ir.IRBuilder.fsub)
_define(operator.mul, 2, ir.IRBuilder.fmul)
_define(operator.truediv, 2, ir.IRBuilder.fdiv)
_define(abs, 1, _llvm("fabs"))
_define(multiply_add, 3, _llvm("fmuladd"))
_define(if_positive, 3, lambda builder, test, a, b: builder.select(_positive(builder, test), a, b))
_define(any_positive, 1, _any_positive, types.boolean)


@intrinsic  # type: ignore[untyped-decorator]
def root(_: Any, lanes: Any) -> Any:
    return _LANES(_LANES), lambda _, builder, __, given: _llvm("sqrt")(builder, *given)


@intrinsic  # type: ignore[untyped-decorator]
def splat(_: Any, value: Any) -> Any:
    """The same number in every lane."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, None), given[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INDEX, WIDTH), None))

    return _LANES(types.float64), emit


def _address(context: Any, builder: Any, signature: Any, given: Any) -> tuple[Any, Any]:
    """The address of array[index], and the type of the vector that starts there."""
    array = signature.args[0]
    start = builder.gep(context.make_array(array)(context, builder, given[0]).data, [given[1]])
    vector = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
    return builder.bitcast(start, vector.as_pointer()), vector


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, index: Any) -> Any:
    """array[index : index + WIDTH] of a flat float32 or float64 array, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        address, vector = _address(context, builder, signature, given)
        values = builder.load(address, align=1)
        return values if vector == _VECTOR else builder.fpext(values, _VECTOR)

    return _LANES(array, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`, for float64."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        builder.store(given[2], _address(context, builder, signature, given)[0], align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, _LANES), emit


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching array[index] into the L2 cache. An index out of range does no harm."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        address = builder.bitcast(
            _address(context, builder, signature, given)[0], cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(2), _INDEX(1)])
        return context.get_dummy_value()

    return types.none(array, types.intp), emit


@njit  # type: ignore[untyped-decorator]
def aligned(size: int) -> Any:
    """Zeros that start on a cache line, so that no vector straddles two."""
    memory = np.zeros(size + WIDTH)
    skip = -np.intp(memory.ctypes.data) // 8 % WIDTH
    return memory[skip : skip + size]
