"""Cyclic Jacobi on groups of matrices. It is as accurate among small columns as among large."""

from typing import Any

from ...base import EPS, FLOAT64, Array
from ...stacks import MOST_SWEEPS
from ..compiling import compiled, inlined
from ..lanes import (
    WIDTH,
    any_positive,
    if_positive,
    load,
    multiply_add,
    root,
    splat,
    store,
)
from .groups import NEGLIGIBLE, Spaced, gather, scatter, set_identity, tangent, workspace

_EPS = EPS[FLOAT64]


@compiled
def by_jacobi(grams: Array, factors: Array, values: Array, vectors: Spaced, slack: Array) -> None:
    count, n, _ = grams.shape
    line, a, v, failed = workspace(n)
    for first in range(0, count, WIDTH):
        gather(grams, factors, first, line, a, v)
        set_identity(v, n, line)
        for lane in range(WIDTH):
            failed[lane] = slack[min(first + lane, count - 1)] ** 2 + NEGLIGIBLE
        small = load(failed, 0)
        for _ in range(MOST_SWEEPS):
            turned = splat(0.0)
            for p in range(n):
                for q in range(p + 1, n):
                    turned = turned + _rotate(a, v, n, line, p, q, small)
            store(failed, 0, turned)
            if not any_positive(turned):
                break
        scatter(a, v, line, failed, first, values, vectors)


@inlined
def _rotate(a: Array, v: Array, n: int, line: int, p: int, q: int, small: Any) -> Any:
    """Clear a[p, q], in the upper triangle alone. It returns one in each lane that needed it."""
    pp, qq, pq = p * (line + WIDTH), q * (line + WIDTH), p * line + q * WIDTH
    upper, lower, off = load(a, pp), load(a, qq), load(a, pq)
    zero, one = splat(0.0), splat(1.0)
    excess = off * off - (splat(_EPS**2) * abs(upper * lower) + small)
    if any_positive(excess):
        slope = if_positive(excess, tangent(upper, lower, off), zero)
        cosine = one / root(one + slope * slope)
        sine = slope * cosine
        store(a, pp, upper - slope * off)
        store(a, qq, lower + slope * off)
        store(a, pq, if_positive(excess, zero, off))
        for i in range(p):
            _turn(a, i * line + p * WIDTH, i * line + q * WIDTH, cosine, sine)
        for i in range(p + 1, q):
            _turn(a, p * line + i * WIDTH, i * line + q * WIDTH, cosine, sine)
        for i in range(q + 1, n):
            _turn(a, p * line + i * WIDTH, q * line + i * WIDTH, cosine, sine)
        for i in range(n):
            _turn(v, p * line + i * WIDTH, q * line + i * WIDTH, cosine, sine)
    return if_positive(excess, one, zero)


@inlined
def _turn(array: Array, first: int, second: int, cosine: Any, sine: Any) -> None:
    x, y = load(array, first), load(array, second)
    store(array, first, multiply_add(cosine, x, (splat(0.0) - sine) * y))
    store(array, second, multiply_add(sine, x, cosine * y))
