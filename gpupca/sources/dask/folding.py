"""Fold a Dask collection: each chunk is computed once, and the tallies join up a tree."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import CPU
from ...backends.base import is_instance
from ..base import NonFiniteError
from ..inputs import Reading, T
from ..sample_weight import check_one_per_row, checked_weights
from . import chunks
from .chunks import task


class _RefusedChunkError(ValueError):
    """The chunk with this number holds a NaN or an infinity."""


class _MisalignedError(ValueError):
    """A chunk and its weights, whose sizes were not known beforehand, differ in length."""


def fold_chunks(X: Any, reading: Reading, tally: T, sample_weight: Any) -> T:
    """`tally` with all the rows of X, whose chunks hold whole rows."""
    blocks, weights = _pair(X, sample_weight)
    empty, quietly = tally.without_rows(), reading._replace(progress=False)
    leaves = [
        task(_tally_chunk, block, weight, reading=quietly, empty=empty, number=number)
        for number, (block, weight) in enumerate(zip(blocks, weights, strict=True))
    ]
    root = task(type(tally).collapsed, chunks.tree(_join, leaves), on_host=True)
    try:
        return tally.join(*chunks.compute([root], leaves, reading.progress))
    except _MisalignedError:
        return fold_chunks(X, reading, tally, sample_weight.compute())
    except _RefusedChunkError as refusal:
        # Chunks fail in any order and may not know their first row, so look again from the start.
        fault = chunks.first_non_finite(blocks[: refusal.args[0] + 1, None], reading)
    if fault:
        raise NonFiniteError(tally.rows + fault[0], *fault[1:], tally.names)
    raise ValueError("X held a NaN or infinity that is gone on reading it again. Persist X first.")


def _pair(X: Any, sample_weight: Any) -> tuple[NDArray[np.object_], Any]:
    """Each chunk of rows, and its weights. They stay lazy wherever their chunks can be matched."""
    if chunks.is_dask(sample_weight) or is_instance(sample_weight, "dask.dataframe", "Series"):
        if chunks.has_sizes(X) and chunks.has_sizes(sample_weight):
            check_one_per_row(sample_weight.shape, len(X))
            sample_weight = sample_weight.rechunk(X.chunks[:1])
        if sample_weight.ndim == 1 and sample_weight.npartitions == X.npartitions:
            # Optimised apart, the two would each read their common source, perhaps in other parts.
            return chunks.grid(X, False)[:, 0], chunks.grid(sample_weight, False)[:, 0]
        sample_weight = sample_weight.compute()
    blocks = chunks.grid(X)[:, 0]
    if sample_weight is None:
        return blocks, [None] * len(blocks)
    if chunks.has_sizes(X):
        heights = X.chunks[0]
    else:
        heights = chunks.compute([task(_height, block) for block in blocks])
    weights, _ = checked_weights(sample_weight, sum(heights), CPU)
    return blocks, np.split(weights, np.cumsum(heights)[:-1])


def _height(chunk: Any) -> int:
    return int(chunk.shape[0])


def _tally_chunk(chunk: Any, weights: Any, reading: Reading, empty: T, number: int) -> T:
    if weights is not None and len(weights) != chunk.shape[0]:
        raise _MisalignedError
    try:
        return empty.add(reading.open(chunk), weights, kept=True).collapsed()
    except NonFiniteError:
        raise _RefusedChunkError(number) from None
    except ValueError as error:
        error.add_note(f"This is in Dask chunk {number}, and rows count from its start.")
        raise


def _join(*tallies: T) -> T:
    return reduce(type(tallies[0]).join, tallies).collapsed()
