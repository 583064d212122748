"""A model's row-wise maps as ordinary torch operations, for autograd, tracing and compiling."""

import sys
from collections.abc import Callable
from typing import Any

from ..backends import CPU
from ..backends.base import is_instance
from ..backends.libraries import F, unrecorded, wrap
from ..model import formulas
from ..model.many.models import Models
from ..model.model import Model
from ..model.scoring import check_width


def is_recorded(value: Any) -> bool:
    """Whether torch is following what is done to `value`, and would lose track of a NumPy view."""
    if not is_instance(value, "torch", "Tensor"):
        return False
    import torch

    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return True
    if value.layout != torch.strided or isinstance(value, torch.masked.MaskedTensor):
        return False  # to be refused or read by the usual path
    return bool(
        (value.requires_grad and torch.is_grad_enabled())
        or torch._C._are_functorch_transforms_active()  # vmap, grad, jvp
        or torch._C._len_torch_dispatch_stack()  # make_fx, fake tensors
        or torch.autograd.forward_ad.unpack_dual(value).tangent is not None
    )


def is_compiling() -> bool:
    """Whether torch.compile is reading this call. An export is a snapshot, and does not count."""
    compiler = sys.modules.get("torch.compiler")
    return compiler is not None and compiler.is_compiling() and not compiler.is_exporting()


def run_while_compiling(function: F) -> F:
    """`torch.compiler.assume_constant_result`, which itself would import the whole compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def apply(method: str, model: Model, X: Any) -> Any:
    """One of `formulas`, in float64.

    Autocast and TF32 leave float64 alone. Switching them off here would not protect a backward
    pass or a recorded graph, which run later.
    """
    import torch

    gaussian = model.edited and method == "log_likelihood"
    _place(model, X.device, gaussian)
    terms, narrow = (model.gaussian if gaussian else model).traced_terms[X.device]
    inverse = method == "inverse_transform"
    width = model.n_components if inverse and not terms.zca else model.n_features
    rows = checked_rows(X, width, inverse).double()
    result = formulas.apply(method, terms, rows, model.record.missing, torch)
    return _narrowed(result, X, narrow)


def apply_to_stack(formula: Callable[..., Any], models: Models, X: Any) -> Any:
    """As `apply`, for one of the maps of `Models`."""
    record = models.records.record
    with record.backend.active():
        tensors = [
            wrap(term, "torch").to(X.device) for term in models.terms(formula, record.backend)
        ]
    result = formula(checked_rows(X, X.shape[-1], False).double(), *tensors)
    return _narrowed(result, X, record.components.itemsize == 4)


def _narrowed(result: Any, X: Any, narrow: bool) -> Any:
    return (
        result.float() if narrow and X.is_floating_point() and X.dtype != result.dtype else result
    )


def checked_rows(X: Any, width: int, are_scores: bool) -> Any:
    import torch

    if X.is_complex():
        raise ValueError("Complex data not supported. Pass torch.view_as_real(X).flatten(-2).")
    if not torch.jit.is_tracing():  # where sizes are tensors
        check_width(X.shape[-1] if X.ndim else 0, width, are_scores)
    return X.unflatten(-1, (width,))  # so a graph too refuses to broadcast one column


def require_equal(array: Any, known: Any, message: str) -> None:
    """A check that is part of the graph, and does not wait for the device."""
    import torch

    tensor = torch.as_tensor(array)
    torch._assert_async((tensor == torch.as_tensor(known, device=tensor.device)).all(), message)


@run_while_compiling
def _place(model: Model, device: Any, gaussian: bool) -> None:
    """Keep the model's `Terms` on a device, with whether its results are float32."""
    model = model.gaussian if gaussian else model
    if device not in model.traced_terms:
        record = model.record
        backend = record.backend if record.backend.name == str(device) else CPU
        # They outlive this call, so they must be plain tensors whatever mode it is made in.
        with unrecorded(), backend.active():
            *arrays, zca = formulas.terms_of(record, backend)
            tensors = [wrap(array, "torch").to(device) for array in arrays]
        terms = formulas.Terms._make([*tensors, zca])
        model.traced_terms[device] = terms, record.components.itemsize == 4
