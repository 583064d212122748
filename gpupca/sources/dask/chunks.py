"""A Dask array or DataFrame as a grid of chunks, and what every task on a chunk has in common."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import backend_like
from ...backends.base import is_instance
from ...backends.cpu.threads import blas_threads, one_core
from ..base import Fault
from ..frames import frame_values
from ..gaps import Fill
from ..inputs import Reading
from ..progress import Progress

Node = Any  # a dask.delayed value
FAN_IN = 8


def is_dask(X: object) -> bool:
    return is_instance(X, "dask.array", "Array") or is_dask_frame(X)


def is_dask_frame(X: object) -> bool:
    return is_instance(X, "dask.dataframe", "DataFrame")


def no_rows(X: Any) -> Any:
    """A frame or dense array like one of X's chunks, with all its columns."""
    if is_dask_frame(X):
        return X._meta
    return backend_like(X._meta).xp.empty((0,) * (X.ndim - 1) + X.shape[-1:], X.dtype)


def has_sizes(X: Any) -> bool:
    return is_instance(X, "dask.array", "Array") and not np.isnan(X.shape).any()


def with_sizes(X: Any) -> Any:
    """X as an array with every chunk's size known, which may cost a pass."""
    if is_dask_frame(X):
        X = X.map_partitions(_frame_array, meta=_frame_array(X._meta))
    # It is a copy because Dask writes the sizes into the array.
    return X if has_sizes(X) else X.copy().compute_chunk_sizes()


def joined(X: Any, axis: int, shortest: int = 1) -> Any:
    """X with each chunk spanning `axis`, and typically at least `shortest` long across it."""
    if is_dask_frame(X):
        return X
    others = [other for other in range(X.ndim) if other != axis % X.ndim]
    if not has_sizes(X) or not X.size:
        return X.rechunk({axis: -1})
    if X.numblocks[axis] > 1:
        X = X.rechunk({axis: -1} | dict.fromkeys(others, "auto"))
    short = {other: shortest for other in others if X.shape[other] < shortest * X.numblocks[other]}
    return X.rechunk(short) if short else X


def grid(X: Any, optimise: bool = True) -> NDArray[np.object_]:
    """The chunks of a matrix or a vector, as rows × columns."""
    nodes = X.to_delayed(optimize_graph=optimise)
    cells = nodes if isinstance(nodes, np.ndarray) else np.fromiter(nodes, object)
    return cells.reshape(len(cells), -1)


def task(function: Callable[..., Any], *nodes: Node, **constants: Any) -> Node:
    """function(*nodes, **constants) on one core: Dask already runs a task on each of the others."""
    import dask

    call = partial(on_one_core, function, **constants)  # which Dask does not take apart
    return dask.delayed(call, name=function.__name__.strip("_"), pure=False)(*nodes)


def on_one_core(function: Callable[..., Any], *arguments: Any, **constants: Any) -> Any:
    with one_core():
        return function(*arguments, **constants)


def tree(combine: Callable[..., Any], nodes: Sequence[Node]) -> Node:
    """Combine neighbours in a fixed order, so the result does not depend on the scheduling."""
    while len(nodes) > 1:
        nodes = [task(combine, *nodes[i : i + FAN_IN]) for i in range(0, len(nodes), FAN_IN)]
    return nodes[0]


def compute(
    roots: Sequence[Node], leaves: Sequence[Node] = (), progress: bool | None = False
) -> list[Any]:
    """Run on Dask's current scheduler. The local ones report each finished leaf to the bar."""
    import dask
    from dask.callbacks import Callback

    keys = {leaf.key for leaf in leaves}
    with blas_threads().single(), Progress(progress, len(keys), "chunks") as advance:
        if advance is None:
            return list(dask.compute(*roots))
        count = Callback(posttask=lambda key, *_: key in keys and advance(1))
        return list(dask.compute(*roots, callbacks=[*Callback.active, count._callback]))


def first_non_finite(nodes: NDArray[np.object_], reading: Reading) -> Fault | None:
    """In a grid of chunks, whose sizes need not be known."""
    reading = reading._replace(device=None, progress=False)
    found = compute([task(_inspect, node, reading=reading) for node in nodes.flat])
    sizes = np.reshape([shape for shape, _ in found], (*nodes.shape, 2))
    tops, lefts = ((sizes.cumsum(axis) - sizes)[..., axis].ravel().tolist() for axis in (0, 1))
    faults = (
        (top + fault[0], left + fault[1], fault[2])
        for top, left, (_, fault) in zip(tops, lefts, found, strict=True)
        if fault
    )
    return min(faults, default=None)


def _inspect(chunk: Any, reading: Reading) -> tuple[tuple[int, int], Fault | None]:
    source = reading.open(chunk).source
    with source.backend.active():
        if reading.gaps:
            source = source.filled(Fill.zeros(source.shape[1]))
        return source.shape, source.first_non_finite() if source.shape[0] else None


def _frame_array(partition: Any) -> Any:
    return frame_values(partition, None)[0]
