"""The default solver: the cheapest Gram matrix whose own error estimate meets the contract.

1. The Gram in float32, for float32 data.
2. The Gram in float64.
3. The Gram of the data rotated by the directions found so far. Its columns are nearly orthogonal,
   so squaring them no longer hides the small ones.

Wide data takes the same steps on the Gram of its rows.
"""

from __future__ import annotations

from collections.abc import Callable

from ...backends import backend_of
from ...backends.algebra import orthonormal
from ...backends.base import EPS, FLOAT32, FLOAT64, DType
from ...matrix.centred import CentredMatrix
from ...matrix.columns import RangeError
from ...matrix.gram import Gram
from ..choice import gram_bytes
from ..estimate import rotation_error
from ..spectrum import Request, Spectrum
from ..tail import with_measured_tail
from .eigen import decompose, factor_spectrum
from .predict import float32_may_do
from .rotation import rotated_root

_MOST_ROTATIONS = 3


def solve(matrix: CentredMatrix, request: Request) -> Spectrum:
    rows, columns = matrix.shape
    wide = columns > rows
    order = min(rows, columns)
    matrix.backend.require(
        gram_bytes(order) + 24 * (request.count or 1) * columns,
        f"An exact fit of this many components of a {rows:,} × {columns:,} matrix",
        "Ask for a small count as n_components, which needs far less.",
    )
    found, precision, rotated = _steps(matrix.row_gram if wide else matrix.gram, matrix, request)
    directions = found.directions
    if wide:  # QR, not division by σ, since centring leaves a zero σ
        kept = directions[: len(found.errors)].T
        directions = orthonormal(matrix.transposed_product(kept, precision)).T
    name = ("row_gram" if wide else "gram") + ("_rotated" if rotated else "")
    return found._replace(directions=directions, solver=name, precision=precision)


def _steps(
    form: Callable[..., Gram], matrix: CentredMatrix, request: Request
) -> tuple[Spectrum, DType, bool]:
    contract = request.contract

    def solved(gram: Gram) -> Spectrum:
        found = decompose(gram, request)
        k = len(found.errors)
        if 4 * k > request.limit:  # the next step then costs no more than the residual's pass
            return found
        return with_measured_tail(found, matrix, contract, found.directions[:k].T)

    if request.precision is None and float32_may_do(matrix, request):
        try:
            found = solved(form(FLOAT32))
            if found.meets(contract) and _is_resolved(found, request):
                return found, FLOAT32, False
        except RangeError:
            pass  # float64 has room for the square of any float32

    precision = request.precision or FLOAT64
    gram = form(precision)
    found = solved(gram)
    if found.meets(contract):
        return found, precision, False
    if not found.is_whole:
        found = decompose(gram._replace(measure=None), request, whole=True)
    for turn in range(_MOST_ROTATIONS):
        before, found = found, _rotate(form, found, gram, precision, request, probed=turn > 0)
        is_stuck = (turn or precision == FLOAT32) and _worst(found) > _worst(before) / 2
        if found.meets(contract) or is_stuck:
            break
    return found, precision, True


def _worst(found: Spectrum) -> float:
    return max(float(found.errors.max()), found.tail.error)


def _rotate(
    form: Callable[..., Gram],
    found: Spectrum,
    gram: Gram,
    precision: DType,
    request: Request,
    probed: bool,
) -> Spectrum:
    largest = float(found.singular_values[0]) or 1.0
    rotated = rotated_root(lambda basis: form(precision, basis, probed), *found[:2], EPS[precision])
    sigma, turned, errors = factor_spectrum(*rotated)
    directions = backend_of(found.directions).asarray(turned) @ found.directions
    errors += rotation_error(directions, gram.squares / largest / largest, EPS[precision])
    return request.select(sigma, directions, errors).times(largest)


def _is_resolved(found: Spectrum, request: Request) -> bool:
    """The contract's floor would let a tiny but real component pass for noise. This does not."""
    sigma = found.singular_values[: len(found.errors)]
    zero = sigma <= 1e-14 * sigma[0]  # from a constant column
    return bool((zero | (found.errors <= 100 * request.contract.relative * sigma)).all())
