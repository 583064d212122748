"""Exact PCA of rows that arrive in batches and are seen once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..backends import CPU, backend_named
from ..backends.base import FLOAT32, FLOAT64, result_dtype
from ..matrix.columns import Columns, check_range, grain
from ..matrix.weights import Weights, check_freedom
from ..model.model import Model
from ..model.record import Origin, finish
from ..options import Options, read_options
from ..solvers.spectrum import Request, Spectrum
from ..sources.dask.chunks import has_sizes, is_dask
from ..sources.progress import Progress
from . import solving as summary_solver
from .chunks import add_collection
from .state import Layout, Stream
from .summary import Summary

_WIDEST_SUMMARY = 4096  # beyond it, a few components come cheaper by iteration


class Accumulator:
    """Gathers batches of n features in O(n²) memory, and fits the PCA of all their rows.

    The result does not depend on the batching or the order of merges. An update that is refused or
    interrupted changes nothing. A pickled accumulator loads without a GPU. Threads need one each.

    Parameters
    ----------
    device : where to compute: None for where each batch lives, "cpu", "cuda", "cuda:N" or "auto".
    precision : "float64" keeps float32 batches as accurately as float64 ones, for a stream that
        will hold both. "auto" does so from the first float64 batch on.

    Attributes
    ----------
    n_samples : the number of rows so far.
    n_features, feature_names : n and the column names, or None while they are not known.
    """

    def __init__(self, *, device: str | None = None, precision: str = "auto") -> None:
        self._stream = _new_stream(read_options(precision=precision), device)
        backend_named(device)  # refuses one that is not there

    def __getstate__(self) -> dict[str, Stream]:
        return {"_stream": self._stream.on_host()}  # which also keeps a copy off our buffer

    def __repr__(self) -> str:
        width = "" if self.n_features is None else f" of {self.n_features} features"
        return f"<gpupca.Accumulator: {self.n_samples} rows{width}>"

    @property
    def n_samples(self) -> int:
        return self._stream.rows

    @property
    def n_features(self) -> int | None:
        return self._stream.columns

    @property
    def feature_names(self) -> list[str] | None:
        return None if self._stream.names is None else list(self._stream.names)

    def update(self, batch: Any, sample_weight: Any = None) -> Accumulator:
        """Add a (rows, n) batch of any length, and return this accumulator.

        The batch may be any matrix that `gpupca.fit` takes, and may be overwritten afterwards.
        DataFrames are matched by name to the first one. `sample_weight` is (rows,).
        """
        self._stream = _add(self._stream, batch, sample_weight, None, kept=True)
        return self

    def merge(self, other: Accumulator) -> Accumulator:
        """Add the rows of `other`, which stays as it is, and return this accumulator."""
        if not isinstance(other, Accumulator):
            raise TypeError(
                f"merge takes an Accumulator, not {type(other).__name__}. Add rows with update."
            )
        self._stream = self._stream.join(other._stream)
        return self

    def fit(
        self,
        n_components: int | float | str | None = None,
        *,
        center: bool = True,
        scale: bool = False,
        whiten: bool | str = False,
        ddof: float = 1,
        tol: float | None = None,
        random_state: Any = None,
    ) -> Model:
        """The model of the rows so far, with `gpupca.fit`'s options. More rows may follow.

        Its arrays are in the library and on the device of the first batch, or on the host if this
        machine lacks that device.
        """
        options = read_options(
            n_components, center, scale, whiten, ddof, tol=tol, random_state=random_state
        )
        spectrum, origin, place = solve_stream(self._stream, options)
        return Model(finish(spectrum, origin, options), *place)


def is_read_once(X: Any, options: Options) -> bool:
    """Whether X is an iterator, or a Dask collection that is best summarised in one pass."""
    if not is_dask(X):
        return isinstance(X, Iterator)
    if options.svd_solver != "auto" or (options.precision or FLOAT64) != FLOAT64:
        return False
    if X.ndim != 2:
        return True  # to be refused there
    rows, columns = X.shape if has_sizes(X) else (math.inf, X.shape[1])
    few = isinstance(options.n_components, int) and 16 * options.n_components < columns
    return not (columns > rows or (columns > _WIDEST_SUMMARY and (few or rows == math.inf)))


def read_stream(
    X: Any, options: Options, sample_weight: Any, device: str | None, progress: bool | None
) -> Stream:
    """Read an iterator or a Dask collection, once the options are known to suit it."""
    stream = _new_stream(options, device)
    if is_dask(X):
        _check_count(options, X.shape[1] if X.ndim == 2 else None)
        return add_collection(stream, X, sample_weight, progress)
    if sample_weight is not None:
        raise ValueError(
            "sample_weight cannot go with an iterator. Give each batch its own, with "
            "gpupca.Accumulator().update(batch, sample_weight)."
        )
    backend_named(device)  # refuses one that is not there, before a batch is consumed
    with Progress(progress, None, "rows") as advance:
        for batch in X:
            before, stream = stream.rows, _add(stream, batch, None, False, kept=False)
            del batch  # or it would be held while the iterator makes the next
            _check_count(options, stream.columns)
            if advance:
                advance(stream.rows - before)
    return stream


def solve_stream(stream: Stream, options: Options) -> tuple[Spectrum, Origin, tuple[str, str]]:
    """The spectrum, the rest that `finish` needs, and the results' library and device."""
    summary, layout = stream.summary(), stream.layout
    weights = Weights(summary.weight, summary.weighted_rows)
    check_freedom(weights, summary.rows, options.ddof)
    assert layout is not None
    shape = summary.rows, len(summary.scatter)
    dtype = result_dtype(layout.stored)
    request = Request.of(options, shape, weights, dtype)
    _check_underflow(summary, options.scale)
    noise = summary.storage_noise
    if noise is None:
        stored = Columns(summary.mean_high, summary.mean_low, summary.scatter, None)
        noise = grain(layout.coarsest) * stored.norms(weights.total)
    if not options.center:
        summary = summary.about_origin()
    freedom = weights.total - options.ddof
    columns = Columns.of(
        summary.mean_high, summary.mean_low, summary.scatter, freedom, options.scale
    )
    origin = Origin(
        columns,
        weights,
        summary.rows,
        dtype,
        layout.coarsest,
        noise,
        stream.names,
        layout.device,
        1,
    )
    return summary_solver.solve(summary, columns.scale, request), origin, _place(layout)


def check_stream_options(options: Options) -> None:
    if options.svd_solver != "auto":
        raise ValueError(
            f"svd_solver={options.svd_solver!r} needs all the rows at once, but a stream is read "
            "once. Use svd_solver='auto', or pass an array or memory map."
        )
    if options.precision is not None and options.precision == FLOAT32:
        raise ValueError(
            "precision='float32' cannot go with a stream, which cannot be read again if that "
            "proves too coarse. Use precision='auto'."
        )


def _add(
    stream: Stream, batch: Any, sample_weight: Any, progress: bool | None, kept: bool
) -> Stream:
    if is_dask(batch):
        return add_collection(stream, batch, sample_weight, progress)
    return stream.add(batch, sample_weight, progress, kept)


def _new_stream(options: Options, device: str | None) -> Stream:
    check_stream_options(options)
    return Stream(device, options.precision, options.tol)


def _check_count(options: Options, columns: int | None) -> None:
    """Say so now, and not at the end of a long pass."""
    count = options.n_components
    if isinstance(count, int) and columns and count > columns:
        raise ValueError(
            f"n_components={count} is out of range: X has {columns} feature(s), so it "
            f"must be between 1 and {columns}."
        )


def _check_underflow(summary: Summary, scaled: bool) -> None:
    """A column too small to square looks constant, and only its mean gives it away."""
    tiny = (summary.mean_high != 0) & (np.abs(summary.mean_high) < 1e-150)
    check_range(summary.scatter, (summary.scatter > 0) | tiny, summary.rows, FLOAT64, scaled)


def _place(layout: Layout) -> tuple[str, str]:
    try:
        return layout.library, backend_named(layout.home).name
    except (RuntimeError, ValueError):  # unpickled on a machine without that GPU
        return CPU.library_for(layout.library), CPU.name
