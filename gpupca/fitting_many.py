"""The entry point for many small matrices."""

from collections.abc import Sequence
from typing import Any

from .backends import backend_named, stacks_on
from .backends.base import FLOAT32, Array, result_dtype, spans
from .backends.stacks import Plan, Probed, Stacks
from .fitting import fit_spectrum
from .matrix.stack import survey
from .matrix.weights import Weights, check_freedom
from .model.many.models import Models, moved
from .model.many.record import Records
from .options import Options, read_options
from .solvers.many import ROTATION_BYTES, solve_block
from .solvers.spectrum import Request
from .sources.stacks import Blocks, open_stack, open_stack_weights

# Measured working memory, for each of a matrix's columns and each weight.
_COLUMN_BYTES, _WEIGHT_BYTES = 160, 24


def fit_many(
    X: Any,
    n_components: int | None = None,
    *,
    center: bool = True,
    scale: bool = False,
    whiten: bool | str = False,
    ddof: float = 1,
    sample_weight: Any = None,
    device: str | None = None,
) -> Models:
    """A separate PCA of each m × n matrix of X. Each meets the accuracy contract, as `fit` does.

    Parameters
    ----------
    X : (..., m, n) NumPy, CuPy, torch or JAX array. It is never written to.
    n_components : a count, or None for min(m, n).
    center, scale, whiten, ddof, device : as in `fit`.
    sample_weight : (..., m) frequency weights. Zeros pad groups of unequal length.

    Raises
    ------
    ValueError : naming the first matrix that has a NaN, a bad weight or too few rows.
    """
    options = read_options(n_components, center, scale, whiten, ddof)
    if isinstance(options.n_components, float | str):
        raise ValueError(
            f"n_components={n_components!r} would keep a different number in each matrix. Give a "
            "count, or keep all and choose by explained_variance_ratio."
        )
    matrices, library = open_stack(X)
    weights = open_stack_weights(sample_weight, matrices)
    backend, stored, (m, n) = (
        backend_named(device, matrices.home),
        matrices.values.dtype,
        matrices.shape,
    )
    if weights is None or not m:
        check_freedom(Weights(m, m), m, options.ddof)
    request = Request.of(options, (m, n), Weights(m, m), result_dtype(stored))
    k, count, stacks = int(request.n_components), matrices.count, stacks_on(backend)
    with backend.active():
        records = Records.empty(backend, (count, m, n), k, stored, options)
        left: Sequence[int] = range(count)
        if count and stacks.suits(count, m, n):
            left = _fit_together(stacks, matrices, weights, options, request, records)
        for position in left:
            index = matrices.index(position)
            own = None if weights is None else weights.values[index]
            try:
                model, _ = fit_spectrum(matrices.values[index], options, own, device, False)
            except ValueError as error:
                raise ValueError(matrices.naming(position, error)) from None
            records.put(position, model.record)
    return Models(moved(records, matrices.home), matrices.leading, library)


def _fit_together(
    stacks: Stacks,
    matrices: Blocks,
    weights: Blocks | None,
    options: Options,
    request: Request,
    records: Records,
) -> list[int]:
    """Fill `records`. It returns the positions that are left to `fit`: as a rule there are none."""
    backend, stored, (m, n) = stacks.backend, matrices.values.dtype, matrices.shape
    xp, k, plan = stacks.xp, int(request.n_components), _plan(stacks, matrices, weights)
    # The tail needs one more eigenvalue than is kept.
    resolved = min(k + 1, m, n) if request.is_within_reach(FLOAT32) else 0
    left: list[int] = []

    def fit_block(which: Any, block: Array, own: Array, again: bool) -> tuple[Array, Probed | None]:
        """Which matrices miss the contract."""
        seen = survey(stacks, block, own, options, 0 if again else resolved)
        found = solve_block(stacks, seen, k, request.contract, m < n, plan.most_further)
        records.finish(which, found, seen, stored, options.ddof, again)
        return ~found.is_met, seen.probed

    def task(span: slice) -> None:
        block = matrices.take(span, backend)
        own: Array = weights and weights.take(span, backend)
        misses, probed = fit_block(span, block, own, again=False)
        if probed:
            singles = xp.flatnonzero(misses & probed.is_single)
            for part in spans(0, len(singles), plan.most_further):
                some = singles[part]
                given = block[some], None if own is None else own[some]
                misses[some], _ = fit_block(span.start + some, *given, again=True)
        left.extend(span.start + i for i in xp.flatnonzero(misses).tolist())

    stacks.in_blocks(matrices.count, plan, task)
    return sorted(left)


def _plan(stacks: Stacks, matrices: Blocks, weights: Blocks | None) -> Plan:
    """From the memory that each matrix needs."""
    backend, stored, (m, n) = stacks.backend, matrices.values.dtype, matrices.shape
    order, view = min(m, n), matrices.view(backend)
    solving, rotating = stacks.gram_bytes * order**2, ROTATION_BYTES * m * n
    each = solving + _COLUMN_BYTES * n + (_WEIGHT_BYTES * m if weights else 0)
    if m < n:
        each += rotating
    elif view is None or not stacks.reads_in_place(view):
        each += (stored.itemsize * (view is None) + result_dtype(stored).itemsize) * m * n
    plan = stacks.plan(matrices.values.nbytes, each, solving + rotating, order)
    if any(part.home is not backend for part in (matrices, weights or matrices)):
        return plan._replace(workers=1)  # only this thread knows the stream that they are on
    return plan
