"""Find masked entries. Conversion to an array would expose the fill values beneath them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..backends.base import Array, is_instance
from ..backends.libraries import unwrap
from .base import MISSING_REMEDY

_MOST_DIMENSIONS = 64  # NumPy's limit, which it reports itself


class _MaskedError(ValueError):
    pass


def split_mask(X: Any) -> tuple[Any, Array | None]:
    """X with no mask, and where it was masked, if anywhere. Only sequences are copied."""
    if is_instance(X, "torch.masked", "MaskedTensor"):
        return X.get_data(), unwrap(~X.get_mask())[0]
    if isinstance(X, np.ma.MaskedArray) and X.dtype.kind in "biuf":
        return X.data, (X.mask if X.mask.any() else None)
    if isinstance(X, np.ma.MaskedArray) and X.dtype.hasobject:
        return X.filled(np.nan), None
    if not _is_nested(type(X)):
        array = unwrap(X)[0]
        return split_mask(array) if isinstance(array, np.ma.MaskedArray) else (X, None)
    try:
        return unwrap_unmasked(X, "X")[0], None
    except _MaskedError:
        parts = map(split_mask, X)
        return [
            item if mask is None else np.where(mask, np.nan, item) for item, mask in parts
        ], None


def unwrap_unmasked(value: Any, name: str, place: tuple[int, ...] = ()) -> tuple[Array, str]:
    """`unwrap`, if nothing in `value` is masked. It lies at `place` in the argument `name`."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value, "numpy"
    if is_instance(value, "torch.masked", "MaskedTensor"):
        _refuse(~value.get_mask().cpu().numpy(), name, place)
        value = value.get_data()
    elif is_instance(value, "dask.array", "Array"):
        value = value.compute()  # since its `__array__` drops the mask
    _search(value, name, place)
    try:
        array, library = unwrap(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: give every row the same length. ({error})") from None
    if isinstance(array, np.ndarray):
        if type(array) is not np.ndarray and array.dtype.names is None:
            _refuse(np.ma.getmask(array), name, place)
        if array.dtype.hasobject and array.ndim:
            _search(array.tolist(), name, place)
        array = np.asarray(array)
    return array, library


def _search(items: Any, name: str, place: tuple[int, ...]) -> None:
    """Look through nested sequences, passing over any that holds only numbers or text."""
    if not _is_nested(type(items)) or len(place) > _MOST_DIMENSIONS:
        return
    suspects = {
        kind
        for kind in set(map(type, items))
        if _is_nested(kind) or (hasattr(kind, "__array__") and not issubclass(kind, np.generic))
    }
    for i, item in enumerate(items if suspects else ()):
        if type(item) in suspects:
            (_search if _is_nested(type(item)) else unwrap_unmasked)(item, name, (*place, i))


def _is_nested(kind: type) -> bool:
    return issubclass(kind, Sequence) and not issubclass(kind, str | bytes | memoryview)


def _refuse(mask: Any, name: str, place: tuple[int, ...]) -> None:
    if mask.any():
        first = (*place, *map(int, np.unravel_index(mask.argmax(), mask.shape)))
        option = f" Or {MISSING_REMEDY}." * (name == "X")
        raise _MaskedError(
            f"{name} has masked entries, first at {first}. Fill them with numpy.ma.filled, "
            f"or drop their rows.{option}"
        )
