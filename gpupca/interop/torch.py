"""A model's row-wise maps as ordinary torch operations, for autograd, tracing and compiling."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from ..backends.libraries import run_while_compiling, unrecorded
from ..model import formulas
from ..model.scoring import check_width

if TYPE_CHECKING:
    from ..model.model import Model


def apply(method: str, model: Model, X: Any) -> Any:
    """One of `formulas`, in float64.

    Autocast and TF32 leave float64 alone. Switching them off here would not protect a backward
    pass or a recorded graph, which run later.
    """
    if X.is_complex():
        raise ValueError("Complex data not supported. Pass torch.view_as_real(X).flatten(-2).")
    _place(model, X.device)
    terms, narrow = model._placed[X.device]
    inverse = method == "inverse_transform"
    width = model.n_components if inverse and not terms.zca else model.n_features
    if not torch.jit.is_tracing():  # where sizes are tensors
        check_width(X.shape[-1] if X.ndim else 0, width, inverse)
    rows = X.unflatten(-1, (width,)).double()  # so a graph too refuses to broadcast one column
    result = getattr(formulas, method)(terms, rows)
    return result.float() if narrow and X.is_floating_point() and X.dtype != rows.dtype else result


def require_equal(array: Any, known: Any, message: str) -> None:
    """A check that is part of the graph, and does not wait for the device."""
    tensor = torch.as_tensor(array)
    torch._assert_async((tensor == torch.as_tensor(known, device=tensor.device)).all(), message)


@run_while_compiling
def _place(model: Model, device: Any) -> None:
    """Keep the model's `Terms` on a device, with whether its results are float32."""
    if device not in model._placed:
        *arrays, zca = formulas.terms_of(model._record)
        # They outlive this call, so they must be plain tensors whatever mode it is made in.
        with unrecorded():
            tensors = [torch.from_numpy(array).to(device) for array in arrays]
        terms = formulas.Terms._make([*tensors, zca])
        model._placed[device] = terms, model._record.components.itemsize == 4
