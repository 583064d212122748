"""The choice of route: a pure function of the problem. A wrong guess costs time, never accuracy.

Each solver states its own cost, in seconds. benchmarks/routes.py checks the outcome.
"""

import math
from collections.abc import Iterator

from ..backends.base import FLOAT64
from .direct import small, steps
from .iteration import plan
from .problem import Problem

__all__ = ["Problem", "choose", "direct_seconds", "iteration_budget", "routes"]

_FORCED_STEPS = 500  # the least that iteration gets when it was asked for
# Beyond so many columns, and so many for each component, iteration is cheaper than a summary.
_WIDEST_SUMMARY, _COLUMNS_PER_COMPONENT = 4096, 16


def choose(problem: Problem) -> str:
    """The route that `fit` takes, with which `report.solver` begins unless the route gives way."""
    return next(routes(problem))


def routes(problem: Problem) -> Iterator[str]:
    """Each route that suits, in the order that `fit` tries them. The last always has an answer."""
    if problem.svd_solver in ("covariance_eigh", "full"):
        yield problem.svd_solver
        return
    is_free = problem.svd_solver == "auto"
    if is_free and _summary_pays(problem):
        yield "stream"
    if is_free and small.suits(problem):
        yield "svd"
    if plan.suits(problem) and (not is_free or plan.pays(problem, iteration_budget(problem))):
        yield "randomized"
    yield "row_gram" if problem.is_wide else "gram"


def direct_seconds(problem: Problem) -> float:
    """Without end if the Gram does not fit, or needs a shuffle."""
    is_too_large = steps.gram_bytes(problem.order) > problem.memory
    is_shuffled = problem.is_wide and problem.costs.is_rebuilt
    return math.inf if is_too_large or is_shuffled else steps.cost(problem)


def iteration_budget(problem: Problem) -> float:
    """The seconds of iteration that the direct route is worth."""
    if steps.gram_bytes(problem.order) > problem.memory:
        return math.inf
    budget, step = steps.cost(problem), plan.cheapest(problem).step_seconds
    if problem.svd_solver != "auto" or (problem.is_wide and problem.costs.shuffles_columns):
        return max(budget, _FORCED_STEPS * step)
    return budget


def _summary_pays(problem: Problem) -> bool:
    """Whether to read the data just once, into a stream's float64 summary."""
    if not problem.costs.is_rebuilt or problem.is_wide or (problem.precision or FLOAT64) != FLOAT64:
        return False
    is_few = _COLUMNS_PER_COMPONENT * problem.needed < problem.columns
    return problem.columns <= _WIDEST_SUMMARY or not (is_few or problem.rows == math.inf)
