"""Open a file of one model, or of many."""

import os
from collections.abc import Mapping
from typing import Any

from .many.models import Models
from .model import Model


def load(path: str | os.PathLike[str], device: str | None = None) -> Any:
    """Open what `Model.save` or `Models.save` wrote, with attributes on `device` (else the CPU)."""
    from . import storage
    from .many import storage as many

    def build(arrays: Mapping[str, Any]) -> Model | Models:
        if str(arrays.get("format")) == many.FORMAT:
            return Models(*many.from_arrays(arrays))
        return Model(storage.from_arrays(arrays))

    return storage.read_arrays(path, build).to(device or "cpu")
