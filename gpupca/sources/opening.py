"""The one place that recognises what the user passed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .dask.collection import DaskInput
from .dense import DenseInput, read_array
from .frames import FrameInput
from .inputs import Input, Reading, check_shape
from .iterators import IteratorInput, is_list_of_batches
from .labelled import LabelledInput
from .masks import split_mask
from .padded import without_padding
from .sparse_arrays import SparseInput
from .stores.opening import StoreInput
from .unreadable import ContainerInput

# The first to recognise X opens it. Anything else is read as a dense array. Most kinds are
# iterable, so `IteratorInput` comes last.
KINDS: tuple[type[Input], ...] = (
    FrameInput,
    SparseInput,
    DaskInput,
    LabelledInput,
    StoreInput,
    ContainerInput,
    IteratorInput,
)


def kind_of(X: object) -> type[Input]:
    for kind in () if type(X) is np.ndarray else KINDS:
        if kind.recognises(X):
            return kind
    return DenseInput


def open_input(
    X: Any,
    device: str | None = None,
    progress: bool | None = None,
    *,
    select: Sequence[str] | None = None,
    flatten: bool = False,
    consume: bool = False,
    gaps: bool = False,
) -> Input:
    """X, checked as far as that reads none of it.

    `select` picks a table's columns by name. `flatten` allows any leading dimensions. `consume`
    allows what can be read only once. `gaps` allows masked entries.
    """
    reading = Reading(_open, device, progress, select, flatten, gaps)
    if not consume:
        return _open(X, reading)
    return (IteratorInput if is_list_of_batches(X) else kind_of(X))(X, reading)


def open_batch(
    X: Any, sample_weight: Any, device: str | None, select: Sequence[str] | None
) -> tuple[Input, Any]:
    """A matrix or a dense (..., n) array as rows, and the weights of those rows."""
    reading = Reading(_open, device, None, select, False)
    if getattr(X, "ndim", 2) > 2 and kind_of(X) is DenseInput:
        return without_padding(X, sample_weight, reading)
    return _open(X, reading), sample_weight


def with_shape(X: Any, gaps: bool = False) -> Any:
    """X, or an array of it if it has no shape. It must have two dimensions or more."""
    if not hasattr(X, "shape"):
        _rereadable_kind(X)
        X, mask = split_mask(X) if gaps else (X, None)
        X = read_array(X)[0] if mask is None else np.ma.masked_array(X, mask)
    if len(X.shape) < 2:
        check_shape(tuple(X.shape))
    return X


def _open(X: Any, reading: Reading) -> Input:
    return _rereadable_kind(X)(X, reading)


def _rereadable_kind(X: object) -> type[Input]:
    if not (kind := kind_of(X)).is_rereadable:
        raise TypeError(
            "Only fit takes an iterator or loader. Loop over it, and pass each batch in turn."
        )
    return kind
