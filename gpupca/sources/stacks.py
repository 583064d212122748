"""A dense array of many matrices, (..., m, n), read a block of matrices at a time."""

import math
from itertools import pairwise
from typing import Any

from ..backends import backend_of
from ..backends.base import Array, Backend
from .base import MISSING_REMEDY
from .dense import DenseInput, read_array
from .inputs import check_shape
from .opening import kind_of
from .sample_weight import read_numbers


class Blocks:
    """An array whose `leading` dimensions are counted as one, without a copy of it all."""

    def __init__(self, values: Array, leading: tuple[int, ...]) -> None:
        self.values, self.leading, self.home = values, leading, backend_of(values)
        self.count, self.shape = math.prod(leading), values.shape[len(leading) :]
        steps = [pair for pair in zip(leading, values.strides, strict=False) if pair[0] > 1]
        self._flat = None
        if all(outer == size * inner for (_, outer), (size, inner) in pairwise(steps)):
            with self.home.active():
                self._flat = values.reshape(self.count, *self.shape)

    def view(self, backend: Backend) -> Array | None:
        """All of it, if `backend` can read it where it is."""
        return self._flat if self.home is backend else None

    def take(self, span: slice, backend: Backend) -> Array:
        with self.home.active():
            if self._flat is not None:
                block = self._flat[span]
            else:
                block = self.values[self._coordinates(self.home.xp.arange(span.start, span.stop))]
        return backend.asarray(block)

    def index(self, position: int) -> tuple[int, ...]:
        return self._coordinates(int(position))

    def naming(self, position: int, error: object) -> str:
        """An error's text, with the index of the matrix that it is about."""
        text = str(error).replace(f", or {MISSING_REMEDY}", "")  # a stack has no such option
        return f"In the matrix at index [{', '.join(map(str, self.index(position)))}]: {text}"

    def _coordinates(self, positions: Array) -> tuple[Any, ...]:
        """`unravel_index`, which in CuPy waits for the device."""
        sizes = self.leading
        return tuple(positions // math.prod(sizes[i + 1 :]) % size for i, size in enumerate(sizes))


def open_stack(X: Any) -> tuple[Blocks, str]:
    """The matrices, and the library that they came in."""
    if kind_of(X) is not DenseInput:
        raise TypeError(
            f"Many matrices must be one NumPy, CuPy, torch or JAX array, not {type(X).__name__}. "
            "Stack them, and pad groups of unequal length with rows whose sample_weight is zero."
        )
    values, library = read_array(X)
    if values.ndim < 2:
        raise ValueError(f"X must have shape (..., rows, features), but has {values.shape}.")
    check_shape(values.shape[-2:])
    return Blocks(values, values.shape[:-2]), library


def open_stack_weights(sample_weight: Any, matrices: Blocks) -> Blocks | None:
    """Their values are checked as they are used."""
    if sample_weight is None:
        return None
    weights, wanted = read_numbers(sample_weight), matrices.values.shape[:-1]
    if weights.shape != wanted:
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X needs {wanted}: one for each row of "
            "each matrix."
        )
    return Blocks(weights, matrices.leading)
