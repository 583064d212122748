"""A model's row-wise maps as ordinary JAX operations, for `jit`, `grad` and `vmap`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import CPU
from ..backends.base import DType, is_instance, result_dtype
from ..model import formulas
from ..model.many.models import Models
from ..model.model import Model
from ..model.scoring import check_width
from ..sources.inputs import check_dtype


def is_traced(value: Any) -> bool:
    return is_instance(value, "jax.core", "Tracer")


def apply(method: str, model: Model, X: Any) -> Any:
    """One of `formulas`, in the precision of the results."""
    import jax

    record = (model.gaussian if model.edited and method == "log_likelihood" else model).record
    inverse = method == "inverse_transform"
    width = model.n_components if inverse and model.whiten != "zca" else model.n_features
    check_width(X.shape[-1] if X.ndim else 0, width, inverse)
    dtype = _dtype_for(X, record.components.dtype)
    terms = formulas.terms_of(record.on(CPU), CPU, dtype)
    # XLA would add the two constant parts of the mean together, and round the smaller away.
    terms = terms._replace(remainder=jax.lax.optimization_barrier(terms.remainder))
    # The default on a GPU is TF32. This is written into each product, and into its derivatives.
    with jax.default_matmul_precision("highest"):
        return formulas.apply(method, terms, X.astype(dtype), record.missing, jax.numpy)


def apply_to_stack(formula: Callable[..., Any], models: Models, X: Any) -> Any:
    """As `apply`, for one of the maps of `Models`."""
    import jax

    dtype = _dtype_for(X, models.records.record.components.dtype)
    weights, high, low = models.terms(formula, CPU, dtype)
    with jax.default_matmul_precision("highest"):
        return formula(X.astype(dtype), weights, high, jax.lax.optimization_barrier(low))


def _dtype_for(X: Any, fitted: DType) -> Any:
    import jax

    check_dtype(X.dtype)
    wider = np.promote_types(result_dtype(X.dtype), fitted)
    return jax.dtypes.canonicalize_dtype(wider)  # float32, unless jax_enable_x64 is set
