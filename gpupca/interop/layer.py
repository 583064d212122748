"""A model's `transform` as a torch module."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
import torch

from ..backends import CPU
from ..backends.base import FLOAT32
from ..model import formulas
from ..model.model import Model
from ..model.projection import split_mean
from .torch import checked_rows

_BUFFERS = "pivot", "remainder", "scale", "components", "gain", "inverse_gain"
_WIDE = torch.float32, torch.float64


class TorchLayer(torch.nn.Module):  # type: ignore[misc]
    """Centres, then projects: (..., n) → (..., k), in the dtype of its input.

    It computes in float32, or in float64 for float64 input, under autocast too. Its buffers move
    with the module, but are never rounded below float32. `Model.to_torch` makes one.
    """

    __module__ = "gpupca"  # the name that pickles hold

    def __init__(self, model: Model) -> None:
        super().__init__()
        if model.missing != "error":
            raise ValueError(
                f"A layer fills no gaps, as this model does with missing={model.missing!r}. Call "
                "model.transform, which can be traced, or fit model.impute(X) for a layer."
            )
        record = model.record.on(CPU)
        dtype = record.components.dtype
        terms = formulas.terms_of(record, CPU, dtype)
        if (abs(terms.pivot) < np.finfo(FLOAT32).max).all():
            # With a pivot that float32 can hold, rounding the buffers to it loses none of the mean.
            pivot, remainder = split_mean(record, FLOAT32)
            terms = terms._replace(pivot=pivot.astype(dtype), remainder=remainder.astype(dtype))
        self.zca, self.in_features = terms.zca, model.n_features
        self.out_features = model.n_features if terms.zca else model.n_components
        # CuPy may have a GPU that this build of torch cannot use.
        device = model.home.name if torch.cuda.is_available() else CPU.name
        with torch.inference_mode(False):  # or nothing could be trained through them
            for name in _BUFFERS:
                self.register_buffer(name, torch.tensor(getattr(terms, name), device=device))

    def forward(self, X: Any) -> Any:
        return self._map(formulas.transform, checked_rows(X, self.in_features, False))

    def inverse_transform(self, Z: Any) -> Any:
        """The points, (..., k) → (..., n), that have scores Z."""
        return self._map(formulas.inverse_transform, checked_rows(Z, self.out_features, True))

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}"

    def _map(self, formula: Callable[[formulas.Terms, Any], Any], rows: Any) -> Any:
        _require_wide(self.components)  # sharding wrappers cast buffers without asking the module
        dtype = torch.promote_types(rows.dtype, torch.float32)
        buffers = [getattr(self, name).to(dtype) for name in _BUFFERS]
        unused = [None] * (len(formulas.Terms._fields) - len(buffers) - 1)
        terms = formulas.Terms._make([*buffers, *unused, self.zca])
        kind = rows.device.type
        with nullcontext() if kind == "meta" else torch.autocast(kind, enabled=False):
            result = formula(terms, rows.to(dtype))
        return result.to(rows.dtype) if rows.is_floating_point() else result

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Self:
        """`to`, `half` and the rest all end here, also when they are called on a parent."""

        def convert(buffer: Any) -> Any:
            result = fn(buffer)
            return result if result.dtype in _WIDE else buffer.float().to(result.device)

        super()._apply(convert, recurse)
        return self

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        if (components := state.get(prefix + "components")) is not None:
            _require_wide(components)
        super()._load_from_state_dict(state, prefix, *others)


def _require_wide(buffer: Any) -> None:
    if buffer.dtype not in _WIDE:
        raise TypeError(
            f"The buffers of a PCA layer were cast to {buffer.dtype}, which loses the mean and "
            "the small components. Keep them in float32: the layer takes half precision as it is."
        )
