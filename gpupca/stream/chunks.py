"""Summarise a Dask collection: each chunk is computed once, and the summaries merge up a tree."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..backends import CPU, to_host
from ..backends.libraries import is_instance
from ..matrix.weights import read_weights
from ..sources.dask import chunks
from ..sources.dask.chunks import Node, task
from .batch import NonFiniteError
from .state import Stream


class _RefusedChunkError(ValueError):
    """The chunk with this number holds a NaN or an infinity."""


class _MisalignedError(ValueError):
    """A chunk and its weights, whose sizes were not known beforehand, differ in length."""


def add_collection(stream: Stream, X: Any, sample_weight: Any, progress: bool | None) -> Stream:
    """`stream` with all the rows of X."""
    X = chunks.with_known_width(X)
    stream = stream.admit(chunks.describe(X, stream.names))
    assert stream.columns is not None
    # A chunk with fewer rows than columns is cheaper to move than its own summary.
    blocks, weights = _pair(chunks.joined(X, 1, stream.columns), sample_weight)
    empty = stream.without_rows()
    leaves = [
        task(_summarise_chunk, block, weight, empty=empty, number=number)
        for number, (block, weight) in enumerate(zip(blocks, weights, strict=True))
    ]
    root = task(Stream.on_host, chunks.tree(_merge_summaries, leaves))
    try:
        (found,) = chunks.compute([root], leaves, progress)
    except _RefusedChunkError as refusal:
        raise _first_non_finite(blocks[: refusal.args[0] + 1], empty, stream.rows) from None
    except _MisalignedError:
        return add_collection(stream, X, sample_weight.compute(), progress)
    return stream.join(found)


def _is_lazy(sample_weight: object) -> bool:
    return chunks.is_dask(sample_weight) or is_instance(sample_weight, "dask.dataframe", "Series")


def _pair(X: Any, sample_weight: Any) -> tuple[Sequence[Node], Sequence[Any]]:
    """Each chunk of rows, and its weights. They stay lazy wherever their chunks can be matched."""
    if sample_weight is None:
        blocks = list(chunks.grid(X)[:, 0])
        return blocks, [None] * len(blocks)
    if _is_lazy(sample_weight):
        if chunks.has_sizes(X) and chunks.has_sizes(sample_weight):
            if sample_weight.shape != X.shape[:1]:
                raise ValueError(
                    f"sample_weight has shape {sample_weight.shape}, but X has {len(X)} rows. "
                    "Give one per row."
                )
            sample_weight = sample_weight.rechunk(X.chunks[:1])
        if sample_weight.ndim == 1 and sample_weight.npartitions == X.npartitions:
            # Optimised apart, the two would each read their common source, perhaps in other parts.
            return list(chunks.grid(X, False)[:, 0]), list(chunks.grid(sample_weight, False)[:, 0])
        sample_weight = sample_weight.compute()
    blocks = list(chunks.grid(X)[:, 0])
    if chunks.has_sizes(X):
        heights = X.chunks[0]
    else:
        heights = chunks.compute([task(_height, block) for block in blocks])
    read_weights(sample_weight, sum(heights), CPU)
    return blocks, np.split(to_host(sample_weight), np.cumsum(heights)[:-1])


def _height(chunk: Any) -> int:
    return int(chunk.shape[0])


def _summarise_chunk(chunk: Any, weights: Any, empty: Stream, number: int) -> Stream:
    if weights is not None and len(weights) != chunk.shape[0]:
        raise _MisalignedError
    try:
        return empty.add(chunks.readable(chunk), weights, progress=False).collapsed()
    except NonFiniteError:
        raise _RefusedChunkError(number) from None
    except ValueError as error:
        error.add_note(f"This is in Dask chunk {number}, and rows count from its start.")
        raise


def _merge_summaries(*streams: Stream) -> Stream:
    return reduce(Stream.join, streams).collapsed()


def _first_non_finite(blocks: Sequence[Node], empty: Stream, rows_before: int) -> ValueError:
    """Chunks fail in any order and may not know their first row, so look again from the start."""
    found = chunks.compute([task(chunks.inspect, block, select=empty.names) for block in blocks])
    for rows, place in found:
        if place is not None:
            return NonFiniteError(*place).after(rows_before, empty.names)
        rows_before += rows
    return ValueError("X held a NaN or infinity that is gone on reading it again. Persist X first.")
