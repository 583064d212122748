"""The automatic choice of route, and the benchmark that checks its costs."""

import itertools
import math

import numpy as np
import pytest

import gpupca
from benchmarks import routes
from gpupca.backends import CPU
from gpupca.solvers.choice import Problem, choose, iteration_budget


def sparse(rows, columns, count, density, **others):
    entries = int(rows * columns * density)
    return Problem(rows, columns, count, kind="sparse", entries=entries, **others)


@pytest.mark.parametrize(
    ("problem", "route"),
    [
        (Problem(150, 4, 2), "gram"),
        (Problem(1_000_000, 128, 32), "gram"),
        (Problem(100_000, 768, 128), "gram"),
        (Problem(20_000, 2048, 64), "gram"),
        (Problem(1000, 50_000, 50), "row_gram"),
        (Problem(1000, 200_000, 10), "row_gram"),
        (Problem(12_000, 8000, 20), "randomized"),
        (Problem(8000, 12_000, 20, double=True), "randomized"),
        (Problem(12_000, 8000, 2000), "gram"),
        (Problem(12_000, 8000, None), "gram"),
        (Problem(2_000_000, 1024, 128, gpu=True), "gram"),
        (Problem(100_000, 50_000, 20, gpu=True), "randomized"),
        (sparse(100_000, 2000, 50, 0.06), "gram"),
        (sparse(1_000_000, 2000, 50, 0.001), "gram"),
        (sparse(40_000, 60_000, 10, 2e-4), "randomized"),
        (sparse(1_000_000, 100_000, 50, 1e-3, gpu=True), "randomized"),
    ],
)
def test_clear_cases(problem, route):
    assert choose(problem) == route


def test_data_streamed_to_the_gpu_is_read_as_few_times_as_possible():
    resident = Problem(500_000, 10_000, 10, gpu=True)
    assert choose(resident) == "randomized"
    assert choose(resident._replace(streamed=True)) == "gram"


def test_a_gram_that_does_not_fit_is_neither_chosen_nor_fallen_back_on():
    roomy = Problem(50_000, 8000, 400)
    assert choose(roomy) == "gram"
    cramped = roomy._replace(memory=2e9)
    assert choose(cramped) == "randomized"
    assert iteration_budget(cramped) == math.inf


def test_fewer_components_never_turn_iteration_into_the_direct_route():
    for rows, columns, gpu in itertools.product([500, 4000, 30_000], [500, 4000, 30_000], [0, 1]):
        counts = [1, 12, 28, 60, 110, 450]
        iterates = [choose(Problem(rows, columns, k, gpu=gpu)) == "randomized" for k in counts]
        assert iterates == sorted(iterates, reverse=True)


def test_a_fit_that_no_route_has_room_for_is_refused_with_the_remedy(monkeypatch):
    monkeypatch.setattr(CPU, "free_bytes", lambda: 10**8)
    with pytest.raises(MemoryError, match="small count"):
        gpupca.fit(np.broadcast_to(np.float32(0), (3000, 3000)))


def test_the_benchmark_times_both_routes(monkeypatch):
    def passes(X, k, **options):
        report = gpupca.fit(X, k, **options).report
        return report.passes, report

    monkeypatch.setattr(routes, "timed", passes)
    grid = [routes.Shape(300, 100, (2,)), routes.Shape(100, 300, (2,), "float64", density=0.1)]
    tall, wide = routes.measure(grid=grid)
    assert (tall["chosen"], wide["chosen"]) == ("gram", "row_gram")
    assert tall["direct"] < tall["iteration"]
    assert tall["ratio"] == wide["ratio"] == 1
    assert "worst time is 1.00×" in routes.tables(grid=grid)[0][0]
