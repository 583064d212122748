"""A GPU fit of a dense matrix that is in host memory."""

import dataclasses
from functools import partial

import numpy as np

from benchmarks import peers, problems
from benchmarks.contenders import FLOOR, OURS, Contender, fit


def build(workload):
    problem = problems.dense_problem(workload)
    return dataclasses.replace(problem, X=problem.X.get())


def contenders(workload):
    return [
        Contender("gpupca", OURS, partial(fit, device="cuda")),
        Contender("copy from pinned memory", FLOOR, pinned_copy),
        *peers.covariance_routes(workload)[:3],  # the copy is nearly all of each
    ]


def pinned_copy(problem):
    """As many bytes as X holds, sent from one pinned tile: the link's own speed."""
    import cupy
    import cupyx

    tile = cupyx.zeros_pinned(min(problem.X.nbytes, 2**28), np.uint8)
    destination = cupy.empty(tile.shape, np.uint8)

    def run():
        for _ in range(problem.X.nbytes // tile.nbytes):
            destination.set(tile)

    return run
