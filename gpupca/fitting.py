"""The entry point: validate once, solve, finish."""

from __future__ import annotations

from typing import Any

from .matrix.centred import CentredMatrix
from .matrix.columns import grain
from .matrix.weights import read_weights
from .model.model import Model
from .model.record import Origin, finish
from .options import Options, read_options
from .solvers import solve
from .solvers.spectrum import Request, Spectrum
from .sources.opening import open_input
from .stream.accumulator import is_read_once, read_stream, solve_stream


def fit(
    X: Any,
    n_components: int | float | str | None = None,
    *,
    center: bool = True,
    scale: bool = False,
    whiten: bool | str = False,
    ddof: float = 1,
    sample_weight: Any = None,
    svd_solver: str = "auto",
    precision: str = "auto",
    tol: float | None = None,
    device: str | None = None,
    random_state: Any = None,
    progress: bool | None = None,
) -> Model:
    """Principal component analysis of X, whose m rows are samples of n features.

    Parameters
    ----------
    X : NumPy, CuPy, torch or JAX array, sparse matrix, DataFrame, memory map, Dask collection,
        or an iterator of batches. It is never written to.
    n_components : None for all, a count, the fraction of the variance to explain, or "mle".
    center : subtract each column's mean.
    scale : divide each column by its standard deviation (its root mean square if not centred).
    whiten : True gives scores of unit variance. "zca" also rotates them back to the input's axes.
    ddof : variances divide by m − ddof.
    sample_weight : (m,) frequency weights. A weight of 2 equals the row twice.
    svd_solver : "auto" meets the accuracy contract at the least cost. "randomized" (or "arpack")
        meets it by iteration. "covariance_eigh" and "full" are the textbook methods.
    precision : the arithmetic, "float32" or "float64". "auto" widens only where it must.
    tol : the relative error allowed in each singular value, in place of the contract's.
    device : where to compute: None for where X lives, "cpu", "cuda", "cuda:N" or "auto".
    random_state : seeds the iteration. None is a fixed seed.
    progress : show a bar. None shows one on long passes if stderr is a terminal.

    Warns
    -----
    AccuracyWarning : if the error estimate misses the contract, which default options never do.
    """
    options = read_options(
        n_components, center, scale, whiten, ddof, svd_solver, precision, tol, random_state
    )
    return fit_spectrum(X, options, sample_weight, device, progress)[0]


def fit_spectrum(
    X: Any, options: Options, sample_weight: Any, device: str | None, progress: bool | None
) -> tuple[Model, Spectrum]:
    """The model, and the solver's answer, which may hold more components."""
    given = open_input(X, device, progress, consume=True)
    if is_read_once(given, options):
        stream = read_stream(given, options, sample_weight, device)
        spectrum, origin, place = solve_stream(stream, options)
        return Model(finish(spectrum, origin, options), *place), spectrum
    source, library, names = given.source, given.library, given.names
    weights = read_weights(sample_weight, source.shape[0], source.home)
    matrix = CentredMatrix(source, weights, options.center, options.scale, options.ddof, names)
    request = Request.of(options, matrix.shape, weights, matrix.dtype)
    backend = source.backend
    with backend.active():
        spectrum = solve(matrix, request, options.svd_solver)
        origin = Origin(
            matrix.columns,
            weights,
            matrix.shape[0],
            matrix.dtype,
            source.dtype,
            grain(source.dtype) * matrix.columns.norms(weights.total),
            names,
            backend.name,
            matrix.passes,
        )
        return Model(finish(spectrum, origin, options), library, source.home.name), spectrum
