"""The default solver's steps, for a block of small matrices at once.

The last axis of every array counts the matrices. Only those that miss the contract take step 3.
"""

from typing import NamedTuple

from ..backends.base import EPS, FLOAT64, Array, spans
from ..backends.stacks import ROUGHNESS, Stacks
from ..contract import Contract
from ..matrix.stack import Survey
from . import estimate

MOST_ROTATIONS = 3
_BLUR = 1 / 16  # so that a zero σ is left within a quarter of the contract's floor
ROTATION_BYTES = 24  # for each value: a copy of it, one in float64, and one rotated


class Spectra(NamedTuple):
    singular_values: Array  # those kept
    directions: Array
    errors: Array
    dropped: Array  # the norm of the other σ
    rotations: Array
    is_met: Array


class _Goal(NamedTuple):
    contract: Contract
    k: int
    is_possible: Array  # the σ that the number of rows allows to be above zero
    drift: Array  # the relative error of the columns' scales

    def assess(self, sigma: Array, errors: Array, which: Array) -> tuple[Array, ...]:
        """From every σ of some matrices: those kept, their errors, the rest's norm, the verdict."""
        k, is_possible = self.k, self.is_possible[:, which]
        errors = (errors + self.drift[which] * sigma) * is_possible
        sigma = sigma * is_possible
        kept, kept_errors = sigma[:k], errors[:k]
        dropped, holds_tail = 0 * sigma[0], True
        if k < len(sigma):
            # Rounding may have pushed a value that belongs among the kept ones down out of them.
            kept_errors = kept_errors.clip((sigma + errors)[k:].max(axis=0) - kept, None)
            tail = estimate.tail_of_values(sigma[k:], errors[k:])._replace(length=len(sigma) - k)
            dropped = tail.norm
            holds_tail = tail.error <= self.contract.tail_allowance(tail, sigma[0])
        is_met = (kept_errors <= self.contract.allowance(kept)).all(axis=0) & holds_tail
        return kept, kept_errors, dropped, is_met


def solve_block(
    stacks: Stacks, seen: Survey, k: int, contract: Contract, is_wide: bool, at_once: int
) -> Spectra:
    """Step 3 takes `at_once` matrices. A matrix that it cannot settle is not `is_met`.

    Nor is one whose float32 Gram misses. That needs a survey in float64, not a rotation.
    """
    xp, tall, values, directions = stacks.xp, seen.tall, seen.eigenvalues, seen.directions
    count, length, order = tall.values.shape
    goal = _goal(stacks, seen, k, contract, is_wide)
    values = xp.maximum(values, 0.0)  # a negative eigenvalue is a lost σ
    errors = estimate.stack_gram_error(
        estimate.stack_drift(length), seen.summed, values, directions, seen.probed
    )
    errors += estimate.eigensolver_bound(values, order)
    sigma = xp.sqrt(values)
    found = goal.assess(sigma, estimate.root_error(sigma, errors), slice(None))
    sigma, errors, dropped, is_met = found
    squares = seen.columns.squares() if is_wide else seen.squares
    least = xp.where(squares > 0, squares, xp.inf).min(axis=0)
    last = xp.where(goal.is_possible[:k], values[:k], values[0]).min(axis=0)
    extremes = values[0], last, least, squares.max(axis=0)
    is_met &= ~estimate.blurs_small_columns(*extremes, contract.relative)
    may_rotate = seen.is_usable
    if seen.probed:
        is_met &= ~seen.probed.is_single | contract.resolves(sigma, errors).all(axis=0)
        may_rotate = may_rotate & ~seen.probed.is_single

    blur = _BLUR * contract.floor**2 * values[0] * ~estimate.is_graded(*extremes[2:])
    rotations = xp.zeros(count, "int8")
    for turn in range(MOST_ROTATIONS):
        unsettled = xp.flatnonzero(may_rotate & ~is_met)
        if not len(unsettled):
            break
        rotations[unsettled] = turn + 1
        for span in spans(0, len(unsettled), at_once):
            which = unsettled[span]
            start = directions[..., which]
            *better, directions[..., which] = _rotate(stacks, seen, which, start, blur[which])
            for whole, part in zip(found, goal.assess(better[0], better[1], which), strict=True):
                whole[..., which] = part

    kept = directions[:k]
    if is_wide:  # QR, not division by σ, since centring leaves a zero σ
        images = kept.transpose(2, 0, 1).copy() @ tall.values.swapaxes(1, 2)
        images *= tall.factors.T[..., None]
        kept = stacks.orthonormal(images, seen.is_rough).transpose(1, 2, 0)
    unit = tall.unit
    is_met &= seen.is_usable
    return Spectra(sigma * unit, kept, errors * unit, dropped * unit, rotations, is_met)


def _goal(stacks: Stacks, seen: Survey, k: int, contract: Contract, is_wide: bool) -> _Goal:
    xp, (count, length, order) = stacks.xp, seen.tall.values.shape
    rank = seen.counts - seen.center
    if not is_wide:  # a lone zero σ has a direction of its own, whose error must be estimated
        rank += rank == order - 1
    drift = xp.zeros(count)
    if seen.columns.scale is not None and not is_wide:
        in_squares = estimate.stack_drift(length, seen.probed) * seen.summed.max(axis=0)
        drift = in_squares / 2 + 2 * EPS[FLOAT64]  # the root halves it, and rounds
    return _Goal(contract, k, xp.arange(order)[:, None] < rank, drift)


def _rotate(
    stacks: Stacks, seen: Survey, which: Array, directions: Array, blur: Array
) -> tuple[Array, ...]:
    """Step 3: every σ, error and direction, from the Gram along the directions found so far.

    Jacobi's method stops once what it leaves can move no σ² by more than `blur`.
    """
    xp, (_, length, order) = stacks.xp, seen.tall.values.shape
    rotated, rows = seen.tall.rotated(which, directions)
    moments, values, turned = stacks.spectra(rotated, rows, scaled=False, slack=blur / order)
    size = stacks.divisors(moments, rows, scaled=False)[0]
    values = xp.maximum(values, 0.0) * size * size
    sigma = xp.sqrt(values)
    drift = estimate.stack_drift(length) + estimate.eigensolver_drift(order)
    errors = estimate.stack_gram_error(drift, moments.squares, values, turned) + blur
    directions = (directions.T.copy() @ turned.T.copy()).T
    errors = estimate.root_error(sigma, errors) + estimate.svd_error(sigma, order)
    errors += estimate.rotation_error(directions, seen.squares[:, which], EPS[FLOAT64])
    return sigma, errors + ROUGHNESS * seen.is_rough * sigma, directions
