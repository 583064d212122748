"""What iteration costs, and so how wide its blocks are and how often it looks at the result."""

import math
from typing import NamedTuple

from ...backends.base import FLOAT64, Rates
from ..problem import Problem

SPARE = 4  # Ritz values beyond the last kept one, which show its gap
FRACTION_GUESS = 16  # the count that a variance fraction is taken to need, until it is seen
_FRACTION_ODDS = 2.5  # giving up on one wastes a third of that, so a tenth of the direct route
# To converge when σᵢ goes as 1/√i: this many steps, and this many vectors for each component.
_BASE_STEPS, _VECTORS_PER_COMPONENT = 7.0, 2.2
_IN_FLOAT64 = 1.5  # times as many, for its contract
_FEWEST_BLOCKS = 3  # that fit in half of the space, or else a direct route is better anyway
_ROOM_BLOCKS, _ROOM_VECTORS = 20, 256  # past either, a restart costs less than the larger basis
# Fitted to benchmarks/routes.py. A step's seconds in the interpreter; its operations for each value
# of a new block; and a small eigenproblem's, for each cube of its order.
_STEP_SECONDS, _BLOCK_VALUE, _EIGH = 1.5e-4, 600, 60
_WAITING_ROUNDS = 4  # a device that is not waited for takes every round of orthogonalisation
# Where products cost far less than the rest of a step, the power method goes first.
WARM_ROUNDS, WARM_PRODUCTS = 12, 3


class Plan(NamedTuple):
    width: int
    steps: float  # for a typical spectrum
    stride: int  # steps between looks at the Ritz values
    step_seconds: float  # with its share of a look
    is_warmed: bool = False

    @property
    def seconds(self) -> float:
        return self.steps * self.step_seconds


def count_of(problem: Problem) -> int:
    return FRACTION_GUESS if isinstance(problem.k, float) else problem.needed


def suits(problem: Problem, count: int | None = None) -> bool:
    width = wide_block(count or count_of(problem), problem)
    return 2 * _FEWEST_BLOCKS * width <= problem.order


def pays(problem: Problem, budget: float) -> bool:
    """Whether iteration should take less than `budget` seconds. A fraction must risk little."""
    if not suits(problem) or budget < _BASE_STEPS * _STEP_SECONDS:
        return False
    return (
        cheapest(problem).seconds * (_FRACTION_ODDS if isinstance(problem.k, float) else 1) < budget
    )


def wide_block(count: int, problem: Problem) -> int:
    """Wider than the count, so that a repeated σ is found as often as it occurs."""
    step = problem.costs.width_step
    return math.ceil((count + max(SPARE, count // 8)) / step) * step


def room(count: int, width: int, order: int) -> int:
    """How many vectors the basis holds."""
    roomy = max(4 * count, 5 * width, min(_ROOM_BLOCKS * width, _ROOM_VECTORS))
    return min(roomy, order // 2)


def cheapest(problem: Problem, count: int | None = None) -> Plan:
    """Narrow blocks converge in fewer vectors, and wide ones in fewer passes."""
    count = count or count_of(problem)
    widest, narrowest = wide_block(count, problem), problem.costs.width_step
    widths = [narrowest << i for i in range(widest.bit_length()) if narrowest << i < widest]
    plans = [with_width(problem, count, width) for width in (*widths, widest)]
    half_again = count + max(count // 2, 16)  # the power method converges by the gap to there
    if problem.costs.is_formed and suits(problem, half_again):
        plans.append(_warmed(problem, wide_block(half_again, problem)))
    return min(plans, key=lambda plan: plan.seconds)


def with_width(problem: Problem, count: int, width: int) -> Plan:
    steps = (_BASE_STEPS + _VECTORS_PER_COMPONENT * count / width) * problem.costs.step_factor
    steps *= _IN_FLOAT64 if problem.double else 1
    size = min(room(count, width, problem.order), steps * width)
    step = _product_seconds(problem, width) + _basis_seconds(problem, width, size)
    look = _look_seconds(0.75 * size, problem.rates)
    # Each look costs its time, and each step too many costs a step's.
    stride = max(int(math.sqrt(2 * steps * look / step)), 1)
    return Plan(width, steps + stride / 2, stride, step + look / stride)


def _warmed(problem: Problem, width: int) -> Plan:
    product, basis = _product_seconds(problem, width), _basis_seconds(problem, width, width)
    warming = WARM_ROUNDS * (WARM_PRODUCTS * product + basis / _WAITING_ROUNDS)
    steps = 3 if problem.double else 1.5
    step = product + basis + _look_seconds(steps * width, problem.rates)
    return Plan(width, steps + warming / step, 1, step, is_warmed=True)


def _product_seconds(problem: Problem, width: int) -> float:
    size = problem.rows * problem.columns
    return problem.costs.gram_times(size, width, problem.dtype, problem.rates)


def _basis_seconds(problem: Problem, width: int, size: float) -> float:
    """The basis is three quarters full on average, and a projection reads it twice."""
    rates = problem.rates
    projecting = 0.75 * size * (4 * width / rates.float64 + FLOAT64.itemsize / rates.read)
    each = problem.order * (projecting + width * _BLOCK_VALUE / rates.float32) + _STEP_SECONDS
    return each * (_WAITING_ROUNDS if rates.wait else 1)


def _look_seconds(size: float, rates: Rates) -> float:
    return _EIGH * size**3 / rates.host + _STEP_SECONDS + rates.wait
