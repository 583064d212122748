"""Short float64 vectors for Numba loops, which it keeps in SIMD registers.

Numba vectorises only long loops, and a sparse product's innermost one is 4 to 16 columns wide.
Nothing here checks bounds, and matrices must be C-contiguous. `load` also widens float32.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

_DOUBLE, _LANE = ir.DoubleType(), ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        super().__init__(f"float64 x {count}")
        self.vector = ir.VectorType(_DOUBLE, count)


def _model(manager: Any, kind: _Lanes) -> Any:
    return models.PrimitiveModel(manager, kind, kind.vector)


def _zeros(typing: Any, count: Any) -> Any:
    """`count` must be a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = _Lanes(count.literal_value)
    return kind(count), lambda *_: ir.Constant(kind.vector, None)


def _load(typing: Any, like: Any, matrix: Any, row: Any, column: Any) -> Any:
    """As many values as `like` has, from matrix[row, column] on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, signature, values), align=1)
        return loaded if matrix.dtype == types.float64 else builder.fpext(loaded, like.vector)

    return like(like, matrix, types.intp, types.intp), build


def _store(typing: Any, lanes: Any, matrix: Any, row: Any, column: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[0], _address(context, builder, signature, values), align=1)

    return types.void(lanes, matrix, types.intp, types.intp), build


def _add_multiple(typing: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """total + factor·lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        spread = ir.Constant(total.vector, None)
        for lane in range(total.vector.count):
            spread = builder.insert_element(spread, values[1], _LANE(lane))
        return builder.fadd(values[0], builder.fmul(spread, values[2]))

    return total(total, types.float64, lanes), build


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    _, matrix, row, column = values
    array = context.make_array(signature.args[1])(context, builder, matrix)
    place = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    stored = ir.VectorType(
        context.get_data_type(signature.args[1].dtype), signature.args[0].vector.count
    )
    return builder.bitcast(builder.gep(array.data, [place]), stored.as_pointer())


register_model(_Lanes)(_model)
zeros = intrinsic(prefer_literal=True)(_zeros)
load, store, add_multiple = map(intrinsic, (_load, _store, _add_multiple))
