"""What a fit found, and the one place where a solver's answer is finished.

All but `finish` also serves many matrices, whose arrays have a further, last axis.
"""

import sys
import traceback
import warnings
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..backends import backend_of
from ..backends.algebra import host
from ..backends.base import EPS, Array, Backend, DType, Vector, result_dtype
from ..contract import AccuracyWarning, Contract
from ..matrix.columns import Columns
from ..matrix.weights import Weights
from ..options import Options
from ..solvers.estimate import exposure
from ..solvers.imputation import Gaps
from ..solvers.spectrum import Spectrum

# A component is a cancellation if it is this much smaller than the columns that it is made of.
_CANCELLATION = 8
IMPORTED = "from_arrays"  # the `solver` of weights that were fitted elsewhere


class Record(NamedTuple):
    """Each `Array` stays on the device that computed it, and is ready for use on any stream."""

    components: Array  # k × n, in the result dtype
    singular_values: Vector
    errors: Vector  # absolute, of each singular value
    null: NDArray[np.bool_]  # the components that are no more than rounding
    dropped: float  # the norm of what the components leave unexplained
    mean_high: Array
    mean_low: Array
    scale: Array
    n_samples: int
    freedom: float  # what variances divide by: the total weight less ddof
    dimensions: float  # how many components there could be, for the noise variance
    whiten: bool | str
    feature_names: tuple[str, ...] | None
    solver: str
    precision: str
    device: str
    passes: int
    missing: str = "error"
    gap_values: Vector | None = None  # the columns' means, if they fill gaps and are not `mean`

    @property
    def backend(self) -> Backend:
        return backend_of(self.components)

    def on(self, backend: Backend) -> Self:
        """With every long array on `backend`, for use on its current stream."""
        components, high, low, scale = self.components, self.mean_high, self.mean_low, self.scale
        if all(map(backend.holds, (components, high, low, scale))):
            return self
        with backend.active():
            components, high, low, scale = map(backend.asarray, (components, high, low, scale))
        return self._replace(components=components, mean_high=high, mean_low=low, scale=scale)


class Origin(NamedTuple):
    """What is known of the data besides its spectrum."""

    columns: Columns
    weights: Weights
    rows: int
    dtype: DType  # of the results
    stored: DType  # the coarsest that any rows came in, which sets the contract
    storage_noise: Array  # each column's, as a norm: see `columns.grain`
    names: tuple[str, ...] | None
    library: str  # that results come back in
    home: str  # the device that they go to
    device: str  # the one that computed
    passes: int = 1
    inherited: tuple[float, float] = (0.0, 0.0)  # an earlier fit's error, as shares of σᵢ and σ₁
    gaps: Gaps | None = None


def deviations(record: Record) -> Vector:
    """The standard deviation of each component's scores."""
    spread: Vector = record.singular_values / record.freedom**0.5
    return spread


def variance_ratios(record: Record) -> Vector:
    """Each component's share of the total variance. All are zero for constant data."""
    sigma = record.singular_values
    unit = sigma.max(axis=0) + record.dropped  # which keeps the squares in range
    is_constant = unit == 0
    unit = unit + is_constant
    squares, rest = (sigma / unit) ** 2, (record.dropped / unit) ** 2
    ratios: Vector = squares / (squares.sum(axis=0) + rest + is_constant)
    return ratios


def finish(spectrum: Spectrum, origin: Origin, options: Options) -> Record:
    """Fix the signs, find the null components, and warn if the contract was missed."""
    columns, weights = origin.columns, origin.weights
    dtype, k, n = origin.dtype, len(spectrum.errors), len(columns.pivot)
    sigma = spectrum.singular_values[:k]
    contract = Contract.of(result_dtype(origin.stored), options.tol)
    if not spectrum.meets(contract):
        _warn(spectrum, contract, options)

    scale = backend_of(columns.pivot).xp.ones(n) if columns.scale is None else columns.scale
    components = signed(spectrum.directions[:k], dtype)
    # Rows less their mean span one dimension fewer, so whatever σ is found beyond that is error.
    errors, rank = spectrum.errors, weights.rows - options.center
    if k > rank:
        errors = np.maximum(errors, sigma * (np.arange(k) >= rank))
    reported = errors + EPS[dtype] / 2 * sigma
    if any(origin.inherited):
        errors = reported = reported + origin.inherited[0] * sigma + origin.inherited[1] * sigma[0]
    record = Record(
        components,
        sigma,
        reported,
        is_lost(sigma, errors) | is_rounding(components, sigma, columns, origin.storage_noise),
        spectrum.tail.norm,
        columns.pivot,
        columns.remainder,
        scale,
        origin.rows,
        weights.total - options.ddof,
        min(max(weights.total, weights.rows), n),
        options.whiten,
        origin.names,
        spectrum.solver,
        spectrum.precision,
        origin.device,
        origin.passes,
    )
    return record if origin.gaps is None else _with_gaps(record, origin.gaps, options)


def _with_gaps(record: Record, gaps: Gaps, options: Options) -> Record:
    sigma, backend, (high, low, *_) = record.singular_values, record.backend, gaps.means.fill
    if not gaps.is_settled:
        warnings.warn(
            f"missing='iterative' had not settled after {gaps.rounds} rounds: the singular values "
            f"may yet move by {gaps.drift[0]:.1g} of their size. Keep fewer components, raise tol, "
            "or drop the rows and columns that are mostly gaps.",
            AccuracyWarning,
            stacklevel=_callers_level(),
        )
    # An empty column's loadings are rounding. Null components need theirs, to stay orthonormal.
    with backend.active():
        is_rounding = backend.asarray(~record.null)[:, None] & backend.asarray(gaps.means.empty)
        components = backend.publish(backend.xp.where(is_rounding, 0, record.components))
    return record._replace(
        components=components,
        errors=record.errors + gaps.drift[0] * sigma + gaps.drift[1] * sigma[0],
        dimensions=gaps.dimensions,
        passes=record.passes + gaps.passes,
        missing=options.missing,
        gap_values=high + low if options.missing == "mean" and not options.center else None,
    )


def signed(directions: Array, dtype: DType) -> Array:
    """The directions, each with its largest entry positive."""
    backend = backend_of(directions)
    with backend.active():
        rows = directions.astype(dtype, order="C" if directions.ndim == 2 else "K")
        rows *= backend.xp.copysign(1, rows.max(axis=1) + rows.min(axis=1))[:, None]
        return backend.publish(rows)


def is_lost(sigma: Array, errors: Array) -> Array:
    """Which σ could truly be no larger than their own errors."""
    return sigma <= 2 * errors


def is_rounding(components: Array, sigma: Vector, columns: Columns, noise: Vector) -> Array:
    """Which components are both a cancellation, and no larger than storing the values explains.

    Size alone would condemn a column that is stored coarsely, whose variance is real.
    """
    noise = noise if columns.scale is None else noise / columns.scale
    is_one = sigma.ndim == 1
    found = sigma <= (float(noise.max()) if is_one else noise.max(axis=0))
    if not (found[-1] if is_one else found.any()):
        return found
    unit, backend = sigma[0] + (sigma[0] == 0), backend_of(components)
    with backend.active():
        for sizes in noise, columns.squares() ** 0.5 / _CANCELLATION:
            shares = backend.xp.minimum(backend.asarray(sizes) / unit, 1e100)
            found &= sigma <= unit * np.sqrt(_squares_along(components, shares * shares))
    return found


def _squares_along(components: Array, squares: Array) -> Array:
    if components.ndim > 2:
        return exposure(components, squares)
    xp = backend_of(components).xp  # NumPy's einsum makes no copy of large components
    return host(xp.einsum("ij,ij,j->i", components, components, squares))


def _warn(spectrum: Spectrum, contract: Contract, options: Options) -> None:
    sigma, errors = spectrum.singular_values[: len(spectrum.errors)], spectrum.errors
    if contract.is_met(sigma, errors):
        doubt = (
            f"The norm of what the components leave unexplained is {spectrum.tail.norm:.3g} but "
            f"may be off by {spectrum.tail.error:.1g}, and the noise variance with it"
        )
    else:
        worst = int(np.argmax(errors / np.maximum(contract.allowance(sigma), 1e-300)))
        doubt = (
            f"Singular value {worst + 1} is {sigma[worst]:.3g} but may be off by "
            f"{errors[worst]:.1g}, beyond the relative error of {contract.relative:g} asked for"
        )
    if options.svd_solver in ("covariance_eigh", "full"):
        remedy = "Use svd_solver='auto' with precision='auto'"
    else:
        remedy = "Use precision='auto'" if options.precision else "Raise tol"
    warnings.warn(
        f"{doubt}, from solver {spectrum.solver!r} in {spectrum.precision}. {remedy}, or keep "
        "fewer components.",
        AccuracyWarning,
        stacklevel=_callers_level(),
    )


def _callers_level() -> int:
    """The `stacklevel` of the first frame outside this package."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    return next((level for level, name in enumerate(modules) if not name.startswith("gpupca.")), 1)
