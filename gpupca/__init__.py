"""PCA at the speed of the covariance route and the accuracy of the SVD, on NumPy and CuPy."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .contract import AccuracyWarning
from .fitting import fit
from .fitting_many import fit_many
from .interop import jax as _jax
from .interop import torch as _torch
from .interop.anndata import fit_anndata
from .model.loading import load
from .model.many.models import STACK_TRACERS, Models
from .model.migrations import answer_to_old_names
from .model.model import LAYERS, TRACERS, Model
from .model.report import Report
from .stream.accumulator import Accumulator

__version__ = "0.1.0"
__all__ = [
    "Accumulator",
    "AccuracyWarning",
    "Model",
    "Models",
    "Report",
    "fit",
    "fit_anndata",
    "fit_many",
    "load",
]

# Loaded when they are asked for: each name, its module, and the library that it needs.
_LAZY = {
    "IncrementalPCA": (".interop.sklearn.incremental", "sklearn"),
    "PCA": (".interop.sklearn.pca", "sklearn"),
    "TorchLayer": (".interop.layer", "torch"),
    "TruncatedSVD": (".interop.sklearn.truncated", "sklearn"),
    "breakdown": (".breakdown", "scipy"),
    "plot": (".plot", "matplotlib"),
    "register_onnx_converters": (".interop.sklearn.onnx", "skl2onnx"),
}


def _load(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    path = _LAZY[name][0]
    module = import_module(path, __name__)
    return module if path == f".{name}" else getattr(module, name)


def __dir__() -> list[str]:
    """Without what cannot load here, on which `help` would fail."""
    lazy = [name for name, (_, library) in _LAZY.items() if find_spec(library)]
    return sorted({*__all__, *lazy, *(name for name in globals() if name.startswith("__"))})


if TYPE_CHECKING:  # where `__getattr__` would make any misspelt name pass
    from . import breakdown as breakdown
    from . import plot as plot
    from .interop.layer import TorchLayer as TorchLayer
    from .interop.sklearn.incremental import IncrementalPCA as IncrementalPCA
    from .interop.sklearn.onnx import register_onnx_converters as register_onnx_converters
    from .interop.sklearn.pca import PCA as PCA
    from .interop.sklearn.truncated import TruncatedSVD as TruncatedSVD
else:
    __getattr__ = _load

TRACERS.extend([(_torch.is_recorded, _torch.apply), (_jax.is_traced, _jax.apply)])
STACK_TRACERS.append((_torch.is_recorded, _torch.apply_to_stack))
STACK_TRACERS.append((_jax.is_traced, _jax.apply_to_stack))
LAYERS["torch"] = lambda model: _load("TorchLayer")(model)
answer_to_old_names(Model, Accumulator)
