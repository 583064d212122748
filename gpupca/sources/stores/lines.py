"""Blocks of whole rows or whole columns, however the store is chunked. Each chunk is read once."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...backends.base import spans
from ...backends.sparse_formats import is_sparse
from .store import Block, Store, Strip, block_values, lines_block

_SPARSE_SHARE = 4  # a sparse block holds fewer values, for its indices and its working copies


def lines(store: Store, axis: int) -> Iterator[Block]:
    """All the rows, or all the columns if `axis` is 1, in order."""
    if store.is_resident:
        return store.blocks(axis)
    if store.has_lines(axis):
        return gathered(store.blocks(axis), axis)
    size = store.shape[1 - axis]
    if store.entries is not None:
        size = _SPARSE_SHARE * store.entries // max(store.shape[axis], 1)
    length = max(block_values(store.dtype) // max(size, 1), 1)
    return (block for strip in store.strips(axis) for block in _recut(strip, axis, length))


def gathered(blocks: Iterable[Block], axis: int) -> Iterator[Block]:
    """Neighbouring lines joined, until they fill half a block. Each costs a Gram's set-up."""
    held: list[Block] = []
    size = 0
    for block in blocks:
        held.append(block)
        size += block.values.size * (_SPARSE_SHARE if is_sparse(block.values) else 1)
        if 2 * size >= block_values(block.values.dtype):
            del block
            size = 0
            yield _emptied(held, axis)
    if held:
        yield _emptied(held, axis)


def _emptied(held: list[Block], axis: int) -> Block:
    span = slice(held[0].span(axis).start, held[-1].span(axis).stop)
    values = _joined([block.values for block in held], axis)
    held.clear()
    return lines_block(span, values, axis)


def _recut(strip: Strip, axis: int, length: int) -> Iterator[Block]:
    """A strip that is too large to hold, as thinner ones, by way of a temporary file.

    Reading it again for each of them would take time that grows as the square of its size.
    """
    start, stop = strip.span.start, strip.span.stop
    cuts = list(spans(0, stop - start, length))
    with tempfile.TemporaryFile() as file:
        cursors = []  # for each block, where its next piece lies

        def put(block: Block) -> None:
            values = block.values.T if axis else block.values
            values = values.tocsr() if is_sparse(values) else values
            cursors.append(file.tell())
            try:
                for cut in cuts:
                    pickle.dump(values[cut].T if axis else values[cut], file, protocol=5)
                file.flush()
            except OSError as error:
                error.add_note(
                    f"X's chunks cut across its {'columns' if axis else 'rows'}, so they were "
                    f"rearranged in {tempfile.gettempdir()}. Set TMPDIR to a folder with more room."
                )
                raise

        def take(number: int) -> Any:
            file.seek(cursors[number])
            piece = pickle.load(file)  # nothing else can open this file
            cursors[number] = file.tell()
            return piece

        for block in strip.blocks:
            put(block)
            del block
        for cut in cuts:
            span = slice(start + cut.start, start + cut.stop)
            yield lines_block(span, _joined(list(map(take, range(len(cursors)))), 1 - axis), axis)


def _joined(pieces: list[Any], axis: int) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if any(map(np.ma.isMaskedArray, pieces)):
        return np.ma.concatenate(pieces, axis)  # type: ignore[no-untyped-call]
    if not is_sparse(pieces[0]):
        return np.concatenate(pieces, axis)
    import scipy.sparse

    return (scipy.sparse.hstack if axis else scipy.sparse.vstack)(pieces, format="csr")
