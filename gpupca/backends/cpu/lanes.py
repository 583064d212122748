"""A few float64 values as one Numba value, which LLVM keeps in whatever registers the CPU has.

Numba vectorises only simple loops. A Gram's block of sums, Jacobi's rotations and a sparse product
are not such. There are `WIDTH` lanes, unless they stem from `zeros`.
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
    def __init__(self, width: int) -> None:
        super().__init__(f"Lanes{width}")
        self.vector = ir.VectorType(ir.DoubleType(), width)


_LANES = _Lanes(WIDTH)
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _define(function: Any, count: int, emit: Callable[..., Any], result: Any = None) -> None:
    """Compile `function` of so many lanes as `emit(builder, *operands)`."""

    def one(a: Any) -> Any:
        return (result or a) if isinstance(a, _Lanes) else None

    typers = {1: one, 2: lambda a, b: one(a), 3: lambda a, b, c: one(a)}
    type_callable(function)(lambda context: typers[count])
    lower_builtin(function, *[_Lanes] * count)(lambda _, builder, __, given: emit(builder, *given))


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        vector = operands[0].type
        kind = ir.FunctionType(vector, [vector] * len(operands))
        function = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.{name}.v{vector.count}f64"
        )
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
    return _LANES(types.float64), _emit_splat


@intrinsic  # type: ignore[untyped-decorator]
def splat_like(_: Any, value: Any, like: Any) -> Any:
    return like(types.float64, like), _emit_splat


def _emit_splat(_: Any, builder: Any, signature: Any, given: Any) -> Any:
    vector = signature.return_type.vector
    first = builder.insert_element(ir.Constant(vector, None), given[0], _INDEX(0))
    return builder.shuffle_vector(
        first, first, ir.Constant(ir.VectorType(_INDEX, vector.count), None)
    )


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def zeros(_: Any, width: Any) -> Any:
    """So many lanes, which must be a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    kind = _Lanes(width.literal_value)
    return kind(width), lambda *_: ir.Constant(kind.vector, None)


def _address(
    context: Any, builder: Any, signature: Any, given: Any, width: int = WIDTH
) -> tuple[Any, Any]:
    """The address of array[index], and the type of the vector that starts there."""
    array = signature.args[0]
    start = builder.gep(context.make_array(array)(context, builder, given[0]).data, [given[1]])
    vector = ir.VectorType(context.get_data_type(array.dtype), width)
    return builder.bitcast(start, vector.as_pointer()), vector


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, index: Any) -> Any:
    """array[index : index + WIDTH] of a C-contiguous float32 or float64 array, unchecked."""

    return _LANES(array, types.intp), _emit_load


@intrinsic  # type: ignore[untyped-decorator]
def load_like(_: Any, array: Any, index: Any, like: Any) -> Any:
    return like(array, types.intp, like), _emit_load


def _emit_load(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    wanted = signature.return_type.vector
    address, vector = _address(context, builder, signature, given, wanted.count)
    values = builder.load(address, align=1)
    return values if vector == wanted else builder.fpext(values, wanted)


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`, for float64."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        address = _address(context, builder, signature, given, lanes.vector.count)[0]
        builder.store(given[2], address, align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, lanes), emit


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
