"""How far the automatic choice of route is from the best one, over a grid of shapes.

python -m benchmarks.routes [--device cuda]
"""

import argparse
import importlib
from typing import NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse

import gpupca
from benchmarks.meters import best_time
from benchmarks.tables import captioned, duration

TARGET = 1.3


class Shape(NamedTuple):
    rows: int
    columns: int
    counts: tuple[int, ...]
    dtype: str = "float32"
    density: float | None = None

    def label(self, k):
        sparse = f" at {self.density:.1%}" if self.density else ""
        return f"{self.rows} × {self.columns}{sparse}, {self.dtype}, k = {k}"


GRID = [
    Shape(1000, 600, (5, 40)),
    Shape(2000, 2000, (5, 20, 100)),
    Shape(50_000, 1000, (5, 40)),
    Shape(20_000, 2500, (5, 20, 64)),
    Shape(1500, 30_000, (5, 40)),
    Shape(6000, 5000, (5, 50, 150)),
    Shape(4000, 3000, (10, 60), "float64"),
    Shape(20_000, 1500, (10,), "float64"),
    Shape(50_000, 1000, (5, 40), density=0.05),
    Shape(30_000, 3000, (10, 50), density=0.01),
    Shape(3000, 30_000, (10, 50), "float64", density=0.002),
]


def build(shape, device):
    """Independent columns whose deviations go as 1/√i. Neither route's work depends on the axes."""
    rng, size = np.random.default_rng(0), (shape.rows, shape.columns)
    order = min(size)
    deviations = rng.permutation(np.arange(1, order + 1) ** -0.5).astype(shape.dtype)
    deviations = deviations if order == shape.columns else deviations[:, None]
    if shape.density is None:
        X = rng.standard_normal(size, shape.dtype)
        X *= deviations
        return X if device == "cpu" else importlib.import_module("cupy").asarray(X)
    X = scipy.sparse.random_array(size, density=shape.density, dtype=shape.dtype, rng=rng)
    X = (X * deviations).tocsr()
    return X if device == "cpu" else importlib.import_module("cupyx.scipy.sparse").csr_matrix(X)


def timed(X, k, **options):
    """The best time and the report. A fit ends on the host, so the clock needs no synchronising."""
    reports = []
    seconds = best_time(lambda: reports.append(gpupca.fit(X, k, **options).report), 0.2)
    return seconds, reports[0]


def race(X, k):
    """Both routes' times, and the automatic choice's, which includes any abandoned iteration."""
    automatic, report = timed(X, k)
    iteration, _ = timed(X, k, svd_solver="randomized")
    with mock.patch("gpupca.solvers.routes", return_value=["gram"]):
        direct, direct_report = timed(X, k)
    # Where it did just what one of the routes did, any difference in their times is noise.
    if report.solver == "randomized":
        automatic = iteration = min(automatic, iteration)
    elif report.passes == direct_report.passes:
        automatic = direct = min(automatic, direct)
    return {
        "direct": direct,
        "iteration": iteration,
        "chosen": report.solver,
        "ratio": automatic / min(direct, iteration),
    }


def measure(device="cpu", grid=GRID):
    """One result per problem. `ratio` is the automatic time over the best."""
    results = []
    for shape in grid:
        X = build(shape, device)
        results += [{"problem": shape.label(k), **race(X, k)} for k in shape.counts]
    return results


def tables(device="cpu", grid=GRID):
    results = measure(device, grid)
    caption = (
        "The automatic choice beside each route forced. Its worst time is "
        f"{max(row['ratio'] for row in results):.2f}× the best route's; the target is {TARGET}×."
    )
    rows = [
        [
            row["problem"],
            *map(duration, (row["direct"], row["iteration"])),
            row["chosen"],
            f"{row['ratio']:.2f}×",
        ]
        for row in results
    ]
    return [(caption, ["problem", "Gram", "iteration", "chosen", "over the best"], rows)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    print(captioned(tables(parser.parse_args().device)))
