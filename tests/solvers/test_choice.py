"""The automatic choice of route, and the benchmark that checks its costs."""

import itertools
import math

import numpy as np
import pytest
import scipy.sparse

import gpupca
from benchmarks import routes
from benchmarks.cards import CARDS
from gpupca.backends import CPU
from gpupca.backends.base import FLOAT32, FLOAT64
from gpupca.solvers.choice import Problem, choose, iteration_budget
from gpupca.sources.costs import ChunkedCosts, Costs, SparseCosts

GPU = CARDS["H100"].peaks.rates()


def sparse(rows, columns, count, density, **others):
    costs = SparseCosts(entries=int(rows * columns * density))
    return Problem(rows, columns, count, costs=costs, **others)


@pytest.mark.parametrize(
    ("problem", "route"),
    [
        (Problem(150, 4, 2), "svd"),
        (Problem(1_000_000, 128, 32), "gram"),
        (Problem(100_000, 768, 128), "gram"),
        (Problem(20_000, 2048, 64), "randomized"),
        (Problem(20_000, 2048, 200), "gram"),
        (Problem(1000, 50_000, 50), "row_gram"),
        (Problem(300, 200_000, 10), "row_gram"),
        (Problem(12_000, 8000, 20), "randomized"),
        (Problem(8000, 12_000, 20, double=True), "randomized"),
        (Problem(12_000, 8000, 2000), "gram"),
        (Problem(12_000, 8000, None), "gram"),
        (Problem(6000, 6000, 0.5), "randomized"),
        (Problem(100_000, 768, 0.5), "gram"),
        (Problem(2_000_000, 1024, 128, rates=GPU), "gram"),
        (Problem(100_000, 50_000, 20, rates=GPU), "randomized"),
        (sparse(100_000, 2000, 50, 0.06), "gram"),
        (sparse(1_000_000, 2000, 50, 0.001), "gram"),
        (sparse(40_000, 60_000, 10, 2e-4), "randomized"),
        (sparse(1_000_000, 100_000, 50, 1e-3, rates=GPU), "randomized"),
    ],
)
def test_clear_cases(problem, route):
    assert choose(problem) == route


@pytest.mark.filterwarnings("ignore::gpupca.AccuracyWarning")
@pytest.mark.parametrize("shape", [(150, 4), (6, 30), (64, 60), (400, 200), (60, 200)])
@pytest.mark.parametrize("form", ["dense", "sparse", "dask"])
def test_it_names_the_route_that_fit_takes(shape, form):
    values = np.random.default_rng(0).standard_normal(shape) * 0.98 ** np.arange(shape[1])
    methods = [(k, "auto", None) for k in (2, None, 0.9)] + [(2, "auto", FLOAT32)]
    methods += [(2, solver, None) for solver in ("randomized", "covariance_eigh", "full")]
    for dtype, (k, solver, precision) in itertools.product([FLOAT32, FLOAT64], methods):
        X, costs = values.astype(dtype), Costs()
        if form == "sparse":
            X, costs = scipy.sparse.csr_array(X), SparseCosts(entries=X.size)
        elif form == "dask":
            X, costs = pytest.importorskip("dask.array").from_array(X, -1), ChunkedCosts()
        problem = Problem(*shape, k, dtype == FLOAT64, solver, precision, costs=costs)
        model = gpupca.fit(X, k, svd_solver=solver, precision=str(precision or "auto"))
        assert model.report.solver.startswith(choose(problem)), problem


def test_it_names_the_gram_for_tiny_weighted_data():
    model = gpupca.fit(np.vander(np.arange(1.0, 9), 3)[:, :2], 1, sample_weight=np.arange(1, 9))
    assert model.report.solver == choose(Problem(8, 2, 1, double=True, weighted=True)) == "gram"


def test_data_streamed_to_the_gpu_is_read_as_few_times_as_possible():
    resident = Problem(500_000, 10_000, 10, rates=GPU)
    assert choose(resident) == "randomized"
    assert choose(resident._replace(costs=Costs(streamed=True))) == "gram"


@pytest.mark.parametrize("card", ["T4", "L4", "RTX 4090"])
def test_a_card_with_slow_float64_iterates_sooner_on_float64_data(card):
    problem = Problem(100_000, 8192, 10, double=True, rates=CARDS[card].peaks.rates())
    assert choose(problem) == "randomized"
    assert iteration_budget(problem) > iteration_budget(problem._replace(rates=GPU))


def test_a_gram_that_does_not_fit_is_neither_chosen_nor_fallen_back_on():
    roomy = Problem(50_000, 8000, 1000)
    assert choose(roomy) == "gram"
    cramped = roomy._replace(memory=2e9)
    assert choose(cramped) == "randomized"
    assert iteration_budget(cramped) == math.inf


def test_fewer_components_never_turn_iteration_into_the_direct_route():
    for rows, columns, rates in itertools.product(
        [500, 4000, 30_000], [500, 4000, 30_000], [CPU.rates, GPU]
    ):
        counts = [1, 12, 28, 60, 110, 450]
        iterates = [choose(Problem(rows, columns, k, rates=rates)) == "randomized" for k in counts]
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
