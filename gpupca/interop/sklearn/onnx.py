"""Teach skl2onnx to export the estimators, by running `formulas.transform` on a graph's values."""

from functools import partialmethod
from typing import Any

from onnx.helper import np_dtype_to_tensor_dtype
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

from ...backends import CPU
from ...backends.base import FLOAT32, FLOAT64, Array
from ...model import formulas
from .incremental import IncrementalPCA
from .pca import PCA
from .truncated import TruncatedSVD


def register_onnx_converters() -> None:
    """Let skl2onnx export pipelines that hold `PCA`, `IncrementalPCA` or `TruncatedSVD`."""
    for kind in PCA, IncrementalPCA, TruncatedSVD:
        update_registered_converter(kind, f"Gpupca{kind.__name__}", _set_shape, _convert)


class _Value:
    """A tensor of the graph. Arithmetic with an array adds a node, and moves on to its result."""

    def __init__(self, name: str, scope: Any, container: Any) -> None:
        self._name, self._scope, self._container = name, scope, container

    def through(self, kind: str, *operands: str, result: str = "", **attributes: Any) -> "_Value":
        result = result or self._scope.get_unique_variable_name(kind)
        node = self._scope.get_unique_operator_name(kind)
        self._container.add_node(kind, [self._name, *operands], result, name=node, **attributes)
        return _Value(result, self._scope, self._container)

    def _with_constant(self, kind: str, array: Array) -> "_Value":
        name = self._scope.get_unique_variable_name("term")
        element = np_dtype_to_tensor_dtype(array.dtype)
        self._container.add_initializer(name, element, array.shape, array.ravel())
        return self.through(kind, name)

    __sub__ = partialmethod(_with_constant, "Sub")
    __mul__ = partialmethod(_with_constant, "Mul")
    __truediv__ = partialmethod(_with_constant, "Div")
    __matmul__ = partialmethod(_with_constant, "MatMul")


def _is_double(operator: Any) -> bool:
    return isinstance(operator.inputs[0].type, DoubleTensorType)


def _set_shape(operator: Any) -> None:
    rows = operator.inputs[0].get_first_dimension()
    width = len(operator.raw_operator.get_feature_names_out())
    tensor = DoubleTensorType if _is_double(operator) else FloatTensorType
    operator.outputs[0].type = tensor([rows, width])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    dtype = FLOAT64 if _is_double(operator) else FLOAT32
    terms = formulas.terms_of(operator.raw_operator.model_.record.on(CPU), CPU, dtype)
    rows = _Value(operator.inputs[0].full_name, scope, container)
    scores = formulas.transform(terms, rows.through("Cast", to=np_dtype_to_tensor_dtype(dtype)))
    scores.through("Identity", result=operator.outputs[0].full_name)
