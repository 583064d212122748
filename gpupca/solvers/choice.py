"""The automatic choice between a Gram matrix and iteration: a pure function of the problem.

Costs are in float32 operations at the speed of a large matrix product. benchmarks/routes.py checks
them. A wrong guess costs time, never accuracy.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..backends.cpu.sparse_costs import PRODUCT_ENTRY, gram_cost
from .iteration import lanczos
from .iteration.krylov import block_count, block_width

# To converge when σᵢ goes as 1/√i, to the float32 and the float64 contract.
_TYPICAL_PASSES = {False: 16, True: 25}
_SPARSE_PASSES = 1.5  # times as many: its block is narrower, and counts have flatter spectra
_TRANSPOSING = 8000  # for each entry of a sparse matrix
_FORCED_PASSES = 500  # the least that iteration gets when it was asked for


class Problem(NamedTuple):
    rows: int
    columns: int
    k: int | None  # None if the whole spectrum is needed
    double: bool = False  # the arithmetic is float64
    kind: str = "dense"
    entries: int = 0  # how many values are stored
    gpu: bool = False
    streamed: bool = False  # each pass copies the data to the GPU
    memory: float = math.inf  # free bytes


def choose(problem: Problem) -> str:
    """The route, of "gram", "row_gram" and "randomized", that should be fastest.

    The Gram is that of the shorter side. Iteration needs a count that is small beside that side.
    It is then taken if the Gram does not fit in memory, or costs more than a typical run of passes.
    """
    direct = "row_gram" if problem.columns > problem.rows else "gram"
    if problem.k is None or not block_count(_order(problem), _width(problem)):
        return direct
    narrow = starts_narrow(problem)
    typical = _TYPICAL_PASSES[problem.double] * (_SPARSE_PASSES if problem.kind == "sparse" else 1)
    if narrow:
        # Counts often end in a flat spectrum, so this is well over what 1/√i takes.
        typical *= 1.2 + problem.k / 9
    return "randomized" if iteration_budget(problem, narrow=narrow) > typical else direct


def starts_narrow(problem: Problem) -> bool:
    """Whether iteration tries narrow blocks first. Elsewhere a pass has a large fixed cost."""
    return problem.kind == "sparse" and not problem.gpu


def iteration_budget(problem: Problem, forced: bool = False, narrow: bool = False) -> float:
    """How many passes of iteration the direct route is worth."""
    if gram_bytes(_order(problem)) > problem.memory:
        return math.inf
    # A row Gram would have Dask shuffle the whole matrix into chunks of whole columns.
    forced = forced or (problem.kind == "dask" and problem.columns > problem.rows)
    extra = 2 * (problem.columns > problem.rows)  # for the means, and from rows' axes to columns'
    each = _narrow_pass_cost(problem) if narrow else _pass_cost(problem)
    return max(_direct_cost(problem) / each + extra, forced * _FORCED_PASSES)


def gram_bytes(order: int) -> int:
    """The eigensolver and we hold five float64 copies between us."""
    return 40 * order**2


def _order(problem: Problem) -> int:
    return min(problem.rows, problem.columns)


def _width(problem: Problem) -> int:
    return block_width(problem.k or _order(problem), problem.kind == "sparse")


def _direct_cost(problem: Problem) -> float:
    order, length = sorted((problem.rows, problem.columns))
    if problem.kind == "sparse" and not problem.gpu:
        splits = ((0, problem.entries), (order, 0))  # no dense columns, or all
        forming = min(gram_cost(length, *split, problem.double) for split in splits)
        forming += _TRANSPOSING * problem.entries
    else:
        slowdown = 1.1 if problem.gpu else 1.2 * (1 + problem.double)
        forming = length * order * (slowdown * order + 3 * _read_cost(problem))
    eigenpairs = min(40 * order, (6000 + 120 * _width(problem)) * (1 + problem.double / 2))
    return float(forming + order**2 * eigenpairs + 2e11 * problem.gpu)


def _pass_cost(problem: Problem) -> float:
    width = _width(problem)
    if problem.kind == "sparse":
        product = problem.entries * width * PRODUCT_ENTRY
    else:
        arithmetic = 2 * width * (1 if problem.gpu else 1 + problem.double)
        product = problem.rows * problem.columns * (arithmetic + _read_cost(problem))
    bases = (problem.rows + problem.columns) * width * (60 * width + 2000)
    # The small SVD runs on the host, which is a hundred times slower than a GPU.
    small = (2500 * width**2 * (width + 80) + 1e8) * (
        100 if problem.gpu else 1
    ) + 4e10 * problem.gpu
    return product + bases + small


def _narrow_pass_cost(problem: Problem) -> float:
    basis = _order(problem) * lanczos.basis_size(problem.k or 1)
    each = 1.3 * PRODUCT_ENTRY * problem.entries + 600 * (problem.rows + problem.columns)
    return lanczos.WIDTH * (each + 20 * basis) + 7e7


def _read_cost(problem: Problem) -> float:
    """For each value of a dense matrix."""
    if problem.kind == "dask":
        return 8000 if problem.gpu else 1000  # each pass loads or computes the chunks again
    streamed = problem.streamed and problem.kind != "sparse"
    return (8000 if streamed else 200 if problem.gpu else 100) * (1 + problem.double)
