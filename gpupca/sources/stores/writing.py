"""Write a result for each row to an array on disk, a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...backends import to_host
from ...backends.base import spans
from ..base import NonFiniteError
from ..inputs import Input
from .arrays import turn_at
from .lines import gathered
from .opening import StoreInput, is_sliced
from .store import Block, block_values, lines_block


def is_store(out: Any) -> bool:
    return out is not None and is_sliced(out) and hasattr(out, "__setitem__")


def write_rows(X: Any, given: Input, function: Callable[[Any], Any], out: Any, width: int) -> None:
    """Fill `out` with `function` of each batch of X's rows, which gives `width` columns."""
    shape = given.source.shape[0], width
    if given.leading is not None:
        raise ValueError("An out on disk needs X to have 2 dimensions. Pass a slice at a time.")
    if tuple(out.shape) != shape or np.dtype(out.dtype).kind != "f":
        raise ValueError(f"out must be a writable floating-point array of shape {shape}.")
    if out is X or (type(out) is type(X) and (out == X) is True):
        raise ValueError("out is X, which is never written to. Pass another array.")

    def result(block: Block) -> Block:
        try:
            return lines_block(block.rows, to_host(function(block.values)), 0)
        except NonFiniteError as error:
            row, column, value, _ = error.args
            raise NonFiniteError(block.rows.start + row, column, value, given.names) from None

    # Gathered, since each write to a part of a compressed chunk rewrites all of it.
    for rows, _, values in gathered(map(result, _batches(X, given)), 0):
        with turn_at(out):
            out[rows, :] = values


def _batches(X: Any, given: Input) -> Iterator[Block]:
    if isinstance(given, StoreInput):
        return given.source.row_blocks()
    rows, columns = given.source.shape
    if not isinstance(X, np.ndarray):  # it is in memory, and is larger than its results
        return iter([Block(slice(0, rows), slice(0, columns), X)])
    height = max(block_values(X.dtype) // columns, 1)  # it may be a memory map
    return (lines_block(span, X[span], 0) for span in spans(0, rows, height))
