"""Run the iteration on an operator, starting afresh where it must, until the contract is met."""

import math
from abc import ABC, abstractmethod
from contextlib import nullcontext
from functools import partial

import numpy as np

from ...backends.algebra import random_block
from ...backends.base import FLOAT64, Array, Backend, DType
from ..problem import Problem
from ..spectrum import Request, Spectrum
from . import plan as planning
from .basis import Basis
from .plan import SPARE, Plan
from .starts import Starts
from .stopping import Totals, Verdict, count_needed, is_hopeless

MOST_STEPS = 10_000  # after which, with no other route, the answer comes with its large errors
# The loss of orthogonality that is allowed, as a share of the relative error. It is counted as an
# error, which σ down to σ₁/100 can afford. Under the least, no step would stay within it.
_SLACK, _LEAST_SLACK = 1e-4, 1e-11
_STEPS_TO_COUNT = 3  # fewer say little of how many components a variance fraction needs
_NARROW = 16  # BLAS's threads would only spin beside our own through products no wider


class Operator(ABC):
    """A Gram matrix, in units that make its largest diagonal entry about 1."""

    backend: Backend
    precisions: tuple[DType, DType]  # of the first start's products, and of the later ones'

    @abstractmethod
    def times(self, block: Array, precision: DType) -> Array: ...

    @abstractmethod
    def totals(self) -> Totals: ...

    @abstractmethod
    def finished(self, verdict: Verdict, vectors: Array) -> tuple[Spectrum, bool]:
        """The answer from these Ritz vectors, and whether it is good enough."""


class Lanczos:
    """`budget` is the seconds that it may take, and `direct` those that the direct route would."""

    def __init__(
        self,
        operator: Operator,
        problem: Problem,
        request: Request,
        budget: float,
        direct: float = math.inf,
    ) -> None:
        self._operator, self._problem, self._request = operator, problem, request
        self._budget, self._direct, self._steps = budget, direct, 0
        self._rng = np.random.default_rng(request.seed)

    def solve(self) -> Spectrum | None:
        """The leading components, or None if the direct route is better."""
        operator, plan = self._operator, planning.cheapest(self._problem)
        starts = Starts(operator.precisions, self._problem.rates.has_slow_float64)
        block = self._random(plan.width)
        while True:
            basis, verdict = self._run(block, plan, starts)
            if verdict is None:
                return None
            count, trusted = verdict.count, verdict.trusted()
            is_last = starts.is_last or self._steps >= MOST_STEPS
            if trusted == count or is_last:
                spectrum, is_good = operator.finished(verdict, basis.vectors(count))
                if is_good or is_last or (starts.attempt and starts.later != FLOAT64):
                    return spectrum._replace(precision=starts.precision.name)
            if not planning.suits(self._problem, count):  # a fraction's, too many for a wide block
                return None
            width = planning.wide_block(count, self._problem)
            if starts.ends_thrift(verdict) and self._direct < self._float64_seconds(count, width):
                return None
            starts.advance(verdict)
            plan = planning.with_width(self._problem, count, width)._replace(stride=1)
            known = basis.vectors(min(width, basis.used) if trusted == count else trusted)
            fresh = self._random(width - known.shape[1])
            block = operator.backend.xp.concatenate([known, fresh], axis=1)
            del basis  # before the next one takes as much room

    def _run(self, block: Array, plan: Plan, starts: Starts) -> tuple[Basis, Verdict | None]:
        """One start, from this block."""
        operator, precision = self._operator, starts.precision
        times = partial(operator.times, precision=precision)
        slack = self._slack(precision, starts.attempt)
        is_narrow = plan.width <= _NARROW and not self._problem.costs.is_formed
        with operator.backend.with_own_threads() if is_narrow else nullcontext():
            basis = Basis(times, block, starts.is_graded, self._rng, slack)
            return basis, self._converge(basis, plan, precision, starts.drift)

    def _slack(self, precision: DType, attempt: int) -> float:
        """Only float64 products, in a first start on the host, stay orthogonal for a few steps."""
        slack = _SLACK * self._request.goal(np.ones(1))[0]
        may_skip = not attempt and precision == FLOAT64 and self._operator.backend.is_synchronous
        return float(slack) if may_skip and slack > _LEAST_SLACK else 0.0

    def _float64_seconds(self, count: int, width: int) -> float:
        return planning.with_width(self._problem._replace(precision=FLOAT64), count, width).seconds

    def _random(self, width: int) -> Array:
        return random_block(self._operator.backend, self._operator.totals().order, width, self._rng)

    def _converge(self, basis: Basis, plan: Plan, precision: DType, drift: float) -> Verdict | None:
        problem, request, width = self._problem, self._request, basis.width
        count, first = planning.count_of(problem), self._steps
        history: list[tuple[int, float]] = []
        if plan.is_warmed:
            basis.warm_up(planning.WARM_ROUNDS, planning.WARM_PRODUCTS)
        # Only a second block can show the first one's rounding.
        fewest = width if plan.is_warmed else 2 * width
        while True:
            self._reserve(basis, count)
            wanted = max(basis.used + plan.stride * width, fewest, (request.count or 0) + SPARE)
            while basis.used < wanted and basis.used + width <= basis.room:
                basis.grow()
                self._steps += 1
            ritz, totals = basis.ritz(), self._operator.totals()
            before, count = count, count_needed(ritz.sigma, totals, request)
            budget = self._budget / plan.step_seconds
            if count + SPARE <= basis.used:
                verdict = Verdict(ritz, count, width, precision, totals, request, drift)
                if self._steps >= MOST_STEPS or verdict.is_final():
                    return verdict
                history = history if count == before else []
                history.append((self._steps - first, verdict.shortfall))
                if is_hopeless(history, plan.steps, budget):
                    return None
            can_tell = self._steps - first >= _STEPS_TO_COUNT
            if request.count is None and can_tell and self._is_too_many(count, basis, budget):
                return None
            self._reserve(basis, count)
            if basis.used + width > basis.room:
                basis.restart(min(max(basis.room // 2, count + SPARE), basis.room - width))

    def _reserve(self, basis: Basis, count: int) -> None:
        room = planning.room(count, basis.width, basis.order)
        if room > basis.room:
            size = 12 * basis.order * (room + 4 * basis.width)  # a restart copies half of it
            self._operator.backend.require(
                size, f"Iterating for {count} components", "Ask for fewer."
            )
            basis.reserve(room)

    def _is_too_many(self, count: int, basis: Basis, budget: float) -> bool:
        """Whether a variance fraction needs more components than iteration is good for."""
        steps = planning.with_width(self._problem, count, basis.width).steps
        is_dear = steps - self._steps > budget or self._steps > min(2 * budget + 4, MOST_STEPS)
        return is_dear or not planning.suits(self._problem, count)
