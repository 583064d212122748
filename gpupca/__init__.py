"""PCA at the speed of the covariance route and the accuracy of the SVD, on NumPy and CuPy."""

from importlib import import_module
from typing import Any

from .contract import AccuracyWarning
from .fitting import fit
from .interop import torch as _torch
from .model.migrations import answer_to_old_names
from .model.model import TRACERS, Model, load
from .model.report import Report
from .stream.accumulator import Accumulator

__version__ = "0.1.0"
__all__ = ["Accumulator", "AccuracyWarning", "Model", "Report", "fit", "load"]

TRACERS.append((_torch.is_recorded, _torch.apply))
answer_to_old_names(Model, Accumulator)


def __getattr__(name: str) -> Any:
    """Load the faces that need scikit-learn or matplotlib only when they are asked for."""
    if name == "PCA":
        return import_module(".interop.sklearn.pca", __name__).PCA
    if name in ("plot", "breakdown"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
