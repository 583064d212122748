"""The entry point: validate once, solve, finish."""

from functools import partial
from typing import Any

from .matrix.centred import CentredMatrix
from .matrix.weights import read_weights
from .model.model import Model, fitted
from .model.record import Origin
from .options import Count, Missing, Options, Precision, Solver, Whiten, read_options
from .solvers import solve
from .solvers.choice import Problem, choose
from .solvers.imputation import solve_with_gaps
from .solvers.spectrum import Request, Spectrum
from .sources.inputs import Input
from .sources.opening import open_input
from .stream.accumulator import checked_stream, solve_stream
from .stream.state import Stream


def fit(
    X: Any,
    n_components: Count = None,
    *,
    center: bool = True,
    scale: bool = False,
    whiten: Whiten = False,
    ddof: float = 1,
    sample_weight: Any = None,
    missing: Missing = "error",
    svd_solver: Solver = "auto",
    precision: Precision = "auto",
    tol: float | None = None,
    device: str | None = None,
    random_state: Any = None,
    progress: bool | None = None,
) -> Model:
    """Principal component analysis of X, whose m rows are samples of n features.

    Parameters
    ----------
    X : NumPy, CuPy, torch or JAX array, sparse matrix, DataFrame, memory map, Dask collection,
        or a DataLoader or other iterable of batches. It is never written to.
    n_components : None for all, a count, the fraction of the variance to explain, or "mle".
    center : subtract each column's mean.
    scale : divide each column by its standard deviation (its root mean square if not centred).
    whiten : True gives scores of unit variance. "zca" also rotates them back to the input's axes.
    ddof : variances divide by m − ddof.
    sample_weight : (m,) frequency weights. A weight of 2 equals the row twice.
    missing : what to do with NaN, nulls and masked entries. "mean" fills them with their columns'
        means. "iterative" fills them from a count of components until the variances settle.
    svd_solver : "auto" meets the accuracy contract at the least cost. "randomized" (or "arpack")
        meets it by iteration. "covariance_eigh" and "full" are the textbook methods.
    precision : the arithmetic, "float32" or "float64". "auto" widens only where it must.
    tol : the relative error allowed in each singular value, in place of the contract's.
    device : where to compute: None for where X lives, "cpu", "cuda", "cuda:N" or "auto".
    random_state : seeds the iteration. None is a fixed seed.
    progress : show a bar. None shows one on long passes if stderr is a terminal.

    Warns
    -----
    AccuracyWarning : if the error estimate misses the contract, which default options never do,
        or if missing="iterative" does not settle.
    """
    options = read_options(
        n_components, center, scale, whiten, ddof, svd_solver, precision, tol, random_state, missing
    )
    return fit_spectrum(X, options, sample_weight, device, progress)[0]


def fit_spectrum(
    X: Any, options: Options, sample_weight: Any, device: str | None, progress: bool | None
) -> tuple[Model, Spectrum]:
    """The model, and the solver's answer, which may hold more components."""
    given = open_input(X, device, progress, consume=True, gaps=options.missing != "error")
    if not _is_read_once(given, options):
        return _fit_matrix(given, options, sample_weight)
    stream, check = checked_stream(options, device), partial(_check_count, options)
    spectrum, origin = solve_stream(given.fold(stream, sample_weight, False, check), options)
    return fitted(spectrum, origin, options), spectrum


def _is_read_once(given: Input, options: Options) -> bool:
    """Whether the rows must go into a stream, or are elsewhere and are best read so."""
    if given.costs is None or options.missing != "error":
        return not given.is_rereadable
    problem = Problem(*given.shape, options.n_components, costs=given.costs)
    problem = problem._replace(svd_solver=options.svd_solver, precision=options.precision)
    return choose(problem) == "stream"


def _fit_matrix(given: Input, options: Options, sample_weight: Any) -> tuple[Model, Spectrum]:
    source, names = given.source, given.names
    rows, stored = source.shape[0], source.dtype
    weights = read_weights(sample_weight, rows, source.home)
    if options.missing == "error":  # what fills gaps is worked out on the host
        source.keep_long_vectors()
    matrix = CentredMatrix(source, weights, options.center, options.scale, options.ddof, names)
    request = Request.of(options, matrix.shape, weights, matrix.dtype)
    with source.backend.active():
        if options.missing == "error":
            spectrum, gaps = solve(matrix, request, options.svd_solver), None
        else:
            spectrum, matrix, gaps = solve_with_gaps(matrix, request, options, names)
        columns = matrix.columns
        noise = columns.storage_noise(stored, weights.total)
        run = given.library, source.home.name, source.backend.name, matrix.passes
        origin = Origin(columns, weights, rows, matrix.dtype, stored, noise, names, *run, gaps=gaps)
        return fitted(spectrum, origin, options), spectrum


def _check_count(options: Options, stream: Stream) -> None:
    """Say so now, and not at the end of a long pass."""
    count, columns = options.n_components, stream.columns
    if isinstance(count, int) and columns and count > columns:
        raise ValueError(
            f"n_components={count} is out of range: X has {columns} feature(s), so it "
            f"must be between 1 and {columns}."
        )
