"""Exact PCA of rows that arrive in batches and are seen once."""

from copy import copy
from typing import Any, Self

import numpy as np

from ..backends import CPU, backend_named
from ..backends.base import FLOAT32, FLOAT64, Vector, result_dtype
from ..backends.libraries import uncompiled
from ..backends.ranks import all_reduced
from ..matrix.columns import Columns, check_range
from ..matrix.weights import Weights, check_freedom
from ..model import migrations
from ..model.model import Model, fitted
from ..model.record import Origin
from ..options import Count, Options, Precision, Whiten, read_options
from ..solvers.spectrum import Request, Spectrum
from ..sources.inputs import Input
from ..sources.opening import open_batch
from . import solving
from .resuming import Dropped, resumed
from .state import Stream
from .summary import Summary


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

    __module__ = "gpupca"  # the name that pickles hold

    def __init__(self, *, device: str | None = None, precision: Precision = "auto") -> None:
        self._stream = checked_stream(read_options(precision=precision), device)
        backend_named(device)  # refuses one that is not there

    def __getstate__(self) -> dict[str, Any]:
        return migrations.CURRENT | self._stream.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._stream = Stream.restored(migrations.upgraded("Accumulator", state))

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

    def update(self, batch: Any, sample_weight: Any = None) -> Self:
        """Add a (rows, n) or (..., n) batch of any length, and return this accumulator.

        The batch may be any matrix that `gpupca.fit` takes, and may be overwritten afterwards.
        DataFrames are matched by name to the first one. `sample_weight` is (rows,) or (...), such
        as an attention mask. With three dimensions or more, a position of weight zero is padding:
        it may hold NaN, and is not counted. Under torch.compile this breaks the graph.
        """
        self._stream = uncompiled(_updated)(self._stream, batch, sample_weight)
        return self

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, which stays as it is, and return this accumulator."""
        if not isinstance(other, Accumulator):
            raise TypeError(
                f"merge takes an Accumulator, not {type(other).__name__}. Add rows with update."
            )
        self._stream = self._stream.join(other._stream)
        return self

    def all_reduce(self, group: Any = None) -> Self:
        """Give every rank of a `torch.distributed` group the rows of them all, to the same bits.

        Every rank must call it, even one with no rows. Calling it again counts those rows again.
        """
        # A copy is made as a pickle is, so the rank that merged holds just what the others do.
        total = copy(all_reduced(copy(self), Accumulator.merge, group))
        self._stream = total._stream.placed_like(self._stream)
        return self

    @classmethod
    def of(cls, given: Input) -> Self:
        """With the rows of any open input. It is how `IncrementalPCA.fit` starts."""
        made = cls()
        made._stream = given.fold(made._stream, None, kept=False).collapsed()
        return made

    def variances(self) -> Vector:
        """Each column's, over the total weight, for `IncrementalPCA.var_`."""
        summary = self._stream.summary()
        return summary.scatter / summary.weight

    def follow(self, model: Model, dropped: Dropped, ddof: float, scaled: bool) -> Self:
        """Add the rows behind a fit. It is how `PCA.partial_fit` goes on from `PCA.fit`."""
        self._stream = resumed(self._stream, model.record.on(CPU), dropped, ddof, scaled)
        return self

    def fit(
        self,
        n_components: Count = None,
        *,
        center: bool = True,
        scale: bool = False,
        whiten: Whiten = False,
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
        return fitted(*solve_stream(self._stream, options), options)


def _updated(stream: Stream, batch: Any, sample_weight: Any) -> Stream:
    given, weights = open_batch(batch, sample_weight, stream.device, stream.names)
    return given.fold(stream, weights, kept=True)


def solve_stream(stream: Stream, options: Options) -> tuple[Spectrum, Origin]:
    summary, layout = stream.summary(), stream.layout
    weights = Weights(summary.weight, summary.weighted_rows)
    check_freedom(weights, summary.rows, options.ddof)
    assert layout is not None
    shape = summary.rows, len(summary.scatter)
    dtype = result_dtype(layout.stored)
    request = Request.of(options, shape, weights, dtype)
    _check_underflow(summary, options.scale)
    noise = summary.storage_noise
    if not options.center:
        summary = summary.about_origin()
    freedom = weights.total - options.ddof
    columns = Columns.of(
        summary.mean_high, summary.mean_low, summary.scatter, freedom, options.scale
    )
    place = layout.library, layout.home, layout.device
    origin = Origin(columns, weights, shape[0], dtype, layout.coarsest, noise, stream.names, *place)
    spectrum = solving.solve(summary, columns.scale, request)
    return spectrum, origin._replace(inherited=stream.inherited)


def checked_stream(options: Options, device: str | None = None) -> Stream:
    """An empty stream, if these options can go with one."""
    if options.missing != "error":
        raise ValueError(
            f"missing={options.missing!r} reads the rows more than once, but a stream is read "
            "once. Pass an array, a memory map or a Dask array, or fill each batch first."
        )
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
    return Stream(device, options.precision, options.tol)


def _check_underflow(summary: Summary, scaled: bool) -> None:
    """A column too small to square looks constant, and only its mean gives it away."""
    tiny = (summary.mean_high != 0) & (np.abs(summary.mean_high) < 1e-150)
    check_range(summary.scatter, (summary.scatter > 0) | tiny, summary.rows, FLOAT64, scaled)
