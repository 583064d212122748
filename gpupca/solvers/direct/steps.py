"""The default solver: the cheapest Gram matrix whose own error estimate meets the contract.

1. The Gram in each cheaper arithmetic of the backend's ladder: float32, or int8 digits.
2. The Gram in float64.
3. The Gram of the data rotated by the directions found so far. Its columns are nearly orthogonal,
   so squaring them no longer hides the small ones.

Wide data takes the same steps on the Gram of its rows.
"""

from collections.abc import Callable
from contextlib import suppress

from ...backends import backend_of
from ...backends.base import EPS, FINE_DIGITS, FLOAT32, FLOAT64, Arithmetic, Array
from ...matrix.centred import CentredMatrix
from ...matrix.columns import RangeError
from ...matrix.gram import Gram
from ..estimate import rotation_error
from ..iteration import plan
from ..iteration.operators import eigenpairs_problem
from ..problem import Problem
from ..spectrum import Request, Spectrum
from ..tail import with_measured_tail
from .eigen import decompose, factor_spectrum
from .forecast import Forecast
from .predict import digits_short, float32_may_do, is_trivial
from .rotation import rotated_root

_MOST_ROTATIONS = 3
_WAITS = 20


def cost(problem: Problem) -> float:
    """The seconds for one Gram and its eigenpairs."""
    order, rates = problem.order, problem.rates
    forming = problem.costs.gram(max(problem.rows, problem.columns), order, problem.dtype, rates)
    solving, leading = rates.eigh(order), eigenpairs_problem(order, problem.k, problem)
    if plan.pays(leading, solving):
        solving = plan.cheapest(leading).seconds
    return forming + solving + _WAITS * rates.wait


def gram_bytes(order: int) -> int:
    """The eigensolver and we hold five float64 copies between us."""
    return 40 * order**2


def solve(matrix: CentredMatrix, request: Request) -> Spectrum:
    rows, columns = matrix.shape
    wide = columns > rows
    order = min(rows, columns)
    matrix.backend.require(
        gram_bytes(order) + 24 * (request.count or 1) * columns,
        f"An exact fit of this many components of a {rows:,} × {columns:,} matrix",
        "Ask for a small count as n_components, which needs far less.",
    )
    found, arithmetic, rotated = _steps(matrix.row_gram if wide else matrix.gram, matrix, request)
    directions = found.directions
    if wide:
        directions = _axes(matrix, directions[: len(found.errors)], arithmetic)
    name = ("row_gram" if wide else "gram") + ("_rotated" if rotated else "")
    return found._replace(directions=directions, solver=name, precision=arithmetic.name)


def _axes(matrix: CentredMatrix, kept: Array, arithmetic: Arithmetic) -> Array:
    """Digits also serve whole numbers, and values that float32 cannot multiply."""
    with suppress(RangeError):
        precision = matrix.dtype if arithmetic.digits else arithmetic.precision
        return matrix.axes(kept, precision)
    return matrix.axes(kept, FLOAT64)


def _steps(
    form: Callable[..., Gram], matrix: CentredMatrix, request: Request
) -> tuple[Spectrum, Arithmetic, bool]:
    contract, axis = request.contract, int(matrix.shape[1] > matrix.shape[0])

    def solved(gram: Gram) -> Spectrum:
        found = decompose(gram, request)
        k = len(found.errors)
        # The next step may cost no more than the residual's pass, which is in float64.
        if 4 * k > request.limit or gram.digit_noise is not None:
            return found
        return with_measured_tail(found, matrix, contract, found.directions[:k].T, axis)

    ladder = matrix.backend.arithmetics(request.limit, matrix.source.exact_dtype)
    *cheaper, arithmetic = (
        rung for rung in ladder if (request.precision or rung.precision) == rung.precision
    )
    fewest, forecast = 0, Forecast(matrix, request, max(rung.digits for rung in ladder))

    def may_do(rung: Arithmetic) -> bool:
        if not rung.digits:
            return float32_may_do(rung, matrix, request)
        return rung.digits >= fewest and forecast.may_do(rung.digits)

    for rung in () if is_trivial(matrix.shape) else cheaper:
        if not may_do(rung):
            continue
        with suppress(RangeError):  # float64 has room for the square of any float32
            found = solved(gram := form(rung._replace(seed=request.seed)))
            is_exact = gram.digit_noise is not None and not gram.digit_noise.any()
            is_fine = is_exact or rung.digits >= FINE_DIGITS
            if is_fine and not found.is_whole and _misses_only_the_tail(found, request):
                found = decompose(gram, request, whole=True)
            if found.meets(contract) and (is_fine or found.is_resolved(contract)):
                return found, rung, False
            if is_exact:
                break  # no other Gram would be better
            fewest = rung.digits + (digits_short(found, request) if rung.digits else 0)
    else:
        found = solved(gram := form(arithmetic))
        if found.meets(contract):
            return found, arithmetic, False
    if not found.is_whole:
        found = decompose(gram._replace(measure=None), request, whole=True)
    for turn in range(_MOST_ROTATIONS):
        before, found = found, _rotate(form, found, gram, arithmetic, request, probed=turn > 0)
        is_stuck = (turn or arithmetic.precision == FLOAT32) and _worst(found) > _worst(before) / 2
        if found.meets(contract) or is_stuck:
            break
    return found, arithmetic, True


def _misses_only_the_tail(found: Spectrum, request: Request) -> bool:
    sigma = found.singular_values[: len(found.errors)]
    return request.contract.is_met(sigma, found.errors) and not found.meets(request.contract)


def _worst(found: Spectrum) -> float:
    return max(float(found.errors.max()), found.tail.error)


def _rotate(
    form: Callable[..., Gram],
    found: Spectrum,
    gram: Gram,
    arithmetic: Arithmetic,
    request: Request,
    probed: bool,
) -> Spectrum:
    largest, epsilon = float(found.singular_values[0]) or 1.0, EPS[arithmetic.precision]
    rotated = rotated_root(lambda basis: form(arithmetic, basis, probed), *found[:2], epsilon)
    sigma, turned, errors = factor_spectrum(*rotated)
    directions = backend_of(found.directions).asarray(turned) @ found.directions
    errors += rotation_error(directions, gram.squares / largest / largest, epsilon)
    return request.select(sigma, directions, errors).times(largest)
