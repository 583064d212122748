"""A few floats as one Numba value, which LLVM keeps in whatever registers the CPU has.

Numba vectorises only simple loops. A Gram's block of sums, Jacobi's rotations and a sparse product
are not such. There are `WIDTH` lanes of float64, unless they stem from `zeros` or `singles`.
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
_LINE_BYTES = 64
_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int, number: Any = types.float64) -> None:
        super().__init__(f"Lanes{width}x{number}")
        self.number = number
        element = ir.DoubleType() if number == types.float64 else ir.FloatType()
        self.vector = ir.VectorType(element, width)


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
        suffix = f"v{vector.count}{vector.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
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
    return like(like.number, like), _emit_splat


def _emit_splat(_: Any, builder: Any, signature: Any, given: Any) -> Any:
    vector = signature.return_type.vector
    first = builder.insert_element(ir.Constant(vector, None), given[0], _INDEX(0))
    return builder.shuffle_vector(
        first, first, ir.Constant(ir.VectorType(_INDEX, vector.count), None)
    )


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def zeros(_: Any, width: Any) -> Any:
    """So many lanes, which must be a constant."""
    return _zeros(width, types.float64)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def singles(_: Any, width: Any) -> Any:
    """As `zeros`, in float32."""
    return _zeros(width, types.float32)


def _zeros(width: Any, number: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None
    kind = _Lanes(width.literal_value, number)
    return kind(width), lambda *_: ir.Constant(kind.vector, None)


@intrinsic  # type: ignore[untyped-decorator]
def add_to(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Add lanes to an array of their own precision, or of a higher one."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        address, vector = _address(context, builder, signature, given, lanes.vector.count)
        terms = builder.fpext(given[2], vector)
        builder.store(builder.fadd(builder.load(address, align=1), terms), address, align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, lanes), emit


@intrinsic  # type: ignore[untyped-decorator]
def pair_sums(_: Any, first: Any, second: Any) -> Any:
    """Within each four lanes: the sums of `first`'s two pairs, and then of `second`'s."""
    width = first.vector.count
    evens = [four + at for four in range(0, width, 4) for at in (0, 2, width, width + 2)]

    def emit(_: Any, builder: Any, signature: Any, given: Any) -> Any:
        picks = ([at + odd for at in evens] for odd in (0, 1))
        masks = (ir.Constant(ir.VectorType(_INDEX, width), each) for each in picks)
        return builder.fadd(*(builder.shuffle_vector(*given, mask) for mask in masks))

    return first(first, second), emit


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def rolled(_: Any, lanes: Any, step: Any) -> Any:
    """Lane i gets lane i + `step`, which must be a constant, wrapped around within each four."""
    if not isinstance(step, types.IntegerLiteral):
        return None
    width = lanes.vector.count
    picks = [at // 4 * 4 + (at + step.literal_value) % 4 for at in range(width)]
    mask = ir.Constant(ir.VectorType(_INDEX, width), picks)
    return lanes(lanes, step), lambda _, builder, __, given: builder.shuffle_vector(
        given[0], given[0], mask
    )


@intrinsic  # type: ignore[untyped-decorator]
def load_fours(_: Any, array: Any, index: Any, like: Any) -> Any:
    """array[index : index + 4], repeated to fill the lanes."""
    width = like.vector.count

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        four = builder.load(_address(context, builder, signature, given, 4)[0], align=1)
        mask = ir.Constant(ir.VectorType(_INDEX, width), [at % 4 for at in range(width)])
        return builder.shuffle_vector(four, four, mask)

    return like(array, types.intp, like), emit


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


@intrinsic  # type: ignore[untyped-decorator]
def load_within(_: Any, array: Any, index: Any, like: Any) -> Any:
    """As `load_like`, with zeros past the end of a flat array."""
    width = like.vector.count

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        address, vector = _address(context, builder, signature, given, width)
        left = builder.sub(context.make_array(array)(context, builder, given[0]).nitems, given[1])
        spare = cgutils.alloca_once(builder, vector)
        is_short = builder.icmp_signed("<", left, left.type(width))
        with builder.if_then(is_short, likely=False):
            builder.store(ir.Constant(vector, None), spare)
            cgutils.raw_memcpy(builder, spare, address, left, array.dtype.bitwidth // 8)
        values = builder.load(builder.select(is_short, spare, address), align=1)
        return builder.fpext(values, like.vector)

    return like(array, types.intp, like), emit


def _emit_load(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    wanted = signature.return_type.vector
    address = _address(context, builder, signature, given, wanted.count)[0]
    values = builder.load(address, align=1)
    convert = builder.fpext if wanted.element == ir.DoubleType() else builder.fptrunc
    return convert(values, wanted)


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`, for an array of the lanes' own type."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        address = _address(context, builder, signature, given, lanes.vector.count)[0]
        builder.store(given[2], address, align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, lanes), emit


@intrinsic  # type: ignore[untyped-decorator]
def store_fours(_: Any, array: Any, index: Any, step: Any, lanes: Any) -> Any:
    """As `store`, with each four lanes `step` after the last."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        data, at, apart, vector = given
        for first in range(0, lanes.vector.count, 4):
            mask = ir.Constant(ir.VectorType(_INDEX, 4), list(range(first, first + 4)))
            address = _address(context, builder, signature, (data, at), 4)[0]
            builder.store(builder.shuffle_vector(vector, vector, mask), address, align=1)
            at = builder.add(at, apart)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, lanes), emit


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
def aligned(size: int, dtype: Any = np.float64) -> Any:
    """Zeros that start on a cache line, so that no vector straddles two."""
    memory = np.zeros(size + _LINE_BYTES, dtype)
    skip = -np.intp(memory.ctypes.data) % _LINE_BYTES // memory.itemsize
    return memory[skip : skip + size]
